// The rules are those of the vendor's manual, under "high-dimensional slicing" and "address overlap".
#include "instruction.h"

#include <algorithm>
#include <cinttypes>
#include <vector>

#include "chips.h"
#include "failure.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

// Calls `visit` with the address and the length of each dense piece of a repeat.
template <typename Visit> void ForEachPiece(const UbOperand &operand, uint64_t repeat, Visit visit)
{
    const uint64_t bytes = operand.BytesIn(repeat);
    const bool everyLane = operand.skipped.none();
    const uint64_t piece = operand.HasDenseRepeats() ? bytes : everyLane ? BLOCK_BYTES : operand.size;
    for (uint64_t byte = 0; byte < bytes; byte += piece) {
        if (everyLane || !operand.skipped[byte / piece]) {
            visit(operand.start + operand.Offset(repeat, byte), std::min(piece, bytes - byte));
        }
    }
}

// Whether the repeat of each starts at the same byte, and no lane of dst lies ahead of that of src.
bool Coincide(const UbOperand &dst, const UbOperand &src, uint64_t repeat)
{
    const bool sameBlocks = dst.blockStep == src.blockStep || dst.bytes <= BLOCK_BYTES;
    return dst.At(repeat, 0) == src.At(repeat, 0) && dst.size <= src.size && sameBlocks;
}

} // namespace

void RequireField(const char *name, const char *field, int64_t value, int64_t most)
{
    if (value < 0 || value > most) {
        Refuse("%s: %s is %" PRId64 ", outside 0 to %" PRId64, name, field, value, most);
    }
}

bool IsWork(const char *name, uint64_t count)
{
    if (count == 0 && IsAscend950()) {
        Refuse("%s: the count, the mask or the number of repeats is 0, which the Ascend 950 leaves undefined", name);
    }
    return count != 0;
}

uint64_t RepeatLayout::Reach() const
{
    const auto end = [this](uint64_t repeat) {
        const uint64_t used = BytesIn(repeat);
        return std::max(Offset(repeat, used - 1), Offset(repeat, std::min(used, BLOCK_BYTES) - 1)) + 1;
    };
    return std::max(end(0), end(repeats - 1));
}

Instruction::Instruction(const char *vendorName, uint64_t repeats, uint64_t size, bool counted)
    : name(vendorName), core_(Core::Current()), size_(size), counted_(counted), repeats_(repeats)
{
}

Instruction::Instruction(const char *vendorName, Extent extent, uint64_t size)
    : Instruction(vendorName, 0, size, extent.counted)
{
    const uint64_t width = REPEAT_BYTES / size;
    if (extent.bits != nullptr) {
        const LaneBits taken = LaneBits(extent.bits[1]) << 64 | LaneBits(extent.bits[0]);
        for (; (taken >> extent.count).any(); ++extent.count) {
            skipped_[extent.count] = !taken[extent.count];
        }
    }
    if (!extent.counted) {
        RequireField(name, "the mask", extent.count, width);
        RequireField(name, "the number of repeats", extent.repeats, UINT8_MAX);
        lanes_ = lastLanes_ = extent.count;
        repeats_ = extent.count == 0 ? 0 : extent.repeats;
    } else if (extent.count < 0) {
        Refuse("%s: the count is %" PRId64, name, extent.count);
    } else if (extent.count > 0) {
        repeats_ = RoundUp(extent.count, width) / width;
        lanes_ = std::min<uint64_t>(extent.count, width);
        lastLanes_ = extent.count - (repeats_ - 1) * width;
    }
}

RepeatLayout Instruction::LayoutOf(const char *role, Strided operand) const
{
    const uint64_t size = SizeOf(operand.type);
    RepeatLayout layout{size, repeats_, lanes_ * size, lastLanes_ * size, lanes_ * size};
    if (!counted_) {
        for (const int64_t stride : {operand.blockStride, operand.repeatStride}) {
            if (stride < 0 || stride > UINT16_MAX) {
                Refuse("%s: a stride of %s is %" PRId64 ", outside 0 to 65535", name, role, stride);
            }
        }
        layout.repeatStep = operand.repeatStride * BLOCK_BYTES;
        layout.blockStep = operand.blockStride * BLOCK_BYTES;
        layout.skipped = skipped_;
    }
    return layout;
}

UbOperand Instruction::Take(const char *role, Use use, LocalSpan span, const RepeatLayout &layout, uint64_t alignment)
{
    const UbOperand operand{layout, core_.Locate(name, role, span, layout.Reach(), alignment)};
    dense_ = dense_ && layout.IsDense();
    denseRepeats_ = denseRepeats_ && layout.HasDenseRepeats();
    if (layout.IsDense()) {
        core_.Touch(name, PIPE_V, use, operand.start, layout.Reach());
        return operand;
    }
    for (uint64_t repeat = 0; repeat < (layout.repeatStep == 0 ? 1 : layout.repeats); ++repeat) {
        ForEachPiece(operand, repeat, [&](uint8_t *at, uint64_t bytes) { core_.Touch(name, PIPE_V, use, at, bytes); });
    }
    return operand;
}

