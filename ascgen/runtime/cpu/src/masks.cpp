// Compare, Select, Gather and GatherMask.
#include "ascgen_cpu/masks.h"

#include <cinttypes>
#include <cstring>
#include <vector>

#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

// Select keeps its second operand, or the address of its mask, in 32 words at the vendor's TMP_UB_OFFSET.
constexpr uint64_t SELECT_TEMP_AT = 184 * 1024;
constexpr uint64_t SELECT_TEMP_BYTES = 128;

bool BitAt(const uint8_t *mask, size_t index)
{
    return (mask[index / 8] >> (index % 8) & 1) != 0;
}

void RequireApart(const char *name, UbSpan dst, uint64_t dstBytes, UbSpan src, uint64_t srcBytes)
{
    if (dst.begin < src.begin + srcBytes && src.begin < dst.begin + dstBytes) {
        Refuse("%s: dst at UB offset %" PRIu64 " overlaps the operand at %" PRIu64, name, dst.begin, src.begin);
    }
}

// An operand of V that may share no byte with dst.
const uint8_t *Beside(const char *name, const char *role, UbSpan dst, uint64_t dstBytes, UbSpan src, uint64_t bytes)
{
    const uint8_t *address = Core::Current().Operand(name, role, Use::READ, src, bytes);
    RequireApart(name, dst, dstBytes, src, bytes);
    return address;
}

// With a NaN the hardware's NE is false too.
bool Holds(AscendC::CMPMODE mode, double a, double b)
{
    using AscendC::CMPMODE;
    const bool below = mode == CMPMODE::LT || mode == CMPMODE::LE || mode == CMPMODE::NE;
    const bool equal = mode == CMPMODE::EQ || mode == CMPMODE::LE || mode == CMPMODE::GE;
    const bool above = mode == CMPMODE::GT || mode == CMPMODE::GE || mode == CMPMODE::NE;
    return (below && a < b) || (equal && a == b) || (above && a > b);
}

double LoadNumber(DType type, const uint8_t *element)
{
    return IsReal(type) ? LoadReal(type, element) : static_cast<double>(LoadWhole(type, element));
}

} // namespace

void MakeMask(DType type, UbSpan dst, UbSpan a, SpanOrScalar b, AscendC::CMPMODE mode, uint32_t count)
{
    Core &core = Core::Current();
    const char *name = b.isSpan ? "Compare" : "CompareScalar";
    const size_t size = SizeOf(type);
    if (count * size % REPEAT_BYTES != 0) {
        Refuse("%s: %" PRIu32 " elements are no multiple of 256 bytes, and the rest would be skipped", name, count);
    }
    if (!IsReal(type) && mode != AscendC::CMPMODE::EQ) {
        Refuse("%s: int32_t has only CMPMODE::EQ", name);
    }
    uint8_t *out = core.Operand(name, "dst", Use::WRITE, dst, count / 8);
    const uint8_t *first = Beside(name, "src0", dst, count / 8, a, count * size);
    const uint8_t *second = b.isSpan ? Beside(name, "src1", dst, count / 8, b.span, count * size) : nullptr;
    core.Issue(PIPE_V, [=] {
        std::memset(out, 0, count / 8);
        for (size_t i = 0; i < count; ++i) {
            const double other = LoadNumber(type, b.isSpan ? second + i * size : b.scalar.bytes);
            out[i / 8] |= Holds(mode, LoadNumber(type, first + i * size), other) << (i % 8);
        }
    });
}

void PickEither(DType type, UbSpan dst, UbSpan mask, UbSpan a, SpanOrScalar b, AscendC::SELMODE mode, uint32_t count)
{
    using AscendC::SELMODE;
    Core &core = Core::Current();
    if (mode != (b.isSpan ? SELMODE::VSEL_TENSOR_TENSOR_MODE : SELMODE::VSEL_TENSOR_SCALAR_MODE)) {
        Refuse("Select: the CPU build has only the mode that walks the mask and fits src1");
    }
    const size_t size = SizeOf(type);
    const auto source = [&](const char *role, UbSpan span) {
        Core::RequireNoShift("Select", dst, size, span, size, count);
        return core.Operand("Select", role, Use::READ, span, count * size);
    };
    uint8_t *out = core.Operand("Select", "dst", Use::WRITE, dst, count * size);
    const uint8_t *bits = Beside("Select", "selMask", dst, count * size, mask, RoundUp(count, 8) / 8);
    const uint8_t *first = source("src0", a);
    const uint8_t *second = b.isSpan ? source("src1", b.span) : nullptr;
    // The library puts barriers after its use of these bytes, so two calls do not race for them.
    uint8_t *temp = core.ub + SELECT_TEMP_AT;
    core.Touch("Select", PIPE_V, Use::FENCED_WRITE, temp, SELECT_TEMP_BYTES);
    core.Issue(PIPE_V, [=] {
        std::memset(temp, POISON, SELECT_TEMP_BYTES);
        for (size_t i = 0; i < count; ++i) {
            const uint8_t *other = b.isSpan ? second + i * size : b.scalar.bytes;
            std::memmove(out + i * size, BitAt(bits, i) ? first + i * size : other, size);
        }
    });
}

