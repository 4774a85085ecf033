// What a test can ask of the CPU build's scheduler. An NPU has no counterpart.
#pragma once

#include <cstdint>

namespace ascgen_cpu {

struct AicpuCensus {
    uint64_t left = 0;      // mbufs in a queue, a slot or a gather's cache
    uint64_t displaced = 0; // mbufs that alignment skipped, which stay with their model
    uint64_t lost = 0;      // mbufs that nothing can reach any more
    uint64_t queues = 0;
    uint64_t models = 0;
};

AicpuCensus TakeAicpuCensus();

// From the first call on, a gather's clock moves only by these calls.
void PassAicpuTime(uint64_t milliseconds);

} // namespace ascgen_cpu
