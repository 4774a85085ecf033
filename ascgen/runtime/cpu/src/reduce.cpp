// Reductions.
#include "ascgen_cpu/reduce.h"

#include <algorithm>
#include <cstring>

#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

using AscendC::ReduceOrder;

constexpr size_t MOST_LANES = REPEAT_BYTES / sizeof(half);

// The elements of one repeat. A lane that the mask leaves out is 0.
struct Lanes {
    float values[MOST_LANES] = {};
    size_t count;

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

// The manual gives the first among equals. It is silent on NaN, and on whether -0 equals +0, so those give poison.
void StoreIndex(uint8_t *dst, size_t bytes, const Lanes &lanes, float best)
{
    const float *end = lanes.values + lanes.count;
    const float *found = std::find(lanes.values, end, best);
    if (found == end || std::signbit(*found) != std::signbit(best)) {
        std::memset(dst, POISON, bytes);
    } else {
        StoreWhole(bytes == sizeof(uint16_t) ? DType::U16 : DType::U32, dst, found - lanes.values);
    }
}

// `unit` is the size in bytes that the stride and the alignment of dst count in.
UbOperand WriteResults(Instruction &instruction, Strided dst, uint64_t repeats, uint64_t bytes, uint64_t unit)
{
    RequireField(instruction.name, "the repeat stride of dst", dst.repeatStride, UINT16_MAX);
    return instruction.Write(dst.span, {SizeOf(dst.type), repeats, bytes, bytes, dst.repeatStride * unit}, unit);
}

} // namespace

void ReduceRepeats(const char *name, Reduction kind, Strided dst, Strided src, Extent extent, ReduceOrder order)
{
    const DType type = src.type;
    const size_t size = SizeOf(type);
    Instruction instruction(name, extent, size);
    if (!instruction.HasWork()) {
        return;
    }
    const bool hasValue = order != ReduceOrder::ORDER_ONLY_INDEX;
    const size_t indexBytes = !hasValue ? sizeof(uint32_t) : order == ReduceOrder::ORDER_ONLY_VALUE ? 0 : size;
    const size_t bytes = indexBytes + (hasValue ? size : 0);
    const UbOperand out = WriteResults(instruction, dst, extent.repeats, bytes, bytes);
    const UbOperand in = instruction.Read("src", src);
    instruction.Issue([=] {
        for (size_t repeat = 0; repeat < in.repeats; ++repeat) {
            const Lanes lanes(type, in, repeat);
            const float result = Tree(kind, type, lanes, 0, REPEAT_BYTES / size);
            if (hasValue) {
                StoreReal(type, out.At(repeat, order == ReduceOrder::ORDER_INDEX_VALUE ? 1 : 0), result);
            }
            if (indexBytes != 0) {
                StoreIndex(out.At(repeat, order == ReduceOrder::ORDER_VALUE_INDEX ? 1 : 0), indexBytes, lanes, result);
            }
        }
    });
}

void ReduceBlocks(const char *name, Reduction kind, Strided dst, Strided src, Extent extent)
{
    const DType type = src.type;
    const size_t size = SizeOf(type);
    Instruction instruction(name, extent, size);
    if (!instruction.HasWork()) {
        return;
    }
    // A block that the mask leaves out gets no result.
    const size_t perBlock = BLOCK_BYTES / size;
    const size_t blocks = RoundUp(extent.count, perBlock) / perBlock;
    const UbOperand out = WriteResults(instruction, dst, extent.repeats, blocks * size, REPEAT_BLOCKS * size);
    const UbOperand in = instruction.Read("src", src);
    instruction.Issue([=] {
        for (size_t repeat = 0; repeat < in.repeats; ++repeat) {
            const Lanes lanes(type, in, repeat);
            for (size_t block = 0; block < blocks; ++block) {
                StoreReal(type, out.At(repeat, block), Tree(kind, type, lanes, block * perBlock, perBlock));
            }
        }
    });
}

void Reduce(Reduction kind, DType type, UbSpan dst, UbSpan src, UbSpan work, int32_t count, bool withIndex)
{
    Core &core = Core::Current();
    const bool sum = kind == Reduction::SUM;
    const char *name = sum ? "ReduceSum" : kind == Reduction::MAX ? "ReduceMax" : "ReduceMin";
    if (count < 1) {
        Refuse("%s: the count is %d, and must be at least 1", name, count);
    }
    if (withIndex) {
        Refuse("%s: the CPU build does not implement calIndex", name);
    }
    const size_t size = SizeOf(type);
    const size_t bytes = count * size;
    // Max and Min keep a value and an index for each repeat in `work`. They join a partial last repeat to the others
    // by reading such a pair from dst.
    const size_t workBytes = sum ? 0 : RoundUp(2 * size * std::max<size_t>(1, bytes / REPEAT_BYTES), BLOCK_BYTES);
    const bool joins = !sum && bytes > REPEAT_BYTES && bytes % REPEAT_BYTES != 0;
    uint8_t *out = core.Locate(name, "dst", dst, joins ? 2 * size : size, size);
    const UbOperand in = Instruction(name, ByCount(count), size).Read("src", {type, src, 1, REPEAT_BLOCKS});
    uint8_t *scratch = core.Operand(name, "work", Use::WRITE, work, workBytes);

    // The wait for V below runs this before `result` goes out of scope.
    Scalar result{};
    core.log.Add("WholeReduceSum", in.repeats, size, true);
    core.Issue(PIPE_V, [=, &result] {
        float total = 0;
        for (size_t repeat = 0; repeat < in.repeats; ++repeat) {
            const float part = Tree(kind, type, Lanes(type, in, repeat), 0, REPEAT_BYTES / size);
            total = repeat == 0 ? part : Combine(kind, type, total, part);
        }
        StoreReal(type, result.bytes, total);
        std::memset(scratch, POISON, workBytes);
    });
    HiddenEvent(AscendC::HardEvent::V_S);
    // S takes the result of Max and Min from `work`, and puts the two values there that it joins.
    core.Touch(name, PIPE_S, joins ? Use::WRITE : Use::READ, scratch, workBytes);
    core.Touch(name, PIPE_S, Use::READ, out + size, joins ? size : 0);
    core.Touch(name, PIPE_S, Use::WRITE, out, size);
    std::memcpy(out, result.bytes, size);
    HiddenEvent(AscendC::HardEvent::S_V);
    HiddenEvent(AscendC::HardEvent::S_MTE3);
}

} // namespace ascgen_cpu
