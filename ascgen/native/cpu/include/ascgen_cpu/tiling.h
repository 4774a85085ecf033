// What an operator's kernel gets from its tiling function.
#pragma once

#include "types.h"

namespace ascgen_cpu {

uint64_t TilingKey();
void ReadTilingData(void *data, const uint8_t *tiling, size_t bytes);

} // namespace ascgen_cpu

namespace AscendC {

// The part of the workspace after the system's.
GM_ADDR GetUserWorkspace(GM_ADDR workspace);

} // namespace AscendC

// The device's build compiles a kernel once for each key.
#define TILING_KEY_IS(key) (::ascgen_cpu::TilingKey() == (key))
#define REGISTER_TILING_DEFAULT(Struct) static_assert(std::is_trivially_copyable_v<Struct>)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling)                                                              \
    Struct name;                                                                                                       \
    ::ascgen_cpu::ReadTilingData(&name, tiling, sizeof(name))
