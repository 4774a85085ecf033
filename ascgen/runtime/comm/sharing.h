// Process mode: each rank exports its buffer, allows its peers, and opens theirs.
#pragma once

#include "exchange.h"
#include "topology.h"

namespace ascgen_comm {

struct Buffer {
    uint8_t *memory;
    size_t bytes;
    int32_t device;
};

// Collective. Each rank's buffer as mapped here, or null. `exported` and `opened` get what undoes the two halves.
std::vector<uint8_t *> ShareBuffers(Exchange &exchange, const Chip &chip, const Links &links, const Buffer &own,
    Undo &exported, Undo &opened);

} // namespace ascgen_comm
