template <typename T>
__aicore__ inline float SumOf(const LocalTensor<T> &src, int64_t count)
{
    PipeBarrier<PIPE_V>();
    if (count > 0) {
        ReduceSum(Result<T>(), src, Work<T>(), static_cast<int32_t>(count));
    }
    return TakeResult<T>(count, 0.0f);
}

template <typename T>
__aicore__ inline float MaxOf(const LocalTensor<T> &src, int64_t count)
{
    PipeBarrier<PIPE_V>();
    if (count > 0) {
        ReduceMax(Result<T>(), src, Work<T>(), static_cast<int32_t>(count));
    }
    return TakeResult<T>(count, -__builtin_inff());
}

template <typename T>
__aicore__ inline float MinOf(const LocalTensor<T> &src, int64_t count)
{
    PipeBarrier<PIPE_V>();
    if (count > 0) {
        ReduceMin(Result<T>(), src, Work<T>(), static_cast<int32_t>(count));
    }
    return TakeResult<T>(count, __builtin_inff());
}

template <typename T>
__aicore__ inline float TakeResult(int64_t count, float empty)
{
    SetAndWait<HardEvent::V_S>(0);
    const float result = count > 0 ? Get(Result<T>(), 0) : empty;
    SetAndWait<HardEvent::S_V>(0);
    return result;
}
