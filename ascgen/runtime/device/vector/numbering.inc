// dst[i] = first + i * step. The vendor's CreateVecIndex writes by S, which would have to wait for V. This is all on
// V: one block lane by lane, and then eight times as much after each barrier.
template <typename T>
__aicore__ static inline void Number(const LocalTensor<T> &dst, int64_t count, int64_t first, int64_t step = 1)
{
    constexpr int64_t block = 32 / sizeof(T);
    for (int64_t lane = 0; lane < Min(count, block); ++lane) {
        uint64_t mask[2] = {static_cast<uint64_t>(1) << lane, 0};
        Duplicate(dst, static_cast<T>(static_cast<int32_t>(first + lane * step)), mask, 1, 1, 8);
    }
    for (int64_t done = block; done < count; done *= 8) {
        PipeBarrier<PIPE_V>();
        for (int64_t at = done; at < Min(count, 8 * done); at += done) {
            const T more = static_cast<T>(static_cast<int32_t>(at * step));
            Adds(dst[at], dst, more, static_cast<int32_t>(Min(count - at, done)));
        }
    }
}

// So many elements, from the byte `at` of UB on.
template <typename T>
__aicore__ inline LocalTensor<T> TensorAt(int64_t at, int64_t count)
{
    return ub.GetWithOffset<T>(static_cast<uint32_t>(count), static_cast<uint32_t>(at));
}
