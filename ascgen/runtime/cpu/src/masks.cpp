// Compare, Select, Gather and GatherMask.
#include "ascgen_cpu/masks.h"

#include <algorithm>
#include <cinttypes>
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

// On Atlas A2 and A3, Select keeps its second operand, or the address of its mask, in 32 words at TMP_UB_OFFSET.
constexpr uint64_t SELECT_TEMP_AT = 184 * 1024;
constexpr uint64_t SELECT_TEMP_BYTES = 128;

// The most repeats whose bits fill whole blocks. The library cuts a comparison by count into such pieces.
constexpr uint64_t COMPARE_REPEATS = 252;

// The Ascend 950 turns the offset of a 16-bit element into an index of 16 bits.
constexpr int64_t MOST_OFFSET_OF_16_BITS = 128 * 1024 - 1;

bool BitAt(const uint8_t *mask, size_t index)
{
    return (mask[index / 8] >> (index % 8) & 1) != 0;
}

void RequireApart(const char *name, LocalSpan dst, uint64_t dstBytes, LocalSpan src, uint64_t srcBytes)
{
    if (dst.begin < src.begin + srcBytes && src.begin < dst.begin + dstBytes) {
        Refuse("%s: dst at UB offset %" PRIu64 " overlaps the operand at %" PRIu64, name, dst.begin, src.begin);
    }
}

// With a NaN, NE is false too on Atlas A2 and A3.
bool Holds(AscendC::CMPMODE mode, double a, double b)
{
    using AscendC::CMPMODE;
    if (mode == CMPMODE::NE && IsAscend950()) {
        return a != b;
    }
    const bool below = mode == CMPMODE::LT || mode == CMPMODE::LE || mode == CMPMODE::NE;
    const bool equal = mode == CMPMODE::EQ || mode == CMPMODE::LE || mode == CMPMODE::GE;
    const bool above = mode == CMPMODE::GT || mode == CMPMODE::GE || mode == CMPMODE::NE;
    return (below && a < b) || (equal && a == b) || (above && a > b);
}

double LoadNumber(DType type, const uint8_t *element)
{
    return IsReal(type) ? LoadReal(type, element) : static_cast<double>(LoadWhole(type, element));
}

Strided After(Strided operand, uint64_t bytes)
{
    operand.span.begin += bytes;
    return operand;
}

void CompareRepeats(const char *name, LocalSpan dst, Strided a, TensorOrScalar b, AscendC::CMPMODE mode,
    uint64_t repeats)
{
    const size_t size = SizeOf(a.type);
    const size_t lanes = REPEAT_BYTES / size;
    Instruction instruction(name, ByRepeats(lanes, repeats), size);
    if (!instruction.HasWork()) {
        return;
    }
    const UbOperand out = instruction.Write(dst, Dense(1, repeats * lanes / 8));
    const UbOperand first = instruction.Read("src0", a, Overlap::NONE);
    const UbOperand second = b.isTensor ? instruction.Read("src1", b.tensor, Overlap::NONE) : first;
    instruction.Issue([=] {
        std::memset(out.start, 0, out.bytes);
        for (size_t repeat = 0, bit = 0; repeat < repeats; ++repeat) {
            for (size_t lane = 0; lane < lanes; ++lane, ++bit) {
                const double other = LoadNumber(a.type, b.isTensor ? second.At(repeat, lane) : b.scalar.bytes);
                out.start[bit / 8] |= Holds(mode, LoadNumber(a.type, first.At(repeat, lane)), other) << (bit % 8);
            }
        }
    });
}

void GatherLanes(Strided dst, LocalSpan src, Strided offsets, uint32_t base, uint64_t lanes, uint64_t repeats)
{
    Core &core = Core::Current();
    const size_t size = SizeOf(dst.type);
    const size_t count = lanes * repeats;
    if (count == 0) {
        return;
    }
    Instruction instruction("Gather", ByRepeats(lanes, repeats), size);
    uint8_t *out = instruction.Write(dst).start;
    const uint8_t *table = core.Operand("Gather", "srcOffset", Use::READ, offsets.span, count * sizeof(uint32_t));
    const uint8_t *in = core.Locate("Gather", "src", src, 0, BLOCK_BYTES);
    // The offsets say what it reads, so the work that makes them cannot be put off.
    core.pipes.RunBefore(PIPE_V);
    std::vector<uint64_t> places(count);
    for (size_t i = 0; i < count; ++i) {
        const int64_t offset = LoadWhole(DType::U32, table + i * sizeof(uint32_t));
        if (size == 2 && IsAscend950()) {
            RequireField("Gather", "the offset of a 16-bit element", offset, MOST_OFFSET_OF_16_BITS);
        }
        const uint64_t at = places[i] = base + offset;
        if (at % size != 0 || src.begin + at + size > src.end) {
            Refuse("Gather: an offset is %" PRIu64 ", which is not that of an element of src", at);
        }
        RequireApart("Gather", dst.span, count * size, {src.begin + at, src.end}, size);
        core.Touch("Gather", PIPE_V, Use::READ, in + at, size);
    }
    instruction.Issue([=] {
        for (size_t i = 0; i < count; ++i) {
            std::memcpy(out + i * size, in + places[i], size);
        }
    });
}

