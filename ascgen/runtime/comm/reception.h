// Rank 0's side of the first meeting.
#pragma once

#include <vector>

#include "connection.h"
#include "exchange.h"

namespace ascgen_comm {

// A connection to each other rank, by rank. It listens only until all are there.
std::vector<Connection> ReceiveRanks(const Seat &seat, const Address &address);

// Throws if a rank's connection has ended, or if the message says that the rank gives up.
void RequireRankAlive(int rank, const Connection &connection, const std::optional<Message> &message,
    const std::string &step);

} // namespace ascgen_comm
