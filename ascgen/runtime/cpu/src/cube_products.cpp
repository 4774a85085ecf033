// Mmad, and Fixpipe, which stores its result.
#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "ascgen_cpu/cube.h"
#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "fractals.h"
#include "gm_access.h"
#include "instruction.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

constexpr int64_t LONGEST_SIDE = 4095;
constexpr int64_t MOST_STORED_ROWS = 8192;

// A row of a fractal in L0C.
constexpr uint64_t SUM_COLUMNS = 16;
constexpr uint64_t SUM_BYTES = 4;
constexpr uint64_t SUM_ROW_BYTES = SUM_COLUMNS * SUM_BYTES;

// With at least so many whole fractals in its result, an Mmad is done with each before the next Mmad gets to it.
constexpr uint64_t FRACTALS_IN_ORDER = 10;

// Fixpipe fetches the scales of the columns in such pieces.
constexpr uint64_t SCALE_BURST_BYTES = 128;

constexpr float LARGEST_HALF = 65504.0f;

// Mmad takes no strides. The layouts follow from its sizes.
struct Product {
    uint64_t m;
    uint64_t n;
    uint64_t k;
    DType type;
    uint64_t size = SizeOf(type);
    uint64_t c0 = BLOCK_BYTES / size;
    uint64_t rows = RoundUp(m, FRACTAL_ROWS);
    uint64_t columns = RoundUp(n, SUM_COLUMNS);
    uint64_t depth = RoundUp(k, c0);

    // A single row is read as a vector, and not from fractals.
    uint64_t LeftBytes() const { return m == 1 ? RoundUp(k * size, FRACTAL_BYTES) : rows * depth * size; }

    uint64_t Left(uint64_t i, uint64_t p) const
    {
        return m == 1
            ? p
            : i / FRACTAL_ROWS * FRACTAL_ROWS * depth + (p / c0 * FRACTAL_ROWS + i % FRACTAL_ROWS) * c0 + p % c0;
    }

    uint64_t Right(uint64_t p, uint64_t j) const { return (p / c0 * columns + j) * c0 + p % c0; }
};

// Integers are summed as unsigned, so that they wrap.
template <typename Sum> Sum Widened(DType type, const uint8_t *element)
{
    return IsReal(type) ? static_cast<Sum>(LoadReal(type, element)) : static_cast<Sum>(LoadWhole(type, element));
}

template <typename Sum> void Multiply(uint8_t *c, const uint8_t *a, const uint8_t *b, const Product &product, bool adds)
{
    typedef Sum Row __attribute__((vector_size(SUM_ROW_BYTES)));
    std::vector<Sum> left(product.m * product.k);
    for (uint64_t i = 0; i < product.m; ++i) {
        for (uint64_t p = 0; p < product.k; ++p) {
            left[i * product.k + p] = Widened<Sum>(product.type, a + product.Left(i, p) * product.size);
        }
    }
    std::vector<Sum> right(product.k * SUM_COLUMNS);
    for (uint64_t first = 0; first < product.n; first += SUM_COLUMNS) {
        for (uint64_t at = 0; at < right.size(); ++at) {
            const uint64_t element = product.Right(at / SUM_COLUMNS, first + at % SUM_COLUMNS);
            right[at] = Widened<Sum>(product.type, b + element * product.size);
        }
        uint8_t *block = c + first * product.rows * SUM_BYTES;
        const uint64_t width = std::min(SUM_COLUMNS, product.n - first) * SUM_BYTES;
        for (uint64_t i = 0; i < product.m; ++i) {
            Row sums = {};
            std::memcpy(&sums, block + i * SUM_ROW_BYTES, adds ? width : 0);
            for (uint64_t p = 0; p < product.k; ++p) {
                Row terms;
                std::memcpy(&terms, &right[p * SUM_COLUMNS], sizeof(terms));
                sums += terms * left[i * product.k + p];
            }
            std::memset(block + i * SUM_ROW_BYTES, POISON, SUM_ROW_BYTES);
            std::memcpy(block + i * SUM_ROW_BYTES, &sums, width);
        }
        std::memset(block + product.m * SUM_ROW_BYTES, POISON, (product.rows - product.m) * SUM_ROW_BYTES);
    }
}

// The hardware does not derive the mode from the types.
void RequireMode(DType to, DType from, QuantMode_t mode)
{
    const bool kept = mode == NoQuant && to == from && (from == DType::F32 || from == DType::I32);
    const bool rounded = from == DType::F32 &&
        ((mode == F322F16 && to == DType::F16) || (mode == F322BF16 && to == DType::BF16));
    const bool scaled = (mode == DEQF16 || mode == VDEQF16) && from == DType::I32 && to == DType::F16;
    if (!kept && !rounded && !scaled) {
        Refuse("Fixpipe: this quantPre does not turn %s into %s", NameOf(from), NameOf(to));
    }
}

// The low half of the word is a float, of which the hardware ignores the last 13 bits.
float ScaleOf(uint64_t word)
{
    const uint32_t bits = static_cast<uint32_t>(word) >> 13 << 13;
    float scale = 0;
    std::memcpy(&scale, &bits, sizeof(scale));
    if (word >> 32 != 0) {
        Refuse("Fixpipe: a scale has a shift or an offset, which the CPU build does not have");
    }
    return scale;
}

void Convert(uint8_t *dst, DType to, const uint8_t *sum, QuantMode_t mode, uint64_t scale)
{
    if (mode == NoQuant) {
        std::memcpy(dst, sum, SUM_BYTES);
    } else if (mode == DEQF16 || mode == VDEQF16) {
        const float value = static_cast<float>(LoadWhole(DType::I32, sum)) * ScaleOf(scale);
        StoreReal(to, dst, std::clamp(value, -LARGEST_HALF, LARGEST_HALF));
    } else {
        StoreReal(to, dst, LoadReal(DType::F32, sum));
    }
}

} // namespace

