// What the copies of a vector core and those of a cube core share.
#pragma once

#include "core.h"

namespace ascgen_cpu {

// Touches `count` rows of `length` bytes, whose starts are `pitch` apart.
void TouchRows(Core &core, const char *name, pipe_t pipe, Use use, const void *first, uint64_t count, uint64_t length,
    uint64_t pitch);

// Copies or adds, as the core's atomic mode is now. `steps` is the bitwise or of the store's length and pitch.
GmWrite WriterOf(Core &core, const char *name, const void *dst, uint64_t steps);

} // namespace ascgen_cpu
