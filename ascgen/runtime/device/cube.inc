// Tiles on a cube core. A fractal is 16 rows of 32 bytes, or in L0C 16 rows of 16 elements.
//
// In L1 a tile has its blocks of 32 bytes of columns one after the other, each with `tileRows` rows. In L0A, L0B and
// L0C it is packed for the sizes of one product. Sizes and pitches count elements.

constexpr int32_t FRACTAL_ROWS = 16;

template <typename T>
constexpr int32_t FRACTAL_COLUMNS = 32 / SizeOf<T>;

template <typename T>
constexpr int32_t FRACTAL_SIZE = FRACTAL_ROWS * FRACTAL_COLUMNS<T>;

// How many pieces of `side` cover `count`, which is not negative.
template <int32_t side>
__aicore__ inline int32_t Pieces(int64_t count)
{
    return static_cast<int32_t>((static_cast<uint32_t>(count) + side - 1) / side);
}

// The fractals across a right operand. 8-bit elements are transposed in pairs of fractals, so there it is even.
template <typename T>
__aicore__ inline int32_t FractalsAcross(int64_t n)
{
    return Pieces<FRACTAL_COLUMNS<T>>(n) * (FRACTAL_COLUMNS<T> / FRACTAL_ROWS);
}

// The part of a tile in L1 from the fractal at `row` and `column` on.
template <typename T>
__aicore__ inline LocalTensor<T> FromFractal(const LocalTensor<T> &tile, int64_t row, int64_t column, int32_t tileRows)
{
    return tile[static_cast<uint32_t>(column * tileRows + row * FRACTAL_COLUMNS<T>)];
}

// From GM to L1. The field for the pitch has 16 bits, so rows that lie further apart are loaded one by one.
template <typename T>
__aicore__ inline void LoadTile(const LocalTensor<T> &dst, const GlobalTensor<T> &src, int64_t height, int64_t width,
    int64_t pitch, int32_t tileRows)
{
    if constexpr (sizeof(T) == sizeof(uint64_t)) {
        // A row of scales. The instruction takes no 64-bit type.
        LoadTile(ViewAs<uint32_t>(dst), ViewAs<uint32_t>(src), height, 2 * width, 2 * width, tileRows);
    } else {
        const bool together = pitch >= 1 && pitch <= 0xFFFF;
        const int64_t rows = together ? height : 1;
        Nd2NzParams params;
        params.ndNum = 1;
        params.nValue = static_cast<uint16_t>(rows);
        params.dValue = static_cast<uint16_t>(width);
        params.srcDValue = static_cast<uint16_t>(together ? pitch : width);
        params.dstNzC0Stride = static_cast<uint16_t>(tileRows);
        params.dstNzNStride = 1;
        for (int64_t row = 0; row < height && width > 0; row += rows) {
            DataCopy(FromFractal(dst, row, 0, tileRows), src[row * pitch], params);
        }
    }
}

// From L1 to L0: `lines` runs of `count` fractals each, which end up `pitch` apart. That and the steps count fractals.
template <typename T>
__aicore__ inline void LoadFractals(const LocalTensor<T> &dst, const LocalTensor<T> &src, int32_t lines, int32_t count,
    int32_t pitch, int32_t lineStep, int32_t step, bool transposes)
{
    LoadData2DParams params;
    params.repeatTimes = static_cast<uint8_t>(count);
    params.srcStride = static_cast<uint16_t>(step);
    params.ifTranspose = transposes;
    for (int32_t line = 0; line < lines && count > 0; ++line) {
        LoadData(dst[line * pitch * FRACTAL_SIZE<T>], src[line * lineStep * FRACTAL_SIZE<T>], params);
    }
}

// To L0A, which has the fractals of 16 rows side by side.
template <typename T>
__aicore__ inline void LoadLeft(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t m, int64_t k, int64_t row,
    int64_t column, int32_t tileRows)
{
    const int32_t across = Pieces<FRACTAL_COLUMNS<T>>(k);
    LoadFractals(dst, FromFractal(src, row, column, tileRows), Pieces<FRACTAL_ROWS>(m), across, across, 1,
        tileRows / FRACTAL_ROWS, false);
}

// To L0B, from a tile of [n, k]. A fractal in L0B has a row for each column of the result, so this transposes nothing.
template <typename T>
__aicore__ inline void LoadRightTransposed(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t n, int64_t k,
    int64_t row, int64_t column, int32_t tileRows)
{
    LoadFractals(dst, FromFractal(src, row, column, tileRows), Pieces<FRACTAL_COLUMNS<T>>(k), Pieces<FRACTAL_ROWS>(n),
        FractalsAcross<T>(n), tileRows / FRACTAL_ROWS, 1, false);
}

