// Compare, Select and Gather on rows, with operands as Map takes them. An instruction uses the bits of a mask side by
// side, from the start of a block. So each row takes an instruction of its own, unless the rows join up.

static constexpr int64_t MASK_BLOCK = 256;   // the elements whose bits fill a block
static constexpr int64_t MASK_REPEATS = 252; // the most repeats whose bits fill whole blocks
static constexpr int64_t MASKED_ROWS = 16;   // of a column, which are spread at a time

// An argument from one element of one row on.
template <typename Argument>
__aicore__ static inline Argument Skip(const Argument &argument, int64_t, int64_t)
{
    return argument;
}

template <typename T, int64_t STEP>
__aicore__ static inline TileOf<T, STEP> Skip(const TileOf<T, STEP> &tile, int64_t row, int64_t at)
{
    return {tile.start[row * tile.pitch + at * STEP], tile.pitch};
}

template <typename A, typename B>
__aicore__ inline void SpreadPair(const A &a, const B &b, int64_t first, int64_t count)
{
    if constexpr (Traits<A>::SPREADS + Traits<B>::SPREADS > 0) {
        PipeBarrier<PIPE_V>();
        Spread(a, first, count, 0);
        Spread(b, first, count, MASKED_ROWS);
        PipeBarrier<PIPE_V>();
    }
}

template <typename A, typename B>
__aicore__ inline void CompareRows(int64_t rows, int64_t length, const TileOf<uint8_t> &mask, const A &a, const B &b,
    CMPMODE mode)
{
    const int64_t most = ColumnPitch(a) + ColumnPitch(b) > 0 ? MASKED_ROWS : rows;
    for (int64_t row = 0; row < rows && length > 0; row += most) {
        const int64_t count = Min(most, rows - row);
        SpreadPair(a, b, row, count);
        CompareTiles(count, length, Skip(mask, row, 0), From(a, row, 0), From(b, row, MASKED_ROWS), mode);
    }
}

// Compare takes only whole repeats, so the ragged ends of the rows are padded in scratch.
template <typename T, int64_t STEP, typename B>
__aicore__ inline void CompareTiles(int64_t rows, int64_t length, const TileOf<uint8_t> &mask, const TileOf<T, STEP> &a,
    const B &b, CMPMODE mode)
{
    constexpr int64_t lanes = 256 / sizeof(T);
    if (mask.pitch * 8 == length && IsDense(a, length) && IsDense(b, length)) {
        length *= rows;
        rows = 1;
    }
    const int64_t whole = length % lanes == 0 ? length : length / MASK_BLOCK * MASK_BLOCK;
    for (int64_t at = 0; at < whole; at += MASK_REPEATS * lanes) {
        const int64_t repeats = Min((whole - at) / lanes, MASK_REPEATS);
        for (int64_t row = 0; row < rows; ++row) {
            CompareRun(Skip(mask, row, at / 8).start, Skip(a, row, at), Skip(b, row, at), mode, repeats);
        }
    }
    if (whole == length) {
        return;
    }
    constexpr int64_t room = (WORK_BYTES - 2 * MASKED_ROWS * 32) / 2 / sizeof(T);
    const int64_t width = RoundUp(length - whole, lanes);
    const int64_t most = Min(rows, room / width);
    const TileOf<T> left = Tile(Slot<T>(2 * MASKED_ROWS), width);
    const TileOf<T> right = Skip(left, 0, room);
    const int32_t halves = static_cast<int32_t>(most * width * sizeof(T) / 2);
    // The padding's bits have to come out clear. 0x7FFF is NaN in both float types, and differs from 0.
    const int16_t padding = mode == CMPMODE::NE ? 0 : 0x7FFF;
    PipeBarrier<PIPE_V>();
    Duplicate(ViewAs<int16_t>(left.start), padding, halves);
    Duplicate(ViewAs<int16_t>(right.start), static_cast<int16_t>(0), halves);
    for (int64_t first = 0; first < rows; first += most) {
        const int64_t count = Min(most, rows - first);
        PipeBarrier<PIPE_V>();
        TakeEnds(count, length - whole, left, Skip(a, first, whole));
        TakeEnds(count, length - whole, right, Skip(b, first, whole));
        PipeBarrier<PIPE_V>();
        for (int64_t row = 0; row < count; ++row) {
            CompareRun(Skip(mask, first + row, whole / 8).start, Skip(left, row, 0), Skip(right, row, 0), mode,
                width / lanes);
        }
    }
}

template <typename T, int64_t STEP>
__aicore__ static inline void TakeEnds(int64_t rows, int64_t length, const TileOf<T> &dst, const TileOf<T, STEP> &src)
{
    Cover<AddsOp>(rows, length * sizeof(T) / 2, AsLanes<int16_t>(dst), AsLanes<int16_t>(src), static_cast<int16_t>(0));
}

template <typename T>
__aicore__ static inline void TakeEnds(int64_t rows, int64_t length, const TileOf<T> &dst, T value)
{
    Cover<DuplicateOp>(rows, length, dst, value);
}

template <typename T, int64_t A_STEP, int64_t B_STEP>
__aicore__ static inline void CompareRun(const LocalTensor<uint8_t> &mask, const TileOf<T, A_STEP> &a,
    const TileOf<T, B_STEP> &b, CMPMODE mode, int64_t repeats)
{
    Compare(mask, a.start, b.start, mode, static_cast<uint64_t>(256 / sizeof(T)), static_cast<uint8_t>(repeats),
        BinaryRepeatParams(1, A_STEP, B_STEP, 8, 8 * A_STEP, 8 * B_STEP));
}

