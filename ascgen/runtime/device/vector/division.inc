// There is no vector division by a scalar, and multiplying by the reciprocal would round twice.
template <typename T>
__aicore__ inline void DivByScalar(const LocalTensor<T> &dst, const LocalTensor<T> &src, T divisor, int64_t count)
{
    constexpr int64_t piece = WORK_BYTES / sizeof(T);
    PipeBarrier<PIPE_V>();
    Duplicate(Work<T>(), divisor, static_cast<int32_t>(Min(count, piece)));
    PipeBarrier<PIPE_V>();
    for (int64_t done = 0; done < count; done += piece) {
        Div(dst[done], src[done], Work<T>(), static_cast<int32_t>(Min(count - done, piece)));
    }
}
