// ACL's start and end, and its memory.
#include "acl/acl.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

#include "ascgen_cpu/host.h"
#include "calls.h"
#include "core.h"
#include "devices.h"
#include "failure.h"
#include "ipc.h"
#include "memory.h"
#include "nic.h"
#include "numbers.h"
#include "streams.h"

using namespace ascgen_cpu;

namespace {

std::atomic<bool> aclStarted{false};
std::mutex aclMutex;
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

aclError CheckRange(const char *name, const char *role, const void *address, size_t bytes, size_t room, bool onDevice)
{
    if (bytes > room) {
        return Reject(name, Format("%zu bytes do not fit in %zu", bytes, room));
    }
    if (bytes == 0) {
        return ACL_SUCCESS;
    }
    if (onDevice && !InOneAllocation(address, bytes)) {
        const std::string place = DescribeGm(address);
        return Reject(name, Format("%s is out of range in GM: %zu bytes at %s", role, bytes, place.c_str()));
    }
    if (!onDevice && (address == nullptr || InOneAllocation(address, 1))) {
        return Reject(name, Format("%s is not host memory", role));
    }
    return ACL_SUCCESS;
}

aclError CheckHostCopy(const char *name, void *dst, size_t room, const void *src, size_t bytes, aclrtMemcpyKind kind)
{
    const bool within = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    if (const aclError error = CheckRange(name, "dst", dst, bytes, room, within || kind == ACL_MEMCPY_HOST_TO_DEVICE)) {
        return error;
    }
    return CheckRange(name, "src", src, bytes, room, within || kind == ACL_MEMCPY_DEVICE_TO_HOST);
}

} // namespace

std::string ascgen_cpu::HeldResources()
{
    const std::lock_guard lock(aclMutex);
    const std::pair<size_t, const char *> counts[] = {{CountAllocations(false), "allocations"},
        {CountAllocations(true), "IPC mappings"}, {CountIpcNames(), "IPC names"},
        {CountPeerAccesses(), "peer accesses"}, {hostAllocations.size(), "host allocations"},
        {CountStreams(), "streams"}, {CountEvents(), "events"}, {CountDevicesInUse(), "devices"}};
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

aclError aclrtGetDeviceCount(uint32_t *count)
{
    ASCGEN_ENTER();
    if (count == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    const auto &visible = VisibleDevices();
    if (visible && visible->empty()) {
        return Reject(__func__, "ASCEND_RT_VISIBLE_DEVICES must list devices, in ascending order");
    }
    *count = static_cast<uint32_t>(visible ? visible->size() : RanksPerServer());
    return ACL_SUCCESS;
}

aclError aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo deviceInfo, int64_t *value)
{
    ASCGEN_ENTER(Format("%u", deviceId));
    ASCGEN_FIND_DEVICE(device, deviceId);
    if (deviceInfo != ACL_DEVICE_INFO_VECTOR_CORE_NUM || value == nullptr) {
        return Reject(__func__, "it needs ACL_DEVICE_INFO_VECTOR_CORE_NUM and a place for the result");
    }
    *value = ThisChip().cores;
    return ACL_SUCCESS;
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
    const aclError error = CheckHostCopy(__func__, dst, destMax, src, count, kind);
    if (error == ACL_SUCCESS && count != 0) {
        std::memmove(dst, src, count);
    }
    return error;
}

aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind,
    aclrtStream stream)
{
    ASCGEN_ENTER();
    const aclError error = CheckHostCopy(__func__, dst, destMax, src, count, kind);
    return error != ACL_SUCCESS || count == 0 ? error
                                              : InOrder(__func__, stream, [=] { std::memmove(dst, src, count); });
}

aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count)
{
    ASCGEN_ENTER();
    const aclError error = CheckRange(__func__, "devPtr", devPtr, count, maxCount, true);
    if (error == ACL_SUCCESS && count != 0) {
        FillGm(devPtr, value, count);
    }
    return error;
}

aclError aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count, aclrtStream stream)
{
    ASCGEN_ENTER();
    const aclError error = CheckRange(__func__, "devPtr", devPtr, count, maxCount, true);
    return error != ACL_SUCCESS || count == 0 ? error
                                              : InOrder(__func__, stream, [=] { FillGm(devPtr, value, count); });
}

float aclFloat16ToFloat(aclFloat16 value)
{
    return LoadReal(DType::F16, &value);
}

aclFloat16 aclFloatToFloat16(float value)
{
    aclFloat16 rounded = 0;
    StoreReal(DType::F16, &rounded, value);
    return rounded;
}