// To L0B, from a tile of [k, n].
template <typename T>
__aicore__ inline void LoadRight(const LocalTensor<T> &dst, const LocalTensor<T> &src, int64_t k, int64_t n,
    int64_t row, int64_t column, int32_t tileRows)
{
    constexpr int32_t side = FRACTAL_COLUMNS<T>;
    const LocalTensor<T> first = FromFractal(src, row, column, tileRows);
    const int32_t down = Pieces<side>(k);
    const int32_t across = Pieces<side>(n);
    if constexpr (side == FRACTAL_ROWS) {
        LoadFractals(dst, first, down, across, across, 1, tileRows / side, true);
    } else {
        LoadData2dTransposeParams params;
        params.repeatTimes = static_cast<uint8_t>(across);
        params.srcStride = static_cast<uint16_t>(tileRows / side);
        params.dstGap = 1;
        for (int32_t line = 0; line < down && across > 0; ++line) {
            LoadDataWithTranspose(dst[line * across * side * side], first[line * side * side], params);
        }
    }
}

// The hardware keeps two products in order by itself only if they have at least 10 whole fractals of results.
template <typename Sum, typename T>
__aicore__ inline void Matmul(const LocalTensor<Sum> &acc, const LocalTensor<T> &a, const LocalTensor<T> &b, int64_t m,
    int64_t n, int64_t k, bool add)
{
    MmadParams params;
    // With m = 1 the hardware would read `a` as a vector, and not as fractals.
    params.m = static_cast<uint16_t>(m == 1 ? FRACTAL_ROWS : m);
    params.n = static_cast<uint16_t>(sizeof(T) == 1 ? FractalsAcross<T>(n) * FRACTAL_ROWS : n);
    params.k = static_cast<uint16_t>(k);
    params.cmatrixInitVal = !add;
    const bool small = params.m / FRACTAL_ROWS * (params.n / FRACTAL_ROWS) < 10;
    if (small) {
        PipeBarrier<PIPE_M>();
    }
    if (m > 0 && n > 0 && k > 0) {
        Mmad(acc, a, b, params);
    }
    if (small) {
        PipeBarrier<PIPE_M>();
    }
}

template <typename T, typename Sum>
__aicore__ inline void StoreRows(const GlobalTensor<T> &dst, const LocalTensor<Sum> &src, FixpipeParamsV220 params)
{
    if constexpr (!SameType<T, Sum>) {
        params.quantPre = SameType<T, half> ? QuantMode_t::F322F16 : QuantMode_t::F322BF16;
    }
    Fixpipe<T, Sum, CFG_ROW_MAJOR>(dst, src, params);
}

__aicore__ inline void StoreRows(const GlobalTensor<half> &dst, const LocalTensor<int32_t> &src,
    FixpipeParamsV220 params, float scale)
{
    params.quantPre = QuantMode_t::DEQF16;
    params.deqScalar = static_cast<uint64_t>(BitsOf(scale));
    Fixpipe<half, int32_t, CFG_ROW_MAJOR>(dst, src, params);
}

__aicore__ inline void StoreRows(const GlobalTensor<half> &dst, const LocalTensor<int32_t> &src,
    FixpipeParamsV220 params, const LocalTensor<uint64_t> &scales)
{
    params.quantPre = QuantMode_t::VDEQF16;
    Fixpipe<half, int32_t, CFG_ROW_MAJOR>(dst, src, scales, params);
}

// From L0C to GM. `scale` is nothing, a number, or a row in L1. The field for the pitch has 32 bits.
template <typename T, typename Sum, typename... Scale>
__aicore__ inline void StoreTile(const GlobalTensor<T> &dst, const LocalTensor<Sum> &src, int64_t height, int64_t width,
    int64_t pitch, const Scale &...scale)
{
    const bool together = pitch >= 1 && pitch <= 0xFFFFFFFFLL;
    const int64_t rows = together ? height : 1;
    FixpipeParamsV220 params;
    params.nSize = static_cast<uint16_t>(width);
    params.mSize = static_cast<uint16_t>(rows);
    params.srcStride = static_cast<uint16_t>(Pieces<FRACTAL_ROWS>(height) * FRACTAL_ROWS);
    params.dstStride = static_cast<uint32_t>(together ? pitch : width);
    params.deqScalar = 0;
    for (int64_t row = 0; row < height && width > 0; row += rows) {
        StoreRows(dst[row * pitch], src[static_cast<uint32_t>(row * FRACTAL_ROWS)], params, scale...);
    }
}

template <typename T, typename Sum, typename... Scale>
__aicore__ inline void AddTile(const GlobalTensor<T> &dst, const LocalTensor<Sum> &src, int64_t height, int64_t width,
    int64_t pitch, const Scale &...scale)
{
    SetAtomicAdd<T>();
    StoreTile(dst, src, height, width, pitch, scale...);
    SetAtomicNone();
}
