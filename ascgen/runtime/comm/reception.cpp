// Rank 0 takes calls until every rank has introduced itself. Whoever else calls is dropped, and holds nobody up.
#include "reception.h"

#include <list>
#include <set>

namespace ascgen_comm {
namespace {

// Beyond this many callers that have said nothing yet, the oldest is dropped. A real rank calls again.
constexpr size_t MAX_STRANGERS = 2 * ASCGEN_COMM_MAX_RANKS;
constexpr size_t MAX_GREETING_BYTES = 1024;

class Reception {
public:
    Reception(const Seat &seat, const Address &address)
        : seat_(seat), address_(address), listener_(Connection::Listen(address)),
          ranks_(static_cast<size_t>(seat.ranks))
    {
    }

    std::vector<Connection> Run()
    {
        try {
            for (const Deadline deadline(seat_.timeoutSeconds); !Absent().empty(); Look(deadline)) {
                if (deadline.Passed()) {
                    throw TooLate();
                }
            }
        } catch (const Error &error) {
            Turn(error);
            throw;
        }
        return std::move(ranks_);
    }

private:
    std::vector<int> Absent() const
    {
        std::vector<int> absent;
        for (int rank = 1; rank < seat_.ranks; ++rank) {
            if (!ranks_[rank].Exists()) {
                absent.push_back(rank);
            }
        }
        return absent;
    }

    Error TooLate() const
    {
        return {ASCGEN_COMM_TIMEOUT, Text(NameRanks(Absent()), " did not arrive at ", address_.Name(), " in time")};
    }

    // Tells of the failure all who are here, and all who come in the next moments.
    void Turn(const Error &error)
    {
        failure_ = AbortMessage(error);
        for (Connection &each : ranks_) {
            if (each.Exists()) {
                each.Send(*failure_);
                each.Flush(Deadline(LAST_WORDS_SECONDS));
            }
        }
        const Deadline deadline(seat_.LingerSeconds(error));
        do {
            Look(deadline);
        } while (!Absent().empty() && !deadline.Passed());
    }

    void Look(const Deadline &deadline)
    {
        std::vector<Connection *> watched{&listener_};
        for (Connection &stranger : strangers_) {
            watched.push_back(&stranger);
        }
        for (int rank = 1; rank < seat_.ranks && !failure_; ++rank) {
            watched.push_back(&ranks_[rank]);
        }
        Connection::Await(watched, deadline);
        for (int rank = 1; rank < seat_.ranks && !failure_; ++rank) {
            if (ranks_[rank].Exists()) {
                const auto message = ranks_[rank].Receive(MAX_GREETING_BYTES);
                RequireRankAlive(rank, ranks_[rank], message, "the meeting");
                if (message && message->kind == Kind::IMPATIENT) {
                    throw TooLate();
                }
            }
        }
        if (auto caller = listener_.Accept()) {
            strangers_.push_back(std::move(*caller));
        }
        for (auto stranger = strangers_.begin(); stranger != strangers_.end();) {
            const bool done = Hear(*stranger) || strangers_.size() > MAX_STRANGERS;
            stranger = done ? strangers_.erase(stranger) : std::next(stranger);
        }
    }

    // Whether the caller is dealt with.
    bool Hear(Connection &caller)
    {
        const auto message = caller.Receive(MAX_GREETING_BYTES);
        Hello hello;
        if (!message || message->kind != Kind::HELLO || message->body.size() < sizeof(hello)) {
            return message || caller.GetState() != Connection::State::OPEN;
        }
        std::memcpy(&hello, message->body.data(), sizeof(hello));
        if (hello.job != address_.job) {
            Dismiss(caller,
                {ASCGEN_COMM_BAD_PARAMETER, Text("the rank 0 at ", address_.Name(), " belongs to another job")});
            return true;
        }
        if (hello.rank < 1 || hello.rank >= hello.ranks || hello.ranks > ASCGEN_COMM_MAX_RANKS) {
            return true; // no rank says this
        }
        const std::string name = message->body.substr(sizeof(hello));
        if (!name.empty() && !heard_.insert(name).second && failure_) {
            return true; // it knows of the failure, and will call until the next meeting
        }
        const std::string conflict = Conflict(message->number, hello);
        if (failure_ || !conflict.empty()) {
            Dismiss(caller, failure_ ? ErrorOf(*failure_) : Error(ASCGEN_COMM_BAD_PARAMETER, conflict));
        } else {
            caller.Send({Kind::WELCOME, 0, ""});
        }
        if (!failure_ && !conflict.empty()) {
            throw Error(ASCGEN_COMM_BAD_PARAMETER, conflict);
        }
        if (conflict.empty()) {
            ranks_[hello.rank] = std::move(caller);
        }
        return true;
    }

    std::string Conflict(int32_t version, const Hello &hello) const
    {
        if (version != PROTOCOL_VERSION) {
            return Text("rank ", hello.rank, " speaks version ", version, " of the protocol, but rank 0 version ",
                PROTOCOL_VERSION);
        }
        if (hello.ranks != seat_.ranks) {
            return Text("rank ", hello.rank, " expects ", hello.ranks, " ranks, but rank 0 expects ", seat_.ranks);
        }
        return ranks_[hello.rank].Exists() ? Text("two processes claim to be rank ", hello.rank) : "";
    }

    static void Dismiss(Connection &caller, const Error &error)
    {
        caller.Send(AbortMessage(error));
        caller.Flush(Deadline(LAST_WORDS_SECONDS));
    }

    const Seat seat_;
    const Address address_;
    Connection listener_;
    std::vector<Connection> ranks_;
    std::list<Connection> strangers_;
    std::set<std::string> heard_;
    std::optional<Message> failure_;
};

} // namespace

std::vector<Connection> ReceiveRanks(const Seat &seat, const Address &address)
{
    return seat.ranks == 1 ? std::vector<Connection>(1) : Reception(seat, address).Run();
}

void RequireRankAlive(int rank, const Connection &connection, const std::optional<Message> &message,
    const std::string &step)
{
    if (message && message->kind == Kind::ABORT) {
        throw ErrorOf(*message);
    }
    if (connection.GetState() != Connection::State::OPEN) {
        const char *what = connection.GetState() == Connection::State::CLOSED ? " has gone" : " sent nonsense";
        throw Error(ASCGEN_COMM_INTERNAL_ERROR, Text("rank ", rank, what, " during ", step));
    }
}

} // namespace ascgen_comm
