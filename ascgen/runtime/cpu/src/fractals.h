// What the instructions of a cube core share.
#pragma once

#include "core.h"

namespace ascgen_cpu {

constexpr uint64_t FRACTAL_ROWS = 16;
constexpr uint64_t FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES;

// Checks and touches `bytes` that start `offset` bytes into a tensor, and gives their address.
inline uint8_t *UsePiece(Core &core, const char *name, const char *role, pipe_t pipe, Use use, LocalSpan tensor,
    uint64_t offset, uint64_t bytes)
{
    const uint64_t begin = tensor.begin + offset;
    uint8_t *address = core.Locate(name, role, {begin, tensor.end, tensor.space}, bytes, 1, tensor.space);
    core.Touch({name, pipe, use, tensor.space, begin, begin + bytes});
    return address;
}

} // namespace ascgen_cpu
