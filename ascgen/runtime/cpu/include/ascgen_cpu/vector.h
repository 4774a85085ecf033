// Element-wise vector instructions, by count and by repeats, with the element types of Atlas A2 and A3.
#pragma once

#include "repeats.h"

namespace ascgen_cpu {

// What an operation makes of one element of each source: `real` for half and float, `whole` for integers.
// The result is then rounded or wrapped to the element type.
struct Formula {
    float (*real)(float, float);
    int64_t (*whole)(int64_t, int64_t);
};

namespace formula {
extern const Formula Add, Sub, Mul, Div, Max, Min, Abs, Exp, Ln, Sqrt, Rsqrt, Reciprocal, Relu;
extern const Formula And, Or, Not, ShiftLeft, ShiftRight;
} // namespace formula

// `keeps` says that the call has the Ascend 950's option that keeps subnormals.
void Map(const char *name, const Formula &formula, Strided dst, Strided a, Strided b, Extent extent,
    bool keeps = false);
void Map(const char *name, const Formula &formula, Strided dst, Strided a, Scalar b, Extent extent, bool keeps = false);
void AddScaled(Strided dst, Strided src, Scalar scale, Extent extent);
void Fill(Strided dst, Scalar value, Extent extent);
void CopyLanes(Strided dst, Strided src, Extent extent);
void FillBlocks(Strided dst, Strided src, uint8_t repeats);

} // namespace ascgen_cpu

#define ASCGEN_TAKES(name, ...) static_assert(ascgen_cpu::IS_ONE_OF<T, __VA_ARGS__>, #name " takes " #__VA_ARGS__)

#define ASCGEN_MAP(name, function, arguments, ...)                                                                     \
    using namespace ascgen_cpu;                                                                                        \
    BeginCall(site);                                                                                                   \
    ASCGEN_TAKES(name, __VA_ARGS__);                                                                                   \
    Map(#name, formula::function, ASCGEN_LIST arguments)

#define ASCGEN_LIST(...) __VA_ARGS__
#define ASCGEN_WALK(operand) Walk(operand, params.operand##BlkStride, params.operand##RepStride)

#define ASCGEN_BINARY(name, ...)                                                                                       \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, const int32_t &count, \
        ASCGEN_SITE)                                                                                                   \
    {                                                                                                                  \
        ASCGEN_MAP(name, name, (Walk(dst), Walk(src0), Walk(src1), ByCount(count)), __VA_ARGS__);                      \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, uint64_t mask,        \
        const uint8_t repeatTime, const BinaryRepeatParams &params, ASCGEN_SITE)                                       \
    {                                                                                                                  \
        ASCGEN_MAP(name, name, (ASCGEN_WALK(dst), ASCGEN_WALK(src0), ASCGEN_WALK(src1), ByRepeats(mask, repeatTime)),  \
            __VA_ARGS__);                                                                                              \
    }

#define ASCGEN_WITH_SCALAR(name, binary, ...)                                                                          \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalarValue, const int32_t &count,        \
        ASCGEN_SITE)                                                                                                   \
    {                                                                                                                  \
        ASCGEN_MAP(name, binary, (Walk(dst), Walk(src), Erase(scalarValue), ByCount(count)), __VA_ARGS__);             \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalarValue, uint64_t mask,               \
        const uint8_t repeatTime, const UnaryRepeatParams &params, ASCGEN_SITE)                                        \
    {                                                                                                                  \
        ASCGEN_MAP(name, binary,                                                                                       \
            (ASCGEN_WALK(dst), ASCGEN_WALK(src), Erase(scalarValue), ByRepeats(mask, repeatTime)), __VA_ARGS__);       \
    }

#define ASCGEN_UNARY(name, ...)                                                                                        \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count, ASCGEN_SITE)                 \
    {                                                                                                                  \
        ASCGEN_MAP(name, name, (Walk(dst), Walk(src), Scalar{}, ByCount(count)), __VA_ARGS__);                         \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint64_t mask, const uint8_t repeatTime,           \
        const UnaryRepeatParams &params, ASCGEN_SITE)                                                                  \
    {                                                                                                                  \
        ASCGEN_MAP(name, name, (ASCGEN_WALK(dst), ASCGEN_WALK(src), Scalar{}, ByRepeats(mask, repeatTime)),            \
            __VA_ARGS__);                                                                                              \
    }

