// Framed messages over TCP. Only Dial, Await and Flush wait, each until its deadline at most.
//
// Values travel in host byte order. There is no authentication, so the address belongs on a trusted network.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "errors.h"
#include "settings.h"
#include "waiting.h"

namespace ascgen_comm {

// Raise it with any change to the messages or the steps. The frame, HELLO and ABORT stay as they are.
constexpr int32_t PROTOCOL_VERSION = 2;

// How long a rank that has failed tries to say so.
constexpr double LAST_WORDS_SECONDS = 1;

enum class Kind : uint32_t {
    HELLO,     // to rank 0: a Hello, and then a name for the calling thread; the number is the protocol version
    WELCOME,   // from rank 0: the caller is in
    DATA,      // to rank 0: a step's name, a zero byte and a contribution; back: all of them; the number is the round
    IMPATIENT, // to rank 0: the caller's time for that round is up, so who is missing?
    ABORT,     // either way: a message; the number is the status
};

struct Hello {
    uint64_t job;
    int32_t rank;
    int32_t ranks;
};

struct Message {
    Kind kind;
    int32_t number;
    std::string body;
};

Message AbortMessage(const Error &error);
Error ErrorOf(const Message &abort);

class Connection {
public:
    enum class State { OPEN, CLOSED, GARBLED };

    explicit Connection(int socket = -1) : socket_(socket) {}
    Connection(Connection &&other) noexcept { *this = std::move(other); }
    Connection &operator=(Connection &&other) noexcept;
    ~Connection();

    static Connection Listen(const Address &address);
    std::optional<Connection> Accept();

    // One attempt. The string says why there is no connection.
    static std::optional<Connection> Dial(const Address &address, const Deadline &deadline, std::string &cause);

    // Queues the message, and sends what the socket takes. Await sends the rest.
    void Send(const Message &message);

    // The next message, if all of it has come. A body above `limit` garbles the connection.
    std::optional<Message> Receive(size_t limit);

    // Naps until one of them has input, and sends what is queued. False if nothing happened.
    static bool Await(const std::vector<Connection *> &connections, const Deadline &deadline);

    // Sends all that is queued. False if the time ran out.
    bool Flush(const Deadline &deadline);

    bool Exists() const { return socket_ >= 0; }
    State GetState() const { return state_; }

private:
    void SendSome();
    bool Fill(size_t bytes);

    int socket_ = -1;
    State state_ = State::OPEN;
    std::string input_;
    std::string output_;
};

} // namespace ascgen_comm