template <typename T, int64_t STEP>
__aicore__ static inline void CompareRun(const LocalTensor<uint8_t> &mask, const TileOf<T, STEP> &a, T b, CMPMODE mode,
    int64_t repeats)
{
    CompareScalar(mask, a.start, b, mode, static_cast<uint64_t>(256 / sizeof(T)), static_cast<uint8_t>(repeats),
        UnaryRepeatParams(1, STEP, 8, 8 * STEP));
}

// Select has only the float types, but it just moves bits. The vendor's tile library selects integers in this way too.
template <typename T, typename A, typename B>
__aicore__ inline void SelectRows(int64_t rows, int64_t length, const TileOf<T> &dst, const TileOf<uint8_t> &mask,
    const A &a, const B &b)
{
    using Lane = typename std::conditional<sizeof(T) == 2, half, float>::type;
    const int64_t most = ColumnPitch(a) + ColumnPitch(b) > 0 ? MASKED_ROWS : rows;
    for (int64_t row = 0; row < rows && length > 0; row += most) {
        const int64_t count = Min(most, rows - row);
        SpreadPair(a, b, row, count);
        SelectTiles(count, length, AsLanes<Lane>(Skip(dst, row, 0)), Skip(mask, row, 0), AsLanes<Lane>(From(a, row, 0)),
            AsLanes<Lane>(From(b, row, MASKED_ROWS)));
    }
}

template <typename T, typename A, typename B>
__aicore__ static inline void SelectTiles(int64_t rows, int64_t length, const TileOf<T> &dst,
    const TileOf<uint8_t> &mask, const A &a, const B &b)
{
    if (mask.pitch * 8 == length && IsDense(dst, length) && IsDense(a, length) && IsDense(b, length)) {
        length *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; ++row) {
        SelectRun(Skip(dst, row, 0).start, Skip(mask, row, 0).start, Skip(a, row, 0), Skip(b, row, 0), length);
    }
}

template <typename T>
__aicore__ static inline void SelectRun(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &mask, const TileOf<T> &a,
    T b, int64_t length)
{
    Select(dst, mask, a.start, b, SELMODE::VSEL_TENSOR_SCALAR_MODE, static_cast<uint32_t>(length));
}

template <typename T, int64_t A_STEP, int64_t B_STEP>
__aicore__ static inline void SelectRun(const LocalTensor<T> &dst, const LocalTensor<uint8_t> &mask,
    const TileOf<T, A_STEP> &a, const TileOf<T, B_STEP> &b, int64_t length)
{
    constexpr SELMODE mode = SELMODE::VSEL_TENSOR_TENSOR_MODE;
    if constexpr (A_STEP == 1 && B_STEP == 1) {
        Select(dst, mask, a.start, b.start, mode, static_cast<uint32_t>(length));
    } else {
        constexpr int64_t lanes = 256 / sizeof(T);
        const BinaryRepeatParams params(1, A_STEP, B_STEP, 8, 8 * A_STEP, 8 * B_STEP);
        const int64_t whole = length % lanes == 0 ? length : length / MASK_BLOCK * MASK_BLOCK;
        for (int64_t at = 0, end = 0; at < length; at = end) {
            end = at < whole ? Min(at + MASK_REPEATS * lanes, whole) : length;
            const int64_t repeats = (end - at) / lanes;
            const int64_t rest = (end - at) % lanes;
            // The bits of a ragged last repeat may not start on a block. So it is reached through the same lanes of
            // the repeats before it. To select an element twice does no harm, even in place.
            if (rest > 0) {
                Select(dst[at], mask[at / 8], Skip(a, 0, at).start, Skip(b, 0, at).start, mode,
                    static_cast<uint64_t>(rest), static_cast<uint8_t>(repeats + 1), params);
            }
            if (rest > 0 && repeats > 0) {
                PipeBarrier<PIPE_V>();
            }
            if (repeats > 0) {
                Select(dst[at], mask[at / 8], Skip(a, 0, at).start, Skip(b, 0, at).start, mode,
                    static_cast<uint64_t>(lanes), static_cast<uint8_t>(repeats), params);
            }
        }
    }
}

// Gather takes offsets in bytes, and counts its repeats in 8 bits. A piece that fits the scratch has fewer.
template <typename T>
__aicore__ inline void GatherRows(int64_t rows, int64_t length, const TileOf<T> &dst, const LocalTensor<T> &src,
    const TileOf<int32_t> &indices)
{
    constexpr int64_t piece = WORK_BYTES / sizeof(int32_t);
    for (int64_t at = 0; at < length; at += piece) {
        const int64_t part = Min(length - at, piece);
        const TileOf<int32_t> offsets = Tile(Work<int32_t>(), RoundUp(part, 8));
        const int64_t most = piece / offsets.pitch;
        for (int64_t first = 0; first < rows; first += most) {
            const int64_t count = Min(most, rows - first);
            PipeBarrier<PIPE_V>();
            Cover<MulsOp>(count, part, offsets, Skip(indices, first, at), static_cast<int32_t>(sizeof(T)));
            PipeBarrier<PIPE_V>();
            for (int64_t row = 0; row < count; ++row) {
                Gather(Skip(dst, first + row, at).start, src, ViewAs<uint32_t>(Skip(offsets, row, 0).start),
                    static_cast<uint32_t>(0), static_cast<uint32_t>(part));
            }
        }
    }
}
