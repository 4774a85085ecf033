// The cross-core flags between a cube core and its vector cores.
#pragma once

#include <atomic>
#include <cstdint>

#include "chips.h"

namespace ascgen_cpu {

class Core;

// The hardware has 16. SyncAll owns 11 to 14.
constexpr uint16_t HANDOFF_IDS = 11;

// Of one block. Each array has the vector cores, and then the cube core.
struct Handoffs {
    static constexpr uint32_t CUBE = VECTORS_PER_CUBE;

    std::atomic<uint64_t> sets[CUBE + 1][HANDOFF_IDS] = {};
    std::atomic<uint64_t> waits[CUBE + 1][HANDOFF_IDS] = {}; // that have begun
    std::atomic<bool> ended[CUBE + 1] = {};
    std::atomic<uint32_t> running{CUBE + 1};
    std::atomic<uint32_t> changes{0};
};

// The last core of a block to end refuses a count that is left, since the next kernel would find it.
void LeaveHandoffs(Core &core);

} // namespace ascgen_cpu
