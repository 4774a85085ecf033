// One vector instruction: the bytes that each of its repeats reads and writes, and the hardware's rules for them.
#pragma once

#include <bitset>

#include "ascgen_cpu/repeats.h"
#include "core.h"

namespace ascgen_cpu {

using LaneBits = std::bitset<REPEAT_BYTES / sizeof(half)>;

// Where the repeats of an operand lie, from its start. Everything but `repeats` counts bytes.
struct RepeatLayout {
    uint64_t size; // of an element
    uint64_t repeats;
    uint64_t bytes; // of a repeat
    uint64_t lastBytes;
    uint64_t repeatStep;
    uint64_t blockStep = BLOCK_BYTES;
    LaneBits skipped = {}; // lanes among those bytes that a mask of bits leaves out

    uint64_t BytesIn(uint64_t repeat) const { return repeat + 1 == repeats ? lastBytes : bytes; }

    uint64_t Offset(uint64_t repeat, uint64_t byte) const
    {
        return repeat * repeatStep + byte / BLOCK_BYTES * blockStep + byte % BLOCK_BYTES;
    }

    bool HasDenseRepeats() const { return (blockStep == BLOCK_BYTES || bytes <= BLOCK_BYTES) && skipped.none(); }
    bool IsDense() const { return HasDenseRepeats() && (repeats == 1 || repeatStep == bytes); }

    // From the first byte to the last.
    uint64_t Reach() const;
};

constexpr RepeatLayout Dense(uint64_t size, uint64_t bytes)
{
    return {size, 1, bytes, bytes, bytes};
}

// Lanes that lie side by side in every operand. If all operands are dense, one run covers all repeats.
struct Run {
    uint64_t repeat;
    uint64_t lane;
    uint64_t count;
};

// An operand at its place in UB.
struct UbOperand : RepeatLayout {
    uint8_t *start;

    uint8_t *At(uint64_t repeat, uint64_t lane) const { return start + Offset(repeat, lane * size); }
    uint8_t *At(Run run) const { return At(run.repeat, run.lane); }
};

// Which bytes a source may share with dst.
enum class Overlap {
    NONE,
    IN_PLACE,    // a repeat may write just where it reads, or where an earlier one has read
    ACCUMULATES, // it may also read what an earlier one has written
};

// Whether `count` is above 0. The Ascend 950 does not promise that a call on nothing does nothing, so it is refused.
bool IsWork(const char *name, uint64_t count);

class Instruction {
public:
    // `size` is that of the widest element, which gives the lanes of a repeat.
    Instruction(const char *vendorName, Extent extent, uint64_t size);

    // For one that has no lanes, and gives each operand a RepeatLayout.
    Instruction(const char *vendorName, uint64_t repeats, uint64_t size, bool counted);

    bool HasWork() const { return IsWork(name, repeats_); }

    // Each checks an operand's fields, bounds and races. dst comes first, so that the sources can be held against it.
    UbOperand Write(Strided dst);
    UbOperand Read(const char *role, Strided src, Overlap overlap = Overlap::IN_PLACE);
    UbOperand Write(LocalSpan dst, const RepeatLayout &layout, uint64_t alignment = BLOCK_BYTES);
    UbOperand Read(const char *role, LocalSpan src, const RepeatLayout &layout, Overlap overlap,
        uint64_t alignment = BLOCK_BYTES);

    // Queues the work on V. The second calls it for each run, in the order of the repeats.
    void Issue(std::function<void()> work);
    void IssueRuns(std::function<void(Run)> work);

    const char *const name;

private:
    RepeatLayout LayoutOf(const char *role, Strided operand) const;
    UbOperand Take(const char *role, Use use, LocalSpan span, const RepeatLayout &layout, uint64_t alignment);
    void CheckOverlap(const char *role, const UbOperand &src, Overlap overlap) const;

    Core &core_;
    const uint64_t size_;
    const bool counted_;
    uint64_t repeats_;
    uint64_t lanes_ = 0;
    uint64_t lastLanes_ = 0;
    LaneBits skipped_;
    bool dense_ = true;
    bool denseRepeats_ = true;
    std::optional<UbOperand> dst_;
};

// Refuses a value that is negative or above `most`.
void RequireField(const char *name, const char *field, int64_t value, int64_t most);

} // namespace ascgen_cpu
