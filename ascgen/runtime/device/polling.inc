// A load of flags, which other cores may be writing. The CPU build takes any other such load for a race.
template <typename T>
__aicore__ inline void PollIn(const LocalTensor<T> &dst, const GlobalTensor<T> &src, int64_t length, int64_t rows = 1,
    int64_t dstStride = 0, int64_t srcStride = 0)
{
#ifdef ASCGEN_CPU_BUILD
    const ascgen_cpu::Polling polling;
#endif
    CopyIn(dst, src, length, rows, dstStride, srcStride);
}
