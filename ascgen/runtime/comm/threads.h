// The exchange of thread mode. The ranks of a uid share a room, and the uid is free again as soon as all are in it.
#pragma once

#include "exchange.h"

namespace ascgen_comm {

struct Room;

class ThreadExchange final : public Exchange {
public:
    // Does not wait for the others; the first all-gather does.
    ThreadExchange(const Seat &own, const std::string &uid);
    ~ThreadExchange() override;

    // If `patient`, and on the thread that made this rank, waits for each other rank to leave too, or for its thread to
    // end. Elsewhere one thread is destroying the ranks in turn, and must not wait. If a rank remains, the room takes
    // over what that rank could still touch, until the last has gone.
    void Leave(std::shared_ptr<void> reachable, bool patient);

private:
    std::string Gather(const Contribution &mine) override;
    void Tell(const Error &error) override;

    std::shared_ptr<Room> room_;
};

} // namespace ascgen_comm
