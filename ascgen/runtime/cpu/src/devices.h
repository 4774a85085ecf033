// The devices: which one a thread is on, how they are linked, and which may touch another's memory.
//
// Within the CPU build a device is its physical id. Only the calls of ACL and the runtime take and give an index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "acl/acl.h"

// Declares `device` as the one that a call's `index` stands for, or rejects the call.
#define ASCGEN_FIND_DEVICE(device, index)                                                                              \
    int device = -1;                                                                                                   \
    if (const aclError error = ::ascgen_cpu::FindDevice(__func__, index, &device)) {                                   \
        return error;                                                                                                  \
    }

namespace ascgen_cpu {

constexpr int MAX_DEVICES = 1024;

// Those that ASCEND_RT_VISIBLE_DEVICES lists, if it is set.
const std::optional<std::vector<int>> &VisibleDevices();
aclError FindDevice(const char *name, int64_t index, int *device);

// -1 if it is not visible.
int IndexOfDevice(int64_t device);

// That of the calling thread, or -1.
int CurrentDevice();

// Puts a thread of the CPU build's own on a device.
void AdoptDevice(int device);

// Rejects the call `name` if the thread is on no device.
aclError RequireDevice(const char *name);

// What rtGetPairDevicesInfo gives, or NO_LINK.
constexpr int NO_LINK = -1;
int LinkBetween(int device, int other);

bool HasSuperPods();
uint32_t SuperPodId(int device);
int32_t BareProcessId();

// Whether this process has enabled that direction.
bool HasPeerAccess(int device, int peer);

size_t CountDevicesInUse();
size_t CountPeerAccesses();

} // namespace ascgen_cpu
