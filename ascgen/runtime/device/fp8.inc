// Scalars of fp8

template <typename T>
union Fp8Bits {
    __aicore__ Fp8Bits() {}
    T value;
    uint8_t bits;
};

// The vendor has no such conversion on S. This one rounds and overflows as Cast does.
template <typename T>
__aicore__ inline T RoundToFp8(float value)
{
    constexpr bool isE4m3 = SameType<T, fp8_e4m3fn_t>;
    constexpr uint32_t fraction = isE4m3 ? 3 : 2;
    constexpr uint32_t leastNormal = isE4m3 ? 121 : 113; // as the exponent field of a float
    constexpr uint32_t overflow = isE4m3 ? 0x7F : 0x7C;  // NaN, or infinity
    constexpr uint32_t notANumber = isE4m3 ? 0x7F : 0x7E;
    const uint32_t bits = static_cast<uint32_t>(BitsOf(value));
    const uint32_t magnitude = bits & 0x7FFFFFFFU;
    const uint32_t exponent = Max(magnitude >> 23, leastNormal);
    const uint32_t digits = (magnitude & 0x7FFFFFU) | 0x800000U;
    const uint32_t dropped = Min(23 - fraction + exponent - (magnitude >> 23), 25U);
    const uint32_t kept = (digits + (1U << (dropped - 1)) - 1 + ((digits >> dropped) & 1U)) >> dropped;
    // The leading bit of `kept`, and any carry, add themselves to the exponent field.
    const uint32_t rounded = Min(((exponent - leastNormal) << fraction) + kept, overflow);
    Fp8Bits<T> each;
    each.bits = static_cast<uint8_t>(((bits >> 24) & 0x80U) | (magnitude > 0x7F800000U ? notANumber : rounded));
    return each.value;
}

template <>
__aicore__ inline fp8_e4m3fn_t As<fp8_e4m3fn_t>(float value)
{
    return RoundToFp8<fp8_e4m3fn_t>(value);
}
template <>
__aicore__ inline fp8_e5m2_t As<fp8_e5m2_t>(float value)
{
    return RoundToFp8<fp8_e5m2_t>(value);
}

__aicore__ inline float Widen(fp8_e4m3fn_t value)
{
    return ToFloat(value);
}
__aicore__ inline float Widen(fp8_e5m2_t value)
{
    return ToFloat(value);
}
