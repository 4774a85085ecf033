#include "rendezvous.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "failure.h"

namespace ascgen_cpu {
namespace {

struct SocketName {
    explicit SocketName(int port)
    {
        address.sun_family = AF_UNIX;
        // The leading zero byte makes the name abstract.
        std::snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "ascgen-cpu/%u/%d", geteuid(), port);
    }
    const sockaddr *Get() const { return reinterpret_cast<const sockaddr *>(&address); }

    sockaddr_un address{};
};

// One byte, with room for one descriptor.
struct Envelope {
    Envelope()
    {
        message.msg_iov = &payload;
        message.msg_iovlen = 1;
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }

    char byte = 0;
    iovec payload{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message{};
};

int OpenSocket()
{
    const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0) {
        Fail(Status::SETUP, Format("cannot open a socket: %s", std::strerror(errno)));
    }
    return descriptor;
}

bool Readable(int descriptor, int milliseconds)
{
    pollfd request{descriptor, POLLIN, 0};
    return poll(&request, 1, milliseconds) > 0;
}

bool SameUser(int connection)
{
    ucred peer{};
    socklen_t size = sizeof(peer);
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

} // namespace

Doorway::Doorway(int port) : socket_(OpenSocket())
{
    const SocketName name(port);
    if (bind(socket_, name.Get(), sizeof(name.address)) != 0 || listen(socket_, SOMAXCONN) != 0) {
        const char *cause = errno == EADDRINUSE ? "another rank 0 is waiting there" : std::strerror(errno);
        Fail(Status::SETUP, Format("cannot use port %d: %s", port, cause));
    }
}

Doorway::~Doorway()
{
    close(socket_);
}

void Doorway::Offer(int file)
{
    const int connection = Readable(socket_, 2) ? accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC) : -1;
    if (connection < 0) {
        return;
    }
    if (SameUser(connection)) {
        Envelope envelope;
        cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(sizeof(file));
        std::memcpy(CMSG_DATA(header), &file, sizeof(file));
        // A caller that gets nothing asks again.
        sendmsg(connection, &envelope.message, MSG_NOSIGNAL);
    }
    close(connection);
}

int AskForFile(int port)
{
    const SocketName name(port);
    const int connection = OpenSocket();
    Envelope envelope;
    int file = -1;
    if (connect(connection, name.Get(), sizeof(name.address)) == 0 && SameUser(connection) &&
        Readable(connection, 1000) && recvmsg(connection, &envelope.message, MSG_CMSG_CLOEXEC) == 1) {
        const cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
        if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
            std::memcpy(&file, CMSG_DATA(header), sizeof(file));
        }
    }
    close(connection);
    return file;
}

} // namespace ascgen_cpu
