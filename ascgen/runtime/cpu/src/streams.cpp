#include "streams.h"

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "calls.h"
#include "devices.h"
#include "queues.h"

using namespace ascgen_cpu;

namespace {

struct StreamEvent {
    int device;
    std::optional<std::chrono::steady_clock::time_point> reached;
};

std::mutex streamMutex;
std::map<aclrtStream, int> streamDevices;
std::map<aclrtEvent, StreamEvent> streamEvents;

template <typename Value>
aclError NewHandle(const char *name, std::map<void *, Value> &table, void **handle, Value value)
{
    static uintptr_t created = 0;
    if (const aclError error = RequireDevice(name)) {
        return error;
    }
    if (handle == nullptr) {
        return Reject(name, "the place for the result is null");
    }
    const std::lock_guard lock(streamMutex);
    *handle = reinterpret_cast<void *>(++created);
    table.emplace(*handle, value);
    return ACL_SUCCESS;
}

template <typename Value>
std::optional<Value> LookUpHandle(const std::map<void *, Value> &table, void *handle)
{
    const std::lock_guard lock(streamMutex);
    const auto found = table.find(handle);
    return found == table.end() ? std::nullopt : std::optional(found->second);
}

// Null is the default stream.
std::optional<int> DeviceOfStream(aclrtStream stream)
{
    return stream == nullptr ? CurrentDevice() : LookUpHandle(streamDevices, stream);
}

aclError DrainStream(const char *name, std::optional<int> device)
{
    if (!device) {
        return Reject(name, "there is no such stream");
    }
    DrainQueue(*device);
    return ACL_SUCCESS;
}

} // namespace

aclError ascgen_cpu::InOrder(const char *name, aclrtStream stream, std::function<void()> work)
{
    const std::optional<int> device = DeviceOfStream(stream);
    if (!device) {
        return Reject(name, "there is no such stream");
    }
    if (IsQueueBusy(*device)) {
        Enqueue(*device, std::move(work));
    } else {
        work();
    }
    return ACL_SUCCESS;
}

size_t ascgen_cpu::CountStreams()
{
    const std::lock_guard lock(streamMutex);
    return streamDevices.size();
}

size_t ascgen_cpu::CountEvents()
{
    const std::lock_guard lock(streamMutex);
    return streamEvents.size();
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    ASCGEN_ENTER();
    return NewHandle(__func__, streamDevices, stream, CurrentDevice());
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    ASCGEN_ENTER();
    return DrainStream(__func__, DeviceOfStream(stream));
}

aclError aclrtSynchronizeDevice()
{
    ASCGEN_ENTER();
    return DrainStream(__func__, CurrentDevice());
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    ASCGEN_ENTER();
    const aclError error = DrainStream(__func__, LookUpHandle(streamDevices, stream));
    const std::lock_guard lock(streamMutex);
    streamDevices.erase(stream);
    return error;
}

aclError aclrtCreateEvent(aclrtEvent *event)
{
    ASCGEN_ENTER();
    return NewHandle(__func__, streamEvents, event, StreamEvent{CurrentDevice(), std::nullopt});
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
    ASCGEN_ENTER();
    const std::lock_guard lock(streamMutex);
    return streamEvents.erase(event) != 0 ? ACL_SUCCESS : Reject(__func__, "there is no such event");
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    ASCGEN_ENTER();
    if (!LookUpHandle(streamEvents, event)) {
        return Reject(__func__, "there is no such event");
    }
    return InOrder(__func__, stream, [event] {
        const std::lock_guard lock(streamMutex);
        if (const auto found = streamEvents.find(event); found != streamEvents.end()) {
            found->second.reached = std::chrono::steady_clock::now();
        }
    });
}

aclError aclrtSynchronizeEvent(aclrtEvent event)
{
    ASCGEN_ENTER();
    const auto found = LookUpHandle(streamEvents, event);
    return found ? DrainStream(__func__, found->device) : Reject(__func__, "there is no such event");
}

aclError aclrtEventElapsedTime(float *ms, aclrtEvent startEvent, aclrtEvent endEvent)
{
    ASCGEN_ENTER();
    const auto start = LookUpHandle(streamEvents, startEvent);
    const auto end = LookUpHandle(streamEvents, endEvent);
    if (ms == nullptr || !start || !end || !start->reached || !end->reached) {
        return Reject(__func__, "it needs a place for the result, and two events that their streams have reached");
    }
    *ms = std::chrono::duration<float, std::milli>(*end->reached - *start->reached).count();
    return ACL_SUCCESS;
}
