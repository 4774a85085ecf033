// Reductions: the instructions over a repeat or a block, and the vendor's routines over a count.
#pragma once

#include "repeats.h"

namespace AscendC {

enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

} // namespace AscendC

namespace ascgen_cpu {

enum class Reduction { SUM, MAX, MIN };

// The stride of dst counts the results of one repeat, not blocks.
void ReduceRepeats(const char *name, Reduction kind, Strided dst, Strided src, Extent extent,
    AscendC::ReduceOrder order);
void ReduceBlocks(const char *name, Reduction kind, Strided dst, Strided src, Extent extent);
void Reduce(Reduction kind, DType type, UbSpan dst, UbSpan src, UbSpan work, int32_t count, bool withIndex);

} // namespace ascgen_cpu

#define ASCGEN_WHOLE_EXTREME(name, kind)                                                                               \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t mask, const int32_t repeatTime,      \
        const int32_t dstRepStride, const int32_t srcBlkStride, const int32_t srcRepStride,                            \
        ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASCGEN_SITE)                                               \
    {                                                                                                                  \
        using namespace ascgen_cpu;                                                                                    \
        BeginCall(site);                                                                                               \
        static_assert(IS_ONE_OF<T, half, float>, #name " takes half and float");                                       \
        ReduceRepeats(#name, Reduction::kind, Walk(dst, 1, dstRepStride), Walk(src, srcBlkStride, srcRepStride),       \
            ByRepeats(mask, repeatTime), order);                                                                       \
    }

// Unlike all other instructions, these take the repeats before the mask.
#define ASCGEN_BLOCK_REDUCE(name, kind)                                                                                \
    template <typename T>                                                                                              \
    void name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t repeatTime, const int32_t mask,      \
        const int32_t dstRepStride, const int32_t srcBlkStride, const int32_t srcRepStride, ASCGEN_SITE)               \
    {                                                                                                                  \
        using namespace ascgen_cpu;                                                                                    \
        BeginCall(site);                                                                                               \
        static_assert(IS_ONE_OF<T, half, float>, #name " takes half and float");                                       \
        ReduceBlocks(#name, Reduction::kind, Walk(dst, 1, dstRepStride), Walk(src, srcBlkStride, srcRepStride),        \
            ByRepeats(mask, repeatTime));                                                                              \
    }

namespace AscendC {

ASCGEN_WHOLE_EXTREME(WholeReduceMax, MAX)
ASCGEN_WHOLE_EXTREME(WholeReduceMin, MIN)
ASCGEN_BLOCK_REDUCE(BlockReduceSum, SUM)
ASCGEN_BLOCK_REDUCE(BlockReduceMax, MAX)
ASCGEN_BLOCK_REDUCE(BlockReduceMin, MIN)

template <typename T>
void WholeReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const int32_t mask, const int32_t repeatTime,
    const int32_t dstRepStride, const int32_t srcBlkStride, const int32_t srcRepStride, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "WholeReduceSum takes half and float");
    ReduceRepeats("WholeReduceSum", Reduction::SUM, Walk(dst, 1, dstRepStride), Walk(src, srcBlkStride, srcRepStride),
        ByRepeats(mask, repeatTime), ReduceOrder::ORDER_ONLY_VALUE);
}

template <typename T>
void ReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "ReduceSum takes half and float");
    Reduce(Reduction::SUM, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, false);
}

template <typename T>
void ReduceMax(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    bool calIndex = false, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "ReduceMax takes half and float");
    Reduce(Reduction::MAX, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, calIndex);
}

template <typename T>
void ReduceMin(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &work, const int32_t count,
    bool calIndex = false, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "ReduceMin takes half and float");
    Reduce(Reduction::MIN, DTYPE<T>, Access::Span(dst), Access::Span(src), Access::Span(work), count, calIndex);
}

} // namespace AscendC

#undef ASCGEN_WHOLE_EXTREME
#undef ASCGEN_BLOCK_REDUCE
