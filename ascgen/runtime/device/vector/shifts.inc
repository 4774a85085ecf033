// As in NumPy, a count that is negative or too large shifts out all bits. The instructions take up to the width.
template <typename T>
__aicore__ static inline T ShiftCount(int64_t bits)
{
    constexpr int64_t most = 8 * sizeof(T) - (std::is_signed<T>::value ? 1 : 0);
    return static_cast<T>(bits < 0 || bits > most ? most : bits);
}