void PickAt(size_t size, UbSpan dst, UbSpan src, UbSpan offsets, uint32_t base, uint32_t count)
{
    Core &core = Core::Current();
    if (count * size / REPEAT_BYTES > UINT8_MAX) {
        Refuse("Gather: %" PRIu32 " elements are more than 255 repeats, which the library would wrap", count);
    }
    uint8_t *out = core.Operand("Gather", "dst", Use::WRITE, dst, count * size);
    const uint8_t *table = core.Operand("Gather", "srcOffset", Use::READ, offsets, count * sizeof(uint32_t));
    const uint8_t *in = core.Locate("Gather", "src", src, 0, BLOCK_BYTES);
    // The offsets say what it reads, so the work that makes them cannot be put off.
    core.pipes.RunBefore(PIPE_V);
    std::vector<uint64_t> places(count);
    for (size_t i = 0; i < count; ++i) {
        const uint64_t at = places[i] = base + LoadWhole(DType::U32, table + i * sizeof(uint32_t));
        if (at % size != 0 || src.begin + at + size > src.end) {
            Refuse("Gather: offset %zu is %" PRIu64 ", which is not that of an element of src", i, at);
        }
        RequireApart("Gather", dst, count * size, {src.begin + at, src.end}, size);
        core.Touch("Gather", PIPE_V, Use::READ, in + at, size);
    }
    core.Issue(PIPE_V, [=] {
        for (size_t i = 0; i < count; ++i) {
            std::memcpy(out + i * size, in + places[i], size);
        }
    });
}

uint64_t PickWhere(size_t size, UbSpan dst, UbSpan src, UbSpan mask, bool counts, uint32_t count,
    const AscendC::GatherMaskParams &params)
{
    Core &core = Core::Current();
    if (!counts || count == 0 || params.repeatTimes != 1 || params.src0BlockStride != 1) {
        Refuse("GatherMask: the CPU build has only one dense repeat of 1 or more elements, in counter mode");
    }
    const uint64_t bytes = count * size;
    uint8_t *out = core.Operand("GatherMask", "dst", Use::WRITE, dst, bytes);
    const uint8_t *in = Beside("GatherMask", "src0", dst, bytes, src, bytes);
    const uint8_t *bits = Beside("GatherMask", "src1Pattern", dst, bytes, mask, RoundUp(count, 8) / 8);
    core.Touch(OfRegister("GatherMask", PIPE_V, Use::FENCED_WRITE, Register::KEPT_COUNT));
    uint64_t &kept = core.keptByGatherMask;
    core.Issue(PIPE_V, [=, &kept] {
        kept = 0;
        std::memset(out, POISON, bytes);
        for (size_t i = 0; i < count; ++i) {
            if (BitAt(bits, i)) {
                std::memcpy(out + size * kept++, in + size * i, size);
            }
        }
    });
    const uint64_t early = kept;
    core.NoticeRead();
    return early;
}

uint64_t PickEvery(Strided dst, Strided src, uint8_t pattern, bool counts, uint32_t count, uint16_t repeats)
{
    Core &core = Core::Current();
    const size_t size = SizeOf(src.type);
    if (pattern < 1 || pattern > 6) {
        Refuse("GatherMask: the pattern is %d, and the CPU build has 1 to 6", pattern);
    }
    if (counts == (count == 0)) {
        Refuse("GatherMask: the mask is %" PRIu32 ", and must be 0 exactly if reduceMode is false", count);
    }
    const size_t step = pattern <= 2 ? 2 : 4;
    const size_t first = pattern <= 2 ? pattern - 1 : pattern - 3;
    // In counter mode, each of the `repeats` covers `count` elements, however many that is.
    const size_t lanes = counts ? count : REPEAT_BYTES / size;
    const size_t total = repeats * ((lanes + step - 1 - first) / step);
    uint64_t &kept = core.keptByGatherMask;
    if (total != 0) {
        Instruction instruction("GatherMask", repeats * (RoundUp(lanes * size, REPEAT_BYTES) / REPEAT_BYTES), size,
            counts);
        // Nothing says that the rest of the last block keeps its value.
        const uint64_t written = RoundUp(total * size, BLOCK_BYTES);
        const UbOperand out = instruction.Write(dst.span, Dense(size, written));
        const RepeatLayout layout{
            size, repeats, lanes * size, lanes * size, src.repeatStride * BLOCK_BYTES, src.blockStride * BLOCK_BYTES};
        const UbOperand in = instruction.Read("src0", src.span, layout, Overlap::NONE);
        core.Touch(OfRegister("GatherMask", PIPE_V, Use::FENCED_WRITE, Register::KEPT_COUNT));
        instruction.Issue([=, &kept] {
            kept = 0;
            std::memset(out.start, POISON, written);
            for (size_t repeat = 0; repeat < repeats; ++repeat) {
                for (size_t lane = first; lane < lanes; lane += step) {
                    std::memcpy(out.At(0, kept++), in.At(repeat, lane), size);
                }
            }
        });
    }
    return kept;
}

uint64_t ReadKeptCount()
{
    Core &core = Core::Current();
    // The vendor asks for no event between this read and the next GatherMask, so it is not recorded.
    core.races.Check(OfRegister("GetGatherMaskRemainCount", PIPE_S, Use::READ, Register::KEPT_COUNT), core.call,
        core.pipes);
    const uint64_t kept = core.keptByGatherMask;
    core.NoticeRead();
    return kept;
}

} // namespace ascgen_cpu
