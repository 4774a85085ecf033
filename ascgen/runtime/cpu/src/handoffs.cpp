// The n-th wait of a core for an id follows the n-th set of that id by each core of the other kind in its block.
#include "handoffs.h"

#include <cinttypes>

#include "ascgen_cpu/sync.h"
#include "core.h"
#include "failure.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

constexpr uint64_t DEEPEST_COUNT = 15;

// A core's place in its block, and the places of the cores of the other kind.
struct BlockPlace {
    explicit BlockPlace(const Core &core)
        : block(core.isCube ? core.index : core.index / VECTORS_PER_CUBE), shared(core.grid.handoffs[block]),
          own(core.isCube ? Handoffs::CUBE : core.index % VECTORS_PER_CUBE),
          firstPartner(core.isCube ? 0 : Handoffs::CUBE),
          endOfPartners(core.isCube ? Handoffs::CUBE : Handoffs::CUBE + 1)
    {
    }

    std::string NameOf(uint32_t other) const
    {
        return other == Handoffs::CUBE ? Format("cube core %u", block)
                                       : Format("core %u", block * VECTORS_PER_CUBE + other);
    }

    void Wake() const
    {
        ++shared.changes;
        WakeAll(shared.changes);
    }

    const uint32_t block;
    Handoffs &shared;
    const uint32_t own;
    const uint32_t firstPartner;
    const uint32_t endOfPartners;
};

BlockPlace RequirePlace(const Core &core, const char *name, uint16_t id)
{
    if (!core.grid.IsMixed()) {
        Refuse("%s(%u): this launch has no cube cores", name, id);
    }
    if (core.ffts != FFTS_ADDRESS) {
        Refuse("%s(%u): no ffts address; both kinds of core need SetSyncBaseAddr", name, id);
    }
    if (id >= HANDOFF_IDS) {
        Refuse("%s(%u): only the ids 0 to %d may be used", name, id, HANDOFF_IDS - 1);
    }
    return BlockPlace(core);
}

void AwaitSet(Core &core, const BlockPlace &place, uint32_t partner, uint16_t id, uint64_t turn)
{
    Handoffs &shared = place.shared;
    const auto hopeless = [&] {
        core.AdvanceFabric();
        return shared.ended[partner].load();
    };
    for (uint32_t changes = shared.changes; shared.sets[partner][id] < turn; changes = shared.changes) {
        // The partner may need the answer to a flag that is still in this core's queue. A cube core sends none.
        if (!core.isCube) {
            core.pipes.RunAll();
        }
        if (!core.actor.AwaitChange(shared.changes, changes, Wait::HANDOFF, hopeless) &&
            shared.sets[partner][id] < turn) {
            const std::string what = Format("waits in CrossCoreWaitFlag(%u) for %s", id, place.NameOf(partner).c_str());
            if (shared.ended[partner]) {
                Fail(Status::HANG, "hang: " + what + ", which has ended");
            }
            world.Hang(what);
        }
    }
}

} // namespace

// The flag leaves at once, after only what is ordered before it. So it overtakes the work of any other pipe.
void SetHandoff(pipe_t pipe, uint16_t id)
{
    Core &core = Core::Current();
    const BlockPlace place = RequirePlace(core, "CrossCoreSetFlag", id);
    core.RequirePipe("CrossCoreSetFlag", pipe);
    core.Progress();
    core.pipes.Publish(pipe);
    const uint64_t turn = place.shared.sets[place.own][id] + 1;
    for (uint32_t partner = place.firstPartner; partner < place.endOfPartners; ++partner) {
        if (turn > place.shared.waits[partner][id] + DEEPEST_COUNT) {
            Refuse("CrossCoreSetFlag(%u): more than %" PRIu64 " sets that %s has not waited for", id, DEEPEST_COUNT,
                place.NameOf(partner).c_str());
        }
    }
    place.shared.sets[place.own][id] = turn;
    place.Wake();
}

void WaitHandoff(uint16_t id)
{
    Core &core = Core::Current();
    const BlockPlace place = RequirePlace(core, "CrossCoreWaitFlag", id);
    core.Progress();
    const uint64_t turn = ++place.shared.waits[place.own][id];
    for (uint32_t partner = place.firstPartner; partner < place.endOfPartners; ++partner) {
        AwaitSet(core, place, partner, id, turn);
    }
    core.GainFromPoll();
}

void LeaveHandoffs(Core &core)
{
    const BlockPlace place(core);
    Handoffs &shared = place.shared;
    shared.ended[place.own] = true;
    place.Wake();
    if (--shared.running != 0) {
        return;
    }
    const auto requireNone = [&](uint32_t from, uint32_t to, uint16_t id) {
        if (const uint64_t left = shared.sets[from][id] - shared.waits[to][id]) {
            Refuse("cross-core flag %u has a count of %" PRIu64 " at exit, from %s to %s", id, left,
                place.NameOf(from).c_str(), place.NameOf(to).c_str());
        }
    };
    for (uint16_t id = 0; id < HANDOFF_IDS; ++id) {
        for (uint32_t vector = 0; vector < VECTORS_PER_CUBE; ++vector) {
            requireNone(Handoffs::CUBE, vector, id);
            requireNone(vector, Handoffs::CUBE, id);
        }
    }
}

} // namespace ascgen_cpu
