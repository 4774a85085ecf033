// Reductions.
#include "ascgen_cpu/reduce.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "ascgen_cpu/sync.h"
#include "chips.h"
#include "failure.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

using AscendC::ReduceOrder;

constexpr size_t MOST_LANES = REPEAT_BYTES / sizeof(half);

// The elements of one repeat.
struct Lanes {
    float values[MOST_LANES] = {};
    size_t count;

    Lanes(const float *first, size_t length) : count(length) { std::copy_n(first, length, values); }

    Lanes(DType type, const UbOperand &src, size_t repeat) : count(src.BytesIn(repeat) / src.size)
    {
        for (size_t lane = 0; lane < count; ++lane) {
            values[lane] = LoadReal(type, src.At(repeat, lane));
        }
    }
};

float Combine(Reduction kind, DType type, float a, float b)
{
    if (kind == Reduction::SUM) {
        return type == DType::F32 ? a + b : WidenFloat(NarrowFloat(a + b, type), type);
    }
    return kind == Reduction::MAX ? Larger(a, b) : Smaller(a, b);
}

// Reduces `width` lanes from `first` on, by a tree of adjacent pairs. Every step rounds to the element type.
// In a sum, a lane that the mask leaves out counts as +0.
float Tree(Reduction kind, DType type, const Lanes &lanes, size_t first, size_t width)
{
    if (width == 1) {
        return lanes.values[first];
    }
    const size_t middle = first + width / 2;
    const float low = Tree(kind, type, lanes, first, width / 2);
    if (middle >= lanes.count) {
        return kind == Reduction::SUM ? low + 0.0f : low;
    }
    return Combine(kind, type, low, Tree(kind, type, lanes, middle, width / 2));
}

float ReduceRepeat(Reduction kind, DType type, const UbOperand &src, size_t repeat)
{
    return Tree(kind, type, Lanes(type, src, repeat), 0, REPEAT_BYTES / src.size);
}

// Up to so many repeats, the Ascend 950's ReduceSum adds them lane by lane before it adds the lanes.
constexpr size_t FOLDED_REPEATS = 4;

// See ReduceSumCounterMode in the vendor's dav_3510/kernel_operator_vec_reduce_impl.h.
float SumAsTree(DType type, std::vector<float> terms)
{
    const size_t lanes = REPEAT_BYTES / SizeOf(type);
    if (terms.size() <= FOLDED_REPEATS * lanes) {
        for (const size_t distance : {lanes, 2 * lanes}) {
            for (size_t i = 0; i + distance < terms.size(); ++i) {
                if (i % (2 * distance) < lanes) {
                    terms[i] = Combine(Reduction::SUM, type, terms[i], terms[i + distance]);
                }
            }
        }
        terms.resize(std::min(terms.size(), lanes));
    }
    do {
        std::vector<float> sums;
        for (size_t at = 0; at < terms.size(); at += lanes) {
            sums.push_back(Tree(Reduction::SUM, type, Lanes(&terms[at], std::min(lanes, terms.size() - at)), 0, lanes));
        }
        terms = std::move(sums);
    } while (terms.size() > 1);
    return terms[0];
}

// V leaves the sum in dst, and those of the repeats in `work`. S waits for V, to keep a copy of it.
void SumOnAscend950(Strided dst, Strided src, LocalSpan work, size_t count)
{
    Core &core = Core::Current();
    const char *name = "ReduceSum";
    const size_t size = SizeOf(src.type);
    const size_t lanes = REPEAT_BYTES / size;
    Instruction instruction(name, ByCount(count), size);
    const UbOperand out = instruction.Write(dst.span, Dense(size, size));
    const UbOperand in = instruction.Read("src", src, Overlap::NONE);
    const bool folds = in.repeats <= FOLDED_REPEATS;
    const size_t workBytes = folds ? 0 : in.repeats * size;
    uint8_t *const sums = core.Locate(name, "work", work, workBytes, BLOCK_BYTES);
    if (!folds) {
        core.Touch(name, PIPE_V, Use::WRITE, sums, workBytes);
    } else if (in.repeats > 1) {
        core.log.Add("Add", in.repeats - 1, size, true);
    }
    for (size_t left = folds ? 1 : in.repeats; left != 0; left = left == 1 ? 0 : RoundUp(left, lanes) / lanes) {
        core.log.Add("WholeReduceSum", left, size, true);
    }
    core.Issue(PIPE_V, [=] {
        std::vector<float> terms(count);
        for (size_t i = 0; i < count; ++i) {
            terms[i] = LoadReal(src.type, in.start + i * size);
        }
        std::memset(sums, POISON, workBytes);
        StoreReal(src.type, out.start, SumAsTree(src.type, std::move(terms)));
    });
    HiddenEvent(AscendC::HardEvent::V_S);
}

} // namespace

void ReduceRepeats(const char *name, Reduction kind, Strided dst, Strided src, Extent extent, ReduceOrder order)
{
    if (order != ReduceOrder::ORDER_ONLY_VALUE) {
        Refuse("%s: the CPU build has only ORDER_ONLY_VALUE", name);
    }
    RequireField(name, "the repeat stride of dst", dst.repeatStride, UINT16_MAX);
    const size_t size = SizeOf(src.type);
    if (Instruction instruction(name, extent, size); instruction.HasWork()) {
        const RepeatLayout results{size, static_cast<uint64_t>(extent.repeats), size, size, dst.repeatStride * size};
        const UbOperand out = instruction.Write(dst.span, results, size);
        const UbOperand in = instruction.Read("src", src);
        instruction.Issue([=] {
            for (size_t repeat = 0; repeat < in.repeats; ++repeat) {
                StoreReal(src.type, out.At(repeat, 0), ReduceRepeat(kind, src.type, in, repeat));
            }
        });
    }
}

// On Atlas A2 and A3, V adds the sums of the repeats in sequence, in a register. S takes the total, and stores it.
void SumAll(Strided dst, Strided src, LocalSpan work, int32_t count)
{
    Core &core = Core::Current();
    const char *name = "ReduceSum";
    if (count < 1) {
        Refuse("%s: the count is %d, and must be at least 1", name, count);
    }
    if (IsAscend950()) {
        SumOnAscend950(dst, src, work, count);
        return;
    }
    const size_t size = SizeOf(src.type);
    uint8_t *out = core.Locate(name, "dst", dst.span, size, size);
    core.Locate(name, "work", work, 0, BLOCK_BYTES);
    const UbOperand in = Instruction(name, ByCount(count), size).Read("src", src);

    // The wait for V below runs this before `total` goes out of scope.
    float total = 0;
    core.log.Add("WholeReduceSum", in.repeats, size, true);
    core.Issue(PIPE_V, [=, &total] {
        for (size_t repeat = 0; repeat < in.repeats; ++repeat) {
            const float part = ReduceRepeat(Reduction::SUM, src.type, in, repeat);
            total = repeat == 0 ? part : Combine(Reduction::SUM, src.type, total, part);
        }
    });
    HiddenEvent(AscendC::HardEvent::V_S);
    core.Touch(name, PIPE_S, Use::WRITE, out, size);
    StoreReal(src.type, out, total);
    HiddenEvent(AscendC::HardEvent::S_V);
    HiddenEvent(AscendC::HardEvent::S_MTE3);
}

} // namespace ascgen_cpu
