// No square root is subnormal, nor is its reciprocal. So this needs no option.
struct ReciprocalOfRootOp {
    template <typename... Args>
    __aicore__ static inline void Issue(const Args &...args)
    {
        AscendC::Reciprocal(args...);
    }
};

// The vendor's Rsqrt is these two steps as well. Its option that keeps subnormals fails for floats from 2**126 on.
template <typename T, typename Source>
__aicore__ inline void RsqrtOf(int64_t rows, int64_t length, const TileOf<T> &dst, const Source &src)
{
    if (rows > 0 && length > 0) {
        Map<SqrtOp>(rows, length, dst, src);
        PipeBarrier<PIPE_V>();
        Cover<ReciprocalOfRootOp>(rows, length, dst, dst);
    }
}
