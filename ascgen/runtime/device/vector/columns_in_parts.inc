// For elements anywhere in their blocks. Gather reaches only 65,536 elements of 16 bits from its base. So a longer
// column is taken in parts, from the last to the first. Each also writes the lanes of the parts that are still to come.
template <typename T>
__aicore__ inline LocalTensor<T> GatherColumn(const LocalTensor<T> &start, int64_t rows, int64_t pitch, int64_t slot)
{
    constexpr int64_t size = sizeof(T);
    constexpr int64_t reach = 65536;
    const int64_t skipped = ByteOf(start) % 32;
    const int64_t bytes = RoundUp(skipped + ((rows - 1) * pitch + 1) * size, 32);
    const int64_t most = size == 2 && pitch > 0 ? CeilDiv(reach, pitch) : rows;
    const LocalTensor<int32_t> offsets = Slot<int32_t>(slot);
    for (int64_t first = (rows - 1) / most * most; first >= 0; first -= most) {
        const int64_t count = Min(first + most, rows);
        const int64_t base = first * pitch * size;
        Number(offsets, count, -base, pitch * size);
        if (first > 0) {
            PipeBarrier<PIPE_V>();
            Maxs(offsets, offsets, static_cast<int32_t>(0), static_cast<int32_t>(count));
        }
        PipeBarrier<PIPE_V>();
        Gather(Slot<T>(SPREAD_ROWS), TensorAt<T>(ByteOf(start) - skipped, bytes / size), ViewAs<uint32_t>(offsets),
            static_cast<uint32_t>(skipped + base), static_cast<uint32_t>(count));
        PipeBarrier<PIPE_V>();
    }
    return Slot<T>(SPREAD_ROWS);
}
