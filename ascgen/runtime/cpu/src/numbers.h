// Elements in memory, and rounding between their types.
#pragma once

#include <cmath>

#include "ascgen_cpu/types.h"

namespace ascgen_cpu {

size_t SizeOf(DType type);
const char *NameOf(DType type);

inline bool IsFp8(DType type)
{
    return type == DType::F8E4M3 || type == DType::F8E5M2;
}

inline bool IsReal(DType type)
{
    return type == DType::F16 || type == DType::BF16 || type == DType::F32 || IsFp8(type);
}

// Unlike fmax and fmin, these propagate NaN and put -0 below +0.
inline float Larger(float a, float b)
{
    return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
}

inline float Smaller(float a, float b)
{
    return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
}

float LoadReal(DType type, const void *element);
int64_t LoadWhole(DType type, const void *element);

// Rounds to even.
void StoreReal(DType type, void *element, float value);

// Keeps the low bits, so it wraps.
void StoreWhole(DType type, void *element, int64_t value);

// The bits, in a real type, of a value rounded once. Subnormals are kept. The exponent has no upper bound while
// rounding, and what then exceeds the largest finite value is infinite, whatever the mode. In fp8_e4m3fn_t,
// which has no infinity, it is NaN.
uint32_t RoundReal(double value, DType to, AscendC::RoundMode mode);
uint32_t RoundWhole(int64_t value, DType to, AscendC::RoundMode mode);

} // namespace ascgen_cpu