UbOperand Instruction::Write(Strided dst)
{
    if (dst.blockStride == 0) {
        Refuse("%s: the block stride of dst is 0, which the vendor leaves undefined", name);
    }
    return Write(dst.span, LayoutOf("dst", dst));
}

UbOperand Instruction::Write(LocalSpan dst, const RepeatLayout &layout, uint64_t alignment)
{
    dst_ = Take("dst", Use::WRITE, dst, layout, alignment);
    return *dst_;
}

UbOperand Instruction::Read(const char *role, Strided src, Overlap overlap)
{
    return Read(role, src.span, LayoutOf(role, src), overlap);
}

UbOperand Instruction::Read(const char *role, LocalSpan src, const RepeatLayout &layout, Overlap overlap,
    uint64_t alignment)
{
    const UbOperand operand = Take(role, Use::READ, src, layout, alignment);
    if (dst_) {
        CheckOverlap(role, operand, overlap);
    }
    return operand;
}

void Instruction::CheckOverlap(const char *role, const UbOperand &src, Overlap overlap) const
{
    const UbOperand &dst = *dst_;
    uint8_t *const low = std::max(dst.start, src.start);
    uint8_t *const high = std::min(dst.start + dst.Reach(), src.start + src.Reach());
    const bool plainlyInPlace = overlap != Overlap::NONE && dst.IsDense() && src.IsDense() && Coincide(dst, src, 0) &&
        dst.bytes == src.bytes;
    if (low >= high || plainlyInPlace) {
        return;
    }
    std::vector<bool> written(high - low); // by the repeats so far
    const auto forEachByte = [&](const UbOperand &operand, uint64_t repeat, auto visit) {
        ForEachPiece(operand, repeat, [&](uint8_t *at, uint64_t bytes) {
            for (uint8_t *byte = std::max(at, low); byte < std::min(at + bytes, high); ++byte) {
                visit(byte - low);
            }
        });
    };
    const auto write = [&](uint64_t repeat) { forEachByte(dst, repeat, [&](size_t byte) { written[byte] = true; }); };
    const auto readsWritten = [&](uint64_t repeat) {
        bool found = false;
        forEachByte(src, repeat, [&](size_t byte) { found = found || written[byte]; });
        return found;
    };
    const auto meets = [&](uint64_t repeat) {
        bool found = false;
        ForEachPiece(dst, repeat, [&](uint8_t *to, uint64_t toBytes) {
            ForEachPiece(src, repeat,
                [&](uint8_t *from, uint64_t bytes) { found = found || (to < from + bytes && from < to + toBytes); });
        });
        return found;
    };
    const ptrdiff_t dstAt = dst.start - core_.ub;
    const ptrdiff_t srcAt = src.start - core_.ub;
    if (overlap == Overlap::NONE) {
        for (uint64_t repeat = 0; repeat < dst.repeats; ++repeat) {
            write(repeat);
        }
        for (uint64_t repeat = 0; repeat < src.repeats; ++repeat) {
            if (readsWritten(repeat)) {
                Refuse("%s: dst at UB offset %td overlaps %s at %td", name, dstAt, role, srcAt);
            }
        }
        return;
    }
    for (uint64_t repeat = 0; repeat < src.repeats; ++repeat) {
        const bool shifted = meets(repeat) && !Coincide(dst, src, repeat);
        if (shifted || (overlap == Overlap::IN_PLACE && readsWritten(repeat))) {
            Refuse("%s: dst at UB offset %td would overwrite unread elements of %s at %td: repeat %" PRIu64 " %s", name,
                dstAt, role, srcAt, repeat, shifted ? "overlaps it in part" : "reads what an earlier one wrote");
        }
        write(repeat);
    }
}

void Instruction::Issue(std::function<void()> work)
{
    core_.log.Add(name, repeats_, size_, counted_);
    core_.Issue(PIPE_V, std::move(work));
}

void Instruction::IssueRuns(std::function<void(Run)> work)
{
    const uint64_t repeats = dense_ ? 1 : repeats_;
    const uint64_t lanes = dense_ ? (repeats_ - 1) * lanes_ + lastLanes_ : lanes_;
    const uint64_t step = denseRepeats_ ? lanes : skipped_.none() ? BLOCK_BYTES / size_ : 1;
    Issue([=, skipped = skipped_, work = std::move(work)] {
        for (uint64_t repeat = 0; repeat < repeats; ++repeat) {
            for (uint64_t lane = 0; lane < lanes; lane += step) {
                if (!skipped[lane]) {
                    work({repeat, lane, std::min(step, lanes - lane)});
                }
            }
        }
    });
}

} // namespace ascgen_cpu
