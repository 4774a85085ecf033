// The head of a communicating operator's tiling data. The vendor's fields are opaque, so these are our own.
#pragma once

#include <stdint.h>

struct Mc2InitTiling {
    char group[128];
    uint32_t offset; // from here to the Mc2CcTiling
};

struct Mc2CcTiling {
    uint32_t opType;
    uint8_t commEngine;
    char algConfig[128];
};
