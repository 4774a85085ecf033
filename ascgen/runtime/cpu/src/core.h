// The state of one core while it runs one block of a kernel.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "ascgen_cpu/tensor.h"
#include "chips.h"
#include "fabric.h"
#include "pipes.h"
#include "waiting.h"

namespace ascgen_cpu {

constexpr uint64_t UB_BYTES = 192 * 1024;
constexpr uint64_t BLOCK_BYTES = 32;
constexpr uint64_t REPEAT_BYTES = 256;
constexpr int EVENT_IDS = 8;

// Any value would do. Zero means that a core was given none.
constexpr uint64_t FFTS_ADDRESS = 0xFF75'0000;

// What the cores of one launch share.
struct Grid {
    const char *name;
    uint32_t blocks;
    Barrier barrier;
    std::atomic<int64_t> firstEnded{-1};
};

// The ids of one ordered pair of pipes.
struct Events {
    std::optional<Clock> pending[EVENT_IDS];
    bool held[EVENT_IDS] = {};
};

// What the flushes of a core have seen, to tell a poll from work.
struct Flushes {
    struct Line {
        uint64_t digest;
        uint64_t turn; // the last in which it was flushed
    };
    std::unordered_map<uintptr_t, Line> lines;
    uint64_t turn = 0;    // a new one starts after progress or a pause
    uint32_t repeats = 0; // flushes in this turn of a line that it had flushed already
};

class Core {
public:
    Core(Grid &launch, uint32_t block);
    ~Core();
    Core(const Core &) = delete;
    Core &operator=(const Core &) = delete;

    // The calling thread's core. On the host, the first gives null and the second refuses.
    static Core *Running();
    static Core &Current();

    void Issue(pipe_t pipe, std::function<void()> work);
    void Step();
    void Progress();

    // Lets the stores to peers arrive that have had their time.
    void AdvanceFabric();

    // The address of `bytes` in a tensor, which must start on a multiple of `alignment`.
    uint8_t *Locate(const char *name, const char *role, UbSpan span, uint64_t bytes, uint64_t alignment);

    // The same for an operand of `pipe`, which must also be ordered after S's stores to it.
    uint8_t *Operand(const char *name, const char *role, pipe_t pipe, UbSpan span, uint64_t bytes);
    void RequireScalarStoresDone(const char *name, const char *role, pipe_t pipe, uint64_t begin, uint64_t bytes);

    // Refuses operands of V that overlap other than in place.
    static void RequireNoShift(const char *name, UbSpan dst, size_t dstSize, UbSpan src, size_t srcSize, size_t count);

    Grid &grid;
    const uint32_t index;
    Actor actor;
    Pipes pipes;
    Fabric fabric;
    Events events[PIPES][PIPES];
    Flushes flushes;

    AscendC::TPipe *tpipe = nullptr;
    uint64_t ubReserved = 0;
    uint32_t buffers = 0;

    uint64_t ffts = 0;
    std::optional<DType> atomicAdd;
    std::optional<float> deqScale;
    uint64_t keptByGatherMask = 0x7F7F7F7F; // a register that V writes, and S reads

    // S runs at once, so no order of the queues could show that one of its stores lacks an event.
    std::map<uint64_t, uint64_t> scalarStores; // by UB offset, the number of the last store to that byte

    alignas(BLOCK_BYTES) uint8_t ub[UB_BYTES];
};

// The library takes whichever id is free in the TPipe, so it collides with one that is pending but was not allocated.
void HiddenEvent(AscendC::HardEvent event);

// Drains the pipes and refuses state that would leak into the next kernel.
void EndBlock(Core &core);

} // namespace ascgen_cpu
