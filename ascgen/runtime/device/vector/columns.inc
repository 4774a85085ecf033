// These put the elements of a column side by side, for Brcb. They work in the blocks from `slot` on, and leave the
// result after the SPREAD_ROWS blocks.

// For elements that each start a block. A repeat of GatherMask is slow, so it gets 8 rows in each.
template <typename T>
__aicore__ inline LocalTensor<T> PackColumn(const LocalTensor<T> &start, int64_t rows, int64_t pitch, int64_t slot)
{
    using Bits = typename std::conditional<sizeof(T) == 2, uint16_t, uint32_t>::type;
    constexpr int64_t patternAt = SPREAD_ROWS - 8;
    constexpr int64_t packedAt = SPREAD_ROWS;
    static_assert(32 * (packedAt + PACKED_ROWS) <= WORK_BYTES, "the scratch is too small");
    const int64_t blocks = pitch * sizeof(T) / 32;
    const int64_t most = blocks <= MOST_IN_FIELD ? rows : 1;
    for (int64_t row = 0; row < rows; row += most) {
        Adds(Slot<int16_t>(slot + row), ViewAs<int16_t>(start[row * pitch]), static_cast<int16_t>(0),
            static_cast<uint64_t>(sizeof(T) / 2), static_cast<uint8_t>(most),
            UnaryRepeatParams(1, 1, 1, static_cast<uint8_t>(most > 1 ? blocks : 0)));
    }
    const Bits firstOfEachBlock = static_cast<Bits>(sizeof(T) == 2 ? 1 : 0x01010101);
    Duplicate(Slot<Bits>(patternAt), firstOfEachBlock, static_cast<int32_t>(256 / sizeof(Bits)));
    PipeBarrier<PIPE_V>();
    uint64_t kept = 0;
    GatherMask(Slot<Bits>(packedAt), Slot<Bits>(slot), Slot<Bits>(patternAt), true,
        static_cast<uint32_t>(rows * 32 / sizeof(T)), GatherMaskParams(1, 1, 0, 0), kept);
    PipeBarrier<PIPE_V>();
    return Slot<T>(packedAt);
}
