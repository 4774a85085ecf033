// What a rank holds on its device.
#pragma once

#include <functional>

#include "errors.h"

namespace ascgen_comm {

// The runtime's calls take a device's index in this process, which ASCEND_RT_VISIBLE_DEVICES and containers renumber.
// Only the physical id means the same to all processes of a node.
int32_t PhysicalId(int32_t device);

// The index of the device that `rank` is on. Refuses one that this process cannot see.
int32_t IndexOfPeer(int rank, int32_t physicalId);

// Runs `work` with that device current, and leaves the caller's own as it is.
void OnDevice(int32_t device, const std::function<void()> &work);

// Acquires on the current device, and releases on that device from any thread.
class Holdings {
public:
    explicit Holdings(int32_t own) : device(own) {}
    ~Holdings();

    uint8_t *Allocate(size_t bytes, bool peerToPeer = false);

    // It takes effect once the peer has enabled the other direction, and ends when either side disables its own.
    // This side lasts until the last communicator of this process that needs it has gone.
    void EnablePeerAccess(int32_t peer);

    // Releases all, and throws the first failure.
    void Release();

    const int32_t device;
    Undo undo;
};

void Upload(void *to, const void *from, size_t bytes);

} // namespace ascgen_comm
