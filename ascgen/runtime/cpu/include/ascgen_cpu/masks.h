// Comparisons, and the vector operations in which a mask or offsets pick elements.
#pragma once

#include "repeats.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class SpecialPurposeReg { AR };

struct GatherMaskParams {
    GatherMaskParams(const uint8_t blockStride, const uint16_t repeats, const uint16_t repeatStride,
        const uint8_t patternStride)
        : src0BlockStride(blockStride), repeatTimes(repeats), src0RepeatStride(repeatStride),
          src1RepeatStride(patternStride)
    {
    }

    uint8_t src0BlockStride;
    uint16_t repeatTimes;
    uint16_t src0RepeatStride;
    uint8_t src1RepeatStride;
};

} // namespace AscendC

namespace ascgen_cpu {

// An operand that is a tensor, or else one value for all elements.
struct TensorOrScalar {
    bool isTensor;
    Strided tensor;
    Scalar scalar;
};

inline TensorOrScalar Either(Strided tensor)
{
    return {true, tensor, {}};
}

inline TensorOrScalar Either(Scalar scalar)
{
    return {false, {}, scalar};
}

void MakeMask(LocalSpan dst, Strided a, TensorOrScalar b, AscendC::CMPMODE mode, Extent extent);
void PickEither(Strided dst, LocalSpan mask, Strided a, TensorOrScalar b, AscendC::SELMODE mode, Extent extent);
void PickAt(Strided dst, LocalSpan src, Strided offsets, uint32_t base, uint32_t count);

// Gives the count as it is when the call returns, which may be before V has run.
uint64_t PickWhere(Strided dst, Strided src, LocalSpan mask, bool counts, uint32_t count,
    const AscendC::GatherMaskParams &params);
uint64_t PickEvery(Strided dst, Strided src, uint8_t pattern, bool counts, uint32_t count,
    const AscendC::GatherMaskParams &params);
uint64_t ReadKeptCount();
uint64_t ReadKeptBytes();

template <typename T> constexpr bool IS_COMPARABLE = IS_ONE_OF<T, half, float, int32_t>;

} // namespace ascgen_cpu

namespace AscendC {

template <typename T>
void Compare(const LocalTensor<uint8_t> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, CMPMODE cmpMode,
    uint32_t count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_COMPARABLE<T>, "Compare takes half, float and int32_t");
    MakeMask(Access::Span(dst), Walk(src0), Either(Walk(src1)), cmpMode, ByCount(count));
}

// The vendor ignores the mask and the strides of dst: it compares all lanes, and writes their bits side by side.
template <typename T>
void Compare(const LocalTensor<uint8_t> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, CMPMODE cmpMode,
    const uint64_t mask, uint8_t repeatTime, const BinaryRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_COMPARABLE<T>, "Compare takes half, float and int32_t");
    MakeMask(Access::Span(dst), Walk(src0, params.src0BlkStride, params.src0RepStride),
        Either(Walk(src1, params.src1BlkStride, params.src1RepStride)), cmpMode, ByRepeats(mask, repeatTime));
}

template <typename T>
void CompareScalar(const LocalTensor<uint8_t> &dst, const LocalTensor<T> &src0, const T src1Scalar, CMPMODE cmpMode,
    const uint64_t mask, uint8_t repeatTime, const UnaryRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_COMPARABLE<T>, "CompareScalar takes half, float and int32_t");
    MakeMask(Access::Span(dst), Walk(src0, params.srcBlkStride, params.srcRepStride), Either(Erase(src1Scalar)),
        cmpMode, ByRepeats(mask, repeatTime));
}

template <typename T>
void Select(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &selMask, const LocalTensor<T> &src0,
    const LocalTensor<T> &src1, SELMODE selMode, uint32_t count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "Select takes half and float");
    PickEither(Walk(dst), Access::Span(selMask), Walk(src0), Either(Walk(src1)), selMode, ByCount(count));
}

template <typename T>
void Select(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &selMask, const LocalTensor<T> &src0, T src1,
    SELMODE selMode, uint32_t count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "Select takes half and float");
    PickEither(Walk(dst), Access::Span(selMask), Walk(src0), Either(Erase(src1)), selMode, ByCount(count));
}

// A repeat uses up a bit of selMask for each of its lanes, also for those that `mask` leaves out.
template <typename T>
void Select(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &selMask, const LocalTensor<T> &src0,
    const LocalTensor<T> &src1, SELMODE selMode, uint64_t mask, uint8_t repeatTime, const BinaryRepeatParams &params,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "Select takes half and float");
    PickEither(Walk(dst, params.dstBlkStride, params.dstRepStride), Access::Span(selMask),
        Walk(src0, params.src0BlkStride, params.src0RepStride),
        Either(Walk(src1, params.src1BlkStride, params.src1RepStride)), selMode, ByRepeats(mask, repeatTime));
}

template <typename T>
void Gather(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<uint32_t> &srcOffset,
    const uint32_t srcBaseAddr, const uint32_t count, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "Gather takes elements of 16 and 32 bits");
    PickAt(Walk(dst), Access::Span(src), Walk(srcOffset), srcBaseAddr, count);
}

// The count of the last GatherMask that V has run.
inline int64_t GetGatherMaskRemainCount(ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    return static_cast<int64_t>(ascgen_cpu::ReadKeptCount());
}

// The same in bytes, on the Ascend 950.
template <SpecialPurposeReg spr> int64_t GetSpr(ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    return static_cast<int64_t>(ascgen_cpu::ReadKeptBytes());
}

template <typename T, typename U>
void GatherMask(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<U> &src1Pattern,
    const bool reduceMode, const uint32_t mask, const GatherMaskParams &gatherMaskParams, uint64_t &rsvdCnt,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T> && IS_ONE_OF<U, uint16_t, uint32_t> && sizeof(T) == sizeof(U),
        "GatherMask takes elements of 16 and 32 bits, and an unsigned pattern of the same width");
    // As in the vendor's library, no event comes before the read of this count.
    rsvdCnt = PickWhere(Walk(dst), Walk(src0), Access::Span(src1Pattern), reduceMode, mask, gatherMaskParams);
}

// The patterns 1 and 2 take the first or the second of every two elements.
template <typename T>
void GatherMask(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const uint8_t src1Pattern, const bool reduceMode,
    const uint32_t mask, const GatherMaskParams &params, uint64_t &rsvdCnt, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_16_OR_32_BITS<T>, "GatherMask takes elements of 16 and 32 bits");
    rsvdCnt = PickEvery(Walk(dst), Walk(src0), src1Pattern, reduceMode, mask, params);
}

} // namespace AscendC
