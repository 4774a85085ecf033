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
#include "ipc.h"
#include "queues.h"
#include "runtime/dev.h"
#include "runtime/rt_ffts.h"

namespace ascgen_cpu {
namespace {

thread_local int currentDevice = -1;

std::mutex devicesMutex;
std::map<int, int> deviceUsers;                  // aclrtSetDevice counts up, and aclrtResetDevice down
std::multiset<std::pair<int, int>> peerAccesses; // the driver counts these too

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
    ASCGEN_FIND_DEVICE(device, deviceId);
    const std::lock_guard lock(devicesMutex);
    ++deviceUsers[device];
    currentDevice = device;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t deviceId)
{
    ASCGEN_ENTER(Format("%d", deviceId));
    ASCGEN_FIND_DEVICE(device, deviceId);
    std::unique_lock lock(devicesMutex);
    if (--deviceUsers[device] <= 0) {
        deviceUsers.erase(device);
        lock.unlock();
        DrainQueue(device);
        currentDevice = currentDevice == device ? -1 : currentDevice;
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
    *deviceId = IndexOfDevice(currentDevice);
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
    ASCGEN_FIND_DEVICE(peer, peerDeviceId);
    if (peer == currentDevice || LinkBetween(currentDevice, peer) == NO_LINK) {
        return Reject(__func__, Format("device %d has no link to device %d", currentDevice, peer));
    }
    std::unique_lock lock(devicesMutex);
    peerAccesses.insert({currentDevice, peer});
    lock.unlock();
    PublishPeerAccess();
    return ACL_SUCCESS;
}

aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId)
{
    ASCGEN_ENTER(Format("%d", peerDeviceId));
    if (const aclError error = RequireDevice(__func__)) {
        return error;
    }
    ASCGEN_FIND_DEVICE(peer, peerDeviceId);
    std::unique_lock lock(devicesMutex);
    const auto found = peerAccesses.find({currentDevice, peer});
    if (found == peerAccesses.end()) {
        return Reject(__func__, Format("access to device %d is not enabled", peer));
    }
    peerAccesses.erase(found);
    lock.unlock();
    PublishPeerAccess();
    return ACL_SUCCESS;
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
        return Reject(__func__, "the CPU build knows only the super-pod id of a 910_93",
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    ASCGEN_FIND_DEVICE(device, deviceId);
    *val = SuperPodId(device);
    return RT_ERROR_NONE;
}

rtError_t rtGetPairDevicesInfo(uint32_t devId, uint32_t otherDevId, int32_t infoType, int64_t *val)
{
    ASCGEN_ENTER(Format("%u", otherDevId));
    if (val == nullptr || infoType != 0) {
        return Reject(__func__, "the CPU build knows only the kind of link", ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    ASCGEN_FIND_DEVICE(device, devId);
    ASCGEN_FIND_DEVICE(other, otherDevId);
    const int link = LinkBetween(device, other);
    if (link == NO_LINK) {
        return Reject(__func__, Format("device %d has no link to device %d", device, other));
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
    if (IsAscend950()) {
        return Reject(__func__, "an Ascend 950 has no such address", ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    }
    *addr = FFTS_ADDRESS;
    *len = 32;
    return RequireDevice(__func__);
}
