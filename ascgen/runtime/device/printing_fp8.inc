#ifdef ASCENDC_CPU_DEBUG
template <>
inline std::string Text(fp8_e4m3fn_t value)
{
    return Text(Widen(value));
}
template <>
inline std::string Text(fp8_e5m2_t value)
{
    return Text(Widen(value));
}
#endif
