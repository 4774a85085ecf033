// A column of fp8 is spread as its bytes.
__aicore__ inline void FillSlot(int64_t slot, fp8_e4m3fn_t value)
{
    FillSlot(slot, Fp8ByteOf(value));
}
__aicore__ inline void FillSlot(int64_t slot, fp8_e5m2_t value)
{
    FillSlot(slot, Fp8ByteOf(value));
}

template <typename T>
__aicore__ static inline uint8_t Fp8ByteOf(T value)
{
    Fp8Bits<T> each;
    each.value = value;
    return each.bits;
}
