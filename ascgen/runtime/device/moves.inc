// Pipes and copies

template <HardEvent event>
__aicore__ inline void SetAndWait(int32_t id)
{
    SetFlag<event>(id);
    WaitFlag<event>(id);
}

// One DataCopyPad takes 4095 rows at most. Its gap in GM counts bytes, in 32 bits, and its gap in UB counts blocks.
template <typename T>
struct Bursts {
    int64_t bytes;
    int64_t gmGap;
    int64_t ubGap;
    int64_t most;

    __aicore__ inline Bursts(int64_t length, int64_t rows, int64_t gmStride, int64_t ubStride)
    {
        constexpr int64_t size = sizeof(T);
        bytes = length * size;
        most = rows > 1 && (gmStride - length) * size <= 0xFFFFFFFFLL ? 4095 : 1;
        gmGap = most > 1 ? (gmStride - length) * size : 0;
        ubGap = most > 1 ? (ubStride - length) * size / 32 : 0;
    }

    __aicore__ inline DataCopyExtParams Params(int64_t rowsLeft, int64_t srcGap, int64_t dstGap) const
    {
        return DataCopyExtParams(static_cast<uint16_t>(Min(rowsLeft, most)), static_cast<uint32_t>(bytes),
            static_cast<uint32_t>(srcGap), static_cast<uint32_t>(dstGap), static_cast<uint32_t>(0));
    }
};

// Lengths and strides count elements.
template <typename T>
__aicore__ inline void CopyIn(const LocalTensor<T> &dst, const GlobalTensor<T> &src, int64_t length, int64_t rows = 1,
    int64_t dstStride = 0, int64_t srcStride = 0, const DataCopyPadExtParams<T> &padding = {})
{
    const Bursts<T> bursts(length, rows, srcStride, dstStride);
    for (int64_t row = 0; row < rows && length > 0; row += bursts.most) {
        const DataCopyExtParams params = bursts.Params(rows - row, bursts.gmGap, bursts.ubGap);
        DataCopyPad(dst[row * dstStride], src[row * srcStride], params, padding);
    }
}

// The hardware fills a row's last block with `value` only if it is asked for some padding.
template <typename T>
__aicore__ inline void CopyInPadded(const LocalTensor<T> &dst, const GlobalTensor<T> &src, T value, int64_t length,
    int64_t rows = 1, int64_t dstStride = 0, int64_t srcStride = 0)
{
    constexpr int64_t block = 32 / sizeof(T);
    const uint8_t count = static_cast<uint8_t>((block - length % block) % block);
    CopyIn(dst, src, length, rows, dstStride, srcStride, DataCopyPadExtParams<T>(true, 0, count, value));
}

template <typename T>
__aicore__ inline void CopyOut(const GlobalTensor<T> &dst, const LocalTensor<T> &src, int64_t length, int64_t rows = 1,
    int64_t dstStride = 0, int64_t srcStride = 0)
{
    const Bursts<T> bursts(length, rows, dstStride, srcStride);
    for (int64_t row = 0; row < rows && length > 0; row += bursts.most) {
        const DataCopyExtParams params = bursts.Params(rows - row, bursts.ubGap, bursts.gmGap);
        DataCopyPad(dst[row * dstStride], src[row * srcStride], params);
    }
}

template <typename T>
__aicore__ inline void AddOut(const GlobalTensor<T> &dst, const LocalTensor<T> &src, int64_t length, int64_t rows = 1,
    int64_t dstStride = 0, int64_t srcStride = 0)
{
    SetAtomicAdd<T>();
    CopyOut(dst, src, length, rows, dstStride, srcStride);
    SetAtomicNone();
}

// DataCopy moves whole blocks only. Adding 0 to 16-bit integers moves just the bytes named.
template <typename T>
__aicore__ inline void CopyWithin(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t length)
{
    const int32_t count = static_cast<int32_t>(length * static_cast<int64_t>(sizeof(T)) / 2);
    Adds(ViewAs<int16_t>(dst), ViewAs<int16_t>(src), static_cast<int16_t>(0), count);
}

// This cast multiplies by a register that an earlier kernel may have changed.
__aicore__ inline void CastToHalf(const LocalTensor<half> &dst, const LocalTensor<int32_t> &src, int32_t count)
{
    if (count == 0) {
        return;
    }
    PipeBarrier<PIPE_V>();
    SetDeqScale(static_cast<half>(1.0f));
    PipeBarrier<PIPE_V>();
    Cast(dst, src, RoundMode::CAST_NONE, static_cast<uint32_t>(count));
}
