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
bool OnCubeCore();
void SetHandoff(pipe_t pipe, uint16_t id);
void WaitHandoff(uint16_t id);

} // namespace ascgen_cpu

// The device's build compiles a kernel once for each kind of core, and there these are constants.
#define ASCEND_IS_AIC (::ascgen_cpu::OnCubeCore())
#define ASCEND_IS_AIV (!::ascgen_cpu::OnCubeCore())

namespace AscendC {

// In a mixed launch, a block is a cube core and two vector cores. Each kind has indices of its own, from 0.
int64_t GetBlockIdx();
int64_t GetBlockNum();
int64_t GetSubBlockIdx();
int64_t GetSubBlockNum();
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
    static_assert(isAIVOnly, "the CPU build has SyncAll only among the vector cores");
    ascgen_cpu::SyncCores();
}

template <uint8_t modeId, pipe_t pipe> void CrossCoreSetFlag(uint16_t flagId)
{
    static_assert(modeId == 2, "the CPU build has only mode 2, between a cube core and its vector cores");
    static_assert(pipe != PIPE_S && pipe != PIPE_ALL, "CrossCoreSetFlag takes neither PIPE_S nor PIPE_ALL");
    ascgen_cpu::SetHandoff(pipe, flagId);
}

inline void CrossCoreWaitFlag(uint16_t flagId)
{
    ascgen_cpu::WaitHandoff(flagId);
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
