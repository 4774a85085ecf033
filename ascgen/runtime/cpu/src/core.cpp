#include "core.h"

#include <cinttypes>
#include <cstring>
#include <thread>

#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "granules.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

constexpr uint32_t MAX_BUFFERS = 64;

// On a cube core, a TPipe holds so many ids of M_MTE1 for as long as it lives, and keeps them set.
constexpr int32_t IDS_OF_TPIPE = 3;

thread_local Core *runningCore = nullptr;

uint64_t CapacityOf(Space space)
{
    const uint64_t capacities[LOCAL_SPACES] = {ThisChip().arch->ubBytes, L1_BYTES, L0A_BYTES, L0B_BYTES, L0C_BYTES};
    return capacities[static_cast<int>(space)];
}

PipeList PipesOf(bool isCube)
{
    return isCube ? PipeList{PIPE_S, PIPE_MTE2, PIPE_MTE1, PIPE_M, PIPE_FIX}
                  : PipeList{PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3};
}

void RequireSpace(const Core &core, const char *name, Space space)
{
    if (core.isCube == (space == Space::UB)) {
        Refuse("%s: a %s core has no %s", name, core.isCube ? "cube" : "vector", NameOf(space));
    }
}

void RequireScalarGm(const char *name, const void *address, size_t bytes)
{
    RequireGm(name, "the element", address, bytes);
    if (reinterpret_cast<uintptr_t>(address) % bytes != 0) {
        Refuse("%s: the element is misaligned: %zu bytes at %s", name, bytes, DescribeGm(address).c_str());
    }
}

} // namespace

Core::Core(Grid &launch, uint32_t number, const void *frame)
    : grid(launch), isCube(number >= launch.VectorCores()), index(isCube ? number - launch.VectorCores() : number),
      actor(number), pipes(PipesOf(isCube)), stackTop(frame)
{
    std::memset(ub, POISON, CapacityOf(Space::UB));
    for (int space = static_cast<int>(Space::L1); isCube && space < LOCAL_SPACES; ++space) {
        cubeMemories_[space].assign(CapacityOf(static_cast<Space>(space)), POISON);
    }
    runningCore = this;
}

Core::~Core()
{
    runningCore = nullptr;
}

Core *Core::Running()
{
    return runningCore;
}

Core &Core::Current()
{
    if (runningCore == nullptr) {
        Refuse("a device function was called outside a kernel; launch with ICPU_RUN_KF");
    }
    return *runningCore;
}

std::string Core::Name() const
{
    return Format("%s %u", isCube ? "cube core" : "core", index);
}

void Core::RequirePipe(const char *name, pipe_t pipe) const
{
    if (!pipes.Has(pipe)) {
        Refuse("%s: a %s core has no pipe %s", name, isCube ? "cube" : "vector", PIPE_NAMES[pipe]);
    }
}

void Core::Issue(pipe_t pipe, std::function<void()> work)
{
    if (!dmaPolls.IsPolling()) {
        actor.Resume();
    }
    dmaPolls.NoticeIssue();
    flushes.NewTurn();
    pipes.Issue(pipe, std::move(work));
    Step();
}

void Core::Step()
{
    if (pipes.Tick()) {
        if (dmaPolls.HasLeftLoop()) {
            Progress();
        }
        AdvanceFabric();
        std::this_thread::yield();
    }
}

void Core::AdvanceFabric()
{
    fabric.Advance(pipes.Ordered(PIPE_MTE3));
}

void Core::Progress()
{
    actor.Resume();
    flushes.NewTurn();
    dmaPolls.Reset();
}

bool Core::Pause(uint32_t looks, uint32_t looksInAll)
{
    // What it waits for may be the answer to a flag that is still in its own queue.
    pipes.RunAll();
    AdvanceFabric();
    return actor.Pause(looks, looksInAll);
}

void Core::GainFromPoll()
{
    pipes.FollowPublished();
    Clock landed{};
    landed[PIPE_S] = flushes.scalarMark;
    landed[PIPE_MTE3] = pipes.Done(PIPE_MTE3);
    races.NoticePoll(landed);
}

