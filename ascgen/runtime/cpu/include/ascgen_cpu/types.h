// Qualifiers, element types and enumerations of Ascend C.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

#define __gm__
#define __ubuf__
#define __aicore__
#define __global__
#define GM_ADDR __gm__ uint8_t *

namespace ascgen_cpu {

enum class DType : uint8_t { I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F8E4M3, F8E5M2, OTHER };

uint16_t NarrowFloat(float value, DType to);
float WidenFloat(uint16_t bits, DType from);

} // namespace ascgen_cpu

// The device has no scalar arithmetic on half. An implicit conversion to float would let it compile here.
class half {
public:
    half() = default;
    half(float value) : bits_(ascgen_cpu::NarrowFloat(value, ascgen_cpu::DType::F16)) {}
    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>> half(T) = delete;
    explicit operator float() const { return ascgen_cpu::WidenFloat(bits_, ascgen_cpu::DType::F16); }

private:
    uint16_t bits_;
};

// A plain cast fails in the device's compiler, so only ToFloat and ToBfloat16 convert.
struct bfloat16_t {
    enum class Bits : uint16_t {} bits;
};

// Only Cast and ToFloat convert these.
struct fp8_e4m3fn_t {
    enum class Bits : uint8_t {} bits;
};
struct fp8_e5m2_t {
    enum class Bits : uint8_t {} bits;
};

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_MTE1, PIPE_M, PIPE_FIX, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace AscendC {

using TEventID = int8_t;

// The high digit is the source's pipe_t, the low digit the destination's.
enum class HardEvent : uint8_t {
    S_V = 0x01,
    S_MTE2 = 0x02,
    S_MTE3 = 0x03,
    V_S = 0x10,
    V_MTE2 = 0x12,
    V_MTE3 = 0x13,
    MTE2_S = 0x20,
    MTE2_V = 0x21,
    MTE2_MTE3 = 0x23,
    MTE3_S = 0x30,
    MTE3_V = 0x31,
    MTE3_MTE2 = 0x32,
    MTE2_MTE1 = 0x24,
    MTE2_M = 0x25,
    MTE2_FIX = 0x26,
    MTE1_MTE2 = 0x42,
    MTE1_M = 0x45,
    MTE1_FIX = 0x46,
    M_MTE2 = 0x52,
    M_MTE1 = 0x54,
    M_FIX = 0x56,
    FIX_MTE2 = 0x62,
    FIX_MTE1 = 0x64,
    FIX_M = 0x65,
};

enum class TPosition : uint8_t { VECIN, VECOUT, VECCALC, A1, B1, C1, A2, B2, CO1 };
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

inline float ToFloat(const bfloat16_t &value)
{
    return ascgen_cpu::WidenFloat(static_cast<uint16_t>(value.bits), ascgen_cpu::DType::BF16);
}

inline float ToFloat(const fp8_e4m3fn_t &value)
{
    return ascgen_cpu::WidenFloat(static_cast<uint8_t>(value.bits), ascgen_cpu::DType::F8E4M3);
}

inline float ToFloat(const fp8_e5m2_t &value)
{
    return ascgen_cpu::WidenFloat(static_cast<uint8_t>(value.bits), ascgen_cpu::DType::F8E5M2);
}

// Rounds to even, as CANN 9 does. CANN 8.1 truncates.
inline bfloat16_t ToBfloat16(const float &value)
{
    return {static_cast<bfloat16_t::Bits>(ascgen_cpu::NarrowFloat(value, ascgen_cpu::DType::BF16))};
}

} // namespace AscendC

namespace ascgen_cpu {

template <typename T, typename... Allowed> constexpr bool IS_ONE_OF = (std::is_same_v<T, Allowed> || ...);

template <typename T> inline constexpr DType DTYPE = DType::OTHER;
template <> inline constexpr DType DTYPE<int8_t> = DType::I8;
template <> inline constexpr DType DTYPE<uint8_t> = DType::U8;
template <> inline constexpr DType DTYPE<int16_t> = DType::I16;
template <> inline constexpr DType DTYPE<uint16_t> = DType::U16;
template <> inline constexpr DType DTYPE<int32_t> = DType::I32;
template <> inline constexpr DType DTYPE<uint32_t> = DType::U32;
template <> inline constexpr DType DTYPE<int64_t> = DType::I64;
template <> inline constexpr DType DTYPE<uint64_t> = DType::U64;
template <> inline constexpr DType DTYPE<half> = DType::F16;
template <> inline constexpr DType DTYPE<bfloat16_t> = DType::BF16;
template <> inline constexpr DType DTYPE<float> = DType::F32;
template <> inline constexpr DType DTYPE<fp8_e4m3fn_t> = DType::F8E4M3;
template <> inline constexpr DType DTYPE<fp8_e5m2_t> = DType::F8E5M2;

// One element, with its type erased.
struct Scalar {
    alignas(8) uint8_t bytes[8];
};

template <typename T> Scalar Erase(const T &value)
{
    static_assert(sizeof(T) <= sizeof(Scalar));
    Scalar scalar{};
    __builtin_memcpy(scalar.bytes, &value, sizeof(T));
    return scalar;
}

} // namespace ascgen_cpu
