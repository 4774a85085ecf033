#include "devices.h"

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "calls.h"
#include "core.h"
#include "failure.h"
#include "queues.h"
#include "runtime/dev.h"
#include "runtime/rt_ffts.h"

namespace ascgen_cpu {
namespace {

thread_local int currentDevice = -1;

std::mutex devicesMutex;
std::map<int, int> deviceUsers; // aclrtSetDevice counts up, and aclrtResetDevice down
std::set<std::pair<int, int>> peerAccesses;

aclError RejectDevice(const char *name, int device)
{
    return Reject(name, Format("there is no device %d", device), ACL_ERROR_RT_INVALID_DEVICEID);
}

} // namespace

int CurrentDevice()
{
    return currentDevice;
}

void AdoptDevice(int device)
{
    currentDevice = device;
}

aclError RequireDevice(const char *name)
{
    const std::lock_guard lock(devicesMutex);
    const bool set = deviceUsers.count(currentDevice) != 0;
    return set ? ACL_SUCCESS : Reject(name, "no device is set", ACL_ERROR_RT_CONTEXT_NULL);
}

bool HasSuperPods()
{
    return std::string(ThisChip().name).rfind("Ascend910_93", 0) == 0;
}

// The offsets keep a caller from passing the plain ids by mistake.
uint32_t SuperPodId(int device)
{
    return 0x400000 + device;
}

int32_t BareProcessId()
{
    return 0x800000 + getpid();
}

bool HasPeerAccess(int device, int peer)
{
    const std::lock_guard lock(devicesMutex);
    return peerAccesses.count({device, peer}) != 0;
}

size_t CountDevicesInUse()
{
    const std::lock_guard lock(devicesMutex);
    return deviceUsers.size();
}

size_t CountPeerAccesses()
{
    const std::lock_guard lock(devicesMutex);
    return peerAccesses.size();
}

} // namespace ascgen_cpu

using namespace ascgen_cpu;

aclError aclrtSetDevice(int32_t deviceId)
{
    ASCGEN_ENTER(Format("%d", deviceId));
    if (deviceId < 0) {
        return RejectDevice(__func__, deviceId);
    }
    const std::lock_guard lock(devicesMutex);
    ++deviceUsers[deviceId];
    currentDevice = deviceId;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t deviceId)
{
    ASCGEN_ENTER(Format("%d", deviceId));
    if (deviceId < 0) {
        return RejectDevice(__func__, deviceId);
    }
    std::unique_lock lock(devicesMutex);
    if (--deviceUsers[deviceId] <= 0) {
        deviceUsers.erase(deviceId);
        lock.unlock();
        DrainQueue(deviceId);
        currentDevice = currentDevice == deviceId ? -1 : currentDevice;
    }
    return ACL_SUCCESS;
}

aclError aclrtGetDevice(int32_t *deviceId)
{
    ASCGEN_ENTER();
    if (deviceId == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    // Callers ask in order to find out, so having none is not worth a line.
    const std::lock_guard lock(devicesMutex);
    if (deviceUsers.count(currentDevice) == 0) {
        return ACL_ERROR_RT_CONTEXT_NULL;
    }
    *deviceId = currentDevice;
    return ACL_SUCCESS;
}

aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags)
{
    ASCGEN_ENTER(Format("%d", peerDeviceId));
    if (const aclError error = RequireDevice(__func__)) {
        return error;
    }
    if (flags != 0) {
        return Reject(__func__, "the flags must be 0");
    }
    if (peerDeviceId < 0 || peerDeviceId == currentDevice || LinkBetween(currentDevice, peerDeviceId) == NO_LINK) {
        return Reject(__func__, Format("device %d has no link to device %d", currentDevice, peerDeviceId));
    }
    const std::lock_guard lock(devicesMutex);
    peerAccesses.insert({currentDevice, peerDeviceId});
    return ACL_SUCCESS;
}

aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId)
{
    ASCGEN_ENTER(Format("%d", peerDeviceId));
    if (const aclError error = RequireDevice(__func__)) {
        return error;
    }
    const std::lock_guard lock(devicesMutex);
    const bool enabled = peerAccesses.erase({currentDevice, peerDeviceId}) != 0;
    return enabled ? ACL_SUCCESS : Reject(__func__, Format("access to device %d is not enabled", peerDeviceId));
}

rtError_t rtGetSocVersion(char *ver, const uint32_t maxLen)
{
    ASCGEN_ENTER();
    if (ver == nullptr || maxLen <= std::strlen(ThisChip().name)) {
        return Reject(__func__, "there is no room for the name");
    }
    std::snprintf(ver, maxLen, "%s", ThisChip().name);
    return RT_ERROR_NONE;
}

rtError_t rtDeviceGetBareTgid(uint32_t *pid)
{
    ASCGEN_ENTER();
    if (pid == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    *pid = BareProcessId();
    return RT_ERROR_NONE;
}

rtError_t rtGetDeviceInfo(uint32_t deviceId, int32_t moduleType, int32_t infoType, int64_t *val)
{
    ASCGEN_ENTER();
    if (val == nullptr || moduleType != 0 || infoType != 26 || !HasSuperPods()) {
        return Reject(__func__, "the CPU build knows only the super-pod id of a 910_93", ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    *val = SuperPodId(deviceId);
    return RT_ERROR_NONE;
}

rtError_t rtGetPairDevicesInfo(uint32_t devId, uint32_t otherDevId, int32_t infoType, int64_t *val)
{
    ASCGEN_ENTER(Format("%u", otherDevId));
    if (val == nullptr || infoType != 0) {
        return Reject(__func__, "the CPU build knows only the kind of link", ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    const int link = LinkBetween(devId, otherDevId);
    if (link == NO_LINK) {
        return Reject(__func__, Format("device %u has no link to device %u", devId, otherDevId));
    }
    *val = link;
    return RT_ERROR_NONE;
}

rtError_t rtGetC2cCtrlAddr(uint64_t *addr, uint32_t *len)
{
    ASCGEN_ENTER();
    if (addr == nullptr || len == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    *addr = FFTS_ADDRESS;
    *len = 32;
    return RequireDevice(__func__);
}
