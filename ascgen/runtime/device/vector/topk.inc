// The k largest elements of each row. A record has 8 bytes: a key, and the index of its element.

// The scratch of a sort. Each step reads `records` and writes `spare`, and then they change places.
struct SortSpace {
    LocalTensor<int32_t> records;
    LocalTensor<int32_t> spare;
    LocalTensor<int32_t> carried; // the best records of a long row so far
    LocalTensor<int32_t> ids;     // for each element of a batch, its index in its row
    LocalTensor<int32_t> starts;  // for each row of a batch, a block that repeats its offset in src
    int64_t capacity;             // the elements of a batch

    __aicore__ inline void Swap()
    {
        const LocalTensor<int32_t> written = spare;
        spare = records;
        records = written;
    }
};

// Short rows are sorted several at a time. A row of more than CAPACITY elements is sorted in pieces, each of which
// is merged with the CARRIED best records of those before it.
template <int64_t CAPACITY, int64_t CARRIED, int64_t SCRATCH, typename T>
__aicore__ inline void LargestOf(const LocalTensor<T> &values, const LocalTensor<int32_t> &indices,
    const LocalTensor<T> &src, int64_t k, int64_t length, int64_t rows = 1, int64_t valuesPitch = 0,
    int64_t indicesPitch = 0, int64_t srcPitch = 0)
{
    constexpr int64_t block = 32 / sizeof(T);
    constexpr int64_t mostRows = 32;
    // Select overwrites the top of UB, so that has the array that is free while it runs.
    constexpr int64_t spareAt = UB_BYTES - SCRATCH;
    constexpr int64_t carriedAt = spareAt + 8 * CAPACITY;
    constexpr int64_t idsAt = carriedAt + 8 * CARRIED;
    constexpr int64_t startsAt = idsAt + 4 * CAPACITY;
    constexpr int64_t recordsAt = startsAt + 40 * mostRows;
    static_assert(recordsAt + 8 * CAPACITY <= STORE_AT, "the scratch holds all arrays");
    if (k == 0 || rows == 0) {
        return;
    }
    const SortSpace space{TensorAt<int32_t>(recordsAt, 2 * CAPACITY), TensorAt<int32_t>(spareAt, 2 * CAPACITY),
        TensorAt<int32_t>(carriedAt, 2 * CARRIED + 8), TensorAt<int32_t>(idsAt, CAPACITY),
        TensorAt<int32_t>(startsAt, 10 * mostRows), CAPACITY};
    const int64_t width = Min(InGroups(length), CAPACITY);
    const int64_t batch = Min(Min(CAPACITY / width, mostRows), rows);
    const int64_t kept = (k + block - 1) / block * block;
    PipeBarrier<PIPE_V>();
    Number(space.ids, width, 0);
    if (batch > 1) {
        const LocalTensor<int32_t> offsets = space.starts[8 * mostRows];
        Number(offsets, batch, 0, srcPitch * sizeof(T));
        PipeBarrier<PIPE_V>();
        CopyRows(batch - 1, width, Tile(space.ids[width], width), Row(space.ids));
        Brcb(space.starts, offsets, static_cast<uint8_t>((batch + 7) / 8), BrcbRepeatParams(1, 8));
    }
    int64_t firstId = 0;
    for (int64_t row = 0; row < rows; row += batch) {
        const int64_t count = Min(batch, rows - row);
        SortSpace sorted = space;
        for (int64_t start = 0; start < length; start += width) {
            const int64_t part = Min(width, length - start);
            PipeBarrier<PIPE_V>();
            if (start != firstId) {
                Adds(space.ids, space.ids, static_cast<int32_t>(start - firstId), static_cast<int32_t>(width));
                firstId = start;
            }
            sorted = space;
            SortGroups(sorted, Tile(src[row * srcPitch + start], srcPitch), part, count);
            MergeGroups<T>(sorted, InGroups(part), count, kept);
            if (start > 0) {
                PipeBarrier<PIPE_V>();
                MergeCarried<T>(sorted, kept, Min(kept, InGroups(part)));
            }
            if (start + width < length) {
                PipeBarrier<PIPE_V>();
                CopyWithin(sorted.carried, sorted.records, 2 * kept);
            }
        }
        PipeBarrier<PIPE_V>();
        TakeIndices(sorted, width, count, kept);
        PipeBarrier<PIPE_V>();
        CopyRows(count, k, Tile(indices[row * indicesPitch], indicesPitch), Tile(sorted.records, kept));
        TakeValues(sorted, Tile(values[row * valuesPitch], valuesPitch), src[row * srcPitch], k, kept, length, count);
    }
    PipeBarrier<PIPE_V>(); // the vendor's Select writes to this scratch without waiting
}

__aicore__ static inline int64_t InGroups(int64_t length)
{
    return (length + 31) / 32 * 32;
}

