// Rank 0 in process mode. It is the centre of a star, so it alone knows who is missing, and it tells the others.
#include "exchange.h"
#include "reception.h"

namespace ascgen_comm {
namespace {

class Server final : public Exchange {
public:
    Server(const Seat &own, const Address &address) : Exchange(own), ranks_(ReceiveRanks(own, address))
    {
        for (int rank = 1; rank < seat.ranks; ++rank) {
            others_.push_back(&ranks_[rank]);
        }
        // Round 0 is the meeting itself.
        Reply("", "the meeting");
    }

private:
    std::string Gather(const Contribution &mine) override
    {
        ++round_;
        std::vector<std::optional<Contribution>> all(ranks_.size());
        all[0] = mine;
        HostWait wait;
        const Deadline deadline(seat.timeoutSeconds);
        for (bool impatient = false; !Missing(all).empty();) {
            if (impatient || deadline.Passed()) {
                throw Error(ASCGEN_COMM_TIMEOUT,
                    Text(NameRanks(Missing(all)), " did not reach ", mine.step, " in time"));
            }
            if (!Connection::Await(others_, deadline)) {
                wait.Idle();
            }
            for (int rank = 1; rank < seat.ranks; ++rank) {
                impatient |= Listen(rank, mine.step, all[rank]);
            }
        }
        const std::string joined = Combine(all);
        Reply(joined, mine.step);
        return joined;
    }

    // Takes in what that rank has sent. True if it will wait no longer.
    bool Listen(int rank, const std::string &step, std::optional<Contribution> &contribution)
    {
        for (bool impatient = false;;) {
            const auto message = ranks_[rank].Receive(2 * MAX_CONTRIBUTION_BYTES);
            RequireRankAlive(rank, ranks_[rank], message, step);
            if (!message) {
                return impatient;
            }
            if (message->kind == Kind::DATA && message->number == round_) {
                const size_t end = message->body.find('\0');
                contribution = {message->body.substr(0, end), message->body.substr(end + 1)};
            }
            // One of an earlier round has crossed that round's result on its way.
            impatient |= message->kind == Kind::IMPATIENT && message->number == round_;
        }
    }

    void Reply(const std::string &joined, const std::string &step)
    {
        for (Connection *each : others_) {
            each->Send({Kind::DATA, round_, joined});
        }
        const Deadline deadline(seat.timeoutSeconds);
        std::vector<int> deaf;
        for (int rank = 1; rank < seat.ranks; ++rank) {
            if (!ranks_[rank].Flush(deadline)) {
                deaf.push_back(rank);
            }
        }
        if (!deaf.empty()) {
            throw Error(ASCGEN_COMM_TIMEOUT, Text(NameRanks(deaf), " did not take the result of ", step, " in time"));
        }
    }

    void Tell(const Error &error) override
    {
        const Deadline deadline(LAST_WORDS_SECONDS);
        for (Connection *each : others_) {
            each->Send(AbortMessage(error));
            each->Flush(deadline);
        }
    }

    std::vector<Connection> ranks_;
    std::vector<Connection *> others_;
    int32_t round_ = 0;
};

} // namespace

std::unique_ptr<Exchange> ServeRanks(const Seat &seat, const Address &address)
{
    return std::make_unique<Server>(seat, address);
}

} // namespace ascgen_comm