// With the Ascend 950's options. Of those that keep subnormals, only the ones that ascgen emits are here.
#define ASCGEN_CONFIG(name, ...)                                                                                       \
    enum class name##Algo{INTRINSIC, __VA_ARGS__};                                                                     \
    struct name##Config {                                                                                              \
        name##Algo algo = name##Algo::INTRINSIC;                                                                       \
    };                                                                                                                 \
    inline constexpr name##Config DEFAULT_##name##_CONFIG;

#define ASCGEN_KEEPS(name) config.algo != name##Algo::INTRINSIC

#define ASCGEN_UNARY_WITH_CONFIG(name)                                                                                 \
    ASCGEN_CONFIG(name, PRECISION_1ULP_FTZ_FALSE)                                                                      \
    template <typename T, const name##Config &config = DEFAULT_##name##_CONFIG>                                        \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count, ASCGEN_SITE)                 \
    {                                                                                                                  \
        ASCGEN_MAP(name, name, (Walk(dst), Walk(src), Scalar{}, ByCount(count), ASCGEN_KEEPS(name)), half, float);     \
    }                                                                                                                  \
    template <typename T, bool isSetMask = true, const name##Config &config = DEFAULT_##name##_CONFIG>                 \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint64_t mask, const uint8_t repeatTime,           \
        const UnaryRepeatParams &params, ASCGEN_SITE)                                                                  \
    {                                                                                                                  \
        static_assert(isSetMask, "the CPU build has no mask register");                                                \
        ASCGEN_MAP(name, name,                                                                                         \
            (ASCGEN_WALK(dst), ASCGEN_WALK(src), Scalar{}, ByRepeats(mask, repeatTime), ASCGEN_KEEPS(name)), half,     \
            float);                                                                                                    \
    }

namespace AscendC {

ASCGEN_BINARY(Add, half, float, int16_t, int32_t)
ASCGEN_BINARY(Sub, half, float, int16_t, int32_t)
ASCGEN_BINARY(Mul, half, float, int16_t, int32_t)
ASCGEN_BINARY(Max, half, float, int16_t, int32_t)
ASCGEN_BINARY(Min, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Adds, Add, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Muls, Mul, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Maxs, Max, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Mins, Min, half, float, int16_t, int32_t)
ASCGEN_UNARY(Abs, half, float)
ASCGEN_UNARY_WITH_CONFIG(Exp)
ASCGEN_UNARY_WITH_CONFIG(Ln)
ASCGEN_UNARY_WITH_CONFIG(Sqrt)
ASCGEN_UNARY(Rsqrt, half, float)
ASCGEN_UNARY_WITH_CONFIG(Reciprocal)
ASCGEN_UNARY(Relu, half, float, int32_t)

// The vendor's And and Or accept 32-bit elements too, but then do half of the work.
ASCGEN_BINARY(And, int16_t, uint16_t)
ASCGEN_BINARY(Or, int16_t, uint16_t)
ASCGEN_UNARY(Not, int16_t, uint16_t)
// The manual says that a signed shift to the left keeps the sign bit, unlike C. So those types are left out.
ASCGEN_WITH_SCALAR(ShiftLeft, ShiftLeft, uint16_t, uint32_t)
ASCGEN_WITH_SCALAR(ShiftRight, ShiftRight, int16_t, uint16_t, int32_t, uint32_t)

ASCGEN_CONFIG(Div, PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE)

template <typename T, const DivConfig &config = DEFAULT_Div_CONFIG>
void Div(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, const int32_t &count,
    ASCGEN_SITE)
{
    static_assert(sizeof(T) == 4 || config.algo != DivAlgo::PRECISION_0ULP_FTZ_FALSE, "that option takes only float");
    ASCGEN_MAP(Div, Div, (Walk(dst), Walk(src0), Walk(src1), ByCount(count), ASCGEN_KEEPS(Div)), half, float);
}

template <typename T, bool isSetMask = true, const DivConfig &config = DEFAULT_Div_CONFIG>
void Div(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, uint64_t mask,
    const uint8_t repeatTime, const BinaryRepeatParams &params, ASCGEN_SITE)
{
    static_assert(isSetMask, "the CPU build has no mask register");
    static_assert(sizeof(T) == 4 || config.algo != DivAlgo::PRECISION_0ULP_FTZ_FALSE, "that option takes only float");
    ASCGEN_MAP(Div, Div,
        (ASCGEN_WALK(dst), ASCGEN_WALK(src0), ASCGEN_WALK(src1), ByRepeats(mask, repeatTime), ASCGEN_KEEPS(Div)), half,
        float);
}

template <typename T, typename U>
void Axpy(const LocalTensor<T> &dst, const LocalTensor<U> &src, const U &scalarValue, const int32_t &count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float> && IS_ONE_OF<U, half, T>, "Axpy adds half to either, or float to float");
    AddScaled(Walk(dst), Walk(src), Erase(scalarValue), ByCount(count));
}

