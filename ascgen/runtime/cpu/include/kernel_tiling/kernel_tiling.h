// The head of a communicating operator's tiling data. The vendor's fields are opaque, so these are our own.
#pragma once

#include <stdint.h>

struct Mc2InitTiling {
    char group[128];
};

struct Mc2CcTiling {
    uint32_t opType;
    char algConfig[128];
};
