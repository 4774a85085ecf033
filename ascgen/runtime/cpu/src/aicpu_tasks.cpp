// The tasks that move handles and steer streams. Each reads its blob at the offsets that the AICPU does.
#include <algorithm>

#include "aicpu.h"
#include "failure.h"

namespace ascgen_cpu::aicpu {
namespace {

constexpr uint32_t NOTIFY_IDS = 1024;

// The AICPU is woken only by the queues that its model has bound, and by its two message queues.
Fifo &Bound(const Attempt &task, uint32_t queue, bool input)
{
    const LoadedModel &model = task.model;
    const bool bound = input ? model.inputs.count(queue) != 0 || queue == model.responses
                             : model.outputs.count(queue) != 0 || queue == model.requests;
    if (!bound || task.all.fifos.count(queue) == 0) {
        Refuse("%s uses the queue %u, which %s", task.job.kernel.c_str(), queue,
            bound ? "has been destroyed" : "is not bound to its model");
    }
    return task.all.fifos.at(queue);
}

Result DequeueInto(const Attempt &task, uint32_t queue, uint64_t slot)
{
    if (slot == 0) {
        return BAD_PARAMETER;
    }
    const Handle handle = task.Take(queue);
    if (handle == 0) {
        return task.Await({queue});
    }
    task.Fill(slot, handle);
    return DONE;
}

Result EnqueueFrom(const Attempt &task, uint32_t queue, uint64_t slot)
{
    if (task.model.marks.code != 0 && !task.model.enqueueOnError) {
        return DONE;
    }
    const Handle handle = slot == 0 ? 0 : ReadGm<Handle>(slot);
    if (handle == 0) {
        return BAD_PARAMETER;
    }
    task.model.marks.Stamp(task.Owned(handle));
    Fifo &fifo = Bound(task, queue, false);
    if (fifo.IsFull()) {
        return task.Await({queue});
    }
    fifo.mbufs.push_back(handle);
    task.model.owned.erase(handle);
    task.all.Wake(queue);
    return DONE;
}

Result BatchEnqueue(const Attempt &task)
{
    const uint32_t count = task.U32(0);
    const uint64_t queues = task.U64(16);
    const uint64_t slots = task.U64(24);
    if (count != 0 && (queues == 0 || slots == 0)) {
        return BAD_PARAMETER;
    }
    for (uint32_t &i = task.model.enqueued; i < count; ++i) {
        if (const Result result = EnqueueFrom(task, ReadGm<uint32_t>(queues, i), ReadGm<uint64_t>(slots, i))) {
            return result;
        }
    }
    task.model.enqueued = 0;
    return DONE;
}

// Gives in `behind` the input to replace, or `count` if they are aligned.
Result Align(const Attempt &task, uint32_t count, uint32_t &behind)
{
    uint32_t lowest = UINT32_MAX;
    uint32_t highest = 0;
    uint64_t earliest = UINT64_MAX;
    for (uint32_t i = 0; i < count; ++i) {
        const Mbuf &mbuf = task.Owned(InSlot(task.U64(24), i));
        const uint64_t start = mbuf.Get<uint64_t>(START_TIME_AT);
        const uint32_t time = static_cast<uint32_t>(start);
        const uint32_t offset = ReadGm<uint32_t>(task.U64(8), i);
        if (start != mbuf.Get<uint64_t>(END_TIME_AT) || time < offset) {
            return BAD_PARAMETER;
        }
        lowest = std::min(lowest, time - offset);
        highest = std::max(highest, time - offset);
        behind = time < earliest ? i : behind;
        earliest = std::min<uint64_t>(earliest, time);
    }
    behind = highest - lowest <= task.U32(4) ? count : behind;
    return DONE;
}

Result BatchDequeue(const Attempt &task)
{
    const uint32_t count = task.U32(0);
    const uint64_t queues = task.U64(16);
    const uint64_t slots = task.U64(24);
    std::set<uint32_t> &dequeued = task.model.dequeued;
    if (count != task.model.inputs.size() || queues == 0 || slots == 0) {
        return BAD_PARAMETER;
    }
    for (;;) {
        for (uint32_t i = 0; i < count; ++i) {
            if (dequeued.count(i) == 0) {
                if (const Result result = DequeueInto(task, ReadGm<uint32_t>(queues, i), ReadGm<uint64_t>(slots, i))) {
                    return result;
                }
                dequeued.insert(i);
            }
        }
        uint32_t behind = count;
        // An error leaves the marks set, as on the device.
        if (const Result result = task.U64(8) == 0 ? DONE : Align(task, count, behind)) {
            return result;
        }
        if (behind == count) {
            dequeued.clear();
            return DONE;
        }
        task.model.displaced.insert(InSlot(slots, behind));
        dequeued.erase(behind);
    }
}

Result ZeroCopy(const Attempt &task)
{
    if (task.U64(8) == 0 || task.U64(16) == 0) {
        return INTERNAL_ERROR;
    }
    for (uint32_t i = 0; i < task.U32(0); ++i) {
        task.Fill(ReadGm<uint64_t>(task.U64(16), i), InSlot(task.U64(8), i));
    }
    return DONE;
}

Result RecordNotify(const Attempt &task)
{
    if (const uint32_t id = task.U32(0); id < NOTIFY_IDS) {
        task.all.recorded.insert(id);
        task.all.Wake(NOTIFY + id);
    }
    return DONE;
}

Result WaitNotify(const Attempt &task)
{
    const uint32_t id = task.U32(0);
    return id >= NOTIFY_IDS || task.all.recorded.erase(id) != 0 ? DONE : task.Await({NOTIFY + id});
}

Result StreamRepeat(const Attempt &task)
{
    if (task.U32(0) != task.model.id || task.U32(4) != task.stream.id) {
        return BAD_PARAMETER;
    }
    if (task.model.marks.code != 0 && task.model.breakOnError) {
        return EXECUTION_FAILED;
    }
    task.stream.next = 0;
    return DONE;
}

Result MarkStep(const Attempt &task)
{
    const uint64_t groups = task.U32(0);
    if (groups == 0 || task.U64(16) == 0) {
        return BAD_PARAMETER;
    }
    task.model.stepAddress = task.U64(16);
    task.model.step.reset();
    if (ReadGm<uint8_t>(task.job.blob + 32) != 1) {
        // Only modelRepeat advances the iteration, so it stays 0.
        const uint64_t step = (task.U32(4) + groups - 1) % groups;
        WriteGm(task.model.stepAddress, step);
        task.model.step = static_cast<uint32_t>(step);
    }
    return DONE;
}

} // namespace

Handle Attempt::Take(uint32_t queue) const
{
    std::deque<Handle> &held = Bound(*this, queue, true).mbufs;
    if (held.empty()) {
        return 0;
    }
    const Handle handle = held.front();
    held.pop_front();
    all.Wake(queue);
    model.owned.insert(handle);
    Mbuf &mbuf = Owned(handle);
    model.marks.Absorb(mbuf);
    model.marks.code = model.abnormal ? model.marks.code : 0;
    if (model.step) {
        mbuf.Set(STEP_ID_AT, *model.step);
    } else if (const uint64_t address = model.stepAddress) {
        WriteGm(address, std::max<uint64_t>(ReadGm<uint64_t>(address), mbuf.Get<uint32_t>(STEP_ID_AT)));
    }
    return handle;
}

Kernel FindKernel(const std::string &name)
{
    static const auto &kernels = *new std::map<std::string, Kernel>{
        {"modelDequeue", [](const Attempt &task) { return DequeueInto(task, task.U32(0), task.U64(8)); }},
        {"modelEnqueue", [](const Attempt &task) { return EnqueueFrom(task, task.U32(0), task.U64(8)); }},
        {"modelBatchDequeue", BatchDequeue},
        {"modelBatchEnqueue", BatchEnqueue},
        {"gatherDequeue", GatherDequeue},
        {"prepareDynamicInputOutput", Prepare},
        {"prepareDynamicInputOutputV2", Prepare},
        {"postprocessDynamicOutput", Postprocess},
        {"postprocessDynamicOutputV2", Postprocess},
        {"cpuZeroCpy", ZeroCopy},
        {"recordNotify", RecordNotify},
        {"waitNotify", WaitNotify},
        {"streamRepeat", StreamRepeat},
        {"markStep", MarkStep},
    };
    const auto found = kernels.find(name);
    return found == kernels.end() ? nullptr : found->second;
}

} // namespace ascgen_cpu::aicpu
