// Compare skips what does not fill 256 bytes, so a ragged end is padded in scratch. A piece of the mask has to
// start on 32 bytes, which makes that end up to 255 elements long. b is a tensor or a scalar.
template <typename T, typename B>
__aicore__ inline void CompareInto(const LocalTensor<uint8_t> &mask, const LocalTensor<T> &a, const B &b, CMPMODE mode,
    int64_t count)
{
    constexpr int64_t lanes = 256 / sizeof(T);
    constexpr int32_t piece = 256;
    const int64_t whole = count % lanes == 0 ? count : count / piece * piece;
    if (whole > 0) {
        CompareWhole(mask, a, b, mode, whole);
    }
    if (whole < count) {
        const LocalTensor<T> left = Work<T>();
        const LocalTensor<T> right = left[piece];
        constexpr int32_t halves = piece * sizeof(T) / 2;
        // These bits are NaN in both float types, and differ from 0, so the padding's bits come out clear.
        PipeBarrier<PIPE_V>();
        Duplicate(ViewAs<int16_t>(left), static_cast<int16_t>(0x7FFF), halves);
        Duplicate(ViewAs<int16_t>(right), static_cast<int16_t>(0), halves);
        PipeBarrier<PIPE_V>();
        TakeEnd(left, a, whole, count);
        TakeEnd(right, b, whole, count);
        PipeBarrier<PIPE_V>();
        CompareWhole(mask[whole / 8], left, right, mode, RoundUp(count - whole, lanes));
    }
}

template <typename T>
__aicore__ inline void SelectInto(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &mask, const LocalTensor<T> &a,
    const LocalTensor<T> &b, int64_t count)
{
    if (count > 0) {
        Select(dst, mask, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, static_cast<uint32_t>(count));
    }
}

template <typename T>
__aicore__ inline void SelectInto(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &mask, const LocalTensor<T> &a,
    T b, int64_t count)
{
    if (count > 0) {
        Select(dst, mask, a, b, SELMODE::VSEL_TENSOR_SCALAR_MODE, static_cast<uint32_t>(count));
    }
}

// Gather takes offsets in bytes, and counts its repeats in 8 bits. A piece that fits the scratch has fewer.
template <typename T>
__aicore__ inline void GatherAt(const LocalTensor<T> &dst, const LocalTensor<T> &src,
    const LocalTensor<int32_t> &indices, int64_t count)
{
    constexpr int64_t piece = WORK_BYTES / sizeof(int32_t);
    for (int64_t done = 0; done < count; done += piece) {
        const int32_t length = static_cast<int32_t>(Min(count - done, piece));
        PipeBarrier<PIPE_V>();
        Muls(Work<int32_t>(), indices[done], static_cast<int32_t>(sizeof(T)), length);
        PipeBarrier<PIPE_V>();
        Gather(dst[done], src, Work<uint32_t>(), static_cast<uint32_t>(0), static_cast<uint32_t>(length));
    }
}

// One repeat of `count` elements, whose pattern has to be as wide as they are.
template <typename T>
__aicore__ inline int64_t GatherWhere(const LocalTensor<T> &dst, const LocalTensor<T> &src,
    const LocalTensor<uint8_t> &mask, int64_t count)
{
    if (count > 0) {
        uint64_t tooEarly = 0; // the library reads the count without waiting for V
        const GatherMaskParams once(1, 1, 0, 0);
        if constexpr (sizeof(T) == 2) {
            GatherMask(dst, src, ViewAs<uint16_t>(mask), true, static_cast<uint32_t>(count), once, tooEarly);
        } else {
            GatherMask(dst, src, ViewAs<uint32_t>(mask), true, static_cast<uint32_t>(count), once, tooEarly);
        }
    }
    SetAndWait<HardEvent::V_S>(0);
    const int64_t kept = count > 0 ? GetGatherMaskRemainCount() : 0;
    SetAndWait<HardEvent::S_V>(0);
    return kept;
}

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