void RequireOneRun(bool counts, uint32_t count, const AscendC::GatherMaskParams &params)
{
    if (!counts || count == 0 || params.repeatTimes != 1 || params.src0BlockStride != 1) {
        Refuse("GatherMask: the CPU build has only one dense repeat of 1 or more elements, in counter mode");
    }
}

// Packs the elements that `keeps` chooses, and poisons the rest of `out`. Gives the register as it is now.
uint64_t Pack(Instruction &instruction, const UbOperand &out, const UbOperand &in, std::function<bool(size_t)> keeps)
{
    Core &core = Core::Current();
    core.Touch(OfRegister("GatherMask", PIPE_V, Use::FENCED_WRITE, Register::KEPT_COUNT));
    uint64_t &kept = core.keptByGatherMask;
    core.sizeKeptByGatherMask = in.size;
    instruction.Issue([=, &kept] {
        kept = 0;
        std::memset(out.start, POISON, out.Reach());
        for (size_t i = 0, count = in.Reach() / in.size; i < count; ++i) {
            if (keeps(i)) {
                std::memcpy(out.start + in.size * kept++, in.start + in.size * i, in.size);
            }
        }
    });
    return kept;
}

uint64_t ReadKept(const char *name)
{
    Core &core = Core::Current();
    // The vendor asks for no event between this read and the next GatherMask, so it is not recorded.
    core.races.Check(OfRegister(name, PIPE_S, Use::READ, Register::KEPT_COUNT), core.call, core.pipes);
    const uint64_t kept = core.keptByGatherMask;
    core.NoticeRead();
    return kept;
}

} // namespace

void MakeMask(LocalSpan dst, Strided a, TensorOrScalar b, AscendC::CMPMODE mode, Extent extent)
{
    const char *name = b.isTensor ? "Compare" : "CompareScalar";
    const size_t lanes = REPEAT_BYTES / SizeOf(a.type);
    if (extent.count % lanes != 0) {
        Refuse("%s: %" PRId64 " elements are no multiple of 256 bytes, and it takes only whole repeats", name,
            extent.count);
    }
    if (!IsReal(a.type) && mode != AscendC::CMPMODE::EQ) {
        Refuse("%s: int32_t has only CMPMODE::EQ", name);
    }
    const uint64_t repeats = extent.counted ? extent.count / lanes : extent.repeats;
    if (!IsWork(name, repeats)) {
        return;
    }
    const uint64_t most = extent.counted ? COMPARE_REPEATS : repeats;
    for (uint64_t done = 0; done < repeats; done += most) {
        const TensorOrScalar other{b.isTensor, After(b.tensor, done * REPEAT_BYTES), b.scalar};
        CompareRepeats(name, {dst.begin + done * lanes / 8, dst.end}, After(a, done * REPEAT_BYTES), other, mode,
            std::min(most, repeats - done));
    }
}