void MultiplyFractals(LocalSpan c, LocalSpan a, LocalSpan b, const AscendC::MmadParams &params, DType type)
{
    const char *name = "Mmad";
    Core &core = Core::Current();
    core.RequirePipe(name, PIPE_M);
    RequireField(name, "m", params.m, LONGEST_SIDE);
    RequireField(name, "n", params.n, LONGEST_SIDE);
    RequireField(name, "k", params.k, LONGEST_SIDE);
    RequireField(name, "unitFlag", params.unitFlag, 0);
    RequireField(name, "cmatrixSource", params.cmatrixSource, 0);
    if (params.m == 0 || params.n == 0 || params.k == 0) {
        return;
    }
    const Product product{params.m, params.n, params.k, type};
    core.Locate(name, "fm", a, 0, FRACTAL_BYTES, Space::L0A);
    core.Locate(name, "filter", b, 0, FRACTAL_BYTES, Space::L0B);
    core.Locate(name, "dst", c, 0, FRACTAL_ROWS * SUM_ROW_BYTES, Space::L0C);
    const uint8_t *left = UsePiece(core, name, "fm", PIPE_M, Use::READ, a, 0, product.LeftBytes());
    const uint8_t *right = UsePiece(core, name, "filter", PIPE_M, Use::READ, b, 0,
        product.depth * product.columns * product.size);
    uint8_t *sums = UsePiece(core, name, "dst", PIPE_M, Use::WRITE, c, 0, product.rows * product.columns * SUM_BYTES);
    const auto multiply = IsReal(type) ? Multiply<float> : Multiply<uint32_t>;
    core.Issue(PIPE_M, [=] { multiply(sums, left, right, product, !params.cmatrixInitVal); });
    if (product.m / FRACTAL_ROWS * (product.n / SUM_COLUMNS) >= FRACTALS_IN_ORDER) {
        OrderPipe(PIPE_M);
    }
}

void StoreFractals(void *dst, DType to, LocalSpan src, DType from, const LocalSpan *scales,
    const AscendC::FixpipeParamsV220 &params)
{
    const char *name = "Fixpipe";
    Core &core = Core::Current();
    core.RequirePipe(name, PIPE_FIX);
    RequireField(name, "nSize", params.nSize, LONGEST_SIDE);
    RequireField(name, "mSize", params.mSize, MOST_STORED_ROWS);
    RequireField(name, "ndNum", params.ndNum, 1);
    RequireField(name, "unitFlag", params.unitFlag, 0);
    RequireField(name, "reluEn", params.reluEn, 0);
    RequireMode(to, from, params.quantPre);
    if (params.dstStride == 0) {
        Refuse("Fixpipe: dstStride is 0");
    }
    if (core.atomicAdd.value_or(to) != to) {
        Refuse("Fixpipe: dst holds %s, but the atomic mode adds %s", NameOf(to), NameOf(*core.atomicAdd));
    }
    if ((scales != nullptr) != (params.quantPre == VDEQF16)) {
        Refuse("Fixpipe: VDEQF16 takes a tensor of scales, and no other mode does");
    }
    OrderPipe(PIPE_FIX); // as the vendor's library does
    const uint64_t rows = params.ndNum * params.mSize;
    const uint64_t size = SizeOf(to);
    const uint64_t length = params.nSize * size;
    const uint64_t pitch = params.dstStride * size;
    if (rows == 0 || length == 0) {
        return;
    }
    const uint8_t *sums = core.Locate(name, "src", src, 0, SUM_ROW_BYTES, Space::L0C);
    const uint64_t blockPitch = params.srcStride * SUM_ROW_BYTES;
    for (uint64_t block = 0; block * SUM_COLUMNS < params.nSize; ++block) {
        UsePiece(core, name, "src", PIPE_FIX, Use::READ, src, block * blockPitch, rows * SUM_ROW_BYTES);
    }
    const uint8_t *words = nullptr;
    if (scales != nullptr) {
        core.Locate(name, "cbufWorkspace", *scales, 0, BLOCK_BYTES, Space::L1);
        words = UsePiece(core, name, "cbufWorkspace", PIPE_FIX, Use::READ, *scales, 0,
            RoundUp(params.nSize * sizeof(uint64_t), SCALE_BURST_BYTES));
    }
    RequireGm(name, "dst", dst, (rows - 1) * pitch + length);
    if (IsOnPeer(dst)) {
        Refuse("Fixpipe: a cube core is not known to reach a peer, and dst is %s", DescribeGm(dst).c_str());
    }
    const GmWrite write = WriterOf(core, name, dst, length | pitch);
    TouchRows(core, name, PIPE_FIX, core.atomicAdd ? Use::ADD : Use::WRITE, dst, rows, length, pitch);
    core.Issue(PIPE_FIX, [=] {
        std::vector<uint8_t> converted(length);
        for (uint64_t row = 0; row < rows; ++row) {
            for (uint64_t j = 0; j < params.nSize; ++j) {
                const uint64_t at = j / SUM_COLUMNS * blockPitch + row * SUM_ROW_BYTES + j % SUM_COLUMNS * SUM_BYTES;
                const uint64_t scale = words ? LoadWhole(DType::I64, words + j * sizeof(uint64_t)) : params.deqScalar;
                Convert(&converted[j * size], to, sums + at, params.quantPre, scale);
            }
            write(static_cast<uint8_t *>(dst) + row * pitch, converted.data(), length);
        }
    });
}

} // namespace ascgen_cpu
