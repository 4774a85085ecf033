// The subset of the runtime below ACL that the communicator calls, for the CPU. Its error codes are ACL's.
#pragma once

#include <stdint.h>

using rtError_t = int32_t;

constexpr rtError_t RT_ERROR_NONE = 0;
