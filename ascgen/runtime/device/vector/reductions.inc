// The order in which the vendor's ReduceSum adds depends on the chip.
template <typename T>
__aicore__ inline float SumOf(const LocalTensor<T> &src, int64_t count)
{
    PipeBarrier<PIPE_V>();
    if (count > 0) {
        ReduceSum(Result<T>(), src, Work<T>(), static_cast<int32_t>(count));
    }
    const float sum = TakeResult<T>();
    return count > 0 ? sum : 0.0f;
}

template <typename T>
__aicore__ inline auto TakeResult()
{
    SetAndWait<HardEvent::V_S>(0);
    const auto result = Get(Result<T>(), 0);
    SetAndWait<HardEvent::S_V>(0);
    return result;
}
