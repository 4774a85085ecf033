template <typename T>
__aicore__ inline void Signal(const GlobalTensor<T> &word, T value)
{
    DataSyncBarrier<MemDsbT::DDR>();
    ASCGEN_WRITES(AddressOf(word), sizeof(T));
    *reinterpret_cast<volatile __gm__ T *>(AddressOf(word)) = value;
    FlushLine(word);
}
