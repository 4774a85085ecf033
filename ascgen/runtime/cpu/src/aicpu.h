// The AICPU's scheduler. It knows a task only as a kernel name and the address of its blob.
#pragma once

#include <array>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "memory.h"

namespace ascgen_cpu::aicpu {

// A handle is never used twice, so a stale one always shows.
using Handle = uint64_t;

constexpr uint64_t DESCRIPTOR_BYTES = 1024;
constexpr uint64_t DATA_SIZE_AT = 568;

// Offsets in an mbuf's head.
enum HeadAt : size_t {
    END_OF_SEQUENCE_AT = 128,
    TRANS_ID_AT = 192,
    RET_CODE_AT = 204,
    START_TIME_AT = 208,
    END_TIME_AT = 216,
    DATA_FLAG_AT = 228,
    STEP_ID_AT = 236,
    DATA_LABEL_AT = 248,
};

struct Mbuf {
    std::array<uint8_t, 256> head = {};
    uint64_t data = 0; // in GM
    uint64_t length = 0;
    uint64_t room = 0;

    template <typename T> T Get(HeadAt at) const
    {
        T value;
        std::memcpy(&value, &head[at], sizeof(value));
        return value;
    }

    template <typename T> void Set(HeadAt at, T value) { std::memcpy(&head[at], &value, sizeof(value)); }
};

// As in the driver (queue/dc/core/queue.c), a ring with one entry that stays free, and one waiter at each end.
struct Fifo {
    int device;
    std::string name;
    uint32_t depth;
    std::deque<Handle> mbufs;
    bool senderWaits = false; // a thread of the host
    bool receiverWaits = false;

    bool IsFull() const { return mbufs.size() + 1 == depth; }
};

struct Job {
    std::string kernel;
    uint64_t blob;
};

// A queue's id, or a notify's with NOTIFY added.
using Signal = uint64_t;
constexpr Signal NOTIFY = 1ULL << 32;

struct TaskStream {
    uint32_t id = 0;
    bool onAicpu = false;
    std::vector<Job> jobs;
    size_t next = 0;
    std::vector<Signal> awaited; // it is suspended unless this is empty
};

// The return code and the marks, as a model or an mbuf holds them.
struct Marks {
    int32_t code = 0;
    bool null = false;
    bool last = false;

    void Absorb(const Mbuf &mbuf);
    void Stamp(Mbuf &mbuf) const;
};

struct GatherGroup {
    uint64_t born;
    std::vector<std::deque<Handle>> inputs;
};

struct LoadedModel {
    uint32_t id = 0;
    int device = 0;
    bool ended = false; // by aclmdlRIEndTask
    bool built = false;
    bool running = false;
    std::map<void *, TaskStream> streams;
    void *head = nullptr;
    std::set<uint32_t> inputs;
    std::set<uint32_t> outputs;

    // From AicpuModelConfig.
    bool abnormal = false;
    bool breakOnError = false;
    bool enqueueOnError = false;
    std::optional<uint32_t> requests;
    std::optional<uint32_t> responses;

    Marks marks;
    std::optional<uint32_t> step; // of a head model
    uint64_t stepAddress = 0;
    std::set<uint32_t> dequeued;
    uint32_t enqueued = 0;
    std::map<std::pair<uint64_t, uint32_t>, GatherGroup> groups;

    std::set<Handle> owned;
    std::set<Handle> displaced;
    std::map<uint64_t, Handle> slots; // only for the census: tasks read the blobs
    std::set<uint32_t> notifies;
};

// Everything, under one lock.
struct Scheduler {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<Handle, Mbuf> mbufs;
    std::map<uint32_t, Fifo> fifos;
    std::map<uint32_t, LoadedModel> models;
    std::set<uint32_t> recorded;
    std::optional<uint64_t> frozenMs;
    uint64_t moves = 0; // of mbufs, into queues and out of them

    // Gives 0 if there is no room.
    Handle Allocate(int device, uint64_t bytes);
    void Free(Handle handle);
    void Wake(Signal signal);

    // Whether a thread waits at that end of the queue, or a model does, which it does as long as it is loaded.
    bool HasWaiter(uint32_t queue, bool forRoom) const;

    uint64_t NowMs() const;

    // Runs the streams in turn, a task each, until all are suspended.
    void Settle();
};

Scheduler &TheScheduler();

// A blob's bytes, which must be in GM. Nothing in them need be aligned.
template <typename T> T ReadGm(uint64_t address, uint64_t index = 0)
{
    T value;
    const void *place = reinterpret_cast<const void *>(address + index * sizeof(T));
    RequireGm("the AICPU", "a task's argument", place, sizeof(T));
    std::memcpy(&value, place, sizeof(T));
    return value;
}

// The handle in the slot whose address is entry `index` of `table`.
inline Handle InSlot(uint64_t table, uint32_t index)
{
    return ReadGm<Handle>(ReadGm<uint64_t>(table, index));
}

template <typename T> void WriteGm(uint64_t address, T value)
{
    RequireGm("the AICPU", "a task's result", reinterpret_cast<const void *>(address), sizeof(T));
    std::memcpy(reinterpret_cast<void *>(address), &value, sizeof(T));
}

// What a task gives.
enum Result : int32_t {
    SUSPENDED = -1,
    DONE = 0,
    BAD_PARAMETER = 21001,
    DRIVER_ERROR = 21003,
    EXECUTION_FAILED = 21006,
    INTERNAL_ERROR = 21008,
    DISCARDED = 21108,
};

constexpr int32_t STATUS_BASE = 500000;

// One attempt at one task. One that is suspended is run again from its start.
struct Attempt {
    Scheduler &all;
    LoadedModel &model;
    TaskStream &stream;
    const Job &job;

    uint32_t U32(uint64_t offset) const { return ReadGm<uint32_t>(job.blob + offset); }
    uint64_t U64(uint64_t offset) const { return ReadGm<uint64_t>(job.blob + offset); }

    // Refuses a handle that the model does not own.
    Mbuf &Owned(Handle handle) const;
    Handle Allocate(uint64_t bytes) const;
    void Free(Handle handle) const;
    void Fill(uint64_t slot, Handle handle) const;
    Result Await(std::vector<Signal> signals) const;

    // Gives 0 if the queue is empty.
    Handle Take(uint32_t queue) const;
};

using Kernel = Result (*)(const Attempt &);

// Null if there is none of that name.
Kernel FindKernel(const std::string &name);

Result GatherDequeue(const Attempt &task);
Result Prepare(const Attempt &task);
Result Postprocess(const Attempt &task);

} // namespace ascgen_cpu::aicpu
