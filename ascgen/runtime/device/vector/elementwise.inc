// Element-wise instructions on several rows. Lengths and pitches count elements.

static constexpr int64_t MOST_IN_FIELD = 255; // the repeats and the strides of an instruction have 8 bits
static constexpr int64_t SPREAD_ROWS = 128;   // the blocks of scratch that the columns of one Map share
static constexpr int64_t PACKED_ROWS = 64;    // the same, if one has gaps: packing it needs room too

// Rows that start `pitch` elements apart. With a STEP of 0, the first block of a row stands for all of it.
template <typename T, int64_t STEP = 1>
struct TileOf {
    LocalTensor<T> start;
    int64_t pitch;
};

// One element for each row.
template <typename T>
struct ColumnOf {
    LocalTensor<T> start;
    int64_t pitch;
};

// A scalar, for an instruction that takes only tensors.
template <typename T>
struct UniformOf {
    T value;
};

template <typename T>
__aicore__ static inline TileOf<T> Tile(const LocalTensor<T> &start, int64_t pitch)
{
    return {start, pitch};
}

template <typename T>
__aicore__ static inline TileOf<T> Row(const LocalTensor<T> &start)
{
    return {start, 0};
}

template <typename T>
__aicore__ static inline ColumnOf<T> Column(const LocalTensor<T> &start, int64_t pitch = 1)
{
    return {start, pitch};
}

template <typename T>
__aicore__ static inline UniformOf<T> Uniform(T value)
{
    return {value};
}

// What Map and Cover need to know of an argument. One that is no operand, such as a round mode, is passed on as it is.
template <typename Argument>
struct Traits {
    static constexpr int64_t SIZE = 0;
    static constexpr int64_t SPREADS = 0; // it takes scratch
    static constexpr bool REPEATS_BLOCK = false;
    __aicore__ static inline int64_t Pitch(const Argument &) { return 0; }
};

template <typename T, int64_t STEP>
struct Traits<TileOf<T, STEP>> {
    static constexpr int64_t SIZE = sizeof(T);
    static constexpr int64_t SPREADS = 0;
    static constexpr bool REPEATS_BLOCK = STEP == 0;
    __aicore__ static inline int64_t Pitch(const TileOf<T, STEP> &tile) { return tile.pitch * SIZE; }
};

template <typename T>
struct Traits<ColumnOf<T>> {
    static constexpr int64_t SPREADS = 1;
};

template <typename T>
struct Traits<UniformOf<T>> {
    static constexpr int64_t SPREADS = 1;
};

// Applies the instruction Op to `rows` rows of `length` elements. With a Lane, Op sees their bytes as that type.
template <typename Op, typename Lane = void, typename T, typename First, typename... Rest>
__aicore__ inline void Map(int64_t rows, int64_t length, const TileOf<T> &dst, const First &first, const Rest &...rest)
{
    constexpr int64_t spreads = (Traits<First>::SPREADS + ... + Traits<Rest>::SPREADS);
    const int64_t most = RowsAtOnce(rows, first, rest...);
    [[maybe_unused]] constexpr int64_t second = Traits<First>::SPREADS * SPREAD_ROWS / 2;
    for (int64_t row = 0; row < rows && length > 0; row += most) {
        const int64_t count = Min(most, rows - row);
        if constexpr (spreads > 0) {
            PipeBarrier<PIPE_V>();
            Spread(first, row, count, 0);
            (Spread(rest, row, count, second), ...);
            PipeBarrier<PIPE_V>();
        }
        if constexpr (std::is_void<Lane>::value) {
            Cover<Op>(count, length, From(dst, row, 0), From(first, row, 0), From(rest, row, second)...);
        } else {
            Cover<Op>(count, length * sizeof(T) / sizeof(Lane), AsLanes<Lane>(From(dst, row, 0)),
                AsLanes<Lane>(From(first, row, 0)), AsLanes<Lane>(From(rest, row, second))...);
        }
    }
}

