// Vector operations, in their count forms, with the element types of Atlas A2 and A3.
#pragma once

#include "tensor.h"

namespace ascgen_cpu {

// What an operation makes of one element of each source: `real` for half and float, `whole` for integers.
// The result is then rounded or wrapped to the element type.
struct Formula {
    float (*real)(float, float);
    int64_t (*whole)(int64_t, int64_t);
};

namespace formula {
extern const Formula Add, Sub, Mul, Div, Max, Min, Abs, Exp, Ln, Sqrt, Rsqrt, Reciprocal, Relu;
}

enum class Reduction { SUM, MAX, MIN };

void Map(const char *name, const Formula &formula, DType type, UbSpan dst, UbSpan a, UbSpan b, int32_t count);
void Map(const char *name, const Formula &formula, DType type, UbSpan dst, UbSpan a, Scalar b, int32_t count);
void AddScaled(DType to, UbSpan dst, DType from, UbSpan src, Scalar scale, int32_t count);
void Fill(DType type, UbSpan dst, Scalar value, int32_t count);
void Convert(DType to, UbSpan dst, DType from, UbSpan src, AscendC::RoundMode mode, uint32_t count);
void SetCastScale(half scale);
void Reduce(Reduction kind, DType type, UbSpan dst, UbSpan src, UbSpan work, int32_t count, bool withIndex);

// The legal modes of a cast, with bit n for RoundMode n. Zero means that the hardware lacks the pair.
constexpr unsigned CastModes(DType to, DType from)
{
    constexpr unsigned NONE = 1, DIRECTED = 0x3E, ODD = 0x40;
    struct Pair {
        DType from, to;
        unsigned modes;
    };
    constexpr Pair PAIRS[] = {
        {DType::F32, DType::F16, NONE | DIRECTED | ODD},
        {DType::F32, DType::BF16, DIRECTED},
        {DType::F32, DType::F32, DIRECTED},
        {DType::F32, DType::I16, DIRECTED},
        {DType::F32, DType::I32, DIRECTED},
        {DType::F32, DType::I64, DIRECTED},
        {DType::F16, DType::F32, NONE},
        {DType::F16, DType::I8, NONE | DIRECTED},
        {DType::F16, DType::U8, NONE | DIRECTED},
        {DType::F16, DType::I16, DIRECTED},
        {DType::F16, DType::I32, DIRECTED},
        {DType::BF16, DType::F32, NONE},
        {DType::BF16, DType::I32, DIRECTED},
        {DType::I8, DType::F16, NONE},
        {DType::U8, DType::F16, NONE},
        {DType::I16, DType::F16, NONE | DIRECTED},
        {DType::I16, DType::F32, NONE},
        {DType::I32, DType::F16, NONE | DIRECTED | ODD}, // the mode is ignored
        {DType::I32, DType::F32, NONE | DIRECTED},
        {DType::I32, DType::I16, NONE},
        {DType::I32, DType::I64, NONE},
        {DType::I64, DType::I32, NONE},
        {DType::I64, DType::F32, DIRECTED},
    };
    for (const Pair &pair : PAIRS) {
        if (pair.from == from && pair.to == to) {
            return pair.modes;
        }
    }
    return 0;
}

} // namespace ascgen_cpu

#define ASCGEN_TAKES(name, ...) static_assert(ascgen_cpu::IS_ONE_OF<T, __VA_ARGS__>, #name " takes " #__VA_ARGS__)

