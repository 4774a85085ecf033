// How a vector instruction walks its operands: by a count of elements, or by repeats and strides.
//
// A block has 32 bytes, and a repeat up to 8 blocks. Strides count blocks, from start to start. The fields are as
// narrow as the vendor's, so a value that does not fit wraps here as it does there.
#pragma once

#include "tensor.h"

namespace AscendC {

struct BinaryRepeatParams {
    BinaryRepeatParams() {}
    BinaryRepeatParams(const uint8_t dstBlock, const uint8_t src0Block, const uint8_t src1Block,
        const uint8_t dstRepeat, const uint8_t src0Repeat, const uint8_t src1Repeat)
        : dstBlkStride(dstBlock), src0BlkStride(src0Block), src1BlkStride(src1Block), dstRepStride(dstRepeat),
          src0RepStride(src0Repeat), src1RepStride(src1Repeat)
    {
    }

    uint8_t dstBlkStride = 1;
    uint8_t src0BlkStride = 1;
    uint8_t src1BlkStride = 1;
    uint8_t dstRepStride = 8;
    uint8_t src0RepStride = 8;
    uint8_t src1RepStride = 8;
};

struct UnaryRepeatParams {
    UnaryRepeatParams() {}
    UnaryRepeatParams(const uint16_t dstBlock, const uint16_t srcBlock, const uint8_t dstRepeat,
        const uint8_t srcRepeat)
        : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat)
    {
    }

    uint16_t dstBlkStride = 1;
    uint16_t srcBlkStride = 1;
    uint8_t dstRepStride = 8;
    uint8_t srcRepStride = 8;
};

struct CopyRepeatParams {
    CopyRepeatParams(const uint16_t dstBlock, const uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dstBlock), srcStride(srcBlock), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat)
    {
    }

    uint16_t dstStride;
    uint16_t srcStride;
    uint16_t dstRepeatSize;
    uint16_t srcRepeatSize;
};

struct BrcbRepeatParams {
    BrcbRepeatParams() {}
    BrcbRepeatParams(const uint16_t dstBlock, const uint16_t dstRepeat)
        : dstBlkStride(dstBlock), dstRepStride(dstRepeat)
    {
    }

    uint16_t dstBlkStride = 1;
    uint16_t dstRepStride = 8;
};

} // namespace AscendC

namespace ascgen_cpu {

// The elements that a call covers: `count` dense ones, or the first `count` lanes of each repeat.
struct Extent {
    bool counted;
    int64_t count;
    int64_t repeats;
    const uint64_t *bits = nullptr; // two words with a bit for each lane, in place of `count`
};

constexpr Extent ByCount(int64_t count)
{
    return {true, count, 0};
}

constexpr Extent ByRepeats(uint64_t mask, int64_t repeats)
{
    return {false, static_cast<int64_t>(mask), repeats};
}

constexpr Extent ByRepeats(const uint64_t mask[], int64_t repeats)
{
    return {false, 0, repeats, mask};
}

// A tensor, with its type erased. A call by count ignores the strides.
struct Strided {
    DType type;
    LocalSpan span;
    int64_t blockStride;
    int64_t repeatStride;
};

template <typename T>
Strided Walk(const AscendC::LocalTensor<T> &tensor, int64_t blockStride = 1, int64_t repeatStride = 8)
{
    return {DTYPE<T>, Access::Span(tensor), blockStride, repeatStride};
}

template <typename T>
constexpr bool IS_16_OR_32_BITS = IS_ONE_OF<T, half, bfloat16_t, float, int16_t, uint16_t, int32_t, uint32_t>;

} // namespace ascgen_cpu
