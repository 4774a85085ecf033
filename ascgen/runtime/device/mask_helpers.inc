template <typename T>
__aicore__ inline void CompareWhole(const LocalTensor<uint8_t> &mask, const LocalTensor<T> &a, const LocalTensor<T> &b,
    CMPMODE mode, int64_t count)
{
    Compare(mask, a, b, mode, static_cast<uint32_t>(count));
}

template <typename T>
__aicore__ inline void CompareWhole(const LocalTensor<uint8_t> &mask, const LocalTensor<T> &a, T b, CMPMODE mode,
    int64_t count)
{
    CompareScalar(mask, a, b, mode, static_cast<uint32_t>(count));
}

template <typename T>
__aicore__ inline void TakeEnd(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t start, int64_t stop)
{
    CopyWithin(dst, src[start], stop - start);
}

template <typename T>
__aicore__ inline void TakeEnd(const LocalTensor<T> &dst, T value, int64_t start, int64_t stop)
{
    Duplicate(dst, value, static_cast<int32_t>(stop - start));
}
