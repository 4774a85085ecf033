// The scheduler's mbufs, and the loop that runs its streams.
#include "aicpu.h"

#include <algorithm>
#include <chrono>

#include "ascgen_cpu/aicpu.h"
#include "devices.h"
#include "failure.h"

namespace ascgen_cpu::aicpu {
namespace {

constexpr uint8_t END_OF_SEQUENCE = 0x5A;
constexpr uint64_t MOST_IDLE_TASKS = 1 << 22;

// Whether the stream had a task to run.
bool Advance(Scheduler &all, LoadedModel &model, TaskStream &stream)
{
    if (!model.running || !stream.awaited.empty() || stream.next >= stream.jobs.size()) {
        return false;
    }
    const size_t place = stream.next++;
    const Job &job = stream.jobs[place];
    const Result result = FindKernel(job.kernel)({all, model, stream, job});
    if (result == SUSPENDED) {
        stream.next = place;
    } else if (result != DONE && (!model.abnormal || result == EXECUTION_FAILED)) {
        Warn(Format("%s failed with %d, which stops stream %u", job.kernel.c_str(), result, stream.id));
        stream.next = stream.jobs.size();
    } else if (result != DONE && model.marks.code == 0) {
        model.marks.code = STATUS_BASE + result;
    }
    return true;
}

} // namespace

Scheduler &TheScheduler()
{
    // Never destroyed, so that a pipeline in a static variable can still unload.
    static Scheduler &scheduler = *new Scheduler;
    return scheduler;
}

void Marks::Absorb(const Mbuf &mbuf)
{
    code = code != 0 ? code : mbuf.Get<int32_t>(RET_CODE_AT);
    null |= (mbuf.head[DATA_FLAG_AT] & 1) != 0;
    last |= mbuf.head[END_OF_SEQUENCE_AT] == END_OF_SEQUENCE;
}

void Marks::Stamp(Mbuf &mbuf) const
{
    if (code != 0) {
        mbuf.Set(RET_CODE_AT, code);
    }
    if (null) {
        mbuf.head[DATA_FLAG_AT] |= 1;
    }
    if (last) {
        mbuf.head[END_OF_SEQUENCE_AT] = END_OF_SEQUENCE;
    }
}

Handle Scheduler::Allocate(int device, uint64_t bytes)
{
    static Handle last = 0x6D62'7566'0000'0000;
    const int own = CurrentDevice();
    AdoptDevice(device);
    void *data = AllocateDevice(std::max<uint64_t>(bytes, 1));
    AdoptDevice(own);
    if (data == nullptr) {
        return 0;
    }
    mbufs[++last] = {{}, reinterpret_cast<uintptr_t>(data), bytes, bytes};
    return last;
}

void Scheduler::Free(Handle handle)
{
    FreeDevice(reinterpret_cast<void *>(mbufs.at(handle).data));
    mbufs.erase(handle);
}

void Scheduler::Wake(Signal signal)
{
    moves += signal < NOTIFY;
    for (auto &[id, model] : models) {
        for (auto &[handle, stream] : model.streams) {
            if (std::count(stream.awaited.begin(), stream.awaited.end(), signal) != 0) {
                stream.awaited.clear();
            }
        }
    }
}

uint64_t Scheduler::NowMs() const
{
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return frozenMs.value_or(std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
}

void Scheduler::Settle()
{
    uint64_t idle = 0;
    for (bool ran = true; ran;) {
        const uint64_t before = moves;
        ran = false;
        for (auto &[id, model] : models) {
            for (auto &[handle, stream] : model.streams) {
                ran |= Advance(*this, model, stream);
            }
        }
        idle = moves == before ? idle + 1 : 0;
        if (idle > MOST_IDLE_TASKS) {
            Fail(Status::HANG, "a stream of the AICPU repeats for ever, and moves no mbuf");
        }
    }
    changed.notify_all();
}

Mbuf &Attempt::Owned(Handle handle) const
{
    if (model.owned.count(handle) == 0) {
        Refuse("%s uses an mbuf that %s", job.kernel.c_str(),
            all.mbufs.count(handle) != 0 ? "has been enqueued" : "has been freed, or a slot that was never filled");
    }
    return all.mbufs.at(handle);
}

Handle Attempt::Allocate(uint64_t bytes) const
{
    const Handle handle = all.Allocate(model.device, bytes);
    if (handle != 0) {
        model.owned.insert(handle);
    }
    return handle;
}

void Attempt::Free(Handle handle) const
{
    Owned(handle);
    model.owned.erase(handle);
    all.Free(handle);
}

void Attempt::Fill(uint64_t slot, Handle handle) const
{
    WriteGm(slot, handle);
    model.slots[slot] = handle;
}

Result Attempt::Await(std::vector<Signal> signals) const
{
    stream.awaited = std::move(signals);
    return SUSPENDED;
}

} // namespace ascgen_cpu::aicpu

ascgen_cpu::AicpuCensus ascgen_cpu::TakeAicpuCensus()
{
    aicpu::Scheduler &all = aicpu::TheScheduler();
    const std::lock_guard lock(all.mutex);
    AicpuCensus census;
    std::set<aicpu::Handle> reached;
    for (const auto &[id, fifo] : all.fifos) {
        reached.insert(fifo.mbufs.begin(), fifo.mbufs.end());
    }
    for (const auto &[id, model] : all.models) {
        census.displaced += model.displaced.size();
        for (const auto &[slot, handle] : model.slots) {
            if (model.owned.count(handle) != 0 && model.displaced.count(handle) == 0) {
                reached.insert(handle);
            }
        }
        for (const auto &[key, group] : model.groups) {
            for (const auto &cached : group.inputs) {
                reached.insert(cached.begin(), cached.end());
            }
        }
    }
    census.left = reached.size();
    census.lost = all.mbufs.size() - census.left - census.displaced;
    census.queues = all.fifos.size();
    census.models = all.models.size();
    return census;
}

void ascgen_cpu::PassAicpuTime(uint64_t milliseconds)
{
    aicpu::Scheduler &all = aicpu::TheScheduler();
    const std::lock_guard lock(all.mutex);
    all.frozenMs = all.NowMs() + milliseconds;
}