// How many of `rows` rows the scratch has room for. A second argument that takes scratch starts at SPREAD_ROWS / 2.
template <typename... Arguments>
__aicore__ static inline int64_t RowsAtOnce(int64_t rows, const Arguments &...arguments)
{
    constexpr int64_t spreads = (Traits<Arguments>::SPREADS + ...);
    const int64_t pitch = Largest(ColumnPitch(arguments)...);
    return pitch == 0 ? rows : (pitch == 1 ? SPREAD_ROWS : PACKED_ROWS) / (spreads > 1 ? 2 : 1);
}

template <typename Argument>
__aicore__ static inline int64_t ColumnPitch(const Argument &)
{
    return 0;
}

template <typename T>
__aicore__ static inline int64_t ColumnPitch(const ColumnOf<T> &column)
{
    return column.pitch;
}

// Spread fills a block of scratch for each row, from the block `slot` on.

template <typename Argument>
__aicore__ inline void Spread(const Argument &, int64_t, int64_t, int64_t)
{
}

template <typename T>
__aicore__ inline void Spread(const ColumnOf<T> &column, int64_t first, int64_t count, int64_t slot)
{
    const int64_t rows = column.pitch == 0 ? 1 : count;
    LocalTensor<T> elements = column.start[first * column.pitch];
    if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
        if (ByteOf(elements) % 32 != 0 || (column.pitch > 1 && column.pitch * sizeof(T) % 32 != 0)) {
            elements = GatherColumn(elements, rows, column.pitch, slot);
        } else if (column.pitch > 1) {
            elements = PackColumn(elements, rows, column.pitch, slot);
        }
        Brcb(Slot<T>(slot), elements, static_cast<uint8_t>((rows + 7) / 8), BrcbRepeatParams(1, 8));
    } else {
        // V has no instruction that spreads 8 or 64 bits.
        SetAndWait<HardEvent::V_S>(0);
        for (int64_t row = 0; row < rows; ++row) {
            FillSlot(slot + row, elements.GetValue(row * column.pitch));
        }
        SetAndWait<HardEvent::S_V>(0);
    }
}

template <typename T>
__aicore__ inline void Spread(const UniformOf<T> &uniform, int64_t, int64_t, int64_t slot)
{
    if constexpr (sizeof(T) == 1) {
        Duplicate(Slot<uint16_t>(slot), static_cast<uint16_t>(static_cast<uint8_t>(uniform.value) * 0x101), 16);
    } else if constexpr (sizeof(T) == 8) {
        SetAndWait<HardEvent::V_S>(0);
        FillSlot(slot, uniform.value);
        SetAndWait<HardEvent::S_V>(0);
    } else {
        Duplicate(Slot<T>(slot), uniform.value, static_cast<int32_t>(32 / sizeof(T)));
    }
}

template <typename T>
__aicore__ inline LocalTensor<T> Slot(int64_t slot)
{
    return Work<T>()[slot * (32 / sizeof(T))];
}

// Where a tensor starts in UB.
template <typename T>
__aicore__ inline int64_t ByteOf(const LocalTensor<T> &tensor)
{
    const LocalTensor<uint8_t> first = ub.GetWithOffset<uint8_t>(32, 0);
    return reinterpret_cast<uint64_t>(tensor.GetPhyAddr()) - reinterpret_cast<uint64_t>(first.GetPhyAddr());
}

template <typename T>
__aicore__ inline void FillSlot(int64_t slot, T value)
{
    const uint64_t word = sizeof(T) == 1 ? static_cast<uint8_t>(value) * 0x0101010101010101ULL : value;
    for (int64_t index = 0; index < 4; ++index) {
        Put(Slot<uint64_t>(slot), index, word);
    }
}

// From gives an argument from `row` on, once it has been spread.

template <typename Argument>
__aicore__ inline Argument From(const Argument &argument, int64_t, int64_t)
{
    return argument;
}

