// Events, barriers, the scalar cache and a core's identity.
#pragma once

#include "tensor.h"

namespace ascgen_cpu {

void SetEvent(AscendC::HardEvent event, int32_t id);
void WaitEvent(AscendC::HardEvent event, int32_t id);
void OrderPipe(pipe_t pipe);
void AwaitGmAccesses();
void SyncCores();
void FlushLine(const void *address);
void FlushCache();

} // namespace ascgen_cpu

namespace AscendC {

int64_t GetBlockIdx();
int64_t GetBlockNum();
int64_t GetSystemCycle();
void SetSyncBaseAddr(uint64_t config);

template <HardEvent event> void SetFlag(int32_t eventID)
{
    ascgen_cpu::SetEvent(event, eventID);
}

template <HardEvent event> void WaitFlag(int32_t eventID)
{
    ascgen_cpu::WaitEvent(event, eventID);
}

template <pipe_t pipe> void PipeBarrier()
{
    static_assert(pipe != PIPE_S, "PipeBarrier does not take PIPE_S");
    ascgen_cpu::OrderPipe(pipe);
}

template <bool isAIVOnly = true> void SyncAll()
{
    static_assert(isAIVOnly, "SyncAll<false> hangs in a kernel without cube cores");
    ascgen_cpu::SyncCores();
}

// It does not wait for a pipe, but for what has left one.
template <MemDsbT kind> void DataSyncBarrier()
{
    if (kind == MemDsbT::DDR || kind == MemDsbT::ALL) {
        ascgen_cpu::AwaitGmAccesses();
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

// Scalar accesses are not cached here. The call matters because it is where a polling core is noticed.
template <typename T, CacheLine extent, DcciDst target = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T> &dst)
{
    static_assert(target == DcciDst::CACHELINE_OUT || target == DcciDst::CACHELINE_ALL,
        "DataCacheCleanAndInvalid on GM takes CACHELINE_OUT or CACHELINE_ALL");
    if (extent == CacheLine::SINGLE_CACHE_LINE) {
        ascgen_cpu::FlushLine(dst.GetPhyAddr());
    } else {
        ascgen_cpu::FlushCache();
    }
}

} // namespace AscendC
