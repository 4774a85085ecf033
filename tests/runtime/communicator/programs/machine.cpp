// Stands between the communicator and the machine, through the linker's --wrap.
#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

int Number(const char *name)
{
    const char *text = std::getenv(name);
    return text != nullptr ? std::atoi(text) : 0;
}

// With TEST_TRICKLE, half of the calls are interrupted, and the rest move that many bytes at most.
bool Interrupted(size_t &bytes)
{
    const size_t most = Number("TEST_TRICKLE");
    bytes = most != 0 ? std::min(bytes, most) : bytes;
    errno = std::rand() % 2 == 0 ? EINTR : EAGAIN;
    return most != 0 && std::rand() % 2 == 0;
}

} // namespace

extern "C" {

ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);
ssize_t __real_recv(int socket, void *data, size_t bytes, int flags);
FILE *__real_fopen(const char *path, const char *mode);
int32_t __real_rtGetSocVersion(char *name, uint32_t room);

int sends = 0;

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    if (++sends == Number("TEST_DIE_AT_SEND")) {
        raise(SIGKILL);
    }
    while (sends == Number("TEST_FREEZE_AT_SEND")) {
        pause();
    }
    return Interrupted(bytes) ? -1 : __real_send(socket, data, bytes, flags);
}

ssize_t __wrap_recv(int socket, void *data, size_t bytes, int flags)
{
    return Interrupted(bytes) ? -1 : __real_recv(socket, data, bytes, flags);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    char *node = std::getenv("TEST_NODE");
    if (node == nullptr || std::strstr(path, "boot_id") == nullptr) {
        return __real_fopen(path, mode);
    }
    return *node != '\0' ? fmemopen(node, std::strlen(node), "r") : nullptr;
}

// For chips that the CPU build does not know.
int32_t __wrap_rtGetSocVersion(char *name, uint32_t room)
{
    const char *soc = std::getenv("TEST_SOC");
    return soc != nullptr ? std::snprintf(name, room, "%s", soc) < 0 : __real_rtGetSocVersion(name, room);
}

} // extern "C"
