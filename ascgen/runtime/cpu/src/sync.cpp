// Events and barriers.
#include "ascgen_cpu/sync.h"

#include "core.h"
#include "failure.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

using AscendC::HardEvent;

// Id 6 is reserved, and 7 belongs to the vendor compiler's own synchronisation.
constexpr int USABLE_IDS = 6;

pipe_t Source(HardEvent event)
{
    return static_cast<pipe_t>(static_cast<int>(event) >> 4);
}

pipe_t Destination(HardEvent event)
{
    return static_cast<pipe_t>(static_cast<int>(event) & 0xF);
}

Events &EventsOf(HardEvent event)
{
    return Core::Current().events[Source(event)][Destination(event)];
}

[[noreturn]] void RefuseEvent(const char *name, HardEvent event, int32_t id, const char *cause)
{
    Refuse("%s<%s_%s>(%d): %s", name, PIPE_NAMES[Source(event)], PIPE_NAMES[Destination(event)], id, cause);
}

std::optional<Clock> &Flag(const char *name, HardEvent event, int32_t id)
{
    const Core &core = Core::Current();
    const bool withScalar = Source(event) == PIPE_S || Destination(event) == PIPE_S;
    if (!core.pipes.Has(Source(event)) || !core.pipes.Has(Destination(event)) || (core.isCube && withScalar)) {
        RefuseEvent(name, event, id, core.isCube ? "a cube core has no such event" : "a vector core has no such event");
    }
    if (id < 0 || id >= USABLE_IDS) {
        RefuseEvent(name, event, id, "only the ids 0 to 5 may be used");
    }
    return EventsOf(event).pending[id];
}

} // namespace

void SetEvent(HardEvent event, int32_t id)
{
    std::optional<Clock> &flag = Flag("SetFlag", event, id);
    if (flag) {
        RefuseEvent("SetFlag", event, id, "set twice with no wait between");
    }
    flag = Core::Current().pipes.Mark(Source(event));
}

void WaitEvent(HardEvent event, int32_t id)
{
    std::optional<Clock> &flag = Flag("WaitFlag", event, id);
    if (!flag) {
        RefuseEvent("WaitFlag", event, id, "a wait with no set before it");
    }
    Core &core = Core::Current();
    core.pipes.Follow(Destination(event), *flag);
    flag.reset();
    if (event == HardEvent::V_S || event == HardEvent::S_V) {
        core.log.Add(event == HardEvent::V_S ? "TO_SCALAR" : "FROM_SCALAR");
    }
    if (Destination(event) == PIPE_S) {
        core.NoticeWait();
    }
}

AscendC::TEventID FetchEvent(HardEvent event)
{
    const Events &events = EventsOf(event);
    for (AscendC::TEventID id = 0; id < EVENT_IDS; ++id) {
        if (!events.held[id]) {
            return id;
        }
    }
    Refuse("all %d ids of %s_%s are allocated", EVENT_IDS, PIPE_NAMES[Source(event)], PIPE_NAMES[Destination(event)]);
}

AscendC::TEventID HoldEvent(HardEvent event)
{
    const AscendC::TEventID id = FetchEvent(event);
    EventsOf(event).held[id] = true;
    return id;
}

void ReleaseEvent(HardEvent event, int32_t id)
{
    if (id < 0 || id >= EVENT_IDS || !EventsOf(event).held[id]) {
        RefuseEvent("ReleaseEventID", event, id, "that id is not allocated");
    }
    EventsOf(event).held[id] = false;
}

void OrderPipe(pipe_t pipe)
{
    Core &core = Core::Current();
    Pipes &pipes = core.pipes;
    if (pipe == PIPE_V) {
        core.log.Add("BARRIER");
    }
    if (pipe == PIPE_ALL) {
        pipes.RunAll();
        for (const pipe_t each : pipes.all) {
            pipes.Follow(PIPE_S, pipes.Mark(each));
        }
        core.NoticeWait();
    } else {
        core.RequirePipe("PipeBarrier", pipe);
        pipes.Follow(pipe, pipes.Mark(pipe));
    }
}

void AwaitGmAccesses()
{
    Core::Current().fabric.Await();
}

void SyncCores()
{
    Core &core = Core::Current();
    Grid &grid = core.grid;
    if (core.isCube) {
        Refuse("SyncAll: only vector cores meet in it");
    }
    if (core.ffts != FFTS_ADDRESS && !IsAscend950()) {
        Refuse("SyncAll: no ffts address; pass util_get_ffts_config(), taken after init, to util_set_ffts_config");
    }
    if (grid.blocks > ThisChip().cores) {
        Refuse("SyncAll: %u cores were launched, but %s has %u", grid.blocks, ThisChip().name, ThisChip().cores);
    }
    OrderPipe(PIPE_ALL);
    core.Progress();
    const auto hopeless = [&] {
        // Its stores travel on while it waits, and the cores that it waits for may need the answer to one.
        core.AdvanceFabric();
        return grid.firstEnded.load() >= 0;
    };
    if (!core.actor.Meet(grid.barrier, grid.VectorCores(), Wait::CORES, hopeless)) {
        if (const int ended = static_cast<int>(grid.firstEnded.load()); ended >= 0) {
            Fail(Status::HANG, Format("hang: waits in SyncAll, and core %d has ended", ended));
        }
        world.Hang("waits in SyncAll");
    }
}

void EndBlock(Core &core)
{
    core.Progress();
    core.pipes.RunAll();
    for (int from = 0; from < PIPES; ++from) {
        for (int to = 0; to < PIPES; ++to) {
            for (int id = 0; id < EVENT_IDS; ++id) {
                if (core.events[from][to].pending[id]) {
                    Refuse("event %s_%s(%d) is still set at exit", PIPE_NAMES[from], PIPE_NAMES[to], id);
                }
            }
        }
    }
    if (const void *address = core.fabric.Undelivered()) {
        Refuse("no DataSyncBarrier follows the store to a peer at %s before exit", DescribeGm(address).c_str());
    }
    if (core.atomicAdd) {
        Refuse("the atomic mode is still on at exit");
    }
    if (core.grid.IsMixed()) {
        LeaveHandoffs(core);
    }
    if (int64_t none = -1; !core.isCube) {
        core.grid.firstEnded.compare_exchange_strong(none, core.index);
    }
}

void HiddenEvent(AscendC::HardEvent event)
{
    const AscendC::TEventID id = GetTPipePtr()->FetchEventID(event);
    SetEvent(event, id);
    WaitEvent(event, id);
}

} // namespace ascgen_cpu

void AscendC::SetSyncBaseAddr(uint64_t config)
{
    ascgen_cpu::Core::Current().ffts = config;
}
