// The chips that the CPU build can claim to be. A test holds this table equal to ascgen/hw/chips.py.
#pragma once

#include <cstdint>

namespace ascgen_cpu {

constexpr uint64_t UB_BYTES = 192 * 1024;
constexpr uint64_t L1_BYTES = 512 * 1024;
constexpr uint64_t L0A_BYTES = 64 * 1024;
constexpr uint64_t L0B_BYTES = 64 * 1024;
constexpr uint64_t L0C_BYTES = 128 * 1024;

constexpr uint32_t VECTORS_PER_CUBE = 2;

struct Chip {
    const char *name;
    uint32_t cores; // vector cores
};

// The first is the default.
constexpr Chip CHIPS[] = {
    {"Ascend910B1", 48},
    {"Ascend910B2", 48},
    {"Ascend910B2C", 48},
    {"Ascend910B3", 40},
    {"Ascend910B4", 40},
    {"Ascend910B4-1", 40},
    {"Ascend910_9362", 40},
    {"Ascend910_9363", 40},
    {"Ascend910_9372", 40},
    {"Ascend910_9381", 48},
    {"Ascend910_9382", 48},
    {"Ascend910_9391", 48},
    {"Ascend910_9392", 48},
};

// The one that ASCGEN_CPU_SOC names.
const Chip &ThisChip();

} // namespace ascgen_cpu
