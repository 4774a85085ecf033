// Scalars, with Python's meaning

__aicore__ inline int64_t Min(int64_t a, int64_t b)
{
    return b < a ? b : a;
}
__aicore__ inline int64_t Max(int64_t a, int64_t b)
{
    return b > a ? b : a;
}
__aicore__ inline int64_t Abs(int64_t a)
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

__aicore__ inline int64_t FloorDiv(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

__aicore__ inline int64_t CeilDiv(int64_t a, int64_t b)
{
    return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

__aicore__ inline int64_t FloorMod(int64_t a, int64_t b)
{
    const int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

__aicore__ inline int64_t RoundUp(int64_t a, int64_t b)
{
    return CeilDiv(a, b) * b;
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

template <typename T>
__aicore__ inline int64_t Widen(T value)
{
    return static_cast<int64_t>(value);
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
