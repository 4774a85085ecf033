// What an operator's kernel gets from its tiling function, and how it fails.
#pragma once

#include "types.h"

enum KernelMetaType : uint8_t { KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_MIX_AIV_1_0, KERNEL_TYPE_MIX_AIC_1_2 };

namespace ascgen_cpu {

void SetKernelType(KernelMetaType type);

// Each %d or %f of the format takes one of the values.
[[noreturn]] void FailAssertion(const char *format, const long double *values, size_t count);

template <typename... Values> void Assert(bool condition, const char *format, Values... values)
{
    const long double numbers[] = {static_cast<long double>(values)..., 0};
    if (!condition) {
        FailAssertion(format, numbers, sizeof...(values));
    }
}

// Whether a Context has made this launch, and will report what has failed in it.
bool HostReadsRecords();

uint64_t TilingKey();
void ReadTilingData(void *data, const uint8_t *tiling, size_t bytes);

} // namespace ascgen_cpu

namespace AscendC {

// The part of the workspace after the system's.
GM_ADDR GetUserWorkspace(GM_ADDR workspace);

void Trap();

} // namespace AscendC

#define ascendc_assert(...) ::ascgen_cpu::Assert(__VA_ARGS__)
#define KERNEL_TASK_TYPE_DEFAULT(type) ::ascgen_cpu::SetKernelType(type)

// The device's build compiles a kernel once for each key.
#define TILING_KEY_IS(key) (::ascgen_cpu::TilingKey() == (key))
#define REGISTER_TILING_DEFAULT(Struct) static_assert(std::is_trivially_copyable_v<Struct>)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling)                                                              \
    Struct name;                                                                                                       \
    ::ascgen_cpu::ReadTilingData(&name, tiling, sizeof(name))
