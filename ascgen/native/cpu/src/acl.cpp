// ACL. As in the vendor's library a bad call returns an error code; here it also says why on stderr.
#include "acl/acl.h"

#include <cstdlib>
#include <cstring>
#include <set>

#include "core.h"
#include "failure.h"
#include "memory.h"

using namespace ascgen_cpu;

namespace {

bool aclStarted = false;
bool deviceSet = false;
std::set<uintptr_t> streams;
std::set<void *> hostAllocations;

aclError Reject(const char *name, const std::string &cause, aclError code = ACL_ERROR_INVALID_PARAM)
{
    Warn(Format("%s: %s", name, cause.c_str()));
    return code;
}

aclError CheckCreation(const char *name, const void *result, size_t size)
{
    if (!deviceSet) {
        return Reject(name, "no device is set", ACL_ERROR_RT_CONTEXT_NULL);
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

} // namespace

aclError aclInit(const char *)
{
    ThisChip();
    if (aclStarted) {
        return Reject(__func__, "called twice", ACL_ERROR_REPEAT_INITIALIZE);
    }
    aclStarted = true;
    return ACL_SUCCESS;
}

aclError aclFinalize()
{
    aclStarted = false;
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t deviceId)
{
    if (deviceId < 0) {
        return Reject(__func__, Format("there is no device %d", deviceId), ACL_ERROR_RT_INVALID_DEVICEID);
    }
    deviceSet = true;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t deviceId)
{
    if (deviceId < 0) {
        return Reject(__func__, Format("there is no device %d", deviceId), ACL_ERROR_RT_INVALID_DEVICEID);
    }
    deviceSet = false;
    return ACL_SUCCESS;
}

const char *aclrtGetSocName()
{
    return ThisChip().name;
}

aclError aclrtCreateStream(aclrtStream *stream)
{
    static uintptr_t created = 0;
    if (const aclError error = CheckCreation(__func__, stream, 1)) {
        return error;
    }
    streams.insert(++created);
    *stream = reinterpret_cast<aclrtStream>(created);
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    // Null is the default stream.
    const bool known = stream == nullptr || streams.count(reinterpret_cast<uintptr_t>(stream)) != 0;
    return known ? ACL_SUCCESS : Reject(__func__, "there is no such stream");
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    const bool known = streams.erase(reinterpret_cast<uintptr_t>(stream)) != 0;
    return known ? ACL_SUCCESS : Reject(__func__, "there is no such stream");
}

aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy)
{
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
    return FreeDevice(devPtr) ? ACL_SUCCESS : Reject(__func__, "the pointer is not from aclrtMalloc");
}

aclError aclrtMallocHost(void **hostPtr, size_t size)
{
    if (const aclError error = CheckCreation(__func__, hostPtr, size)) {
        return error;
    }
    *hostPtr = std::malloc(size);
    if (*hostPtr == nullptr) {
        return Reject(__func__, Format("no room for %zu bytes", size), ACL_ERROR_RT_MEMORY_ALLOCATION);
    }
    hostAllocations.insert(*hostPtr);
    return ACL_SUCCESS;
}

aclError aclrtFreeHost(void *hostPtr)
{
    if (hostAllocations.erase(hostPtr) == 0) {
        return Reject(__func__, "the pointer is not from aclrtMallocHost");
    }
    std::free(hostPtr);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
{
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
