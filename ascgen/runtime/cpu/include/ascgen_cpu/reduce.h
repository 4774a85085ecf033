// Reductions: the instructions over a repeat, and the vendor's routine for a sum over a count.
#pragma once

#include "repeats.h"

namespace AscendC {

enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

} // namespace AscendC

namespace ascgen_cpu {

enum class Reduction { SUM, MAX, MIN };

// The stride of dst counts elements, not blocks.
void ReduceRepeats(const char *name, Reduction kind, Strided dst, Strided src, Extent extent,
    AscendC::ReduceOrder order);
void SumAll(Strided dst, Strided src, LocalSpan work, int32_t count);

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

namespace AscendC {

ASCGEN_WHOLE_EXTREME(WholeReduceMax, MAX)
ASCGEN_WHOLE_EXTREME(WholeReduceMin, MIN)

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
    SumAll(Walk(dst), Walk(src), Access::Span(work), count);
}

} // namespace AscendC

#undef ASCGEN_WHOLE_EXTREME
