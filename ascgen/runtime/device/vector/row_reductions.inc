// Reductions of each row. Op is AddOp, MaxOp or MinOp. Lengths, strides and pitches count elements.

template <typename Op, typename T>
__aicore__ inline auto ReduceAll(const LocalTensor<T> &src, int64_t length)
{
    PipeBarrier<PIPE_V>();
    ReduceRows<Op>(Result<T>(), src, length);
    return TakeResult<T>();
}

// The strips of a row are folded into one in scratch, and that one is reduced across its lanes.
template <typename Op, typename T>
__aicore__ inline void ReduceRows(const LocalTensor<T> &out, const LocalTensor<T> &src, int64_t length,
    int64_t rows = 1, int64_t stride = 1, int64_t pitch = 0)
{
    constexpr bool isFloat = !std::is_integral<T>::value;
    constexpr int64_t lanes = 256 / sizeof(T);
    if constexpr (isFloat) {
        if (length > 0 && length <= lanes) {
            ReduceLanes<Op>(out, src, length, rows, stride, pitch);
            return;
        }
    }
    int64_t width = 32 / sizeof(T);
    int64_t batch = isFloat ? WORK_BYTES / 32 : WORK_BYTES / 64;
    for (; width < Min(length, lanes); width *= 2) {
        batch /= 2;
    }
    for (int64_t row = 0; row < rows; row += batch) {
        const int64_t count = Min(batch, rows - row);
        PipeBarrier<PIPE_V>();
        FoldStrips<Op>(Tile(Work<T>(), width), Tile(src[row * pitch], pitch), length, count);
        PipeBarrier<PIPE_V>();
        if constexpr (isFloat) {
            ReduceLanes<Op>(out[row * stride], Work<T>(), width, count, stride, width);
        } else {
            ReduceIntegers<Op>(out[row * stride], width, count, stride);
        }
    }
}

// A strip is as wide as a row of `folded`. The strips are taken from left to right.
template <typename Op, typename T>
__aicore__ inline void FoldStrips(const TileOf<T> &folded, const TileOf<T> &src, int64_t length, int64_t rows)
{
    const int64_t width = folded.pitch;
    const int64_t strips = length < width ? 0 : length < 2 * width ? 1 : length / (256 / sizeof(T));
    if (strips == 0) {
        Duplicate(folded.start, Neutral<Op, T>(), static_cast<int32_t>(rows * width));
        PipeBarrier<PIPE_V>();
    }
    if (strips > 1) {
        Cover<Op>(rows, width, folded, Tile(src.start[width], src.pitch), src);
    } else {
        CopyRows(rows, Min(length, width), folded, src);
    }
    if (4 * (strips - 2) <= rows || std::is_same<T, int16_t>::value) {
        for (int64_t strip = 2; strip < strips; ++strip) {
            PipeBarrier<PIPE_V>();
            Cover<Op>(rows, width, folded, Tile(src.start[strip * width], src.pitch), folded);
        }
    } else {
        // A repeat may read what the last one wrote, if that is its second source and has a stride of 0.
        // The vendor allows that for f16, f32 and i32.
        for (int64_t strip = 2; strip < strips; strip += MOST_IN_FIELD) {
            const uint8_t repeats = static_cast<uint8_t>(Min(strips - strip, MOST_IN_FIELD));
            PipeBarrier<PIPE_V>();
            for (int64_t row = 0; row < rows; ++row) {
                Op::Issue(StartOf(folded, row), StartOf(src, row)[strip * width], StartOf(folded, row),
                    static_cast<uint64_t>(width), repeats, BinaryRepeatParams(1, 1, 1, 0, 8, 0));
            }
        }
    }
    if (strips > 0 && strips * width < length) {
        PipeBarrier<PIPE_V>();
        Cover<Op>(rows, length - strips * width, folded, Tile(src.start[strips * width], src.pitch), folded);
    }
}

template <typename Op, typename T>
__aicore__ static inline T Neutral()
{
    constexpr bool isMax = std::is_same<Op, MaxOp>::value;
    if constexpr (std::is_same<Op, AddOp>::value) {
        return static_cast<T>(0.0f);
    } else if constexpr (std::is_integral<T>::value) {
        constexpr T highest = sizeof(T) == 2 ? 0x7FFF : 0x7FFFFFFF;
        return isMax ? -highest - 1 : highest;
    } else {
        return static_cast<T>(isMax ? -__builtin_inff() : __builtin_inff());
    }
}