// Makes records of the rows, and sorts each 32 of them. The vendor does not say how a sort orders NaN and -0, so no
// key is either. Equal keys keep their order, so the padding comes after any -inf of the row.
template <typename T>
__aicore__ inline void SortGroups(const SortSpace &space, const TileOf<T> &src, int64_t length, int64_t rows)
{
    constexpr int64_t lanes = 256 / sizeof(T);
    const T lowest = static_cast<T>(-__builtin_inff());
    const int64_t width = InGroups(length);
    const int64_t count = rows * width;
    const LocalTensor<T> keys = ViewAs<T>(space.spare);
    const LocalTensor<uint8_t> isNumber = ViewAs<uint8_t>(space.spare[space.capacity]);
    if (length < width) {
        Duplicate(keys, lowest, static_cast<int32_t>(count));
        PipeBarrier<PIPE_V>();
    }
    Cover<AddsOp>(rows, length, Tile(keys, width), src, static_cast<T>(0.0f));
    PipeBarrier<PIPE_V>();
    Compare(isNumber, keys, keys, CMPMODE::EQ, static_cast<uint32_t>((count + lanes - 1) / lanes * lanes));
    PipeBarrier<PIPE_V>();
    Select(keys, isNumber, keys, lowest, SELMODE::VSEL_TENSOR_SCALAR_MODE, static_cast<uint32_t>(count));
    PipeBarrier<PIPE_V>();
    Sort32(ViewAs<T>(space.records), keys, ViewAs<uint32_t>(space.ids), static_cast<int32_t>(count / 32));
}

// Merges four sorted lists at a time, until each row is one. Only the first `kept` records of a list can matter.
template <typename T>
__aicore__ inline void MergeGroups(SortSpace &space, int64_t width, int64_t rows, int64_t kept)
{
    for (int64_t span = 32; span < width; span *= 4) {
        PipeBarrier<PIPE_V>();
        for (int64_t first = 0; first < width; first += 4 * span) {
            uint16_t lengths[4] = {};
            int64_t last = 0;
            for (int64_t list = 0; list < 4 && first + list * span < width; ++list) {
                lengths[list] = static_cast<uint16_t>(Min(Min(span, kept), width - first - list * span));
                last = list;
            }
            if (last == 0) {
                CopyRows(rows, 2 * lengths[0], Tile(space.spare[2 * first], 2 * width),
                    Tile(space.records[2 * first], 2 * width));
                continue;
            }
            const MrgSort4Info info(lengths, false, static_cast<uint16_t>((2 << last) - 1), 1);
            const int64_t step = span * 8 / sizeof(T);
            for (int64_t row = 0; row < rows; ++row) {
                const int64_t at = 2 * (row * width + first);
                const LocalTensor<T> from = ViewAs<T>(space.records[at]);
                const MrgSortSrcList<T> lists(from, from[step], from[Min(last, 2) * step], from[last * step]);
                MrgSort(ViewAs<T>(space.spare[at]), lists, info);
            }
        }
        space.Swap();
    }
}

// The carried records have the lower indices, so their list is the first.
template <typename T>
__aicore__ static inline void MergeCarried(SortSpace &space, int64_t carried, int64_t fresh)
{
    const uint16_t lengths[4] = {static_cast<uint16_t>(carried), static_cast<uint16_t>(fresh), 0, 0};
    const LocalTensor<T> second = ViewAs<T>(space.records);
    const MrgSortSrcList<T> lists(ViewAs<T>(space.carried), second, second, second);
    MrgSort(ViewAs<T>(space.spare), lists, MrgSort4Info(lengths, false, 3, 1));
    space.Swap();
}

// Leaves the indices of the first `kept` records of each row side by side. GatherMask is slow, so it gets no others.
__aicore__ inline void TakeIndices(SortSpace &space, int64_t width, int64_t rows, int64_t kept)
{
    if (rows > 1 && kept < width) {
        CopyRows(rows, 2 * kept, Tile(space.spare, 2 * kept), Tile(space.records, 2 * width));
        space.Swap();
        PipeBarrier<PIPE_V>();
    }
    uint64_t taken = 0;
    const uint32_t words = static_cast<uint32_t>(2 * rows * kept);
    GatherMask(space.spare, space.records, static_cast<uint8_t>(2), true, words, GatherMaskParams(1, 1, 0, 0), taken);
    space.Swap();
}

// The values come from src and not from the keys, so NaN and -0 stay as they are.
template <typename T>
__aicore__ inline void TakeValues(const SortSpace &space, const TileOf<T> &values, const LocalTensor<T> &src, int64_t k,
    int64_t kept, int64_t length, int64_t rows)
{
    constexpr int32_t size = sizeof(T);
    const int32_t count = static_cast<int32_t>(rows * kept);
    const LocalTensor<int32_t> offsets = space.spare;
    Muls(offsets, space.records, size, count);
    PipeBarrier<PIPE_V>();
    if (rows == 1) {
        Gather(values.start, src, ViewAs<uint32_t>(offsets), static_cast<uint32_t>(0), static_cast<uint32_t>(k));
        return;
    }
    if (kept > length) { // the padding's indices lie outside the row
        Mins(offsets, offsets, static_cast<int32_t>((length - 1) * size), count);
        PipeBarrier<PIPE_V>();
    }
    Cover<AddOp>(rows, kept, Tile(offsets, kept), Tile(offsets, kept), TileOf<int32_t, 0>{space.starts, 8});
    PipeBarrier<PIPE_V>();
    const LocalTensor<T> found = ViewAs<T>(space.records);
    Gather(found, src, ViewAs<uint32_t>(offsets), static_cast<uint32_t>(0), static_cast<uint32_t>(count));
    PipeBarrier<PIPE_V>();
    CopyRows(rows, k, values, Tile(found, kept));
}
