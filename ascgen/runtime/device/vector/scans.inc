// Each row of dst becomes start, start + 1, and so on. Floats count from 0, so that they are rounded only once.
template <typename T>
__aicore__ inline void CountFrom(const LocalTensor<T> &dst, T start, int64_t length, int64_t rows = 1,
    int64_t pitch = 0)
{
    if (length == 0 || rows == 0) {
        return;
    }
    if constexpr (std::is_same<T, float>::value) {
        Number(dst, length, 0);
        PipeBarrier<PIPE_V>();
        Adds(dst, dst, start, static_cast<int32_t>(length));
    } else {
        Number(dst, length, start);
    }
    if (rows > 1) {
        PipeBarrier<PIPE_V>();
        CopyRows(rows - 1, length, Tile(dst[pitch], pitch), Row(dst));
    }
}

// The running sums of each row. The scratch has three arrays of CAPACITY elements, in which a block of zeros comes
// before each row. A long row is taken in pieces, and the last sum of one is added to the first element of the next.
template <int64_t CAPACITY, typename T>
__aicore__ inline void RunningSums(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t length,
    int64_t rows = 1, int64_t dstPitch = 0, int64_t srcPitch = 0)
{
    constexpr int64_t block = 32 / sizeof(T);
    constexpr int64_t piece = 1024;
    constexpr int64_t bytes = CAPACITY * sizeof(T);
    if (length == 0 || rows == 0) {
        return;
    }
    const LocalTensor<T> sums = TensorAt<T>(STORE_AT - bytes, CAPACITY);
    const LocalTensor<T> spare = TensorAt<T>(STORE_AT - 2 * bytes, CAPACITY);
    const LocalTensor<int32_t> offsets = TensorAt<int32_t>(STORE_AT - 2 * bytes - 4 * CAPACITY, CAPACITY);
    const int64_t width = block + (Min(length, piece) + block - 1) / block * block;
    const int64_t batch = Min(CAPACITY / width, rows);
    PipeBarrier<PIPE_V>();
    Number(offsets, batch * width - block, 0, sizeof(T));
    for (int64_t row = 0; row < rows; row += batch) {
        const int64_t count = Min(batch, rows - row);
        for (int64_t start = 0; start < length; start += piece) {
            const int64_t part = Min(piece, length - start);
            PipeBarrier<PIPE_V>();
            // Adding -0 changes no float, not even -0.
            Duplicate(sums, static_cast<T>(-0.0f), static_cast<int32_t>(count * width));
            if (start > 0) {
                const uint32_t last = static_cast<uint32_t>((start - 1) * sizeof(T));
                Gather(spare, dst[row * dstPitch], ViewAs<uint32_t>(offsets), last, static_cast<uint32_t>(1));
            }
            PipeBarrier<PIPE_V>();
            CopyRows(count, part, Tile(sums[block], width), Tile(src[row * srcPitch + start], srcPitch));
            if (start > 0) {
                PipeBarrier<PIPE_V>();
                Add(sums[block], sums[block], spare, static_cast<int32_t>(1));
            }
            const LocalTensor<T> result = DoubleUp(sums, spare, ViewAs<uint32_t>(offsets), part, count, width);
            PipeBarrier<PIPE_V>();
            CopyRows(count, part, Tile(dst[row * dstPitch + start], dstPitch), Tile(result, width));
        }
    }
    PipeBarrier<PIPE_V>(); // the vendor's Select writes to this scratch without waiting
}

// Every element gains the one that is 1, then 2, then 4 places before it, and so on. Gives the first row of the sums.
template <typename T>
__aicore__ inline LocalTensor<T> DoubleUp(const LocalTensor<T> &sums, const LocalTensor<T> &spare,
    const LocalTensor<uint32_t> &offsets, int64_t length, int64_t rows, int64_t width)
{
    constexpr int64_t block = 32 / sizeof(T);
    TileOf<T> from = Tile(sums[block], width);
    TileOf<T> to = Tile(spare[block], width);
    int64_t distance = 1;
    // An operand starts on a block, so only Gather can shift by less.
    for (; distance < Min(length, block); distance *= 2) {
        const uint32_t first = static_cast<uint32_t>((block - distance) * sizeof(T));
        PipeBarrier<PIPE_V>();
        Gather(to.start, sums, offsets, first, static_cast<uint32_t>(rows * width - block));
        PipeBarrier<PIPE_V>();
        Cover<AddOp>(rows, length, from, from, to);
    }
    for (; distance < length; distance *= 2) {
        PipeBarrier<PIPE_V>();
        CopyRows(rows, distance, to, from);
        Cover<AddOp>(rows, length - distance, Tile(to.start[distance], width), Tile(from.start[distance], width), from);
        const TileOf<T> written = to;
        to = from;
        from = written;
    }
    return from.start;
}
