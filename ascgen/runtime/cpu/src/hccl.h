// An HCCL group: the context that its operators get, and the send queues that it names.
#pragma once

#include <cstdint>
#include <string>

#include "register/op_def_registry.h"

namespace ascgen_cpu {

// Of each of the group's two windows, or 0 if there is no such group.
uint64_t HcclGroupWindowBytes(const std::string &name);

// Around the launch of an operator on that group. The second refuses unless every core has finalised its client.
void EnterHcclGroup(const std::string &name, ops::HcclServerType serverType, const void *tiling);
void LeaveHcclGroup(uint32_t blocks);

// Told of each DMA store once it has landed, because it may be to a doorbell.
void NoticeStore(const uint8_t *address, uint64_t bytes);

} // namespace ascgen_cpu
