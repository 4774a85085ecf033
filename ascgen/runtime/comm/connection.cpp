// The socket calls, with their short reads and writes.
#include "connection.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace ascgen_comm {
namespace {

constexpr uint32_t FRAME_MAGIC = 0x43475341; // "ASGC"
constexpr int SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct Frame {
    uint32_t magic;
    Kind kind;
    int32_t number;
    uint32_t bytes;
};

std::string Cause(int number)
{
    return std::generic_category().message(number);
}

bool TryAgain(int number)
{
    return number == EAGAIN || number == EINTR;
}

void TurnOn(int socket, int level, int option)
{
    const int on = 1;
    setsockopt(socket, level, option, &on, sizeof(on));
}

int OpenSocket()
{
    const int opened = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (opened < 0) {
        throw Error(ASCGEN_COMM_INTERNAL_ERROR, "cannot open a socket: " + Cause(errno));
    }
    TurnOn(opened, SOL_SOCKET, SO_REUSEADDR);
    TurnOn(opened, IPPROTO_TCP, TCP_NODELAY);
    return opened;
}

const sockaddr *Generic(const Address &address)
{
    return reinterpret_cast<const sockaddr *>(&address.socket);
}

// TCP lets a caller of a free local port be given that very port, and so reach itself.
bool ReachedItself(int socket, const Address &address)
{
    sockaddr_in own{};
    socklen_t size = sizeof(own);
    getsockname(socket, reinterpret_cast<sockaddr *>(&own), &size);
    return own.sin_port == address.socket.sin_port && own.sin_addr.s_addr == address.socket.sin_addr.s_addr;
}

} // namespace

Message AbortMessage(const Error &error)
{
    return {Kind::ABORT, error.status, error.what()};
}

Error ErrorOf(const Message &abort)
{
    return {abort.number < 0 ? abort.number : ASCGEN_COMM_INTERNAL_ERROR, abort.body};
}

Connection &Connection::operator=(Connection &&other) noexcept
{
    std::swap(socket_, other.socket_);
    std::swap(state_, other.state_);
    input_.swap(other.input_);
    output_.swap(other.output_);
    return *this;
}

Connection::~Connection()
{
    if (Exists()) {
        close(socket_);
    }
}

Connection Connection::Listen(const Address &address)
{
    Connection listener(OpenSocket());
    if (bind(listener.socket_, Generic(address), sizeof(address.socket)) != 0 ||
        listen(listener.socket_, SOMAXCONN) != 0) {
        const int number = errno;
        const char *hint = number == EADDRINUSE ? "; is there a second rank 0, or another job in this domain?" : "";
        throw Error(ASCGEN_COMM_INTERNAL_ERROR,
            Text("rank 0 cannot listen at ", address.Name(), ": ", Cause(number), hint));
    }
    return listener;
}

std::optional<Connection> Connection::Accept()
{
    const int accepted = accept4(socket_, nullptr, nullptr, SOCKET_FLAGS);
    if (accepted < 0 && (errno == EMFILE || errno == ENFILE)) {
        throw Error(ASCGEN_COMM_INTERNAL_ERROR, "rank 0 cannot accept a connection: " + Cause(errno));
    }
    if (accepted < 0) {
        return std::nullopt;
    }
    TurnOn(accepted, IPPROTO_TCP, TCP_NODELAY);
    return Connection(accepted);
}

std::optional<Connection> Connection::Dial(const Address &address, const Deadline &deadline, std::string &cause)
{
    Connection call(OpenSocket());
    int result = connect(call.socket_, Generic(address), sizeof(address.socket)) == 0 ? 0 : errno;
    for (pollfd request{call.socket_, POLLOUT, 0}; result == EINPROGRESS;) {
        socklen_t size = sizeof(result);
        if (poll(&request, 1, deadline.NapMilliseconds()) > 0) {
            getsockopt(call.socket_, SOL_SOCKET, SO_ERROR, &result, &size);
        } else if (deadline.Passed()) {
            result = ETIMEDOUT;
        }
    }
    if (result != 0 || ReachedItself(call.socket_, address)) {
        cause = Cause(result != 0 ? result : ECONNREFUSED);
        return std::nullopt;
    }
    return call;
}

void Connection::Send(const Message &message)
{
    const Frame frame{FRAME_MAGIC, message.kind, message.number, static_cast<uint32_t>(message.body.size())};
    output_.append(reinterpret_cast<const char *>(&frame), sizeof(frame)).append(message.body);
    SendSome();
}

void Connection::SendSome()
{
    while (!output_.empty()) {
        const ssize_t sent = send(socket_, output_.data(), output_.size(), MSG_NOSIGNAL);
        if (sent < 0 && TryAgain(errno)) {
            return;
        }
        // If the peer has gone, Receive will say so, after any last words of the peer's.
        output_.erase(0, sent < 0 ? output_.size() : static_cast<size_t>(sent));
    }
}

bool Connection::Fill(size_t bytes)
{
    char chunk[16 << 10];
    while (state_ == State::OPEN && input_.size() < bytes) {
        const ssize_t got = recv(socket_, chunk, std::min(sizeof(chunk), bytes - input_.size()), 0);
        if (got < 0 && TryAgain(errno)) {
            return false;
        }
        if (got <= 0) {
            state_ = State::CLOSED;
        } else {
            input_.append(chunk, static_cast<size_t>(got));
        }
    }
    return state_ == State::OPEN;
}

std::optional<Message> Connection::Receive(size_t limit)
{
    Frame frame;
    if (!Fill(sizeof(frame))) {
        return std::nullopt;
    }
    std::memcpy(&frame, input_.data(), sizeof(frame));
    if (frame.magic != FRAME_MAGIC || frame.kind > Kind::ABORT || frame.bytes > limit) {
        state_ = State::GARBLED;
    }
    if (!Fill(sizeof(frame) + frame.bytes)) {
        return std::nullopt;
    }
    Message message{frame.kind, frame.number, input_.substr(sizeof(frame))};
    input_.clear();
    return message;
}

bool Connection::Await(const std::vector<Connection *> &connections, const Deadline &deadline)
{
    std::vector<pollfd> requests;
    for (const Connection *each : connections) {
        const short events = each->output_.empty() ? POLLIN : POLLIN | POLLOUT;
        requests.push_back({each->state_ == State::OPEN ? each->socket_ : -1, events, 0});
    }
    const bool stirred = poll(requests.data(), requests.size(), deadline.NapMilliseconds()) > 0;
    for (Connection *each : connections) {
        each->SendSome();
    }
    return stirred;
}

bool Connection::Flush(const Deadline &deadline)
{
    for (pollfd request{socket_, POLLOUT, 0}; !output_.empty() && !deadline.Passed(); SendSome()) {
        poll(&request, 1, deadline.NapMilliseconds());
    }
    return output_.empty();
}

} // namespace ascgen_comm