// Each row of floats is one repeat.
template <typename Op, typename T>
__aicore__ static inline void ReduceLanes(const LocalTensor<T> &out, const LocalTensor<T> &src, int64_t length,
    int64_t rows, int64_t stride, int64_t pitch)
{
    constexpr int64_t mostStride = 65535;
    const int64_t most = stride <= mostStride ? MOST_IN_FIELD : 1;
    const int32_t mask = static_cast<int32_t>(length);
    const int32_t step = static_cast<int32_t>(Min(stride, mostStride));
    const int32_t blocks = rows > 1 ? static_cast<int32_t>(pitch * sizeof(T) / 32) : 0;
    for (int64_t row = 0; row < rows; row += most) {
        const int32_t repeats = static_cast<int32_t>(Min(rows - row, most));
        const LocalTensor<T> to = out[row * stride];
        if constexpr (std::is_same<Op, AddOp>::value) {
            WholeReduceSum(to, src[row * pitch], mask, repeats, step, 1, blocks);
        } else if constexpr (std::is_same<Op, MaxOp>::value) {
            WholeReduceMax(to, src[row * pitch], mask, repeats, step, 1, blocks, ReduceOrder::ORDER_ONLY_VALUE);
        } else {
            WholeReduceMin(to, src[row * pitch], mask, repeats, step, 1, blocks, ReduceOrder::ORDER_ONLY_VALUE);
        }
    }
}

// No instruction reduces integers. So the rows in scratch are halved: by blocks, and then by odd and even lanes.
template <typename Op, typename T>
__aicore__ inline void ReduceIntegers(const LocalTensor<T> &out, int64_t width, int64_t rows, int64_t stride)
{
    constexpr int64_t halfOfWork = WORK_BYTES / sizeof(T) / 2;
    constexpr int64_t block = 32 / sizeof(T);
    int64_t at = 0;
    for (; width > block; width /= 2, at = halfOfWork - at) {
        const LocalTensor<T> from = Work<T>()[at];
        Cover<Op>(rows, width / 2, Tile(Work<T>()[halfOfWork - at], width / 2), Tile(from, width),
            Tile(from[width / 2], width));
        PipeBarrier<PIPE_V>();
    }
    const LocalTensor<T> results = Work<T>()[at];
    const LocalTensor<T> even = Work<T>()[halfOfWork - at];
    const LocalTensor<T> odd = even[halfOfWork / 2];
    for (; width > 1; width /= 2) {
        const uint32_t count = static_cast<uint32_t>(rows * width);
        uint64_t kept = 0;
        GatherMask(even, results, static_cast<uint8_t>(1), true, count, GatherMaskParams(1, 1, 0, 0), kept);
        GatherMask(odd, results, static_cast<uint8_t>(2), true, count, GatherMaskParams(1, 1, 0, 0), kept);
        PipeBarrier<PIPE_V>();
        Op::Issue(results, even, odd, static_cast<int32_t>(count / 2));
        PipeBarrier<PIPE_V>();
    }
    Brcb(even, results, static_cast<uint8_t>((rows + 7) / 8), BrcbRepeatParams(1, 8));
    PipeBarrier<PIPE_V>();
    ScatterBlocks(out, even, rows, stride);
}

// Each block holds one value, for out[block * stride]. A Copy writes all those that lie in the same lane.
template <typename T>
__aicore__ inline void ScatterBlocks(const LocalTensor<T> &out, const LocalTensor<T> &blocks, int64_t count,
    int64_t stride)
{
    constexpr int64_t lanes = 32 / sizeof(T);
    constexpr int64_t mostStride = 4095;
    const LocalTensor<T> all = ub.GetWithOffset<T>(UB_BYTES / sizeof(T), 0);
    const int64_t start = ByteOf(out) / sizeof(T);
    int64_t period = stride % lanes == 0 ? 1 : lanes;
    const int64_t step = stride * period / lanes;
    period = step <= mostStride ? period : count;
    const CopyRepeatParams params(1, 1, static_cast<uint16_t>(Min(step, mostStride)), static_cast<uint16_t>(period));
    for (int64_t first = 0; first < Min(period, count); ++first) {
        const int64_t at = start + first * stride;
        uint64_t mask[2] = {static_cast<uint64_t>(1) << (at % lanes), 0};
        const uint8_t repeats = static_cast<uint8_t>((count - first + period - 1) / period);
        Copy(all[at - at % lanes], blocks[first * lanes], mask, repeats, params);
    }
}
