// Scalars, with Python's meaning

template <typename T, typename U>
constexpr bool SameType = false;
template <typename T>
constexpr bool SameType<T, T> = true;

// Signed, so that it mixes with the kernel's integers.
template <typename T>
constexpr int32_t SizeOf = sizeof(T);

template <typename T>
__aicore__ inline T Min(T a, T b)
{
    return b < a ? b : a;
}
template <typename T>
__aicore__ inline T Max(T a, T b)
{
    return b > a ? b : a;
}
template <typename T>
__aicore__ inline T Abs(T a)
{
    return a < 0 ? -a : a;
}
__aicore__ inline float MinFloat(float a, float b)
{
    return b < a ? b : a;
}
__aicore__ inline float MaxFloat(float a, float b)
{
    return b > a ? b : a;
}
__aicore__ inline float AbsFloat(float a)
{
    return a <= 0.0f ? 0.0f - a : a;
}

// The device's compiler has sqrt built in, which is what the vendor's Std::sqrt calls.
template <typename T>
__aicore__ inline float SqrtFloat(T a)
{
#ifdef ASCENDC_CPU_DEBUG
    return __builtin_sqrtf(a);
#else
    return ::sqrt(a);
#endif
}

template <typename T>
__aicore__ inline T FloorDiv(T a, T b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <typename T>
__aicore__ inline T CeilDiv(T a, T b)
{
    return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

template <typename T>
__aicore__ inline T FloorMod(T a, T b)
{
    const T rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename T>
__aicore__ inline T RoundUp(T a, T b)
{
    return CeilDiv(a, b) * b;
}

// Operands of two types meet in 64 bits.
__aicore__ inline int64_t Min(int64_t a, int64_t b)
{
    return Min<int64_t>(a, b);
}
__aicore__ inline int64_t Max(int64_t a, int64_t b)
{
    return Max<int64_t>(a, b);
}
__aicore__ inline int64_t FloorDiv(int64_t a, int64_t b)
{
    return FloorDiv<int64_t>(a, b);
}
__aicore__ inline int64_t CeilDiv(int64_t a, int64_t b)
{
    return CeilDiv<int64_t>(a, b);
}
__aicore__ inline int64_t FloorMod(int64_t a, int64_t b)
{
    return FloorMod<int64_t>(a, b);
}
__aicore__ inline int64_t RoundUp(int64_t a, int64_t b)
{
    return RoundUp<int64_t>(a, b);
}

__aicore__ inline int64_t ShiftLeft(int64_t a, int64_t b)
{
    return static_cast<int64_t>(static_cast<uint64_t>(a) << b);
}

union FloatBits {
    float value;
    uint32_t bits;
};

__aicore__ inline int64_t BitsOf(float value)
{
    FloatBits each;
    each.value = value;
    return each.bits;
}

// ToBfloat16 truncates in CANN 8.1 and rounds in 9.x, so it is given a value that is rounded already.
__aicore__ inline bfloat16_t RoundToBfloat16(float value)
{
    FloatBits each;
    each.value = value;
    const bool nan = (each.bits & 0x7FFFFFFFU) > 0x7F800000U;
    each.bits = nan ? 0x7FFF0000U : (each.bits + 0x7FFFU + ((each.bits >> 16) & 1U)) & 0xFFFF0000U;
    return ToBfloat16(each.value);
}

// A scalar as an element.
template <typename T, typename U>
__aicore__ inline T As(U value)
{
    if constexpr (SameType<T, bfloat16_t>) {
        return RoundToBfloat16(value);
    } else {
        return static_cast<T>(value);
    }
}

// An element as a scalar.
template <typename T>
__aicore__ inline auto Widen(T value)
{
    if constexpr (sizeof(T) < sizeof(int32_t) || SameType<T, int32_t>) {
        return static_cast<int32_t>(value);
    } else {
        return static_cast<int64_t>(value);
    }
}
__aicore__ inline float Widen(float value)
{
    return value;
}
__aicore__ inline float Widen(half value)
{
    return static_cast<float>(value);
}
__aicore__ inline float Widen(bfloat16_t value)
{
    return ToFloat(value);
}
