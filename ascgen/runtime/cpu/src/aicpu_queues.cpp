// The host's calls on device queues.
#include "aicpu.h"
#include "calls.h"
#include "devices.h"
#include "failure.h"
#include "runtime/rt_external.h"

namespace ascgen_cpu::aicpu {
namespace {

constexpr uint32_t MAX_DEPTH = 8192;

std::set<int32_t> devicesWithQueues;

// Waits until the queue has an mbuf, or has room for one, and then calls `use` under the lock.
template <typename Use>
rtError_t WhenReady(const char *name, int32_t index, uint32_t id, bool forRoom, int32_t timeout, const Use &use)
{
    int device = -1;
    if (const aclError error = FindDevice(name, index, &device)) {
        return error;
    }
    Scheduler &all = TheScheduler();
    std::unique_lock lock(all.mutex);
    const auto exists = [&] { return all.fifos.count(id) != 0 && all.fifos.at(id).device == device; };
    const auto decided = [&] {
        return !exists() || !(forRoom ? all.fifos.at(id).IsFull() : all.fifos.at(id).mbufs.empty());
    };
    const auto setWaiting = [&](bool waits) {
        if (exists()) {
            (forRoom ? all.fifos.at(id).senderWaits : all.fifos.at(id).receiverWaits) = waits;
        }
    };
    // A second waiter cannot subscribe to the queue, so the driver gives up at once, whatever the timeout.
    if (!decided() && timeout != 0 && !all.HasWaiter(id, forRoom)) {
        setWaiting(true);
        if (timeout < 0) {
            all.changed.wait(lock, decided);
        } else {
            all.changed.wait_for(lock, std::chrono::milliseconds(timeout), decided);
        }
        setWaiting(false);
    }
    if (!decided()) {
        return forRoom ? ACL_ERROR_RT_QUEUE_FULL : ACL_ERROR_RT_QUEUE_EMPTY;
    }
    return exists() ? use(all, all.fifos.at(id)) : Reject(name, Format("device %d has no queue %u", device, id));
}

bool IsOneBuffer(const rtMemQueueBuff_t *buffer)
{
    return buffer != nullptr && buffer->buffCount == 1 && buffer->buffInfo != nullptr &&
        buffer->buffInfo->addr != nullptr && buffer->contextAddr != nullptr && buffer->contextLen <= sizeof(Mbuf::head);
}

} // namespace

bool Scheduler::HasWaiter(uint32_t queue, bool forRoom) const
{
    for (const auto &[id, model] : models) {
        const bool bound = forRoom ? model.outputs.count(queue) != 0 || model.requests == queue
                                   : model.inputs.count(queue) != 0 || model.responses == queue;
        if (model.built && bound) {
            return true;
        }
    }
    const auto found = fifos.find(queue);
    return found != fifos.end() && (forRoom ? found->second.senderWaits : found->second.receiverWaits);
}

extern "C" rtError_t rtMemQueueInit(int32_t devId)
{
    ASCGEN_ENTER();
    ASCGEN_FIND_DEVICE(device, devId);
    const std::lock_guard lock(TheScheduler().mutex);
    return devicesWithQueues.insert(device).second ? RT_ERROR_NONE : ACL_ERROR_RT_REPEATED_INIT;
}

extern "C" rtError_t rtMemQueueCreate(int32_t devId, const rtMemQueueAttr_t *queAttr, uint32_t *qid)
{
    if (queAttr == nullptr || qid == nullptr || std::memchr(queAttr->name, 0, sizeof(queAttr->name)) == nullptr) {
        return Reject(__func__, "an argument is null, or the name has no end");
    }
    ASCGEN_ENTER(Format("%s, %u, %u", queAttr->name, queAttr->depth, queAttr->workMode));
    ASCGEN_FIND_DEVICE(device, devId);
    static uint32_t created = 0;
    Scheduler &all = TheScheduler();
    const std::lock_guard lock(all.mutex);
    if (devicesWithQueues.count(device) == 0) {
        return Reject(__func__, "rtMemQueueInit has not been called for this device");
    }
    if (queAttr->depth < RT_MQ_DEPTH_MIN || queAttr->depth > MAX_DEPTH || queAttr->flowCtrlFlag ||
        queAttr->overWriteFlag) {
        return Reject(__func__, "a queue needs a depth from 2 to 8192, no flow control and no overwriting");
    }
    for (const auto &[id, fifo] : all.fifos) {
        if (fifo.device == device && fifo.name == queAttr->name) {
            return Reject(__func__, Format("there is a queue %s already", queAttr->name));
        }
    }
    *qid = ++created;
    all.fifos[*qid] = {device, queAttr->name, queAttr->depth, {}};
    return RT_ERROR_NONE;
}

extern "C" rtError_t rtMemQueueDestroy(int32_t devId, uint32_t qid)
{
    ASCGEN_ENTER();
    ASCGEN_FIND_DEVICE(device, devId);
    Scheduler &all = TheScheduler();
    const std::lock_guard lock(all.mutex);
    const auto found = all.fifos.find(qid);
    if (found == all.fifos.end() || found->second.device != device) {
        return Reject(__func__, Format("device %d has no queue %u", device, qid));
    }
    for (const Handle handle : found->second.mbufs) {
        all.Free(handle);
    }
    all.fifos.erase(found);
    all.changed.notify_all();
    return RT_ERROR_NONE;
}

extern "C" rtError_t rtMemQueueEnQueueBuff(int32_t devId, uint32_t qid, rtMemQueueBuff_t *inBuf, int32_t timeout)
{
    ASCGEN_ENTER();
    if (!IsOneBuffer(inBuf)) {
        return Reject(__func__, "it takes one buffer, and a head of at most 256 bytes");
    }
    return WhenReady(__func__, devId, qid, true, timeout, [&](Scheduler &all, Fifo &fifo) {
        const Handle handle = all.Allocate(fifo.device, inBuf->buffInfo->len);
        if (handle == 0) {
            return ACL_ERROR_RT_MEMORY_ALLOCATION;
        }
        Mbuf &mbuf = all.mbufs.at(handle);
        std::memcpy(mbuf.head.data(), inBuf->contextAddr, inBuf->contextLen);
        std::memcpy(reinterpret_cast<void *>(mbuf.data), inBuf->buffInfo->addr, mbuf.length);
        fifo.mbufs.push_back(handle);
        all.Wake(qid);
        all.Settle();
        return RT_ERROR_NONE;
    });
}

extern "C" rtError_t rtMemQueuePeek(int32_t devId, uint32_t qid, size_t *bufLen, int32_t timeout)
{
    ASCGEN_ENTER();
    if (bufLen == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    return WhenReady(__func__, devId, qid, false, timeout, [&](Scheduler &all, Fifo &fifo) {
        *bufLen = all.mbufs.at(fifo.mbufs.front()).length;
        return RT_ERROR_NONE;
    });
}

extern "C" rtError_t rtMemQueueDeQueueBuff(int32_t devId, uint32_t qid, rtMemQueueBuff_t *outBuf, int32_t timeout)
{
    ASCGEN_ENTER();
    if (!IsOneBuffer(outBuf)) {
        return Reject(__func__, "it takes one buffer, and a head of at most 256 bytes");
    }
    return WhenReady(__func__, devId, qid, false, timeout, [&](Scheduler &all, Fifo &fifo) {
        const Mbuf &mbuf = all.mbufs.at(fifo.mbufs.front());
        if (mbuf.length > outBuf->buffInfo->len) {
            return Reject("rtMemQueueDeQueueBuff", "the buffer is too small");
        }
        std::memcpy(outBuf->contextAddr, mbuf.head.data(), outBuf->contextLen);
        std::memcpy(outBuf->buffInfo->addr, reinterpret_cast<const void *>(mbuf.data), mbuf.length);
        all.Free(fifo.mbufs.front());
        fifo.mbufs.pop_front();
        all.Wake(qid);
        all.Settle();
        return RT_ERROR_NONE;
    });
}

} // namespace ascgen_cpu::aicpu