void PickEither(Strided dst, LocalSpan mask, Strided a, TensorOrScalar b, AscendC::SELMODE mode, Extent extent)
{
    using AscendC::SELMODE;
    Core &core = Core::Current();
    if (mode != (b.isTensor ? SELMODE::VSEL_TENSOR_TENSOR_MODE : SELMODE::VSEL_TENSOR_SCALAR_MODE)) {
        Refuse("Select: the CPU build has only the mode that walks the mask and fits src1");
    }
    const size_t size = SizeOf(dst.type);
    const size_t lanes = REPEAT_BYTES / size;
    Instruction instruction("Select", extent, size);
    if (!instruction.HasWork()) {
        return;
    }
    const UbOperand out = instruction.Write(dst);
    const size_t bitCount = (out.repeats - 1) * lanes + out.lastBytes / size;
    const uint8_t *bits = instruction.Read("selMask", mask, Dense(1, RoundUp(bitCount, 8) / 8), Overlap::NONE).start;
    const UbOperand first = instruction.Read("src0", a);
    const UbOperand second = b.isTensor ? instruction.Read("src1", b.tensor) : first;
    // The library puts barriers after its use of these bytes, so two calls do not race for them. They take time,
    // but the manual does not promise them, so they order nothing else here.
    uint8_t *temp = IsAscend950() ? nullptr : core.ub + SELECT_TEMP_AT;
    if (temp != nullptr) {
        core.Touch("Select", PIPE_V, Use::FENCED_WRITE, temp, SELECT_TEMP_BYTES);
        core.log.Add("Duplicate", 1, b.isTensor ? sizeof(uint32_t) : size, extent.counted);
        core.log.Add("BARRIER");
        core.log.Add("BARRIER");
    }
    instruction.Issue([=] {
        if (temp != nullptr) {
            std::memset(temp, POISON, SELECT_TEMP_BYTES);
        }
        for (size_t repeat = 0; repeat < out.repeats; ++repeat) {
            for (size_t lane = 0; lane < out.BytesIn(repeat) / size; ++lane) {
                const uint8_t *other = b.isTensor ? second.At(repeat, lane) : b.scalar.bytes;
                const bool isSet = BitAt(bits, repeat * lanes + lane);
                std::memmove(out.At(repeat, lane), isSet ? first.At(repeat, lane) : other, size);
            }
        }
    });
    if (temp != nullptr && b.isTensor && extent.counted) {
        core.log.Add("BARRIER");
    }
}

// The library issues the whole repeats, and then the rest.
void PickAt(Strided dst, LocalSpan src, Strided offsets, uint32_t base, uint32_t count)
{
    const uint64_t lanes = REPEAT_BYTES / SizeOf(dst.type);
    const uint64_t repeats = count / lanes;
    if (!IsWork("Gather", count)) {
        return;
    }
    if (repeats > UINT8_MAX) {
        Refuse("Gather: %" PRIu32 " elements are more than 255 repeats, which the library would wrap", count);
    }
    GatherLanes(dst, src, offsets, base, lanes, repeats);
    GatherLanes(After(dst, repeats * REPEAT_BYTES), src, After(offsets, repeats * lanes * sizeof(uint32_t)), base,
        count % lanes, 1);
}

uint64_t PickWhere(Strided dst, Strided src, LocalSpan mask, bool counts, uint32_t count,
    const AscendC::GatherMaskParams &params)
{
    RequireOneRun(counts, count, params);
    Instruction instruction("GatherMask", ByCount(count), SizeOf(dst.type));
    const UbOperand out = instruction.Write(dst);
    const UbOperand in = instruction.Read("src0", src, Overlap::NONE);
    const uint8_t *bits = instruction.Read("src1Pattern", mask, Dense(1, RoundUp(count, 8) / 8), Overlap::NONE).start;
    const uint64_t early = Pack(instruction, out, in, [bits](size_t i) { return BitAt(bits, i); });
    Core::Current().NoticeRead();
    return early;
}

uint64_t PickEvery(Strided dst, Strided src, uint8_t pattern, bool counts, uint32_t count,
    const AscendC::GatherMaskParams &params)
{
    RequireOneRun(counts, count, params);
    if (pattern != 1 && pattern != 2) {
        Refuse("GatherMask: the pattern is %d, and the CPU build has only 1 and 2", pattern);
    }
    const size_t size = SizeOf(dst.type);
    Instruction instruction("GatherMask", ByCount(count), size);
    // Nothing says that the rest of the last block keeps its value.
    const uint64_t taken = std::max<uint64_t>(1, (count + 2 - pattern) / 2);
    const UbOperand out = instruction.Write(dst.span, Dense(size, RoundUp(taken * size, BLOCK_BYTES)));
    const UbOperand in = instruction.Read("src0", src, Overlap::NONE);
    return Pack(instruction, out, in, [pattern](size_t i) { return i % 2 + 1 == pattern; });
}

uint64_t ReadKeptCount()
{
    if (IsAscend950()) {
        Refuse("GetGatherMaskRemainCount: the Ascend 950 lacks it, and gives 0");
    }
    return ReadKept("GetGatherMaskRemainCount");
}

uint64_t ReadKeptBytes()
{
    if (!IsAscend950()) {
        Refuse("GetSpr: only the Ascend 950 has the register AR");
    }
    return ReadKept("GetSpr") * Core::Current().sizeKeptByGatherMask;
}

} // namespace ascgen_cpu
