// An export is an anonymous file: the memory, its ExportState, and a list of who may open it. Its name says where
// the file is.
#include "ipc.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "calls.h"
#include "devices.h"
#include "failure.h"
#include "group.h"
#include "memory.h"
#include "runtime/mem.h"

namespace ascgen_cpu {
namespace {

constexpr uint32_t IPC_NAME_BYTES = 65;
constexpr int64_t ANY_DEVICE = -1;

// The list of these ends with the file.
struct Permission {
    int64_t process;
    int64_t superPodId;
};

struct Export {
    int file;
    uint64_t end;
    ExportState *state;
};

std::mutex exportsMutex;
std::map<std::string, Export> exports;

aclError Permit(const char *call, const char *name, int64_t superPodId, const int32_t *processes, int32_t count)
{
    const std::lock_guard lock(exportsMutex);
    const auto found = exports.find(name != nullptr ? name : "");
    if (found == exports.end() || processes == nullptr || count < 1) {
        return Reject(call, found == exports.end() ? "this process has exported no such name" : "no process is named");
    }
    Export &exported = found->second;
    for (int32_t i = 0; i < count; ++i) {
        const Permission permission{processes[i], superPodId};
        if (pwrite(exported.file, &permission, sizeof(permission), exported.end) != sizeof(permission)) {
            return Reject(call, std::strerror(errno), ACL_ERROR_RT_MEMORY_ALLOCATION);
        }
        exported.end += sizeof(permission);
    }
    return ACL_SUCCESS;
}

bool IsPermitted(int file, uint64_t offset)
{
    Permission each{};
    for (; pread(file, &each, sizeof(each), offset) == sizeof(each); offset += sizeof(each)) {
        const bool here = each.superPodId == ANY_DEVICE || each.superPodId == SuperPodId(CurrentDevice());
        if (here && each.process == BareProcessId()) {
            return true;
        }
    }
    return false;
}

// Tells a file from a later one under the same descriptor.
uint64_t InodeOf(int file)
{
    struct stat facts{};
    return fstat(file, &facts) == 0 ? facts.st_ino : 0;
}

std::string ThisNode()
{
    char node[sizeof(ExportState::node)] = {};
    if (FILE *file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
        node[std::fread(node, 1, sizeof(node) - 1, file)] = '\0';
        std::fclose(file);
    }
    return node;
}

// Maps the memory, or else says why not.
const char *Import(int file, uint64_t bytes, void **address)
{
    const uint64_t stateAt = RoundUp(bytes, PageBytes());
    char node[sizeof(ExportState::node)] = {};
    if (!IsPermitted(file, stateAt + PageBytes()) || pread(file, node, sizeof(node), stateAt) != sizeof(node)) {
        return "the owner has not allowed this process and device to open the memory";
    }
    *address = ImportFile(file, bytes, ThisNode() == node);
    return *address == nullptr ? "there is no room to map the memory" : nullptr;
}

} // namespace

void PublishPeerAccess()
{
    const std::lock_guard lock(exportsMutex);
    for (const auto &[name, exported] : exports) {
        for (int peer = 0; peer < MAX_DEVICES; ++peer) {
            exported.state->peerAccess[peer] = HasPeerAccess(exported.state->device, peer);
        }
    }
}

size_t CountIpcNames()
{
    const std::lock_guard lock(exportsMutex);
    return exports.size();
}

} // namespace ascgen_cpu

using namespace ascgen_cpu;

rtError_t rtIpcSetMemoryName(const void *ptr, uint64_t byteCount, char *name, uint32_t len)
{
    ASCGEN_ENTER();
    if (const aclError error = RequireDevice(__func__)) {
        return error;
    }
    if (name == nullptr || len < IPC_NAME_BYTES) {
        return Reject(__func__, Format("the name needs %u bytes", IPC_NAME_BYTES));
    }
    if (byteCount == 0 || !IsExportable(ptr, byteCount)) {
        return Reject(__func__, Format("cannot export %" PRIu64 " bytes at %s", byteCount, DescribeGm(ptr).c_str()));
    }
    const uint64_t stateAt = RoundUp(byteCount, PageBytes());
    const uint64_t end = stateAt + PageBytes();
    const int file = memfd_create("ascgen-cpu-ipc", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, end) != 0 || !MoveToFile(ptr, stateAt, file)) {
        const std::string cause = std::strerror(errno);
        close(file);
        return Reject(__func__, cause, ACL_ERROR_RT_MEMORY_ALLOCATION);
    }
    std::snprintf(name, len, "%x.%x.%x.%" PRIx64 ".%" PRIx64, getpid(), file, CurrentDevice(), InodeOf(file),
        byteCount);
    auto *state = new (MapFile(file, stateAt, sizeof(ExportState))) ExportState{};
    ThisNode().copy(state->node, sizeof(state->node));
    state->device = CurrentDevice();
    std::unique_lock lock(exportsMutex);
    exports[name] = {file, end, state};
    lock.unlock();
    PublishPeerAccess();
    return RT_ERROR_NONE;
}

rtError_t rtIpcDestroyMemoryName(const char *name)
{
    ASCGEN_ENTER();
    const std::lock_guard lock(exportsMutex);
    const auto found = exports.find(name != nullptr ? name : "");
    if (found == exports.end()) {
        return Reject(__func__, "this process has exported no such name");
    }
    // The driver frees the importers' pages at once (devmm_ipc_node_destroy).
    found->second.state->destroyed = true;
    munmap(found->second.state, sizeof(ExportState));
    close(found->second.file);
    exports.erase(found);
    return RT_ERROR_NONE;
}

rtError_t rtSetIpcMemPid(const char *name, int32_t pid[], int32_t num)
{
    ASCGEN_ENTER();
    return Permit(__func__, name, ANY_DEVICE, pid, num);
}

rtError_t rtSetIpcMemorySuperPodPid(const char *name, uint32_t sdid, int32_t pid[], int32_t num)
{
    ASCGEN_ENTER();
    if (!HasSuperPods()) {
        return Reject(__func__, "only a 910_93 has super pods", ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    return Permit(__func__, name, sdid, pid, num);
}

rtError_t rtIpcOpenMemory(void **ptr, const char *name)
{
    ASCGEN_ENTER();
    if (const aclError error = RequireDevice(__func__)) {
        return error;
    }
    unsigned process = 0;
    unsigned theirs = 0;
    unsigned device = 0;
    uint64_t inode = 0;
    uint64_t bytes = 0;
    if (ptr == nullptr || name == nullptr ||
        std::sscanf(name, "%x.%x.%x.%" SCNx64 ".%" SCNx64, &process, &theirs, &device, &inode, &bytes) != 5) {
        return Reject(__func__, "the name is not from rtIpcSetMemoryName, or the place for the result is null");
    }
    if (static_cast<int>(device) != CurrentDevice() && LinkBetween(CurrentDevice(), device) == NO_LINK) {
        return Reject(__func__, Format("device %d has no link to device %u", CurrentDevice(), device));
    }
    const int file = OpenFileOf(process, theirs);
    const bool gone = file < 0 || InodeOf(file) != inode;
    const char *cause = gone ? "the name has been destroyed, or its process has ended" : Import(file, bytes, ptr);
    close(file);
    return cause == nullptr ? RT_ERROR_NONE : Reject(__func__, cause);
}

rtError_t rtIpcCloseMemory(const void *ptr)
{
    ASCGEN_ENTER();
    return CloseImport(ptr) ? RT_ERROR_NONE : Reject(__func__, "the pointer is not from rtIpcOpenMemory");
}
