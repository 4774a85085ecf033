// Device ids, and allocations and peer access, each with its release.
#include "device.h"

#include <future>
#include <map>
#include <mutex>

#include "acl/acl.h"
#include "runtime/dev.h"

namespace ascgen_comm {
namespace {

std::mutex accessMutex;
std::map<std::pair<int32_t, int32_t>, int> accessUsers;

} // namespace

int32_t PhysicalId(int32_t device)
{
    uint32_t physicalId = 0;
    Check("rtGetDevicePhyIdByIndex", rtGetDevicePhyIdByIndex(static_cast<uint32_t>(device), &physicalId));
    return static_cast<int32_t>(physicalId);
}

int32_t IndexOfPeer(int rank, int32_t physicalId)
{
    uint32_t index = 0;
    const int result = rtGetDeviceIndexByPhyId(static_cast<uint32_t>(physicalId), &index);
    if (result == ACL_ERROR_RT_INVALID_DEVICEID) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER,
            Text("the device of rank ", rank, " (physical id ", physicalId,
                ") is not visible; ASCEND_RT_VISIBLE_DEVICES and the container must include the devices of all ranks on this node"));
    }
    Check(Text("rtGetDeviceIndexByPhyId (is the device of rank ", rank, ", physical id ", physicalId, ", visible?)"),
        result);
    return static_cast<int32_t>(index);
}

void OnDevice(int32_t device, const std::function<void()> &work)
{
    int32_t current = -1;
    if (aclrtGetDevice(&current) == ACL_SUCCESS && current == device) {
        return work();
    }
    // The current device belongs to a thread. ACL counts the sets and resets of a device, so this pair frees nothing.
    std::async(std::launch::async, [&] {
        Check("aclrtSetDevice", aclrtSetDevice(device));
        Undo undo;
        undo.Add("aclrtResetDevice", [=] { return aclrtResetDevice(device); });
        work();
    }).get();
}

Holdings::~Holdings()
{
    try {
        Release();
    } catch (const std::exception &) {
        // Undo has logged it, and goes on to whatever is left.
    }
}

uint8_t *Holdings::Allocate(size_t bytes, bool peerToPeer)
{
    void *memory = nullptr;
    const aclrtMemMallocPolicy policy = peerToPeer ? ACL_MEM_MALLOC_HUGE_FIRST_P2P : ACL_MEM_MALLOC_HUGE_FIRST;
    Check(Text("aclrtMalloc of ", bytes, " bytes"), aclrtMalloc(&memory, bytes, policy));
    undo.Add("aclrtFree", [=] { return aclrtFree(memory); });
    return static_cast<uint8_t *>(memory);
}

void Holdings::EnablePeerAccess(int32_t peer)
{
    const std::lock_guard lock(accessMutex);
    int &users = accessUsers[{device, peer}];
    if (users == 0) {
        Check(Text("aclrtDeviceEnablePeerAccess to this process's device ", peer),
            aclrtDeviceEnablePeerAccess(peer, 0));
    }
    ++users;
    undo.Add("aclrtDeviceDisablePeerAccess", [&users, peer] {
        const std::lock_guard again(accessMutex);
        return --users == 0 ? aclrtDeviceDisablePeerAccess(peer) : ACL_SUCCESS;
    });
}

void Holdings::Release()
{
    std::string failure;
    if (!undo.Empty()) {
        OnDevice(device, [&] { failure = undo.Run(); });
    }
    if (!failure.empty()) {
        throw Error(ASCGEN_COMM_RUNTIME_ERROR, failure);
    }
}

void Upload(void *to, const void *from, size_t bytes)
{
    Check("aclrtMemcpy", aclrtMemcpy(to, bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
}

} // namespace ascgen_comm
