// The state of one core while it runs one block of a kernel.
#pragma once

#include <optional>
#include <unordered_map>

#include "ascgen_cpu/tensor.h"
#include "chips.h"
#include "dma_polls.h"
#include "fabric.h"
#include "handoffs.h"
#include "issue_log.h"
#include "pipes.h"
#include "races.h"
#include "waiting.h"

namespace ascgen_cpu {

constexpr uint64_t BLOCK_BYTES = 32;
constexpr uint64_t REPEAT_BLOCKS = 8;
constexpr uint64_t REPEAT_BYTES = REPEAT_BLOCKS * BLOCK_BYTES;
constexpr int EVENT_IDS = 8;
constexpr int LOCAL_SPACES = static_cast<int>(Space::GM);

// Any value would do. Zero means that a core was given none.
constexpr uint64_t FFTS_ADDRESS = 0xFF75'0000;

// What the cores of one launch share.
struct Grid {
    const char *name;
    uint32_t blocks;
    std::vector<Handoffs> handoffs; // of each block, in a mixed launch
    Barrier barrier;
    std::atomic<int64_t> firstEnded{-1}; // among the vector cores

    bool IsMixed() const { return !handoffs.empty(); }
    uint32_t VectorCores() const { return IsMixed() ? VECTORS_PER_CUBE * blocks : blocks; }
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
    uint64_t turn = 0;       // a new one starts after progress or a pause
    uint32_t repeats = 0;    // flushes in this turn of a line that it had flushed already
    uint64_t scalarMark = 0; // the clock of S at the last flush

    void NewTurn()
    {
        ++turn;
        repeats = 0;
    }
};

class Core {
public:
    // The cube cores are numbered after the vector cores. `frame` lies above the kernel's part of the stack.
    Core(Grid &launch, uint32_t number, const void *frame);
    ~Core();
    Core(const Core &) = delete;
    Core &operator=(const Core &) = delete;

    // The calling thread's core. On the host, the first gives null and the second refuses.
    static Core *Running();
    static Core &Current();

    // Such as "core 3" or "cube core 1".
    std::string Name() const;

    // The vendor's compiler drops most calls that are meant for the other kind of core, and says nothing.
    void RequirePipe(const char *name, pipe_t pipe) const;

    void Issue(pipe_t pipe, std::function<void()> work);
    void Step();
    void Progress();

    // Lets the stores to peers arrive that have had their time.
    void AdvanceFabric();

    // The address of `bytes` in a tensor, which must lie in `space` and start on a multiple of `alignment`.
    uint8_t *Locate(const char *name, const char *role, LocalSpan span, uint64_t bytes, uint64_t alignment,
        Space space = Space::UB);

    // The same for an operand of V, which it touches too.
    uint8_t *Operand(const char *name, const char *role, Use use, LocalSpan span, uint64_t bytes);

    // Declares an access by the operation that `pipe` gets next. A race ends the rank.
    void Touch(const Footprint &access);
    void Touch(const char *name, pipe_t pipe, Use use, const void *address, uint64_t bytes);

    // What a poll has seen may be the answer to any store that has left this core. The clocks of other cores are not
    // known here, so later work counts as ordered after what those stores have published.
    void GainFromPoll();

    // S has waited for a pipe, or has read what one has left or what it polls.
    void NoticeWait();
    void NoticeRead();

    // Sleeps in a loop of polls. True means that all ranks hang, and this core is to say so.
    bool Pause(uint32_t looks, uint32_t looksInAll);

    Grid &grid;
    const bool isCube;
    const uint32_t index; // among the cores of its kind
    Actor actor;
    Pipes pipes;
    Fabric fabric;
    Events events[PIPES][PIPES];
    Flushes flushes;
    DmaPolls dmaPolls;
    RaceDetector races;
    IssueLog log;

    const void *const stackTop;
    CallStack call; // that is being made
    bool marksPolls = false;
    uint64_t markedPoll = 0; // on the clock of MTE2, the last one; zero once S has waited for it

    AscendC::TPipe *tpipe = nullptr;
    uint64_t reserved[LOCAL_SPACES] = {};
    uint32_t buffers = 0;

    uint64_t ffts = 0;
    std::optional<DType> atomicAdd;
    std::optional<float> deqScale;
    bool hasOverflowMode = false;           // the kernel has set bit 48 of CTRL
    uint64_t keptByGatherMask = 0x7F7F7F7F; // a register that V writes, and S reads
    uint64_t sizeKeptByGatherMask = 1;      // of those elements

    alignas(BLOCK_BYTES) uint8_t ub[MOST_UB_BYTES]; // of which the chip has the first ubBytes

private:
    std::vector<uint8_t> cubeMemories_[LOCAL_SPACES];
};

// The library takes whichever id is free in the TPipe, so it collides with one that is pending but was not allocated.
void HiddenEvent(AscendC::HardEvent event);

// Drains the pipes and refuses state that would leak into the next kernel.
void EndBlock(Core &core);

} // namespace ascgen_cpu