void Core::NoticeWait()
{
    if (markedPoll != 0) {
        GainFromPoll();
        if (pipes.Before(PIPE_S, PIPE_MTE2) >= markedPoll) {
            markedPoll = 0;
        }
    }
}

void Core::NoticeRead()
{
    const DmaPolls::Verdict verdict = dmaPolls.NoticeRead(ub);
    if (verdict == DmaPolls::Verdict::WORKS) {
        actor.Resume();
    } else if (verdict == DmaPolls::Verdict::POLLS && Pause(DmaPolls::ROUNDS_PER_BATCH, dmaPolls.LooksInAll())) {
        world.Hang("polls " + dmaPolls.LastSource());
    }
}

uint8_t *Core::Locate(const char *name, const char *role, LocalSpan span, uint64_t bytes, uint64_t alignment,
    Space space)
{
    RequireSpace(*this, name, space);
    if (span.space != space) {
        Refuse("%s: %s is in %s, not in %s", name, role, NameOf(span.space), NameOf(space));
    }
    if (span.begin % alignment != 0) {
        Refuse("%s: %s is misaligned: %s offset %" PRIu64 " is no multiple of %" PRIu64, name, role, NameOf(space),
            span.begin, alignment);
    }
    if (span.begin > span.end || bytes > span.end - span.begin) {
        Refuse("%s: %s is out of range in %s: %" PRIu64 " bytes at %" PRIu64 ", in a tensor that ends at %" PRIu64,
            name, role, NameOf(space), bytes, span.begin, span.end);
    }
    return (isCube ? cubeMemories_[static_cast<int>(space)].data() : ub) + span.begin;
}

uint8_t *Core::Operand(const char *name, const char *role, Use use, LocalSpan span, uint64_t bytes)
{
    uint8_t *address = Locate(name, role, span, bytes, BLOCK_BYTES);
    Touch(name, PIPE_V, use, address, bytes);
    return address;
}

void Core::Touch(const Footprint &access)
{
    if (isCube) {
        RequirePipe(access.name, access.pipe);
    }
    races.Check(access, call, pipes);
    races.Record(access, call, pipes);
    dmaPolls.NoticeAccess(access);
}

void Core::Touch(const char *name, pipe_t pipe, Use use, const void *address, uint64_t bytes)
{
    if (bytes == 0) {
        return;
    }
    const uint64_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(ub);
    const bool inUb = offset < MOST_UB_BYTES;
    const uint64_t begin = inUb ? offset : reinterpret_cast<uintptr_t>(address);
    Touch({name, pipe, use, inUb ? Space::UB : Space::GM, begin, begin + bytes});
}

void OpenPipe(AscendC::TPipe *pipe)
{
    Core &core = Core::Current();
    if (core.tpipe != nullptr) {
        Refuse("TPipe: another one is still alive");
    }
    core.tpipe = pipe;
    std::memset(core.reserved, 0, sizeof(core.reserved));
    core.buffers = 0;
    core.atomicAdd.reset();
    for (auto &from : core.events) {
        for (Events &pair : from) {
            std::memset(pair.held, 0, sizeof(pair.held));
        }
    }
    for (int32_t id = 0; core.isCube && id < IDS_OF_TPIPE; ++id) {
        SetEvent(AscendC::HardEvent::M_MTE1, HoldEvent(AscendC::HardEvent::M_MTE1));
    }
}

void ClosePipe()
{
    Core &core = Core::Current();
    for (int32_t id = 0; core.isCube && id < IDS_OF_TPIPE; ++id) {
        WaitEvent(AscendC::HardEvent::M_MTE1, id);
        ReleaseEvent(AscendC::HardEvent::M_MTE1, id);
    }
    OrderPipe(PIPE_ALL);
    core.tpipe = nullptr;
}

