// The instructions of a cube core. A fractal is 16 rows of 32 bytes, and in L0C 16 rows of 16 elements.
#pragma once

#include "tensor.h"

enum QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16 };

namespace AscendC {

// The strides of the source and dstNzMatrixStride count elements. The other two count 32 bytes.
struct Nd2NzParams {
    uint16_t ndNum = 0;
    uint16_t nValue = 0;
    uint16_t dValue = 0;
    uint16_t srcNdMatrixStride = 0;
    uint16_t srcDValue = 0;
    uint16_t dstNzC0Stride = 0;
    uint16_t dstNzNStride = 0;
    uint16_t dstNzMatrixStride = 0;
};

// All count fractals.
struct LoadData2DParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0;
    uint8_t sid = 0;
    uint16_t dstGap = 0;
    bool ifTranspose = false;
    uint8_t addrMode = 0;
};

// The source is counted in squares, and the destination in fractals.
struct LoadData2dTransposeParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0;
    uint16_t dstGap = 0;
    uint16_t dstFracGap = 0;
    uint8_t addrMode = 0;
};

struct MmadParams {
    uint16_t m = 0;
    uint16_t n = 0;
    uint16_t k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixSource = false;
    bool cmatrixInitVal = true;
};

// srcStride counts the rows of a block of 16 columns, and dstStride the elements between rows.
struct FixpipeParamsV220 {
    uint16_t nSize = 0;
    uint16_t mSize = 0;
    uint16_t srcStride = 0;
    uint32_t dstStride = 0;
    bool reluEn = false;
    QuantMode_t quantPre = QuantMode_t::NoQuant;
    uint64_t deqScalar = 0;
    uint16_t ndNum = 1;
    uint16_t srcNdStride = 0;
    uint16_t dstNdStride = 0;
    uint8_t unitFlag = 0;
};

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };

struct FixpipeConfig {
    CO2Layout format;
};

inline constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};

} // namespace AscendC

namespace ascgen_cpu {

void LoadAsFractals(LocalSpan dst, const void *src, const AscendC::Nd2NzParams &params, size_t size);
void MoveFractals(LocalSpan dst, LocalSpan src, const AscendC::LoadData2DParams &params, size_t size);
void MoveSquares(LocalSpan dst, LocalSpan src, const AscendC::LoadData2dTransposeParams &params, size_t size);
void MultiplyFractals(LocalSpan c, LocalSpan a, LocalSpan b, const AscendC::MmadParams &params, DType type);
void StoreFractals(void *dst, DType to, LocalSpan src, DType from, const LocalSpan *scales,
    const AscendC::FixpipeParamsV220 &params);

template <typename T> constexpr size_t OperandSize()
{
    static_assert(IS_ONE_OF<T, int8_t, half, bfloat16_t>, "the CPU build's cube takes int8_t, half or bfloat16_t");
    return sizeof(T);
}

} // namespace ascgen_cpu

namespace AscendC {

template <typename T>
void DataCopy(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const Nd2NzParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    static_assert(sizeof(T) <= 4, "a copy from ND to NZ takes 8-, 16- and 32-bit types");
    BeginCall(site);
    LoadAsFractals(Access::Span(dst), src.GetPhyAddr(), params, sizeof(T));
}

template <typename T>
void LoadData(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LoadData2DParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    MoveFractals(Access::Span(dst), Access::Span(src), params, OperandSize<T>());
}

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T> &dst, const LocalTensor<T> &src,
    const LoadData2dTransposeParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    MoveSquares(Access::Span(dst), Access::Span(src), params, OperandSize<T>());
}

template <typename T, typename U>
void Mmad(const LocalTensor<T> &dst, const LocalTensor<U> &fm, const LocalTensor<U> &filter, const MmadParams &params,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    static_assert(std::is_same_v<T, std::conditional_t<OperandSize<U>() == 1, int32_t, float>>,
        "Mmad sums int8_t in int32_t, and the other types in float");
    BeginCall(site);
    MultiplyFractals(Access::Span(dst), Access::Span(fm), Access::Span(filter), params, DTYPE<U>);
}

template <typename T, typename U, const FixpipeConfig &config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T> &dst, const LocalTensor<U> &src, const FixpipeParamsV220 &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    static_assert(config.format == CO2Layout::ROW_MAJOR, "the CPU build's Fixpipe stores only rows");
    BeginCall(site);
    StoreFractals(dst.GetPhyAddr(0), DTYPE<T>, Access::Span(src), DTYPE<U>, nullptr, params);
}

// With a word like deqScalar for each column, in L1.
template <typename T, typename U, const FixpipeConfig &config = CFG_ROW_MAJOR>
void Fixpipe(const GlobalTensor<T> &dst, const LocalTensor<U> &src, const LocalTensor<uint64_t> &cbufWorkspace,
    const FixpipeParamsV220 &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    static_assert(config.format == CO2Layout::ROW_MAJOR, "the CPU build's Fixpipe stores only rows");
    BeginCall(site);
    const LocalSpan scales = Access::Span(cbufWorkspace);
    StoreFractals(dst.GetPhyAddr(0), DTYPE<T>, Access::Span(src), DTYPE<U>, &scales, params);
}

} // namespace AscendC
