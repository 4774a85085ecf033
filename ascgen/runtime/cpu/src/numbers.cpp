#include "numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ascgen_cpu {
namespace {

using AscendC::RoundMode;

struct TypeInfo {
    const char *name;
    size_t size;
    int fractionBits;
};

constexpr TypeInfo TYPES[] = {{"int8_t", 1, 0}, {"uint8_t", 1, 0}, {"int16_t", 2, 0}, {"uint16_t", 2, 0},
    {"int32_t", 4, 0}, {"uint32_t", 4, 0}, {"int64_t", 8, 0}, {"uint64_t", 8, 0}, {"half", 2, 10}, {"bfloat16_t", 2, 7},
    {"float", 4, 23}, {"fp8_e4m3fn_t", 1, 3}, {"fp8_e5m2_t", 1, 2}};

struct Layout {
    explicit Layout(DType type)
        : fractionBits(TYPES[static_cast<int>(type)].fractionBits), sign(1U << (SizeOf(type) * 8 - 1)),
          infinity(sign - (1U << fractionBits)), minExponent(1 - static_cast<int>(infinity >> fractionBits >> 1))
    {
        // Its top exponent holds numbers too, but for the last pattern, which is NaN.
        infinity = type == DType::F8E4M3 ? sign - 1 : infinity;
    }

    int fractionBits;
    uint32_t sign;
    uint32_t infinity;
    int minExponent; // of a normal number
};

template <typename T> T Read(const void *element)
{
    T value;
    std::memcpy(&value, element, sizeof(T));
    return value;
}

template <typename T> void Write(void *element, T value)
{
    std::memcpy(element, &value, sizeof(T));
}

// `rest` is the part dropped, as a binary fraction of the last place kept.
bool RoundsAway(RoundMode mode, bool negative, bool odd, uint64_t rest)
{
    constexpr uint64_t HALF = 1ULL << 63;
    switch (mode) {
        case RoundMode::CAST_FLOOR:
            return rest != 0 && negative;
        case RoundMode::CAST_CEIL:
            return rest != 0 && !negative;
        case RoundMode::CAST_ROUND:
            return rest >= HALF;
        case RoundMode::CAST_TRUNC:
            return false;
        case RoundMode::CAST_ODD:
            return rest != 0 && !odd;
        default:
            return rest > HALF || (rest == HALF && odd);
    }
}

// Rounds magnitude * 2^scale.
uint32_t Encode(bool negative, uint64_t magnitude, int scale, const Layout &layout, RoundMode mode)
{
    const uint32_t sign = negative ? layout.sign : 0;
    if (magnitude == 0) {
        return sign;
    }
    const int exponent = std::max(scale + 63 - __builtin_clzll(magnitude), layout.minExponent);
    const int dropped = exponent - layout.fractionBits - scale;
    uint64_t kept = 0;
    uint64_t rest = 1; // if every bit is dropped: a double's 53 lie well below half of the last place
    if (dropped <= 0) {
        kept = magnitude << -dropped;
        rest = 0;
    } else if (dropped < 64) {
        kept = magnitude >> dropped;
        rest = magnitude << (64 - dropped);
    }
    kept += RoundsAway(mode, negative, kept & 1, rest);
    // The leading bit of `kept`, and any carry, add themselves to the exponent field.
    const uint64_t bits = (static_cast<uint64_t>(exponent - layout.minExponent) << layout.fractionBits) + kept;
    return sign | static_cast<uint32_t>(std::min<uint64_t>(bits, layout.infinity));
}

float WidenE4m3(uint16_t bits)
{
    const int exponent = bits >> 3 & 15;
    const int digits = (bits & 7) + (exponent != 0 ? 8 : 0);
    const float size = (bits & 0x7F) == 0x7F ? NAN : std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - 10);
    return bits & 0x80 ? -size : size;
}

} // namespace

size_t SizeOf(DType type)
{
    return TYPES[static_cast<int>(type)].size;
}

const char *NameOf(DType type)
{
    return TYPES[static_cast<int>(type)].name;
}

uint32_t RoundReal(double value, DType to, RoundMode mode)
{
    const Layout layout(to);
    const bool negative = std::signbit(value);
    if (!std::isfinite(value)) {
        const uint32_t quiet = std::isnan(value) ? 1U << (layout.fractionBits - 1) : 0;
        return (negative ? layout.sign : 0) | layout.infinity | quiet;
    }
    constexpr uint64_t LEADING = 1ULL << 52;
    const uint64_t bits = Read<uint64_t>(&value);
    const int field = static_cast<int>(bits >> 52 & 0x7FF);
    return Encode(negative, bits % LEADING + (field ? LEADING : 0), std::max(field, 1) - 1075, layout, mode);
}

uint32_t RoundWhole(int64_t value, DType to, RoundMode mode)
{
    const auto bits = static_cast<uint64_t>(value);
    return Encode(value < 0, value < 0 ? 0 - bits : bits, 0, Layout(to), mode);
}

uint16_t NarrowFloat(float value, DType to)
{
    return static_cast<uint16_t>(RoundReal(value, to, RoundMode::CAST_RINT));
}

float WidenFloat(uint16_t bits, DType from)
{
    if (IsFp8(from)) { // an fp8_e5m2_t is the high byte of a half
        return from == DType::F8E4M3 ? WidenE4m3(bits) : WidenFloat(static_cast<uint16_t>(bits << 8), DType::F16);
    }
    uint32_t wide = static_cast<uint32_t>(bits) << 16;
    if (from == DType::BF16) {
        return Read<float>(&wide);
    }
    // A half's fields, moved to a float's places, are off by the difference of the biases, subnormals included.
    const bool finite = (bits & 0x7C00) != 0x7C00;
    wide = (wide & 0x8000'0000) | (bits & 0x7FFFU) << 13 | (finite ? 0 : 0x7F80'0000);
    return finite ? Read<float>(&wide) * 0x1p112f : Read<float>(&wide);
}

float LoadReal(DType type, const void *element)
{
    if (type == DType::F32) {
        return Read<float>(element);
    }
    return WidenFloat(IsFp8(type) ? Read<uint8_t>(element) : Read<uint16_t>(element), type);
}

void StoreReal(DType type, void *element, float value)
{
    if (type == DType::F32) {
        Write(element, value);
    } else {
        StoreWhole(type, element, NarrowFloat(value, type));
    }
}

int64_t LoadWhole(DType type, const void *element)
{
    switch (type) {
        case DType::I8:
            return Read<int8_t>(element);
        case DType::U8:
            return Read<uint8_t>(element);
        case DType::I16:
            return Read<int16_t>(element);
        case DType::U16:
            return Read<uint16_t>(element);
        case DType::I32:
            return Read<int32_t>(element);
        case DType::U32:
            return Read<uint32_t>(element);
        default:
            return Read<int64_t>(element);
    }
}

void StoreWhole(DType type, void *element, int64_t value)
{
    switch (SizeOf(type)) {
        case 1:
            return Write(element, static_cast<uint8_t>(value));
        case 2:
            return Write(element, static_cast<uint16_t>(value));
        case 4:
            return Write(element, static_cast<uint32_t>(value));
        default:
            return Write(element, value);
    }
}

} // namespace ascgen_cpu
