// For elements anywhere in their blocks.
template <typename T>
__aicore__ inline LocalTensor<T> GatherColumn(const LocalTensor<T> &start, int64_t rows, int64_t pitch, int64_t slot)
{
    constexpr int64_t size = sizeof(T);
    const int64_t skipped = ByteOf(start) % 32;
    const int64_t bytes = RoundUp(skipped + ((rows - 1) * pitch + 1) * size, 32);
    Number(Slot<int32_t>(slot), rows, skipped, pitch * size);
    PipeBarrier<PIPE_V>();
    Gather(Slot<T>(SPREAD_ROWS), TensorAt<T>(ByteOf(start) - skipped, bytes / size), Slot<uint32_t>(slot),
        static_cast<uint32_t>(0), static_cast<uint32_t>(rows));
    PipeBarrier<PIPE_V>();
    return Slot<T>(SPREAD_ROWS);
}
