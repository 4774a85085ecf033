// Element-wise operations and reductions.
#include "ascgen_cpu/vector.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ascgen_cpu/sync.h"
#include "core.h"
#include "failure.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

// Unlike fmax and fmin, these propagate NaN and put -0 below +0.
float Larger(float a, float b)
{
    return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
}

float Smaller(float a, float b)
{
    return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
}

// Whether there is anything to do.
bool HasElements(const char *name, int32_t count)
{
    if (count < 0) {
        Refuse("%s: the count is %d", name, count);
    }
    return count > 0;
}

// `bStep` is zero for a scalar.
void Apply(const Formula &formula, DType type, uint8_t *dst, const uint8_t *a, const uint8_t *b, size_t bStep,
    int32_t count)
{
    const size_t size = SizeOf(type);
    for (int32_t i = 0; i < count; ++i, dst += size, a += size, b += bStep) {
        if (IsReal(type)) {
            StoreReal(type, dst, formula.real(LoadReal(type, a), LoadReal(type, b)));
        } else {
            StoreWhole(type, dst, formula.whole(LoadWhole(type, a), LoadWhole(type, b)));
        }
    }
}

const uint8_t *VectorSource(Core &core, const char *name, const char *role, DType type, UbSpan dst, UbSpan src,
    int32_t count)
{
    const size_t size = SizeOf(type);
    const uint8_t *address = core.Operand(name, role, Use::READ, src, count * size);
    Core::RequireNoShift(name, dst, size, src, size, count);
    return address;
}

// A tree of adjacent pairs inside each repeat, then the repeats in sequence. Every step rounds to the element type.
float Sum(DType type, const uint8_t *src, size_t count)
{
    const auto add = [type](float a, float b) {
        return type == DType::F32 ? a + b : WidenFloat(NarrowFloat(a + b, type), type);
    };
    const size_t size = SizeOf(type);
    const size_t width = REPEAT_BYTES / size;
    float total = 0;
    for (size_t start = 0; start < count; start += width) {
        float sums[REPEAT_BYTES / sizeof(half)] = {};
        for (size_t i = 0; i < std::min(width, count - start); ++i) {
            sums[i] = LoadReal(type, src + (start + i) * size);
        }
        for (size_t pairs = width / 2; pairs > 0; pairs /= 2) {
            for (size_t i = 0; i < pairs; ++i) {
                sums[i] = add(sums[2 * i], sums[2 * i + 1]);
            }
        }
        total = start == 0 ? sums[0] : add(total, sums[0]);
    }
    return total;
}

float Extreme(float (*pick)(float, float), DType type, const uint8_t *src, size_t count)
{
    float best = LoadReal(type, src);
    for (size_t i = 1; i < count; ++i) {
        best = pick(best, LoadReal(type, src + i * SizeOf(type)));
    }
    return best;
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

} // namespace formula

void Map(const char *name, const Formula &formula, DType type, UbSpan dst, UbSpan a, UbSpan b, int32_t count)
{
    Core &core = Core::Current();
    if (HasElements(name, count)) {
        uint8_t *out = core.Operand(name, "dst", Use::WRITE, dst, count * SizeOf(type));
        const uint8_t *first = VectorSource(core, name, "src0", type, dst, a, count);
        const uint8_t *second = VectorSource(core, name, "src1", type, dst, b, count);
        core.Issue(PIPE_V, [=] { Apply(formula, type, out, first, second, SizeOf(type), count); });
    }
}

void Map(const char *name, const Formula &formula, DType type, UbSpan dst, UbSpan a, Scalar b, int32_t count)
{
    Core &core = Core::Current();
    if (HasElements(name, count)) {
        uint8_t *out = core.Operand(name, "dst", Use::WRITE, dst, count * SizeOf(type));
        const uint8_t *first = VectorSource(core, name, "src", type, dst, a, count);
        core.Issue(PIPE_V, [=] { Apply(formula, type, out, first, b.bytes, 0, count); });
    }
}

// The vendor does not say whether the product is rounded. Here it is, to the type of dst.
void AddScaled(DType to, UbSpan dst, DType from, UbSpan src, Scalar scale, int32_t count)
{
    Core &core = Core::Current();
    if (HasElements("Axpy", count)) {
        uint8_t *out = core.Operand("Axpy", "dst", Use::WRITE, dst, count * SizeOf(to));
        const uint8_t *in = core.Operand("Axpy", "src", Use::READ, src, count * SizeOf(from));
        Core::RequireNoShift("Axpy", dst, SizeOf(to), src, SizeOf(from), count);
        core.Issue(PIPE_V, [=] {
            for (int32_t i = 0; i < count; ++i) {
                Scalar product;
                uint8_t *sum = out + i * SizeOf(to);
                StoreReal(to, product.bytes, LoadReal(from, in + i * SizeOf(from)) * LoadReal(from, scale.bytes));
                StoreReal(to, sum, LoadReal(to, sum) + LoadReal(to, product.bytes));
            }
        });
    }
}

void Fill(DType type, UbSpan dst, Scalar value, int32_t count)
{
    Core &core = Core::Current();
    if (HasElements("Duplicate", count)) {
        const size_t size = SizeOf(type);
        uint8_t *out = core.Operand("Duplicate", "dst", Use::WRITE, dst, count * size);
        core.Issue(PIPE_V, [=] {
            for (int32_t i = 0; i < count; ++i) {
                std::memcpy(out + i * size, value.bytes, size);
            }
        });
    }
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
    const uint8_t *in = core.Operand(name, "src", Use::READ, src, bytes);
    uint8_t *scratch = core.Operand(name, "work", Use::WRITE, work, workBytes);

    // The wait for V below runs this before `result` goes out of scope.
    Scalar result{};
    core.Issue(PIPE_V, [=, &result] {
        const auto pick = kind == Reduction::MAX ? Larger : Smaller;
        StoreReal(type, result.bytes, sum ? Sum(type, in, count) : Extreme(pick, type, in, count));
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
