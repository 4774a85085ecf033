// Cast, and the registers that it obeys.
#include <algorithm>
#include <cmath>

#include "ascgen_cpu/casts.h"
#include "chips.h"
#include "failure.h"
#include "instruction.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

using AscendC::RoundMode;

constexpr const char *MODE_NAMES[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};

float Integral(float value, RoundMode mode)
{
    switch (mode) {
        case RoundMode::CAST_FLOOR:
            return std::floor(value);
        case RoundMode::CAST_CEIL:
            return std::ceil(value);
        case RoundMode::CAST_ROUND:
            return std::round(value);
        case RoundMode::CAST_TRUNC:
            return std::trunc(value);
        default:
            return std::nearbyint(value);
    }
}

int64_t ToInt64(float integral)
{
    if (std::isnan(integral)) {
        return 0;
    }
    if (std::fabs(integral) >= 0x1p63f) {
        return integral > 0 ? INT64_MAX : INT64_MIN;
    }
    return static_cast<int64_t>(integral);
}

int64_t Saturate(int64_t value, DType type)
{
    if (type == DType::U8) {
        return std::clamp<int64_t>(value, 0, UINT8_MAX);
    }
    const int64_t largest = INT64_MAX >> (64 - 8 * SizeOf(type));
    return std::clamp(value, -largest - 1, largest);
}

// The destination's bits.
int64_t ConvertReal(float value, DType from, DType to, RoundMode mode)
{
    if (!IsReal(to)) {
        return Saturate(ToInt64(Integral(value, mode)), to);
    }
    // From float to float rounds to an integral value, and gives no -0.
    return RoundReal(from == to ? Integral(value, mode) + 0.0f : value, to, mode);
}

int64_t ConvertWhole(const Core &core, int64_t value, DType from, DType to, RoundMode mode)
{
    if (from == DType::I32 && to == DType::F16) {
        if (!core.deqScale) {
            Refuse("Cast: int32_t to half needs SetDeqScale, and then PipeBarrier<PIPE_V>, before it");
        }
        if (IsAscend950()) { // its routine goes through float
            return RoundReal(static_cast<float>(value) * *core.deqScale, to, RoundMode::CAST_RINT);
        }
        // The product has at most 42 bits, so it is exact and is rounded once.
        return RoundReal(static_cast<double>(value) * *core.deqScale, to, RoundMode::CAST_RINT);
    }
    return IsReal(to) ? RoundWhole(value, to, mode) : Saturate(value, to);
}

void CheckCast(const Core &core, DType to, DType from, RoundMode mode)
{
    const CastModes listed = ModesOfCast(to, from);
    const unsigned modes = IsAscend950() ? listed.on3510 : listed.on2201;
    if (modes == 0) {
        Refuse("Cast: %s has no cast from %s to %s", ThisChip().name, NameOf(from), NameOf(to));
    }
    const auto number = static_cast<unsigned>(mode);
    const bool named = mode <= RoundMode::CAST_ODD;
    if (!named || (modes >> number & 1) == 0) {
        Refuse("Cast: %s to %s does not take CAST_%s", NameOf(from), NameOf(to), named ? MODE_NAMES[number] : "?");
    }
    // A TPipe resets every other bit of CTRL, and keeps this one as an earlier kernel left it.
    if (IsFp8(to) && !core.hasOverflowMode) {
        Refuse("Cast: whether float to %s saturates is unknown without SetCtrlSpr<48, 48>(1) before it", NameOf(to));
    }
}

} // namespace

void Convert(Strided dst, Strided src, RoundMode mode, Extent extent)
{
    const DType to = dst.type;
    const DType from = src.type;
    Core &core = Core::Current();
    CheckCast(core, to, from, mode);
    Instruction instruction("Cast", extent, std::max(SizeOf(to), SizeOf(from)));
    if (!instruction.HasWork()) {
        return;
    }
    const UbOperand out = instruction.Write(dst);
    const UbOperand in = instruction.Read("src", src);
    if (from == DType::I32 && to == DType::F16) {
        core.Touch(OfRegister("Cast", PIPE_V, Use::READ, Register::DEQ_SCALE));
    }
    instruction.IssueRuns([=, &core](Run run) {
        uint8_t *result = out.At(run);
        const uint8_t *element = in.At(run);
        for (size_t i = 0; i < run.count; ++i, result += out.size, element += in.size) {
            const int64_t bits = IsReal(from) ? ConvertReal(LoadReal(from, element), from, to, mode)
                                              : ConvertWhole(core, LoadWhole(from, element), from, to, mode);
            StoreWhole(to, result, bits);
        }
    });
}

void SetCastScale(half scale)
{
    Core &core = Core::Current();
    core.Touch(OfRegister("SetDeqScale", PIPE_V, Use::WRITE, Register::DEQ_SCALE));
    core.Issue(PIPE_V, [scale, &core] { core.deqScale = static_cast<float>(scale); });
}

void SetOverflowMode(int64_t value)
{
    if (value != 1) {
        Refuse("SetCtrlSpr: the CPU build has no saturation mode, so bit 48 must be 1");
    }
    Core::Current().hasOverflowMode = true;
}

} // namespace ascgen_cpu