LocalSpan Reserve(Space space, uint32_t bytes)
{
    Core &core = Core::Current();
    uint64_t &reserved = core.reserved[static_cast<int>(space)];
    const LocalSpan span{reserved, reserved + RoundUp(bytes, BLOCK_BYTES), space};
    if (const uint64_t capacity = CapacityOf(space); span.end > capacity) {
        Refuse("InitBuffer: the buffers need %" PRIu64 " bytes, but %s has %" PRIu64, span.end, NameOf(space),
            capacity);
    }
    if (++core.buffers > MAX_BUFFERS) {
        Refuse("InitBuffer: more than %u buffers", MAX_BUFFERS);
    }
    reserved = span.end;
    return span;
}

LocalSpan Carve(LocalSpan buffer, uint64_t offset, uint64_t bytes)
{
    const uint64_t begin = buffer.begin + offset;
    Core::Current().Locate("GetWithOffset", "the tensor", {begin, buffer.end, buffer.space}, bytes, BLOCK_BYTES,
        buffer.space);
    return {begin, begin + bytes, buffer.space};
}

uint64_t UbAddress(LocalSpan span)
{
    Core &core = Core::Current();
    RequireSpace(core, "GetPhyAddr", Space::UB);
    return reinterpret_cast<uintptr_t>(core.ub) + span.begin;
}

void BeginCall(CallSite site)
{
    Core &core = Core::Current();
    core.call.site = site;
    core.call.Walk(__builtin_frame_address(0), core.stackTop);
}

void ReadUb(LocalSpan span, void *value, size_t bytes)
{
    Core &core = Core::Current();
    const uint8_t *element = core.Locate("GetValue", "the element", span, bytes, bytes);
    core.Touch("GetValue", PIPE_S, Use::READ, element, bytes);
    core.log.Add("SCALAR_ACCESS");
    std::memcpy(value, element, bytes);
    core.NoticeRead();
}

void WriteUb(LocalSpan span, const void *value, size_t bytes)
{
    Core &core = Core::Current();
    uint8_t *element = core.Locate("SetValue", "the element", span, bytes, bytes);
    core.Touch("SetValue", PIPE_S, Use::WRITE, element, bytes);
    core.log.Add("SCALAR_ACCESS");
    std::memcpy(element, value, bytes);
}

void ReadGm(const void *address, void *value, size_t bytes)
{
    Core &core = Core::Current();
    core.Step();
    RequireScalarGm("GetValue", address, bytes);
    core.Touch("GetValue", PIPE_S, Use::READ, address, bytes);
    core.fabric.DeliverRange(address, bytes);
    std::atomic_thread_fence(std::memory_order_acquire);
    LocksOf(address).Copy(address, value, address, bytes);
}

void WriteGm(void *address, const void *value, size_t bytes)
{
    Core &core = Core::Current();
    RequireScalarGm("SetValue", address, bytes);
    core.Touch("SetValue", PIPE_S, Use::WRITE, address, bytes);
    core.fabric.DeliverRange(address, bytes);
    if (std::memcmp(address, value, bytes) != 0) {
        core.Progress();
    }
    LocksOf(address).Copy(address, address, value, bytes);
}

void NoticeRawWrite(const void *address, size_t bytes)
{
    const char *name = "a store through a pointer";
    RequireGm(name, "the place", address, bytes);
    Core::Current().Touch(name, PIPE_S, Use::WRITE, address, bytes);
}

void NoticeRawPoll(const void *address, size_t bytes)
{
    Core &core = Core::Current();
    const char *name = "a poll through a pointer";
    RequireGm(name, "the place", address, bytes);
    core.Touch(name, PIPE_S, Use::POLL, address, bytes);
    core.dmaPolls.NoticeScalarPoll(address);
    core.NoticeRead();
    // A pause in that may have sent the store that this poll sees the answer to.
    core.GainFromPoll();
}

} // namespace ascgen_cpu

AscendC::TPipe *GetTPipePtr()
{
    AscendC::TPipe *pipe = ascgen_cpu::Core::Current().tpipe;
    if (pipe == nullptr) {
        ascgen_cpu::Refuse("GetTPipePtr: no TPipe is alive");
    }
    return pipe;
}
