#include "core.h"

#include <cinttypes>
#include <cstring>
#include <thread>

#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "memory.h"

namespace ascgen_cpu {
namespace {

constexpr uint32_t MAX_BUFFERS = 64;

thread_local Core *runningCore = nullptr;

void RequireScalarGm(const char *name, const void *address, size_t bytes)
{
    RequireGm(name, "the element", address, bytes);
    if (reinterpret_cast<uintptr_t>(address) % bytes != 0) {
        Refuse("%s: the element is misaligned: %zu bytes at %s", name, bytes, DescribeGm(address).c_str());
    }
}

} // namespace

Core::Core(Grid &launch, uint32_t block) : grid(launch), index(block), actor(block)
{
    std::memset(ub, POISON, sizeof(ub));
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

void Core::Issue(pipe_t pipe, std::function<void()> work)
{
    Progress();
    pipes.Issue(pipe, std::move(work));
    Step();
}

void Core::Step()
{
    if (pipes.Tick()) {
        AdvanceFabric();
        std::this_thread::yield();
    }
}

void Core::AdvanceFabric()
{
    if (fabric.Advance(pipes.Ordered(PIPE_MTE3))) {
        Progress();
    }
}

void Core::Progress()
{
    actor.Resume();
    ++flushes.turn;
    flushes.repeats = 0;
}

uint8_t *Core::Locate(const char *name, const char *role, UbSpan span, uint64_t bytes, uint64_t alignment)
{
    if (span.begin % alignment != 0) {
        Refuse("%s: %s is misaligned: UB offset %" PRIu64 " is no multiple of %" PRIu64, name, role, span.begin,
            alignment);
    }
    if (span.begin > span.end || bytes > span.end - span.begin) {
        Refuse("%s: %s is out of range in UB: %" PRIu64 " bytes at %" PRIu64 ", in a tensor that ends at %" PRIu64,
            name, role, bytes, span.begin, span.end);
    }
    return ub + span.begin;
}

uint8_t *Core::Operand(const char *name, const char *role, pipe_t pipe, UbSpan span, uint64_t bytes)
{
    uint8_t *address = Locate(name, role, span, bytes, BLOCK_BYTES);
    RequireScalarStoresDone(name, role, pipe, span.begin, bytes);
    return address;
}

void Core::RequireScalarStoresDone(const char *name, const char *role, pipe_t pipe, uint64_t begin, uint64_t bytes)
{
    if (pipes.FollowsAllScalarStores(pipe)) {
        return;
    }
    const uint64_t ordered = pipes.ScalarStoresBefore(pipe);
    for (auto at = scalarStores.lower_bound(begin); at != scalarStores.end() && at->first < begin + bytes; ++at) {
        if (at->second > ordered) {
            Refuse("%s: %s holds a scalar store, at UB offset %" PRIu64 ", that no S_%s event orders before it", name,
                role, at->first, PIPE_NAMES[pipe]);
        }
    }
}

void Core::RequireNoShift(const char *name, UbSpan dst, size_t dstSize, UbSpan src, size_t srcSize, size_t count)
{
    // Within a repeat the two must coincide or be disjoint, and no repeat may read what an earlier one wrote.
    const bool disjoint = dst.begin + count * dstSize <= src.begin || src.begin + count * srcSize <= dst.begin;
    const bool trailing = dstSize <= srcSize && (dst.begin == src.begin || dst.begin + REPEAT_BYTES <= src.begin);
    if (!disjoint && !trailing) {
        Refuse("%s: dst at UB offset %" PRIu64 " would overwrite unread elements of the source at %" PRIu64, name,
            dst.begin, src.begin);
    }
}

void OpenPipe(AscendC::TPipe *pipe)
{
    Core &core = Core::Current();
    if (core.tpipe != nullptr) {
        Refuse("TPipe: another one is still alive");
    }
    core.tpipe = pipe;
    core.ubReserved = 0;
    core.buffers = 0;
    core.atomicAdd.reset();
    for (auto &from : core.events) {
        for (Events &pair : from) {
            std::memset(pair.held, 0, sizeof(pair.held));
        }
    }
}

void ClosePipe()
{
    OrderPipe(PIPE_ALL);
    Core::Current().tpipe = nullptr;
}

UbSpan ReserveUb(uint32_t bytes)
{
    Core &core = Core::Current();
    const UbSpan span{core.ubReserved, core.ubReserved + RoundUp(bytes, BLOCK_BYTES)};
    if (span.end > UB_BYTES) {
        Refuse("InitBuffer: the buffers need %" PRIu64 " bytes, but UB has %" PRIu64, span.end, UB_BYTES);
    }
    if (++core.buffers > MAX_BUFFERS) {
        Refuse("InitBuffer: more than %u buffers", MAX_BUFFERS);
    }
    core.ubReserved = span.end;
    return span;
}

UbSpan CarveUb(UbSpan buffer, uint64_t offset, uint64_t bytes)
{
    const uint64_t begin = buffer.begin + offset;
    Core::Current().Locate("GetWithOffset", "the tensor", {begin, buffer.end}, bytes, BLOCK_BYTES);
    return {begin, begin + bytes};
}

uint64_t UbAddress(UbSpan span)
{
    return reinterpret_cast<uintptr_t>(Core::Current().ub) + span.begin;
}

void ReadUb(UbSpan span, void *value, size_t bytes)
{
    std::memcpy(value, Core::Current().Locate("GetValue", "the element", span, bytes, bytes), bytes);
}

void WriteUb(UbSpan span, const void *value, size_t bytes)
{
    Core &core = Core::Current();
    std::memcpy(core.Locate("SetValue", "the element", span, bytes, bytes), value, bytes);
    const uint64_t store = core.pipes.CountScalarStore();
    for (size_t byte = 0; byte < bytes; ++byte) {
        core.scalarStores[span.begin + byte] = store;
    }
}

void ReadGm(const void *address, void *value, size_t bytes)
{
    Core &core = Core::Current();
    core.Step();
    RequireScalarGm("GetValue", address, bytes);
    core.fabric.DeliverRange(address, bytes);
    std::atomic_thread_fence(std::memory_order_acquire);
    CopyWords(value, address, bytes);
}

void WriteGm(void *address, const void *value, size_t bytes)
{
    Core &core = Core::Current();
    RequireScalarGm("SetValue", address, bytes);
    core.fabric.DeliverRange(address, bytes);
    if (std::memcmp(address, value, bytes) != 0) {
        core.Progress();
    }
    CopyWords(address, value, bytes);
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
