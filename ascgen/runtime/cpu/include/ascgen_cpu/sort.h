// Sorting. A record has 8 bytes: a score at byte 0, and an id at byte 4. The order is descending.
#pragma once

#include "repeats.h"

namespace AscendC {

struct MrgSort4Info {
    MrgSort4Info() {}
    MrgSort4Info(const uint16_t lengths[4], const bool stopsEarly, const uint16_t lists, const uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]}, ifExhaustedSuspension(stopsEarly),
          validBit(lists), repeatTimes(static_cast<uint8_t>(repeats))
    {
    }

    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};

template <typename T> struct MrgSortSrcList {
    MrgSortSrcList() {}
    MrgSortSrcList(const LocalTensor<T> &first, const LocalTensor<T> &second, const LocalTensor<T> &third,
        const LocalTensor<T> &fourth)
        : src1(first), src2(second), src3(third), src4(fourth)
    {
    }

    LocalTensor<T> src1;
    LocalTensor<T> src2;
    LocalTensor<T> src3;
    LocalTensor<T> src4;
};

} // namespace AscendC

namespace ascgen_cpu {

void SortGroups(DType type, LocalSpan dst, LocalSpan scores, LocalSpan ids, int32_t repeats);
void MergeLists(DType type, LocalSpan dst, const LocalSpan (&lists)[4], const AscendC::MrgSort4Info &params);

} // namespace ascgen_cpu

namespace AscendC {

// Each repeat sorts 32 scores, with their ids, into 32 records.
template <typename T>
void Sort32(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<uint32_t> &src1,
    const int32_t repeatTime, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "Sort32 takes half and float");
    SortGroups(DTYPE<T>, Access::Span(dst), Access::Span(src0), Access::Span(src1), repeatTime);
}

// Each repeat merges two to four sorted lists of records.
template <typename T>
void MrgSort(const LocalTensor<T> &dst, const MrgSortSrcList<T> &src, const MrgSort4Info &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    static_assert(IS_ONE_OF<T, half, float>, "MrgSort takes half and float");
    MergeLists(DTYPE<T>, Access::Span(dst),
        {Access::Span(src.src1), Access::Span(src.src2), Access::Span(src.src3), Access::Span(src.src4)}, params);
}

} // namespace AscendC
