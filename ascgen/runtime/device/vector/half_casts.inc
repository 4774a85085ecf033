// As CastToHalf, for the operands that Map takes.
template <typename Source>
__aicore__ inline void CastRowsToHalf(int64_t rows, int64_t length, const TileOf<half> &dst, const Source &src)
{
    if (rows == 0 || length == 0) {
        return;
    }
    PipeBarrier<PIPE_V>();
    SetDeqScale(static_cast<half>(1.0f));
    PipeBarrier<PIPE_V>();
    Map<CastOp>(rows, length, dst, src, RoundMode::CAST_NONE);
}
