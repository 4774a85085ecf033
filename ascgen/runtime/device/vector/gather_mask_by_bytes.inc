// One repeat of `count` elements, whose pattern has to be as wide as they are. The register AR counts the bytes that
// were kept. GetGatherMaskRemainCount does not read it, and gives 0.
template <typename T>
__aicore__ inline int64_t GatherWhere(const LocalTensor<T> &dst, const LocalTensor<T> &src,
    const LocalTensor<uint8_t> &mask, int64_t count)
{
    using Bits = typename std::conditional<sizeof(T) == 2, uint16_t, uint32_t>::type;
    if (count > 0) {
        uint64_t tooEarly = 0; // the library reads the count without waiting for V
        const GatherMaskParams once(1, 1, 0, 0);
        GatherMask(dst, src, ViewAs<Bits>(mask), true, static_cast<uint32_t>(count), once, tooEarly);
    }
    SetAndWait<HardEvent::V_S>(0);
    const int64_t kept = count > 0 ? GetSpr<SpecialPurposeReg::AR>() / SizeOf<T> : 0;
    SetAndWait<HardEvent::S_V>(0);
    return kept;
}
