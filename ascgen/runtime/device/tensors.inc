// Tensors, and their elements on pipe S

// The CPU build sees an access through a pointer only if it is told.
#ifdef ASCGEN_CPU_BUILD
#define ASCGEN_WRITES(address, bytes) ascgen_cpu::DeclareWrite(address, bytes)
#define ASCGEN_POLLS(address, bytes) ascgen_cpu::DeclarePoll(address, bytes)
#else
#define ASCGEN_WRITES(address, bytes) static_cast<void>(0)
#define ASCGEN_POLLS(address, bytes) static_cast<void>(0)
#endif

template <typename T>
__aicore__ inline GlobalTensor<T> Tensor(GM_ADDR address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(address));
    return tensor;
}

template <typename T>
__aicore__ inline GM_ADDR AddressOf(const GlobalTensor<T> &tensor)
{
    return reinterpret_cast<GM_ADDR>(const_cast<__gm__ T *>(tensor.GetPhyAddr()));
}

template <typename T>
__aicore__ inline bool IsGiven(const GlobalTensor<T> &tensor)
{
    return AddressOf(tensor) != nullptr;
}

template <typename U, typename T>
__aicore__ inline GlobalTensor<U> ViewAs(const GlobalTensor<T> &tensor)
{
    return Tensor<U>(AddressOf(tensor));
}

template <typename U, typename T>
__aicore__ inline LocalTensor<U> ViewAs(const LocalTensor<T> &tensor)
{
    return tensor.template ReinterpretCast<U>();
}

template <typename Tensor>
__aicore__ inline auto Get(const Tensor &tensor, int64_t index)
{
    return Widen(tensor.GetValue(index));
}

template <typename Tensor>
__aicore__ inline bool IsTrue(const Tensor &tensor, int64_t index)
{
    return tensor.GetValue(index) != 0;
}

template <typename Tensor, typename T>
__aicore__ inline void Put(Tensor tensor, int64_t index, T value)
{
    tensor.SetValue(index, value);
}

// The empty asm statements keep the compiler from dropping the flush, or moving an access across it.
template <CacheLine lines>
__aicore__ inline void CleanAndInvalidate(GM_ADDR address)
{
    GlobalTensor<uint8_t> line = Tensor<uint8_t>(address);
    __asm__ __volatile__("" ::: "memory");
    DataCacheCleanAndInvalid<uint8_t, lines, DcciDst::CACHELINE_OUT>(line);
    __asm__ __volatile__("" ::: "memory");
}

// Without the barrier, nothing orders a flush before a later store.
template <typename T>
__aicore__ inline void FlushLine(const GlobalTensor<T> &element)
{
    CleanAndInvalidate<CacheLine::SINGLE_CACHE_LINE>(AddressOf(element));
    DataSyncBarrier<MemDsbT::DDR>();
}

__aicore__ inline void FlushCache()
{
    CleanAndInvalidate<CacheLine::ENTIRE_DATA_CACHE>(nullptr);
    DataSyncBarrier<MemDsbT::DDR>();
}

template <typename T>
__aicore__ inline int64_t Poll(const GlobalTensor<T> &word)
{
    CleanAndInvalidate<CacheLine::SINGLE_CACHE_LINE>(AddressOf(word));
    ASCGEN_POLLS(AddressOf(word), sizeof(T));
    return static_cast<int64_t>(*reinterpret_cast<volatile __gm__ T *>(AddressOf(word)));
}

enum class Is { LT, LE, GT, GE, EQ, NE };

template <Is is>
__aicore__ inline bool Holds(int64_t seen, int64_t bound)
{
    const bool below = is == Is::LT || is == Is::LE || is == Is::NE;
    const bool equal = is == Is::LE || is == Is::GE || is == Is::EQ;
    const bool above = is == Is::GT || is == Is::GE || is == Is::NE;
    return seen < bound ? below : seen == bound ? equal : above;
}

template <Is is, typename T>
__aicore__ inline int64_t WaitUntil(const GlobalTensor<T> &word, int64_t bound)
{
    while (true) {
        const int64_t seen = Poll(word);
        if (Holds<is>(seen, bound)) {
            return seen;
        }
    }
}
