// ACL's start and end, streams and memory.
#include "acl/acl.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "ascgen_cpu/host.h"
#include "calls.h"
#include "core.h"
#include "devices.h"
#include "failure.h"
#include "ipc.h"
#include "memory.h"
#include "queues.h"

using namespace ascgen_cpu;

namespace {

std::atomic<bool> aclStarted{false};
std::mutex aclMutex;
std::map<aclrtStream, int> streams; // to their devices
std::set<void *> hostAllocations;

aclError CheckCreation(const char *name, const void *result, size_t size)
{
    if (const aclError error = RequireDevice(name)) {
        return error;
    }
    if (result == nullptr || size == 0) {
        return Reject(name, size == 0 ? "the size is 0" : "the place for the result is null");
    }
    return ACL_SUCCESS;
}

aclError CheckRange(const char *name, const char *role, const void *address, size_t bytes, bool onDevice)
{
    if (onDevice && !InOneAllocation(address, bytes)) {
        const std::string place = DescribeGm(address);
        return Reject(name, Format("%s is out of range in GM: %zu bytes at %s", role, bytes, place.c_str()));
    }
    if (!onDevice && (address == nullptr || InOneAllocation(address, 1))) {
        return Reject(name, Format("%s is not host memory", role));
    }
    return ACL_SUCCESS;
}

aclError DrainStream(const char *name, aclrtStream stream)
{
    std::unique_lock lock(aclMutex);
    const auto found = streams.find(stream);
    if (found == streams.end()) {
        return Reject(name, "there is no such stream");
    }
    const int device = found->second;
    lock.unlock();
    DrainQueue(device);
    return ACL_SUCCESS;
}

} // namespace

std::string ascgen_cpu::HeldResources()
{
    const std::lock_guard lock(aclMutex);
    const std::pair<size_t, const char *> counts[] = {{CountAllocations(false), "allocations"},
        {CountAllocations(true), "IPC mappings"}, {CountIpcNames(), "IPC names"}, {CountPeerAccesses(), "peer accesses"},
        {hostAllocations.size(), "host allocations"}, {streams.size(), "streams"}, {CountDevicesInUse(), "devices"}};
    std::string text;
    for (const auto &[count, what] : counts) {
        text += count == 0 ? "" : Format("%s%zu %s", text.empty() ? "" : ", ", count, what);
    }
    return text;
}

aclError aclInit(const char *)
{
    ASCGEN_ENTER();
    ThisChip();
    if (aclStarted.exchange(true)) {
        return Reject(__func__, "called twice", ACL_ERROR_REPEAT_INITIALIZE);
    }
    return ACL_SUCCESS;
}

aclError aclFinalize()
{
    ASCGEN_ENTER();
    aclStarted = false;
    return ACL_SUCCESS;
}

const char *aclrtGetSocName()
{
    return ThisChip().name;
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    ASCGEN_ENTER();
    static uintptr_t created = 0;
    if (const aclError error = CheckCreation(__func__, stream, 1)) {
        return error;
    }
    const std::lock_guard lock(aclMutex);
    *stream = reinterpret_cast<aclrtStream>(++created);
    streams[*stream] = CurrentDevice();
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    ASCGEN_ENTER();
    // Null is the default stream.
    if (stream == nullptr) {
        DrainQueue(CurrentDevice());
        return ACL_SUCCESS;
    }
    return DrainStream(__func__, stream);
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    ASCGEN_ENTER();
    const aclError error = DrainStream(__func__, stream);
    const std::lock_guard lock(aclMutex);
    streams.erase(stream);
    return error;
}

aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy)
{
    ASCGEN_ENTER(Format("%zu, %d", size, policy));
    if (const aclError error = CheckCreation(__func__, devPtr, size)) {
        return error;
    }
    *devPtr = AllocateDevice(size);
    if (*devPtr == nullptr) {
        return Reject(__func__, Format("no room for %zu bytes", size), ACL_ERROR_RT_MEMORY_ALLOCATION);
    }
    return ACL_SUCCESS;
}

aclError aclrtFree(void *devPtr)
{
    ASCGEN_ENTER();
    return FreeDevice(devPtr) ? ACL_SUCCESS : Reject(__func__, "the pointer is not from aclrtMalloc");
}

aclError aclrtMallocHost(void **hostPtr, size_t size)
{
    ASCGEN_ENTER();
    if (const aclError error = CheckCreation(__func__, hostPtr, size)) {
        return error;
    }
    *hostPtr = std::malloc(size);
    if (*hostPtr == nullptr) {
        return Reject(__func__, Format("no room for %zu bytes", size), ACL_ERROR_RT_MEMORY_ALLOCATION);
    }
    const std::lock_guard lock(aclMutex);
    hostAllocations.insert(*hostPtr);
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void *hostPtr)
{
    ASCGEN_ENTER();
    const std::lock_guard lock(aclMutex);
    if (hostAllocations.erase(hostPtr) == 0) {
        return Reject(__func__, "the pointer is not from aclrtMallocHost");
    }
    std::free(hostPtr);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
{
    ASCGEN_ENTER();
    if (count > destMax) {
        return Reject(__func__, Format("%zu bytes do not fit in %zu", count, destMax));
    }
    if (count == 0) {
        return ACL_SUCCESS;
    }
    const bool within = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    if (CheckRange(__func__, "dst", dst, count, within || kind == ACL_MEMCPY_HOST_TO_DEVICE) != ACL_SUCCESS ||
        CheckRange(__func__, "src", src, count, within || kind == ACL_MEMCPY_DEVICE_TO_HOST) != ACL_SUCCESS) {
        return ACL_ERROR_INVALID_PARAM;
    }
    std::memmove(dst, src, count);
    return ACL_SUCCESS;
}

aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count)
{
    ASCGEN_ENTER();
    if (count > maxCount) {
        return Reject(__func__, Format("%zu bytes do not fit in %zu", count, maxCount));
    }
    if (count == 0) {
        return ACL_SUCCESS;
    }
    if (const aclError error = CheckRange(__func__, "devPtr", devPtr, count, true)) {
        return error;
    }
    FillGm(devPtr, value, count);
    return ACL_SUCCESS;
}
