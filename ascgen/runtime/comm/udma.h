// UDMA, which needs a SHMEM library that has aclshmemx_get_udma_info. CMake defines ASCGEN_COMM_WITH_UDMA if it does.
#pragma once

#include "exchange.h"

namespace ascgen_comm {

// False too if SHMEM is in use already, since a process has only one.
bool CanStartUdma();

// Collective. SHMEM's record on the device, or null on all ranks: a failure on any of them only warns.
uint8_t *StartUdma(Exchange &exchange, Undo &undo);

} // namespace ascgen_comm
