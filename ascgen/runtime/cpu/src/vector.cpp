// Element-wise instructions.
#include "ascgen_cpu/vector.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "chips.h"
#include "failure.h"
#include "instruction.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

constexpr int64_t MAX_COPY_STRIDE = 4095;

// The subnormal numbers that an instruction takes for 0.
enum class Flushing {
    NONE,
    ALL, // among its operands and its results
    // With their option, Sqrt and Ln scale up the operands that are below the largest subnormal, and so miss that one.
    LARGEST,
};

Flushing FlushingOf(const char *name, const Formula &formula, bool keeps)
{
    if (!IsAscend950()) {
        if (keeps) {
            Refuse("%s: only the Ascend 950 has an option for subnormals", name);
        }
        return Flushing::NONE;
    }
    const bool scales = &formula == &formula::Sqrt || &formula == &formula::Ln;
    if (keeps) {
        return scales ? Flushing::LARGEST : Flushing::NONE;
    }
    const Formula *const others[] = {&formula::Exp, &formula::Rsqrt, &formula::Reciprocal, &formula::Div};
    return scales || std::count(std::begin(others), std::end(others), &formula) != 0 ? Flushing::ALL : Flushing::NONE;
}

float Flushed(Flushing flush, DType type, float value)
{
    const float largest = type == DType::F16 ? 0x3FFp-24f : 0x7FFFFFp-149f;
    const bool isLost = flush == Flushing::ALL ? std::fabs(value) <= largest : value == largest;
    return isLost ? std::copysign(0.0f, value) : value;
}

// `bStep` is zero for a scalar.
void Apply(const Formula &formula, Flushing flush, DType type, uint8_t *dst, const uint8_t *a, const uint8_t *b,
    size_t bStep, size_t count)
{
    const size_t size = SizeOf(type);
    for (size_t i = 0; i < count; ++i, dst += size, a += size, b += bStep) {
        if (flush != Flushing::NONE) {
            const float first = Flushed(flush, type, LoadReal(type, a));
            StoreReal(type, dst, formula.real(first, Flushed(flush, type, LoadReal(type, b))));
            StoreReal(type, dst, Flushed(flush, type, LoadReal(type, dst)));
        } else if (IsReal(type)) {
            StoreReal(type, dst, formula.real(LoadReal(type, a), LoadReal(type, b)));
        } else {
            StoreWhole(type, dst, formula.whole(LoadWhole(type, a), LoadWhole(type, b)));
        }
    }
}

// The manual's one exception to the rule that no repeat reads what an earlier one wrote.
bool Accumulates(const Formula &formula, Strided dst, Strided b, Extent extent)
{
    const Formula *const allowed[] = {&formula::Add, &formula::Sub, &formula::Mul, &formula::Max, &formula::Min};
    return std::count(std::begin(allowed), std::end(allowed), &formula) != 0 && dst.type != DType::I16 &&
        !extent.counted && (dst.repeatStride == 0 || b.repeatStride == 0);
}

// Adds a * b to the element, and rounds once. For halves, a double has all the bits that can decide a tie.
void StoreFused(DType type, uint8_t *sum, float a, float b)
{
    if (type == DType::F32) {
        StoreReal(type, sum, std::fma(a, b, LoadReal(type, sum)));
    } else {
        const double exact = static_cast<double>(a) * b + LoadReal(type, sum);
        StoreWhole(DType::U16, sum, RoundReal(exact, type, AscendC::RoundMode::CAST_RINT));
    }
}

void Spread(uint8_t *dst, const uint8_t *element, size_t size, size_t count)
{
    for (size_t i = 0; i < count; ++i) {
        std::memcpy(dst + i * size, element, size);
    }
}

} // namespace

namespace formula {

// No integer operand is wider than 32 bits, so none of these overflows.
const Formula Add{[](float a, float b) { return a + b; }, [](int64_t a, int64_t b) { return a + b; }};
const Formula Sub{[](float a, float b) { return a - b; }, [](int64_t a, int64_t b) { return a - b; }};
const Formula Mul{[](float a, float b) { return a * b; }, [](int64_t a, int64_t b) { return a * b; }};
const Formula Div{[](float a, float b) { return a / b; }, nullptr};
const Formula Max{Larger, [](int64_t a, int64_t b) { return std::max(a, b); }};
const Formula Min{Smaller, [](int64_t a, int64_t b) { return std::min(a, b); }};
const Formula Abs{[](float a, float) { return std::fabs(a); }, nullptr};
const Formula Exp{[](float a, float) { return static_cast<float>(std::exp(static_cast<double>(a))); }, nullptr};
const Formula Ln{[](float a, float) { return static_cast<float>(std::log(static_cast<double>(a))); }, nullptr};
const Formula Sqrt{[](float a, float) { return std::sqrt(a); }, nullptr};
const Formula Rsqrt{[](float a, float) { return static_cast<float>(1 / std::sqrt(static_cast<double>(a))); }, nullptr};
const Formula Reciprocal{[](float a, float) { return 1 / a; }, nullptr};
const Formula Relu{[](float a, float) { return Larger(a, 0); }, [](int64_t a, int64_t) { return a > 0 ? a : 0; }};
const Formula And{nullptr, [](int64_t a, int64_t b) { return a & b; }};
const Formula Or{nullptr, [](int64_t a, int64_t b) { return a | b; }};
const Formula Not{nullptr, [](int64_t a, int64_t) { return ~a; }};
const Formula ShiftLeft{nullptr, [](int64_t a, int64_t b) { return static_cast<int64_t>(a * (uint64_t{1} << b)); }};
const Formula ShiftRight{nullptr, [](int64_t a, int64_t b) { return a >> b; }};

} // namespace formula

