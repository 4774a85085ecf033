// What the runtime knows of the devices.
#pragma once

#include "runtime/base.h"

extern "C" {

rtError_t rtGetSocVersion(char *ver, const uint32_t maxLen);

// Every other call takes a device's index among those that ASCEND_RT_VISIBLE_DEVICES lists.
rtError_t rtGetDevicePhyIdByIndex(uint32_t devIndex, uint32_t *phyId);
rtError_t rtGetDeviceIndexByPhyId(uint32_t phyId, uint32_t *devIndex);

// As in a container, this is not getpid().
rtError_t rtDeviceGetBareTgid(uint32_t *pid);

// Only module 0 and type 26: the device's id in its super pod.
rtError_t rtGetDeviceInfo(uint32_t deviceId, int32_t moduleType, int32_t infoType, int64_t *val);

// Only type 0: the kind of link, which ASCGEN_CPU_LINKS chooses.
rtError_t rtGetPairDevicesInfo(uint32_t devId, uint32_t otherDevId, int32_t infoType, int64_t *val);

} // extern "C"
