// Sort32 and MrgSort.
#include "ascgen_cpu/sort.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "failure.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

constexpr uint64_t GROUP = 32;
constexpr uint64_t MAX_LIST = 4095;

struct SortRecord {
    uint8_t score[4]; // a half has two bytes after it that mean nothing
    uint8_t id[4];
};

// Equal scores keep their order. The manual gives no place to NaN, and does not say whether -0 equals +0.
void SortRecords(const char *name, DType type, SortRecord *records, size_t count)
{
    bool sawMinusZero = false;
    for (size_t i = 0; i < count; ++i) {
        const float score = LoadReal(type, records[i].score);
        if (std::isnan(score)) {
            Refuse("%s: a score is NaN, whose place the vendor leaves open", name);
        }
        if (score == 0 && sawMinusZero && !std::signbit(score)) {
            Refuse("%s: a score of -0 comes before one of +0, whose order the vendor leaves open", name);
        }
        sawMinusZero = sawMinusZero || (score == 0 && std::signbit(score));
        std::memset(records[i].score + SizeOf(type), POISON, sizeof(SortRecord::score) - SizeOf(type));
    }
    std::stable_sort(records, records + count,
        [type](const SortRecord &a, const SortRecord &b) { return LoadReal(type, a.score) > LoadReal(type, b.score); });
}

void RequireDescending(DType type, const SortRecord *records, size_t count, size_t list)
{
    for (size_t i = 1; i < count; ++i) {
        if (LoadReal(type, records[i - 1].score) < LoadReal(type, records[i].score)) {
            Refuse("MrgSort: src%zu is not in descending order at record %zu", list + 1, i);
        }
    }
}

// How many lists the call merges.
size_t CheckLists(const LocalSpan (&lists)[4], const AscendC::MrgSort4Info &params)
{
    if (params.validBit != 3 && params.validBit != 7 && params.validBit != 15) {
        Refuse("MrgSort: validBit is %d, and must be 3, 7 or 15", params.validBit);
    }
    if (params.ifExhaustedSuspension) {
        Refuse("MrgSort: the CPU build does not implement ifExhaustedSuspension");
    }
    const size_t count = __builtin_popcount(params.validBit);
    const uint16_t *lengths = params.elementLengths;
    bool regular = count == 4;
    for (size_t i = 0; i < count; ++i) {
        RequireField("MrgSort", "the length of a list", lengths[i], MAX_LIST);
        regular = regular && lengths[i] == lengths[0] &&
            lists[i].begin == lists[0].begin + i * lengths[0] * sizeof(SortRecord);
    }
    if (params.repeatTimes > 1 && !regular) {
        Refuse("MrgSort: more than one repeat needs four adjacent lists of one length");
    }
    return count;
}

} // namespace

void SortGroups(DType type, LocalSpan dst, LocalSpan scores, LocalSpan ids, int32_t repeats)
{
    RequireField("Sort32", "the number of repeats", repeats, UINT8_MAX);
    const size_t size = SizeOf(type);
    Instruction instruction("Sort32", repeats, size, false);
    if (!instruction.HasWork()) {
        return;
    }
    // Each operand is aligned to what one repeat takes of it.
    const auto all = [repeats](uint64_t each) { return Dense(each, repeats * GROUP * each); };
    const UbOperand out = instruction.Write(dst, all(sizeof(SortRecord)), GROUP * sizeof(SortRecord));
    const UbOperand score = instruction.Read("src0", scores, all(size), Overlap::NONE, GROUP * size);
    const UbOperand id = instruction.Read("src1", ids, all(sizeof(uint32_t)), Overlap::NONE, GROUP * sizeof(uint32_t));
    instruction.Issue([=] {
        SortRecord *records = reinterpret_cast<SortRecord *>(out.start);
        for (size_t i = 0; i < repeats * GROUP; ++i) {
            std::memcpy(records[i].score, score.At(0, i), size);
            std::memcpy(records[i].id, id.At(0, i), sizeof(SortRecord::id));
        }
        for (int32_t repeat = 0; repeat < repeats; ++repeat) {
            SortRecords("Sort32", type, records + repeat * GROUP, GROUP);
        }
    });
}

void MergeLists(DType type, LocalSpan dst, const LocalSpan (&lists)[4], const AscendC::MrgSort4Info &params)
{
    const size_t count = CheckLists(lists, params);
    const uint64_t repeats = params.repeatTimes;
    uint64_t total = 0;
    for (size_t i = 0; i < count; ++i) {
        total += params.elementLengths[i];
    }
    // Its time goes by the records, so the log counts a repeat for each 256 bytes of them.
    const uint64_t step = total * sizeof(SortRecord);
    Instruction instruction("MrgSort", RoundUp(repeats * step, REPEAT_BYTES) / REPEAT_BYTES, SizeOf(type), false);
    if (!instruction.HasWork()) {
        return;
    }
    const UbOperand out = instruction.Write(dst, {sizeof(SortRecord), repeats, step, step, step});
    std::vector<UbOperand> sources(count);
    for (size_t i = 0; i < count; ++i) {
        if (const uint64_t bytes = params.elementLengths[i] * sizeof(SortRecord); bytes != 0) {
            const RepeatLayout layout{sizeof(SortRecord), repeats, bytes, bytes, step};
            sources[i] = instruction.Read("a list", lists[i], layout, Overlap::NONE, sizeof(SortRecord));
        }
    }
    instruction.Issue([=] {
        for (uint64_t repeat = 0; repeat < repeats; ++repeat) {
            SortRecord *const merged = reinterpret_cast<SortRecord *>(out.At(repeat, 0));
            SortRecord *next = merged;
            for (size_t i = 0; i < count; ++i) {
                const SortRecord *list = reinterpret_cast<const SortRecord *>(sources[i].At(repeat, 0));
                RequireDescending(type, list, params.elementLengths[i], i);
                next = std::copy_n(list, params.elementLengths[i], next);
            }
            SortRecords("MrgSort", type, merged, total);
        }
    });
}

} // namespace ascgen_cpu
