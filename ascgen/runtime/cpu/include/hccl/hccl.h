// What a tiling function may ask HCCL about a group.
#pragma once

#include <stdint.h>

typedef void *HcclComm;
typedef enum { HCCL_SUCCESS = 0, HCCL_E_PARA = 1 } HcclResult;

extern "C" {

HcclResult HcclCommGetHandleWithName(const char *commName, HcclComm *comm);

// The size is that of the input window and the output window together. The CPU build gives no address.
HcclResult HcclGetHcclBuffer(HcclComm comm, void **buffer, uint64_t *size);

} // extern "C"