#define ASCGEN_BINARY(name, ...)                                                                                       \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, const int32_t &count, \
        ASCGEN_SITE)                                                                                                   \
    {                                                                                                                  \
        using namespace ascgen_cpu;                                                                                    \
        BeginCall(site);                                                                                               \
        ASCGEN_TAKES(name, __VA_ARGS__);                                                                               \
        Map(#name, formula::name, DTYPE<T>, Access::Span(dst), Access::Span(src0), Access::Span(src1), count);         \
    }

#define ASCGEN_WITH_SCALAR(name, binary, ...)                                                                          \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const T &scalarValue, const int32_t &count,        \
        ASCGEN_SITE)                                                                                                   \
    {                                                                                                                  \
        using namespace ascgen_cpu;                                                                                    \
        BeginCall(site);                                                                                               \
        ASCGEN_TAKES(name, __VA_ARGS__);                                                                               \
        Map(#name, formula::binary, DTYPE<T>, Access::Span(dst), Access::Span(src), Erase(scalarValue), count);        \
    }

#define ASCGEN_UNARY(name, ...)                                                                                        \
    template <typename T> void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t &count,        \
        ASCGEN_SITE)                                                                                                   \
    {                                                                                                                  \
        using namespace ascgen_cpu;                                                                                    \
        BeginCall(site);                                                                                               \
        ASCGEN_TAKES(name, __VA_ARGS__);                                                                               \
        Map(#name, formula::name, DTYPE<T>, Access::Span(dst), Access::Span(src), Scalar{}, count);                    \
    }

namespace AscendC {

ASCGEN_BINARY(Add, half, float, int16_t, int32_t)
ASCGEN_BINARY(Sub, half, float, int16_t, int32_t)
ASCGEN_BINARY(Mul, half, float, int16_t, int32_t)
ASCGEN_BINARY(Div, half, float)
ASCGEN_BINARY(Max, half, float, int16_t, int32_t)
ASCGEN_BINARY(Min, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Adds, Add, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Muls, Mul, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Maxs, Max, half, float, int16_t, int32_t)
ASCGEN_WITH_SCALAR(Mins, Min, half, float, int16_t, int32_t)
ASCGEN_UNARY(Abs, half, float)
ASCGEN_UNARY(Exp, half, float)
ASCGEN_UNARY(Ln, half, float)
ASCGEN_UNARY(Sqrt, half, float)
ASCGEN_UNARY(Rsqrt, half, float)
ASCGEN_UNARY(Reciprocal, half, float)
ASCGEN_UNARY(Relu, half, float, int32_t)

template <typename T, typename U>
void Axpy(const LocalTensor<T> &dst, const LocalTensor<U> &src, const U &scalarValue, const int32_t &count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float> && IS_ONE_OF<U, half, T>, "Axpy adds half to either, or float to float");
    AddScaled(DTYPE<T>, Access::Span(dst), DTYPE<U>, Access::Span(src), Erase(scalarValue), count);
}

template <typename T> void Duplicate(const LocalTensor<T> &dst, const T &scalarValue, const int32_t &count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    ASCGEN_TAKES(Duplicate, int16_t, uint16_t, half, bfloat16_t, int32_t, uint32_t, float);
    Fill(DTYPE<T>, Access::Span(dst), Erase(scalarValue), count);
}

template <typename T, typename U>
void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, const RoundMode &roundMode, const uint32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(CastModes(DTYPE<T>, DTYPE<U>) != 0, "Cast does not convert between these types");
    Convert(DTYPE<T>, Access::Span(dst), DTYPE<U>, Access::Span(src), roundMode, count);
}

// The factor of a cast from int32_t to half. Nothing promises its order against Cast, so it is queued on V.
inline void SetDeqScale(half scale, ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    ascgen_cpu::SetCastScale(scale);
}

template <typename T>
void ReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    ASCGEN_TAKES(ReduceSum, half, float);
    Reduce(Reduction::SUM, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, false);
}

template <typename T>
void ReduceMax(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    bool calIndex = false, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    ASCGEN_TAKES(ReduceMax, half, float);
    Reduce(Reduction::MAX, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, calIndex);
}

template <typename T>
void ReduceMin(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    bool calIndex = false, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    ASCGEN_TAKES(ReduceMin, half, float);
    Reduce(Reduction::MIN, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, calIndex);
}

} // namespace AscendC

#undef ASCGEN_TAKES
#undef ASCGEN_BINARY
#undef ASCGEN_WITH_SCALAR
#undef ASCGEN_UNARY