template <typename T>
__aicore__ inline TileOf<T> From(const TileOf<T> &tile, int64_t row, int64_t)
{
    return {tile.start[row * tile.pitch], tile.pitch};
}

template <typename T>
__aicore__ inline TileOf<T, 0> From(const ColumnOf<T> &column, int64_t, int64_t slot)
{
    return {Slot<T>(slot), column.pitch == 0 ? 0 : 32 / static_cast<int64_t>(sizeof(T))};
}

template <typename T>
__aicore__ inline TileOf<T, 0> From(const UniformOf<T> &, int64_t, int64_t slot)
{
    return {Slot<T>(slot), 0};
}

template <typename Lane, typename Argument>
__aicore__ static inline Argument AsLanes(const Argument &argument)
{
    return argument;
}

template <typename Lane, typename T, int64_t STEP>
__aicore__ static inline TileOf<Lane, STEP> AsLanes(const TileOf<T, STEP> &tile)
{
    return {ViewAs<Lane>(tile.start), static_cast<int64_t>(tile.pitch * sizeof(T) / sizeof(Lane))};
}

// How the blocks and the repeats of an instruction move through a tile.
enum class Walk {
    ALONG,  // a repeat follows the last in its row
    DOWN,   // a repeat is in the next row
    NARROW, // each block is in the next row
};

// The part of a tile that one instruction takes.
struct Piece {
    Walk walk;
    int64_t row;
    int64_t at;
    int64_t lanes;
    int64_t repeats;
};

// Issues as few instructions as their fields allow. They need no barrier, since no row is read after it is written.
template <typename Op, typename T, typename... Sources>
__aicore__ static inline void Cover(int64_t rows, int64_t length, const TileOf<T> &dst, const Sources &...sources)
{
    constexpr int64_t size = Largest(Traits<TileOf<T>>::SIZE, Traits<Sources>::SIZE...);
    constexpr bool isOneSize = ((Traits<Sources>::SIZE == 0 || Traits<Sources>::SIZE == sizeof(T)) && ...);
    constexpr int64_t block = 32 / size;
    constexpr int64_t lanes = 8 * block;
    if ((IsDense(dst, length) && ... && IsDense(sources, length))) {
        length *= rows;
        rows = 1;
    }
    const int64_t pitch = Largest(Traits<TileOf<T>>::Pitch(dst), Traits<Sources>::Pitch(sources)...) / 32;
    const bool fits = rows > 1 && pitch <= MOST_IN_FIELD;
    if constexpr (!(Traits<Sources>::REPEATS_BLOCK || ...)) {
        if (!fits) {
            for (int64_t row = 0; row < rows; ++row) {
                Op::Issue(StartOf(dst, row), StartOf(sources, row)..., static_cast<int32_t>(length));
            }
            return;
        }
    }
    const int64_t blocks = length / block;
    if (isOneSize && length % block == 0 && blocks <= 4 && rows >= 16 * blocks && 8 * pitch <= MOST_IN_FIELD) {
        const int64_t whole = rows - rows % 8;
        for (int64_t at = 0; at < length; at += block) {
            for (int64_t row = 0; row < whole; row += 8 * MOST_IN_FIELD) {
                IssueOn<Op>({Walk::NARROW, row, at, lanes, Min((whole - row) / 8, MOST_IN_FIELD)}, dst, sources...);
            }
            if (whole < rows) {
                IssueOn<Op>({Walk::NARROW, whole, at, (rows - whole) * block, 1}, dst, sources...);
            }
        }
        return;
    }
    // Few long rows are taken one by one, up to their tails. All else is taken in strips, one repeat wide.
    const int64_t along = fits && length / lanes <= rows ? 0 : length / lanes;
    for (int64_t done = 0; done < along; done += MOST_IN_FIELD) {
        for (int64_t row = 0; row < rows; ++row) {
            IssueOn<Op>({Walk::ALONG, row, done * lanes, lanes, Min(along - done, MOST_IN_FIELD)}, dst, sources...);
        }
    }
    const int64_t most = fits ? MOST_IN_FIELD : 1;
    const Walk walk = fits ? Walk::DOWN : Walk::ALONG;
    for (int64_t at = along * lanes; at < length; at += lanes) {
        for (int64_t row = 0; row < rows; row += most) {
            IssueOn<Op>({walk, row, at, Min(length - at, lanes), Min(rows - row, most)}, dst, sources...);
        }
    }
}

