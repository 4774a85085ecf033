// Moves between GM and UB, and the atomic mode of stores.
#pragma once

#include "tensor.h"

namespace AscendC {

// blockLen counts bytes. A stride is the gap between bursts: bytes on the GM side, 32-byte blocks on the UB side.
struct DataCopyExtParams {
    DataCopyExtParams() {}
    DataCopyExtParams(const uint16_t count, const uint32_t len, const uint32_t srcGap, const uint32_t dstGap,
        const uint32_t reserved)
        : blockCount(count), blockLen(len), srcStride(srcGap), dstStride(dstGap), rsv(reserved)
    {
    }

    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    uint32_t srcStride = 0;
    uint32_t dstStride = 0;
    uint32_t rsv = 0;
};

template <typename T> struct DataCopyPadExtParams {
    DataCopyPadExtParams() {}
    DataCopyPadExtParams(const bool pad, const uint8_t left, const uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value)
    {
    }

    bool isPad = false;
    uint8_t leftPadding = 0;
    uint8_t rightPadding = 0;
    T paddingValue{};
};

void SetAtomicNone();

} // namespace AscendC

namespace ascgen_cpu {

using Padding = AscendC::DataCopyPadExtParams<Scalar>;

void LoadBlocks(LocalSpan dst, const void *src, uint32_t count, size_t size);
void StoreBlocks(void *dst, LocalSpan src, uint32_t count, size_t size);
void MoveBlocks(LocalSpan dst, LocalSpan src, uint32_t count, size_t size);
void LoadBursts(LocalSpan dst, const void *src, const AscendC::DataCopyExtParams &params, const Padding &pad,
    size_t size);
void StoreBursts(void *dst, LocalSpan src, const AscendC::DataCopyExtParams &params, size_t size);
void AddOnStore(DType type);

// While this lives, the core's loads are polls: they may meet an earlier write. An NPU has no counterpart.
class Polling {
public:
    Polling();
    ~Polling();
    Polling(const Polling &) = delete;
    Polling &operator=(const Polling &) = delete;
};

template <typename T> constexpr size_t MovedSize()
{
    static_assert(DTYPE<T> != DType::OTHER, "a copy takes 8- to 64-bit integers, and floats of 8 to 32 bits");
    return sizeof(T);
}

} // namespace ascgen_cpu

namespace AscendC {

// The count forms round the length down to 32 bytes without a word, as the device does.
template <typename T> void DataCopy(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const uint32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    LoadBlocks(Access::Span(dst), src.GetPhyAddr(), count, MovedSize<T>());
}

template <typename T> void DataCopy(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    StoreBlocks(dst.GetPhyAddr(0), Access::Span(src), count, MovedSize<T>());
}

template <typename T> void DataCopy(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t count,
    ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    MoveBlocks(Access::Span(dst), Access::Span(src), count, MovedSize<T>());
}

template <typename T>
void DataCopyPad(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const DataCopyExtParams &params,
    const DataCopyPadExtParams<T> &pad, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    const Padding erased(pad.isPad, pad.leftPadding, pad.rightPadding, Erase(pad.paddingValue));
    LoadBursts(Access::Span(dst), src.GetPhyAddr(), params, erased, MovedSize<T>());
}

template <typename T>
void DataCopyPad(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const DataCopyExtParams &params, ASCGEN_SITE)
{
    using namespace ascgen_cpu;
    BeginCall(site);
    StoreBursts(dst.GetPhyAddr(0), Access::Span(src), params, MovedSize<T>());
}

template <typename T> void SetAtomicAdd()
{
    static_assert(ascgen_cpu::IS_ONE_OF<T, int8_t, int16_t, int32_t, half, bfloat16_t, float>,
        "SetAtomicAdd takes int8_t, int16_t, int32_t, half, bfloat16_t or float");
    ascgen_cpu::AddOnStore(ascgen_cpu::DTYPE<T>);
}

} // namespace AscendC
