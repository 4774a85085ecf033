// The chips that the CPU build can claim to be. A test holds these tables equal to ascgen/hw/chips.py.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ascgen_cpu {

constexpr uint64_t L1_BYTES = 512 * 1024;
constexpr uint64_t L0A_BYTES = 64 * 1024;
constexpr uint64_t L0B_BYTES = 64 * 1024;
constexpr uint64_t L0C_BYTES = 128 * 1024;

constexpr uint32_t VECTORS_PER_CUBE = 2;

struct Arch {
    uint32_t npuArch; // the value of __NPU_ARCH__
    uint64_t ubBytes;
    int64_t counterMhz;
};

inline constexpr Arch DAV_C220{2201, 192 * 1024, 50};
inline constexpr Arch DAV_C310{3510, 248 * 1024, 1000};

constexpr uint64_t MOST_UB_BYTES = std::max(DAV_C220.ubBytes, DAV_C310.ubBytes);

struct Chip {
    const char *name;
    uint32_t cores; // vector cores
    const Arch *arch;
};

// The first is the default.
constexpr Chip CHIPS[] = {
    {"Ascend910B1", 48, &DAV_C220},
    {"Ascend910B2", 48, &DAV_C220},
    {"Ascend910B2C", 48, &DAV_C220},
    {"Ascend910B3", 40, &DAV_C220},
    {"Ascend910B4", 40, &DAV_C220},
    {"Ascend910B4-1", 40, &DAV_C220},
    {"Ascend910_9362", 40, &DAV_C220},
    {"Ascend910_9363", 40, &DAV_C220},
    {"Ascend910_9372", 40, &DAV_C220},
    {"Ascend910_9381", 48, &DAV_C220},
    {"Ascend910_9382", 48, &DAV_C220},
    {"Ascend910_9391", 48, &DAV_C220},
    {"Ascend910_9392", 48, &DAV_C220},
    {"Ascend950DT_950x", 16, &DAV_C310},
    {"Ascend950DT_950y", 16, &DAV_C310},
    {"Ascend950DT_9571", 56, &DAV_C310},
    {"Ascend950DT_9572", 56, &DAV_C310},
    {"Ascend950DT_9573", 56, &DAV_C310},
    {"Ascend950DT_9574", 56, &DAV_C310},
    {"Ascend950DT_9575", 56, &DAV_C310},
    {"Ascend950DT_9576", 56, &DAV_C310},
    {"Ascend950DT_9577", 56, &DAV_C310},
    {"Ascend950DT_9578", 56, &DAV_C310},
    {"Ascend950DT_9581", 64, &DAV_C310},
    {"Ascend950DT_9581x", 64, &DAV_C310},
    {"Ascend950DT_9582", 64, &DAV_C310},
    {"Ascend950DT_9582x", 64, &DAV_C310},
    {"Ascend950DT_9583", 64, &DAV_C310},
    {"Ascend950DT_9584", 64, &DAV_C310},
    {"Ascend950DT_9585", 64, &DAV_C310},
    {"Ascend950DT_9586", 64, &DAV_C310},
    {"Ascend950DT_9587", 64, &DAV_C310},
    {"Ascend950DT_9588", 64, &DAV_C310},
    {"Ascend950DT_9591", 72, &DAV_C310},
    {"Ascend950DT_9592", 72, &DAV_C310},
    {"Ascend950DT_9595", 72, &DAV_C310},
    {"Ascend950DT_9596", 72, &DAV_C310},
    {"Ascend950DT_95A1", 72, &DAV_C310},
    {"Ascend950DT_95A2", 72, &DAV_C310},
    {"Ascend950PR_950z", 8, &DAV_C310},
    {"Ascend950PR_9579", 56, &DAV_C310},
    {"Ascend950PR_957b", 56, &DAV_C310},
    {"Ascend950PR_957bx", 56, &DAV_C310},
    {"Ascend950PR_957c", 56, &DAV_C310},
    {"Ascend950PR_957d", 56, &DAV_C310},
    {"Ascend950PR_9589", 64, &DAV_C310},
    {"Ascend950PR_958b", 64, &DAV_C310},
    {"Ascend950PR_9599", 72, &DAV_C310},
};

// The one that ASCGEN_CPU_SOC names. Without that, the one given to BuiltFor, or else the default.
const Chip &ThisChip();

inline bool IsAscend950()
{
    return ThisChip().arch == &DAV_C310;
}

} // namespace ascgen_cpu
