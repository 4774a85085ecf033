// Every rank but 0 in process mode.
#include <unistd.h>

#include <random>
#include <thread>

#include "exchange.h"
#include "reception.h"

namespace ascgen_comm {
namespace {

constexpr size_t MAX_REPLY_BYTES = ASCGEN_COMM_MAX_RANKS * MAX_CONTRIBUTION_BYTES;

// How long rank 0 may take to say who is missing, before it counts as missing itself.
constexpr double VERDICT_SECONDS = 2;

// The same in each of a thread's calls, so that rank 0 can tell a new attempt from a latecomer.
std::string CallerName()
{
    thread_local const auto token = std::random_device()();
    return Text(getpid(), " ", token);
}

class Client final : public Exchange {
public:
    Client(const Seat &own, const Address &address) : Exchange(own)
    {
        const Deadline deadline(seat.timeoutSeconds);
        std::string cause;
        while (!Introduce(address, deadline, cause)) {
            if (deadline.Passed()) {
                throw Error(ASCGEN_COMM_TIMEOUT,
                    Text("rank 0 did not answer at ", address.Name(), " in time: ", cause));
            }
            std::this_thread::sleep_for(std::chrono::milliseconds(deadline.NapMilliseconds()));
        }
        AwaitReply("the meeting", deadline);
    }

private:
    // One attempt to be let in. Rank 0 may not have started yet.
    bool Introduce(const Address &address, const Deadline &deadline, std::string &cause)
    {
        auto call = Connection::Dial(address, deadline, cause);
        if (!call) {
            return false;
        }
        server_ = std::move(*call);
        const Hello hello{address.job, seat.rank, seat.ranks};
        server_.Send({Kind::HELLO, PROTOCOL_VERSION,
            std::string(reinterpret_cast<const char *>(&hello), sizeof(hello)) + CallerName()});
        const auto answer = Next(deadline);
        if (answer && answer->kind == Kind::ABORT) {
            throw ErrorOf(*answer);
        }
        if (answer ? answer->kind != Kind::WELCOME : server_.GetState() == Connection::State::GARBLED) {
            throw Error(ASCGEN_COMM_INTERNAL_ERROR, Text("what listens at ", address.Name(), " is not rank 0"));
        }
        cause = server_.GetState() == Connection::State::OPEN ? "what listens there says nothing"
                                                              : "the connection was closed";
        return answer.has_value();
    }

    std::string Gather(const Contribution &mine) override
    {
        server_.Send({Kind::DATA, ++round_, mine.step + '\0' + mine.bytes});
        std::string joined = AwaitReply(mine.step, Deadline(seat.timeoutSeconds));
        if (joined.size() != mine.bytes.size() * static_cast<size_t>(seat.ranks)) {
            throw Error(ASCGEN_COMM_INTERNAL_ERROR, "rank 0 sent nonsense during " + mine.step);
        }
        return joined;
    }

    std::string AwaitReply(const std::string &step, const Deadline &deadline)
    {
        auto reply = Next(deadline);
        if (!reply && server_.GetState() == Connection::State::OPEN) {
            server_.Send({Kind::IMPATIENT, round_, ""});
            reply = Next(Deadline(VERDICT_SECONDS));
        }
        RequireRankAlive(0, server_, reply, step);
        if (!reply) {
            throw Error(ASCGEN_COMM_TIMEOUT, Text("rank 0 did not reach ", step, " in time"));
        }
        return std::move(reply->body);
    }

    // Nothing, if the connection or the time ends first.
    std::optional<Message> Next(const Deadline &deadline)
    {
        for (HostWait wait;;) {
            auto message = server_.Receive(MAX_REPLY_BYTES);
            if (message || server_.GetState() != Connection::State::OPEN || deadline.Passed()) {
                return message;
            }
            if (!Connection::Await({&server_}, deadline)) {
                wait.Idle();
            }
        }
    }

    void Tell(const Error &error) override
    {
        server_.Send(AbortMessage(error));
        server_.Flush(Deadline(LAST_WORDS_SECONDS));
    }

    Connection server_;
    int32_t round_ = 0;
};

} // namespace

std::unique_ptr<Exchange> CallRankZero(const Seat &seat, const Address &address)
{
    return std::make_unique<Client>(seat, address);
}

} // namespace ascgen_comm
