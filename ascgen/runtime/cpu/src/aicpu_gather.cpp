// gatherDequeue: it takes one mbuf from each queue, all of one transaction.
#include <algorithm>

#include "aicpu.h"

namespace ascgen_cpu::aicpu {
namespace {

// The first mbuf of each input of a group that is complete or given up, with 0 for those that it lacks.
std::vector<Handle> SelectGroup(const Attempt &task)
{
    auto &groups = task.model.groups;
    auto chosen = std::find_if(groups.begin(), groups.end(), [](const auto &each) {
        const auto &inputs = each.second.inputs;
        return std::none_of(inputs.begin(), inputs.end(), [](const auto &cached) { return cached.empty(); });
    });
    if (const uint32_t limit = task.U32(8); chosen == groups.end() && limit != 0 && groups.size() > limit) {
        chosen = groups.begin();
    }
    if (const int32_t timeout = static_cast<int32_t>(task.U32(4)); chosen == groups.end() && timeout > 0) {
        for (auto each = groups.begin(); each != groups.end(); ++each) {
            chosen = task.all.NowMs() - each->second.born > static_cast<uint64_t>(timeout) ? each : chosen;
        }
    }
    std::vector<Handle> taken;
    if (chosen != groups.end()) {
        bool emptied = true;
        for (std::deque<Handle> &cached : chosen->second.inputs) {
            taken.push_back(cached.empty() ? 0 : cached.front());
            cached.erase(cached.begin(), cached.begin() + (cached.empty() ? 0 : 1));
            emptied &= cached.empty();
        }
        if (emptied) {
            groups.erase(chosen);
        }
    }
    return taken;
}

uint32_t LeastCached(const LoadedModel &model, uint32_t count)
{
    std::vector<size_t> cached(count);
    for (const auto &[key, group] : model.groups) {
        for (size_t i = 0; i < std::min<size_t>(count, group.inputs.size()); ++i) {
            cached[i] += group.inputs[i].size();
        }
    }
    return static_cast<uint32_t>(std::min_element(cached.begin(), cached.end()) - cached.begin());
}

Handle MakeStandIn(const Attempt &task)
{
    constexpr uint64_t SHAPE_AT = 24;
    constexpr uint64_t ORIGINAL_SHAPE_AT = 288;
    const Handle handle = task.Allocate(DESCRIPTOR_BYTES);
    if (handle != 0) {
        Mbuf &mbuf = task.Owned(handle);
        mbuf.Set<int32_t>(RET_CODE_AT, STATUS_BASE + DISCARDED);
        WriteGm(mbuf.data, std::array<uint8_t, DESCRIPTOR_BYTES>{});
        WriteGm<int64_t>(mbuf.data + SHAPE_AT, 1);
        WriteGm<int64_t>(mbuf.data + ORIGINAL_SHAPE_AT, 1);
    }
    return handle;
}

} // namespace

Result GatherDequeue(const Attempt &task)
{
    const uint32_t count = task.U32(0);
    const uint64_t slots = task.U64(24);
    if (count == 0 || task.U64(16) == 0 || slots == 0) {
        return BAD_PARAMETER;
    }
    std::vector<Signal> queues;
    for (uint32_t i = 0; i < count; ++i) {
        queues.push_back(ReadGm<uint32_t>(task.U64(16), i));
    }
    for (;;) {
        const std::vector<Handle> group = SelectGroup(task);
        const bool complete = std::count(group.begin(), group.end(), 0U) == 0;
        if (!group.empty() && (complete || task.U32(12) == 0)) {
            const Handle standIn = complete ? 0 : MakeStandIn(task);
            for (size_t i = 0; i < group.size(); ++i) {
                task.Fill(ReadGm<uint64_t>(slots, i), group[i] != 0 ? group[i] : standIn);
            }
            return complete ? DONE : DISCARDED;
        }
        for (const Handle handle : group) {
            if (handle != 0) {
                task.Free(handle);
            }
        }
        const uint32_t input = LeastCached(task.model, count);
        const Handle handle = task.Take(static_cast<uint32_t>(queues[input]));
        if (handle == 0) {
            return task.Await(queues);
        }
        const Mbuf &mbuf = task.Owned(handle);
        const std::pair key(mbuf.Get<uint64_t>(TRANS_ID_AT), mbuf.Get<uint32_t>(DATA_LABEL_AT));
        const GatherGroup fresh = {task.all.NowMs(), std::vector<std::deque<Handle>>(count)};
        task.model.groups.try_emplace(key, fresh).first->second.inputs.at(input).push_back(handle);
    }
}

} // namespace ascgen_cpu::aicpu
