// Cast, and the registers that it obeys.
#pragma once

#include "repeats.h"

namespace ascgen_cpu {

void Convert(Strided dst, Strided src, AscendC::RoundMode mode, Extent extent);
void SetCastScale(half scale);
void SetOverflowMode(int64_t value);

// The round modes that the manual lists for a cast, with bit n for RoundMode n. Zero means that the pair is lacking.
struct CastModes {
    unsigned on2201;
    unsigned on3510;
};

constexpr CastModes ModesOfCast(DType to, DType from)
{
    constexpr unsigned NONE = 1, RINT = 2, DIRECTED = 0x3E, ODD = 0x40, ANY = NONE | DIRECTED | ODD;
    struct Pair {
        DType from, to;
        CastModes modes;
    };
    constexpr Pair PAIRS[] = {
        {DType::F32, DType::F16, {ANY, ANY}},
        {DType::F32, DType::BF16, {DIRECTED, DIRECTED}},
        {DType::F32, DType::F32, {DIRECTED, DIRECTED}},
        {DType::F32, DType::F8E4M3, {0, RINT}},
        {DType::F32, DType::F8E5M2, {0, RINT}},
        {DType::F32, DType::I16, {DIRECTED, DIRECTED}},
        {DType::F32, DType::I32, {DIRECTED, DIRECTED}},
        {DType::F32, DType::I64, {DIRECTED, DIRECTED}},
        {DType::F16, DType::F32, {NONE, NONE}},
        {DType::F16, DType::I8, {NONE | DIRECTED, DIRECTED}},
        {DType::F16, DType::U8, {NONE | DIRECTED, DIRECTED}},
        {DType::F16, DType::I16, {DIRECTED, DIRECTED}},
        {DType::F16, DType::I32, {DIRECTED, DIRECTED}},
        {DType::BF16, DType::F32, {NONE, NONE}},
        {DType::BF16, DType::I32, {DIRECTED, DIRECTED}},
        {DType::F8E4M3, DType::F32, {0, NONE}},
        {DType::F8E5M2, DType::F32, {0, NONE}},
        {DType::I8, DType::F16, {NONE, NONE}},
        {DType::U8, DType::F16, {NONE, NONE}},
        {DType::I16, DType::F16, {NONE | DIRECTED, DIRECTED}},
        {DType::I16, DType::F32, {NONE, NONE}},
        {DType::I32, DType::F16, {ANY, ANY}}, // the mode is ignored
        {DType::I32, DType::F32, {NONE | DIRECTED, DIRECTED}},
        {DType::I32, DType::I16, {NONE, NONE}},
        {DType::I32, DType::I64, {NONE, NONE}},
        {DType::I64, DType::I32, {NONE, NONE}},
        {DType::I64, DType::F32, {DIRECTED, DIRECTED}},
    };
    for (const Pair &pair : PAIRS) {
        if (pair.from == from && pair.to == to) {
            return pair.modes;
        }
    }
    return {0, 0};
}

// Whether any chip has the pair. Which chip this is, is known only at run time.
template <typename T, typename U> constexpr bool CONVERTS = ModesOfCast(DTYPE<T>, DTYPE<U>).on3510 != 0;

} // namespace ascgen_cpu

namespace AscendC {

template <typename T, typename U>
void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, const RoundMode &roundMode, const uint32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(CONVERTS<T, U>, "Cast does not convert between these types");
    Convert(Walk(dst), Walk(src), roundMode, ByCount(count));
}

// A repeat has as many lanes as the wider type gives.
template <typename T, typename U>
void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, const RoundMode &roundMode, const uint64_t mask,
    const uint8_t repeatTime, const UnaryRepeatParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(CONVERTS<T, U>, "Cast does not convert between these types");
    Convert(Walk(dst, params.dstBlkStride, params.dstRepStride), Walk(src, params.srcBlkStride, params.srcRepStride),
        roundMode, ByRepeats(mask, repeatTime));
}

// The factor of a cast from int32_t to half. Nothing promises its order against Cast, so it is queued on V.
inline void SetDeqScale(half scale, ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    ascgen_cpu::SetCastScale(scale);
}

// With bit 48 set, a float overflows to infinity or NaN. With it clear, a float saturates.
template <int8_t startBit, int8_t endBit> void SetCtrlSpr(int64_t value, ASCGEN_SITE)
{
    static_assert(startBit == 48 && endBit == 48, "of the register CTRL, the CPU build has only bit 48");
    ascgen_cpu::BeginCall(site);
    ascgen_cpu::SetOverflowMode(value);
}

} // namespace AscendC
