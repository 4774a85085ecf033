// A pipeline's queues, and how a client sends and receives messages. Any thread may call these.
#ifndef ASCGEN_MESSAGES_H
#define ASCGEN_MESSAGES_H

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "ascgen_mbufs.h"
#include "runtime/rt_external.h"

namespace ascgen_pipeline {

struct [[nodiscard]] Status {
    enum Code {
        OK,
        BAD_ARGUMENT,
        RUNTIME_FAILED,     // a call of ACL or of the runtime failed
        REQUIREMENT_FAILED, // an asc.require of the kernel failed
        TIMED_OUT,          // a queue stayed empty or full, so nothing was done
    };

    Code code = OK;
    std::string message;

    bool ok() const { return code == OK; }

    // Keeps the first failure, and tells whether there has been none.
    bool Keep(const Status &next)
    {
        if (ok()) {
            *this = next;
        }
        return ok();
    }
};

inline Status Refused(const std::string &why)
{
    return {Status::BAD_ARGUMENT, why};
}

inline Status Called(const char *name, int32_t error)
{
    if (error == ACL_SUCCESS) {
        return {};
    }
    const bool late = error == ACL_ERROR_RT_QUEUE_EMPTY || error == ACL_ERROR_RT_QUEUE_FULL;
    return {late ? Status::TIMED_OUT : Status::RUNTIME_FAILED, name + (" failed with " + std::to_string(error))};
}

// What a model needs of each message in one of its input queues. Any other makes a task fail, after which the AICPU
// goes on with mbufs that it has freed.
struct Needs {
    uint32_t tensors = 1;
    int64_t least_time = -1; // if the model aligns by time, the queue's offset
};

// The driver lets one thread wait at each end of a queue, and tells any other at once that it is full or empty. So the
// threads of this process take turns. A loaded model holds its ends all the time.
struct QueueEnd {
    std::timed_mutex turn;
    std::atomic<bool> held_by_model{false};
};

struct QueueState {
    QueueEnd sending;
    QueueEnd receiving;
    std::atomic<uint32_t> tensors{Needs{}.tensors};
    std::atomic<int64_t> least_time{Needs{}.least_time};

