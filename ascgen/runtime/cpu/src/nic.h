// A rank's NIC, which is as unhelpful as RDMA may be.
//
// Each peer has a queue of writes. A source is read some time after its post, perhaps after the kernel has ended. Only
// the first 8 bytes of a write wait for the write before it; its last ones overtake, and the middle comes last.
#pragma once

#include <cstdint>

namespace ascgen_cpu {

struct RdmaWrite {
    uint8_t *dst;
    const uint8_t *src;
    uint64_t bytes;
    uint32_t *completions; // counted up once all of it has landed, unless null
};

void PostRdmaWrite(int peer, const RdmaWrite &write);

// Returns once all writes to that peer have landed. ALL_PEERS stands for every one.
constexpr int ALL_PEERS = -1;
void AwaitRdmaWrites(int peer);

// The value of ASCGEN_CPU_RANKS_PER_SERVER. By default all ranks fit in one.
int64_t RanksPerServer();

// Whether that rank's memory is mapped here.
bool OnThisServer(int peer);

// The value of an environment variable that holds a positive integer.
int64_t CountFromEnvironment(const char *name, int64_t otherwise);

} // namespace ascgen_cpu
