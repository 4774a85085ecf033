// The devices: which one a thread is on, how they are linked, and which may touch another's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "acl/acl.h"

namespace ascgen_cpu {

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

bool HasPeerAccess(int device, int peer);

size_t CountDevicesInUse();
size_t CountPeerAccesses();

} // namespace ascgen_cpu