void Map(const char *name, const Formula &formula, Strided dst, Strided a, Strided b, Extent extent, bool keeps)
{
    const size_t size = SizeOf(dst.type);
    const Flushing flush = FlushingOf(name, formula, keeps);
    if (Instruction instruction(name, extent, size); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        const UbOperand first = instruction.Read("src0", a);
        const UbOperand second = instruction.Read("src1", b,
            Accumulates(formula, dst, b, extent) ? Overlap::ACCUMULATES : Overlap::IN_PLACE);
        instruction.IssueRuns([=](Run run) {
            Apply(formula, flush, dst.type, out.At(run), first.At(run), second.At(run), size, run.count);
        });
    }
}

void Map(const char *name, const Formula &formula, Strided dst, Strided a, Scalar b, Extent extent, bool keeps)
{
    const size_t size = SizeOf(dst.type);
    const Flushing flush = FlushingOf(name, formula, keeps);
    if (&formula == &formula::ShiftLeft || &formula == &formula::ShiftRight) {
        RequireField(name, "the shift", LoadWhole(dst.type, b.bytes), 8 * size);
    }
    if (Instruction instruction(name, extent, size); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        const UbOperand in = instruction.Read("src", a);
        instruction.IssueRuns([=](Run run) {
            Apply(formula, flush, dst.type, out.At(run), in.At(run), b.bytes, 0, run.count);
        });
    }
}

// For Atlas A2 and A3, the vendor does not say whether the product is rounded. Here it is, to the type of dst.
// On the Ascend 950 it is not.
void AddScaled(Strided dst, Strided src, Scalar scale, Extent extent)
{
    const DType to = dst.type;
    const DType from = src.type;
    const bool isFused = IsAscend950();
    if (Instruction instruction("Axpy", extent, SizeOf(to)); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        instruction.Read("dst", dst);
        const UbOperand in = instruction.Read("src", src, to == from ? Overlap::IN_PLACE : Overlap::NONE);
        instruction.IssueRuns([=](Run run) {
            uint8_t *sum = out.At(run);
            const uint8_t *element = in.At(run);
            for (size_t i = 0; i < run.count; ++i, sum += out.size, element += in.size) {
                const float a = LoadReal(from, element);
                const float b = LoadReal(from, scale.bytes);
                if (isFused) {
                    StoreFused(to, sum, a, b);
                } else {
                    Scalar product;
                    StoreReal(to, product.bytes, a * b);
                    StoreReal(to, sum, LoadReal(to, sum) + LoadReal(to, product.bytes));
                }
            }
        });
    }
}

void Fill(Strided dst, Scalar value, Extent extent)
{
    if (Instruction instruction("Duplicate", extent, SizeOf(dst.type)); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        instruction.IssueRuns([=](Run run) { Spread(out.At(run), value.bytes, out.size, run.count); });
    }
}

void CopyLanes(Strided dst, Strided src, Extent extent)
{
    RequireField("Copy", "the repeat stride of dst", dst.repeatStride, MAX_COPY_STRIDE);
    RequireField("Copy", "the repeat stride of src", src.repeatStride, MAX_COPY_STRIDE);
    if (Instruction instruction("Copy", extent, SizeOf(dst.type)); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        const UbOperand in = instruction.Read("src", src);
        instruction.IssueRuns([=](Run run) { std::memmove(out.At(run), in.At(run), run.count * out.size); });
    }
}

void FillBlocks(Strided dst, Strided src, uint8_t repeats)
{
    const size_t size = SizeOf(dst.type);
    if (Instruction instruction("Brcb", ByRepeats(REPEAT_BYTES / size, repeats), size); instruction.HasWork()) {
        const UbOperand out = instruction.Write(dst);
        const uint64_t bytes = REPEAT_BLOCKS * size;
        const UbOperand in = instruction.Read("src", src.span, {size, repeats, bytes, bytes, bytes}, Overlap::NONE);
        instruction.Issue([=] {
            const size_t perBlock = BLOCK_BYTES / size;
            for (size_t repeat = 0; repeat < repeats; ++repeat) {
                for (size_t block = 0; block < REPEAT_BLOCKS; ++block) {
                    Spread(out.At(repeat, block * perBlock), in.At(repeat, block), size, perBlock);
                }
            }
        });
    }
}

} // namespace ascgen_cpu
