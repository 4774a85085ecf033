// One repeat of `count` elements, whose pattern has to be as wide as they are.
template <typename T>
__aicore__ inline int64_t GatherWhere(const LocalTensor<T> &dst, const LocalTensor<T> &src,
    const LocalTensor<uint8_t> &mask, int64_t count)
{
    if (count > 0) {
        uint64_t tooEarly = 0; // the library reads the count without waiting for V
        const GatherMaskParams once(1, 1, 0, 0);
        if constexpr (sizeof(T) == 2) {
            GatherMask(dst, src, ViewAs<uint16_t>(mask), true, static_cast<uint32_t>(count), once, tooEarly);
        } else {
            GatherMask(dst, src, ViewAs<uint32_t>(mask), true, static_cast<uint32_t>(count), once, tooEarly);
        }
    }
    SetAndWait<HardEvent::V_S>(0);
    const int64_t kept = count > 0 ? GetGatherMaskRemainCount() : 0;
    SetAndWait<HardEvent::S_V>(0);
    return kept;
}