template <typename T, typename U>
void Axpy(const LocalTensor<T> &dst, const LocalTensor<U> &src, const U &scalarValue, uint64_t mask,
    const uint8_t repeatTime, const UnaryRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float> && IS_ONE_OF<U, half, T>, "Axpy adds half to either, or float to float");
    AddScaled(ASCGEN_WALK(dst), ASCGEN_WALK(src), Erase(scalarValue), ByRepeats(mask, repeatTime));
}

template <typename T> void Duplicate(const LocalTensor<T> &dst, const T &scalarValue, const int32_t &count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Duplicate takes elements of 16 and 32 bits");
    Fill(Walk(dst), Erase(scalarValue), ByCount(count));
}

template <typename T>
void Duplicate(const LocalTensor<T> &dst, const T &scalarValue, uint64_t mask, const uint8_t repeatTime,
    const uint16_t dstBlockStride, const uint8_t dstRepeatStride, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Duplicate takes elements of 16 and 32 bits");
    Fill(Walk(dst, dstBlockStride, dstRepeatStride), Erase(scalarValue), ByRepeats(mask, repeatTime));
}

template <typename T>
void Duplicate(const LocalTensor<T> &dst, const T &scalarValue, uint64_t mask[], const uint8_t repeatTime,
    const uint16_t dstBlockStride, const uint8_t dstRepeatStride, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Duplicate takes elements of 16 and 32 bits");
    Fill(Walk(dst, dstBlockStride, dstRepeatStride), Erase(scalarValue), ByRepeats(mask, repeatTime));
}

template <typename T>
void Copy(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint64_t mask, const uint8_t repeatTime,
    const CopyRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Copy takes elements of 16 and 32 bits");
    CopyLanes(Walk(dst, params.dstStride, params.dstRepeatSize), Walk(src, params.srcStride, params.srcRepeatSize),
        ByRepeats(mask, repeatTime));
}

template <typename T>
void Copy(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint64_t mask[], const uint8_t repeatTime,
    const CopyRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Copy takes elements of 16 and 32 bits");
    CopyLanes(Walk(dst, params.dstStride, params.dstRepeatSize), Walk(src, params.srcStride, params.srcRepeatSize),
        ByRepeats(mask, repeatTime));
}

// Each repeat reads 8 elements, and fills a block with each.
template <typename T>
void Brcb(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint8_t repeatTime,
    const BrcbRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Brcb takes elements of 16 and 32 bits");
    FillBlocks(ASCGEN_WALK(dst), Walk(src), repeatTime);
}

} // namespace AscendC

#undef ASCGEN_TAKES
#undef ASCGEN_MAP
#undef ASCGEN_LIST
#undef ASCGEN_WALK
#undef ASCGEN_BINARY
#undef ASCGEN_WITH_SCALAR
#undef ASCGEN_UNARY
#undef ASCGEN_CONFIG
#undef ASCGEN_KEEPS
#undef ASCGEN_UNARY_WITH_CONFIG
