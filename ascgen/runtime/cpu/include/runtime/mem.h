// Device memory that other processes map. They must be of the same user, and see each other in /proc.
#pragma once

#include "runtime/base.h"

extern "C" {

// Exports an allocation from its start. The name needs 65 bytes.
rtError_t rtIpcSetMemoryName(const void *ptr, uint64_t byteCount, char *name, uint32_t len);

// It also unmaps the memory in every process that has opened it. They must still close it.
rtError_t rtIpcDestroyMemoryName(const char *name);

// Only a process that one of these has named can open the memory.
rtError_t rtSetIpcMemPid(const char *name, int32_t pid[], int32_t num);
rtError_t rtSetIpcMemorySuperPodPid(const char *name, uint32_t sdid, int32_t pid[], int32_t num);

rtError_t rtIpcOpenMemory(void **ptr, const char *name);
rtError_t rtIpcCloseMemory(const void *ptr);

} // extern "C"
