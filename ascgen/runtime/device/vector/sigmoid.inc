// 1 / (1 + exp(-src)). Where exp overflows, the quotient is 0.
template <typename T, typename Source>
__aicore__ inline void SigmoidOf(int64_t rows, int64_t length, const TileOf<T> &dst, const Source &src)
{
    if (rows > 0 && length > 0) {
        const T one = static_cast<T>(1.0f);
        Map<MulsOp>(rows, length, dst, src, static_cast<T>(-1.0f));
        PipeBarrier<PIPE_V>();
        Cover<ExpOp>(rows, length, dst, dst);
        Spread(Uniform(one), 0, 1, 0);
        PipeBarrier<PIPE_V>();
        Cover<AddsOp>(rows, length, dst, dst, one);
        PipeBarrier<PIPE_V>();
        Cover<DivOp>(rows, length, dst, From(Uniform(one), 0, 0), dst);
    }
}
