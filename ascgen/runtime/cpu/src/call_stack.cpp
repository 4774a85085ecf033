#include "call_stack.h"

#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <string_view>
#include <vector>

#include "failure.h"

namespace ascgen_cpu {
namespace {

// The program or the shared library that holds an address. Its path is empty if none does.
struct Binary {
    uintptr_t address;
    uintptr_t base;
    std::string path;
};

Binary BinaryAt(const void *address)
{
    Binary found{reinterpret_cast<uintptr_t>(address), 0, ""};
    const auto visit = [](dl_phdr_info *info, size_t, void *context) {
        Binary &binary = *static_cast<Binary *>(context);
        for (int i = 0; i < info->dlpi_phnum; ++i) {
            const auto &segment = info->dlpi_phdr[i];
            if (segment.p_type == PT_LOAD && binary.address - info->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
                binary.base = info->dlpi_addr;
                binary.path = *info->dlpi_name != '\0' ? info->dlpi_name : Format("/proc/%d/exe", getpid());
                return 1;
            }
        }
        return 0;
    };
    dl_iterate_phdr(visit, &found);
    return found;
}

// What a program prints. It is empty if there is no such program.
std::string OutputOf(std::vector<std::string> command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return "";
    }
    std::vector<char *> words;
    for (std::string &word : command) {
        words.push_back(word.data());
    }
    words.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    const bool started = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    std::string output;
    char piece[256];
    for (ssize_t count; (count = read(ends[0], piece, sizeof(piece))) > 0;) {
        output.append(piece, count);
    }
    close(ends[0]);
    if (started) {
        waitpid(child, nullptr, 0);
    }
    return output;
}

std::string_view BaseName(std::string_view path)
{
    return path.substr(path.rfind('/') + 1);
}

// Of the lines that addr2line printed, innermost first: the first that lies outside `file` and has called into it.
std::string CallerOf(std::string_view file, std::string_view lines)
{
    bool inside = false;
    for (size_t end; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
        const std::string_view whole = lines.substr(0, end);
        const std::string_view place = whole.substr(0, whole.rfind(" (discriminator"));
        const std::string_view name = BaseName(place.substr(0, place.rfind(':')));
        if (name == BaseName(file)) {
            inside = true;
        } else if (inside) {
            const bool known = !place.empty() && place.back() != '?' && name != "??";
            return known && name != "tikicpulib.h" ? std::string(place) : "";
        }
    }
    return "";
}

} // namespace

// Code without frame pointers leaves anything in that register. So this may read any word of the stack, but no other.
__attribute__((no_sanitize("address"))) void CallStack::Walk([[maybe_unused]] const void *frame,
    [[maybe_unused]] const void *top)
{
    returns = {};
#if defined(__x86_64__) || defined(__aarch64__)
    struct Frame {
        uintptr_t caller;
        const void *returnAddress;
    };
    uintptr_t at = reinterpret_cast<uintptr_t>(frame);
    for (const void *&address : returns) {
        const Frame *current = reinterpret_cast<const Frame *>(at);
        address = current->returnAddress;
        if (current->caller <= at || current->caller >= reinterpret_cast<uintptr_t>(top) ||
            current->caller % alignof(Frame) != 0) {
            break;
        }
        at = current->caller;
    }
#endif
}

std::string CallStack::Lines() const
{
    const std::string place = site.file + Format(":%d", site.line);
    const Binary binary = BinaryAt(returns[0]);
    if (binary.path.empty()) {
        return place;
    }
    std::vector<std::string> command{"addr2line", "-i", "-e", binary.path};
    for (const void *address : returns) {
        if (BinaryAt(address).path != binary.path) {
            break;
        }
        // The call is the instruction before its return address.
        command.push_back(Format("%" PRIxPTR, reinterpret_cast<uintptr_t>(address) - binary.base - 1));
    }
    const std::string caller = CallerOf(site.file, OutputOf(command));
    return caller.empty() ? place : place + ", called from " + caller;
}

} // namespace ascgen_cpu
