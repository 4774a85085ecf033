// From GM into L1, and from there into L0A and L0B.
#include <cinttypes>
#include <cstring>
#include <set>

#include "ascgen_cpu/cube.h"
#include "failure.h"
#include "fractals.h"
#include "gm_access.h"
#include "granules.h"
#include "instruction.h"
#include "memory.h"

namespace ascgen_cpu {
namespace {

constexpr int64_t MOST_NZ_ROWS = 16384;

void RequireStride(const char *field, int64_t value, int64_t most)
{
    if (value < 1 || value > most) {
        Refuse("DataCopy: %s is %" PRId64 ", outside 1 to %" PRId64, field, value, most);
    }
}

// Both instructions of MTE1 move squares of 1 or 2 fractals. All here counts fractals.
struct Squares {
    uint64_t count;
    uint64_t fractals; // in each
    uint64_t firstSource;
    uint64_t sourceStep;
    uint64_t step;        // between the destinations of two squares
    uint64_t fractalStep; // and of the fractals of one
    bool transposes;
};

// A square has as many rows of 32 bytes as a row has elements.
void TransposeSquare(uint8_t *const *dst, const uint8_t *src, size_t size)
{
    const uint64_t side = BLOCK_BYTES / size;
    for (uint64_t row = 0; row < side; ++row) {
        uint8_t *out = dst[row / FRACTAL_ROWS] + row % FRACTAL_ROWS * BLOCK_BYTES;
        for (uint64_t column = 0; column < side; ++column) {
            for (size_t byte = 0; byte < size; ++byte) {
                out[column * size + byte] = src[column * BLOCK_BYTES + row * size + byte];
            }
        }
    }
}

void MoveToL0(const char *name, LocalSpan dst, LocalSpan src, const Squares &squares, size_t size)
{
    Core &core = Core::Current();
    core.RequirePipe(name, PIPE_MTE1);
    core.Locate(name, "src", src, 0, BLOCK_BYTES, Space::L1);
    core.Locate(name, "dst", dst, 0, FRACTAL_BYTES, dst.space == Space::L0B ? Space::L0B : Space::L0A);
    std::vector<const uint8_t *> sources;
    std::vector<uint8_t *> targets;
    std::set<uint64_t> written;
    for (uint64_t square = 0; square < squares.count; ++square) {
        const uint64_t from = (squares.firstSource + square * squares.sourceStep) * FRACTAL_BYTES;
        sources.push_back(UsePiece(core, name, "src", PIPE_MTE1, Use::READ, src, from,
            squares.fractals * FRACTAL_BYTES));
        for (uint64_t part = 0; part < squares.fractals; ++part) {
            const uint64_t to = square * squares.step + part * squares.fractalStep;
            if (!written.insert(to).second) {
                Refuse("%s: fractal %" PRIu64 " of dst is written twice", name, to);
            }
            targets.push_back(UsePiece(core, name, "dst", PIPE_MTE1, Use::WRITE, dst, to * FRACTAL_BYTES,
                FRACTAL_BYTES));
        }
    }
    core.Issue(PIPE_MTE1, [=] {
        for (uint64_t square = 0; square < squares.count; ++square) {
            if (squares.transposes) {
                TransposeSquare(&targets[square * squares.fractals], sources[square], size);
            } else {
                std::memcpy(targets[square], sources[square], FRACTAL_BYTES);
            }
        }
    });
}

} // namespace

void LoadAsFractals(LocalSpan dst, const void *src, const AscendC::Nd2NzParams &params, size_t size)
{
    const char *name = "DataCopy";
    Core &core = Core::Current();
    uint8_t *l1 = core.Locate(name, "dst", dst, 0, BLOCK_BYTES, Space::L1);
    RequireField(name, "ndNum", params.ndNum, 1);
    RequireField(name, "nValue", params.nValue, MOST_NZ_ROWS);
    RequireStride("srcDValue", params.srcDValue, UINT16_MAX);
    RequireStride("dstNzC0Stride", params.dstNzC0Stride, MOST_NZ_ROWS);
    RequireStride("dstNzNStride", params.dstNzNStride, 1);
    const uint64_t rows = params.ndNum * params.nValue;
    const uint64_t length = params.dValue * size;
    const uint64_t pitch = params.srcDValue * size;
    const uint64_t blockPitch = params.dstNzC0Stride * BLOCK_BYTES;
    if (rows == 0 || length == 0) {
        return;
    }
    RequireGm(name, "src", src, (rows - 1) * pitch + length);
    if (IsOnPeer(src)) {
        Refuse("DataCopy: a cube core is not known to reach a peer, and src is %s", DescribeGm(src).c_str());
    }
    TouchRows(core, name, PIPE_MTE2, Use::READ, src, rows, length, pitch);
    const uint64_t blocks = RoundUp(length, BLOCK_BYTES) / BLOCK_BYTES;
    for (uint64_t block = 0; block < blocks; ++block) {
        UsePiece(core, name, "dst", PIPE_MTE2, Use::WRITE, dst, block * blockPitch, rows * BLOCK_BYTES);
    }
    GranuleLocks &locks = LocksOf(src);
    core.Issue(PIPE_MTE2, [=, &locks] {
        std::vector<uint8_t> padded(blocks * BLOCK_BYTES);
        for (uint64_t row = 0; row < rows; ++row) {
            const uint8_t *gm = static_cast<const uint8_t *>(src) + row * pitch;
            locks.Copy(gm, padded.data(), gm, length);
            for (uint64_t block = 0; block < blocks; ++block) {
                std::memcpy(l1 + block * blockPitch + row * BLOCK_BYTES, &padded[block * BLOCK_BYTES], BLOCK_BYTES);
            }
        }
    });
}

void MoveFractals(LocalSpan dst, LocalSpan src, const AscendC::LoadData2DParams &params, size_t size)
{
    const char *name = "LoadData";
    RequireField(name, "sid", params.sid, 0);
    RequireField(name, "addrMode", params.addrMode, 0);
    if (params.ifTranspose && size != 2) {
        Refuse("LoadData: ifTranspose is only for 16-bit types");
    }
    MoveToL0(name, dst, src,
        {params.repeatTimes, 1, params.startIndex, params.srcStride, params.dstGap + 1U, 1, params.ifTranspose}, size);
}

void MoveSquares(LocalSpan dst, LocalSpan src, const AscendC::LoadData2dTransposeParams &params, size_t size)
{
    const char *name = "LoadDataWithTranspose";
    RequireField(name, "addrMode", params.addrMode, 0);
    const uint64_t fractals = BLOCK_BYTES / size / FRACTAL_ROWS;
    MoveToL0(name, dst, src,
        {params.repeatTimes, fractals, params.startIndex * fractals, params.srcStride * fractals, params.dstGap + 1U,
            params.dstFracGap + 1U, true},
        size);
}

} // namespace ascgen_cpu
