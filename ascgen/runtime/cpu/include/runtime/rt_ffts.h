// The address through which the cores of a launch synchronise.
#pragma once

#include "runtime/base.h"

extern "C" rtError_t rtGetC2cCtrlAddr(uint64_t *addr, uint32_t *len);