    void Require(const Needs &needs)
    {
        tensors = needs.tensors;
        least_time = needs.least_time;
    }
};

inline QueueState &StateOf(int32_t device, uint32_t queue)
{
    static std::mutex mutex;
    // Never destroyed, so that a pipeline in a static variable can still unload.
    static auto &states = *new std::map<std::pair<int32_t, uint32_t>, QueueState>;
    const std::lock_guard<std::mutex> lock(mutex);
    return states[{device, queue}];
}

// Waits for this thread's turn, and gives `call` what is left of the timeout. That is in milliseconds, and -1 waits
// for ever.
template <typename Call>
Status InTurn(QueueEnd &end, int32_t timeout, const Call &call)
{
    using namespace std::chrono;
    if (end.held_by_model) {
        return Refused("a loaded model holds this end of the queue");
    }
    if (timeout < 0) {
        const std::lock_guard<std::timed_mutex> turn(end.turn);
        return call(timeout);
    }
    const steady_clock::time_point deadline = steady_clock::now() + milliseconds(timeout);
    const std::unique_lock<std::timed_mutex> turn(end.turn, deadline);
    if (!turn) {
        return {Status::TIMED_OUT, "another thread is at this end of the queue"};
    }
    return call(static_cast<int32_t>(std::max<int64_t>(ceil<milliseconds>(deadline - steady_clock::now()).count(), 0)));
}

// The queue holds `depth` messages.
inline Status CreateQueue(int32_t device, const std::string &name, uint32_t depth, uint32_t *queue)
{
    rtMemQueueAttr_t attributes = {};
    if (name.size() >= sizeof(attributes.name)) {
        return Refused("the queue name " + name + " is too long");
    }
    if (const rtError_t error = rtMemQueueInit(device); error != RT_ERROR_NONE && error != ACL_ERROR_RT_REPEATED_INIT) {
        return Called("rtMemQueueInit", error);
    }
    name.copy(attributes.name, name.size());
    attributes.depth = depth + 1; // the driver's ring keeps one entry free
    attributes.workMode = RT_MQ_MODE_PULL;
    attributes.deployType = RT_MQ_CLIENT_QUEUE_DEPLOY;
    uint32_t created = 0;
    const Status status = Called("rtMemQueueCreate", rtMemQueueCreate(device, &attributes, &created));
    *queue = status.ok() ? created : *queue;
    return status;
}

constexpr uint32_t NO_QUEUE = UINT32_MAX;

inline Status DestroyQueue(int32_t device, uint32_t *queue)
{
    const rtError_t error = *queue == NO_QUEUE ? RT_ERROR_NONE : rtMemQueueDestroy(device, *queue);
    *queue = NO_QUEUE;
    return Called("rtMemQueueDestroy", error);
}

inline Status SendBytes(int32_t device, uint32_t queue, Head head, std::vector<uint8_t> &bytes, int32_t timeout)
{
    rtMemQueueBuffInfo data = {bytes.data(), bytes.size()};
    rtMemQueueBuff_t buffer = {&head, sizeof(head), &data, 1};
    return InTurn(StateOf(device, queue).sending, timeout, [&](int32_t left) {
        return Called("rtMemQueueEnQueueBuff", rtMemQueueEnQueueBuff(device, queue, &buffer, left));
    });
}

inline Status ReceiveBytes(int32_t device, uint32_t queue, Head *head, std::vector<uint8_t> *bytes, int32_t timeout)
{
    return InTurn(StateOf(device, queue).receiving, timeout, [&](int32_t left) {
        size_t length = 0;
        if (Status status = Called("rtMemQueuePeek", rtMemQueuePeek(device, queue, &length, left)); !status.ok()) {
            return status;
        }
        bytes->resize(length);
        rtMemQueueBuffInfo data = {bytes->data(), length};
        rtMemQueueBuff_t buffer = {head, sizeof(*head), &data, 1};
        return Called("rtMemQueueDeQueueBuff", rtMemQueueDeQueueBuff(device, queue, &buffer, left));
    });
}

inline void Append(std::vector<uint8_t> &bytes, const Descriptor &descriptor)
{
    bytes.resize(bytes.size() + sizeof(descriptor));
    std::memcpy(&bytes[bytes.size() - sizeof(descriptor)], &descriptor, sizeof(descriptor));
}

// As Send, but it does not ask what the model needs.
inline Status SendUnchecked(int32_t device, uint32_t queue, const Message &message, int32_t timeout)
{
    std::vector<uint8_t> bytes;
    for (const HostTensor &tensor : message.tensors) {
        const Descriptor descriptor = Describe(tensor.dtype, tensor.shape);
        if (descriptor.data_size != tensor.data.size()) {
            return Refused("a tensor has " + std::to_string(tensor.data.size()) +
                " bytes, which is not what its type and shape say");
        }
        Append(bytes, descriptor);
        bytes.insert(bytes.end(), tensor.data.begin(), tensor.data.end());
    }
    if (bytes.empty()) {
        Append(bytes, Describe(DataType::F32, {0}));
    }
    return SendBytes(device, queue, message.head, bytes, timeout);
}

// A timeout is in milliseconds, and -1 waits for ever. A message without tensors, such as one that only ends a
// sequence, is sent with an empty one.
inline Status Send(int32_t device, uint32_t queue, const Message &message, int32_t timeout)
{
    const QueueState &state = StateOf(device, queue);
    const Needs needs = {state.tensors, state.least_time};
    const Head &head = message.head;
    if (std::max<size_t>(message.tensors.size(), 1) < needs.tensors) {
        return Refused("the model needs " + std::to_string(needs.tensors) + " tensors in each message of this queue");
    }
    if (needs.least_time >= 0 &&
        (head.start_time != head.end_time || static_cast<uint32_t>(head.start_time) < needs.least_time)) {
        return Refused(
            "the model aligns this queue, so start_time must equal end_time, and its low 32 bits must be at least " +
            std::to_string(needs.least_time));
    }
    return SendUnchecked(device, queue, message, timeout);
}

inline Status Receive(int32_t device, uint32_t queue, Message *message, int32_t timeout)
{
    std::vector<uint8_t> bytes;
    const Status status = ReceiveBytes(device, queue, &message->head, &bytes, timeout);
    message->tensors.clear();
    for (size_t at = 0; status.ok() && at < bytes.size();) {
        Descriptor descriptor;
        if (bytes.size() - at < sizeof(descriptor)) {
            return Refused("an mbuf ends within a descriptor");
        }
        std::memcpy(&descriptor, &bytes[at], sizeof(descriptor));
        at += sizeof(descriptor);
        if (descriptor.data_size > bytes.size() - at) {
            return Refused("an mbuf ends within a tensor");
        }
        const uint8_t *data = bytes.data() + at;
        message->tensors.push_back({descriptor.dtype, descriptor.Extents(), {data, data + descriptor.data_size}});
        at += descriptor.data_size;
    }
    return status;
}

} // namespace ascgen_pipeline

#endif // ASCGEN_MESSAGES_H
