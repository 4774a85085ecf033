// As CopyWithin, for the operands that Map takes.
template <typename T, typename Source>
__aicore__ inline void CopyRows(int64_t rows, int64_t length, const TileOf<T> &dst, const Source &src)
{
    Map<AddsOp, int16_t>(rows, length, dst, src, static_cast<int16_t>(0));
}