template <typename... Rest>
__aicore__ static constexpr inline int64_t Largest(int64_t first, Rest... rest)
{
    ((first = rest > first ? rest : first), ...);
    return first;
}

// Whether each row goes on where the last one ends.
template <typename Argument>
__aicore__ static inline bool IsDense(const Argument &argument, int64_t length)
{
    return Traits<Argument>::Pitch(argument) == (Traits<Argument>::REPEATS_BLOCK ? 0 : length * Traits<Argument>::SIZE);
}

template <typename Argument>
__aicore__ static inline Argument StartOf(const Argument &argument, int64_t)
{
    return argument;
}

template <typename T>
__aicore__ static inline LocalTensor<T> StartOf(const TileOf<T> &tile, int64_t row)
{
    return tile.start[row * tile.pitch];
}

// An operand of one instruction, with its strides in blocks.
template <typename T>
struct Strided {
    LocalTensor<T> start;
    uint8_t block;
    uint8_t repeat;
};

template <int64_t WIDEST, typename Argument>
__aicore__ static inline Argument PieceOf(const Argument &argument, const Piece &)
{
    return argument;
}

template <int64_t WIDEST, typename T, int64_t STEP>
__aicore__ static inline Strided<T> PieceOf(const TileOf<T, STEP> &tile, const Piece &piece)
{
    const int64_t pitch = tile.pitch * sizeof(T) / 32;
    const int64_t along = STEP * 8 * sizeof(T) / WIDEST;
    const int64_t repeat = piece.walk == Walk::ALONG ? along : piece.walk == Walk::DOWN ? pitch : 8 * pitch;
    return {tile.start[piece.row * tile.pitch + piece.at * STEP],
        static_cast<uint8_t>(piece.walk == Walk::NARROW ? pitch : STEP), static_cast<uint8_t>(repeat)};
}

template <typename Op, typename... Arguments>
__aicore__ static inline void IssueOn(const Piece &piece, const Arguments &...arguments)
{
    constexpr int64_t widest = Largest(Traits<Arguments>::SIZE...);
    Repeat<Op>(static_cast<uint64_t>(piece.lanes), static_cast<uint8_t>(piece.repeats),
        PieceOf<widest>(arguments, piece)...);
}

// The vendor's forms with repeats: for no source, for one, and for two.

template <typename Op, typename T>
__aicore__ static inline void Repeat(uint64_t mask, uint8_t repeats, const Strided<T> &dst, const T &value)
{
    Op::Issue(dst.start, value, mask, repeats, static_cast<uint16_t>(dst.block), dst.repeat);
}

template <typename Op, typename T, typename U, typename... Rest>
__aicore__ static inline void Repeat(uint64_t mask, uint8_t repeats, const Strided<T> &dst, const Strided<U> &src,
    const Rest &...rest)
{
    Op::Issue(dst.start, src.start, rest..., mask, repeats,
        UnaryRepeatParams(dst.block, src.block, dst.repeat, src.repeat));
}

template <typename Op, typename T>
__aicore__ static inline void Repeat(uint64_t mask, uint8_t repeats, const Strided<T> &dst, const Strided<T> &a,
    const Strided<T> &b)
{
    Op::Issue(dst.start, a.start, b.start, mask, repeats,
        BinaryRepeatParams(dst.block, a.block, b.block, dst.repeat, a.repeat, b.repeat));
}
