// Memory that a launch touches. An absent tensor starts at null.
struct Extent {
    GM_ADDR start;
    int64_t bytes;
    bool written;
};

// The first two that overlap where one is written, as first * COUNT + second, or else -1. The tensors come
// first. The device has to look, since aclnn reuses the result of a tiling function for other addresses.
template <int64_t COUNT>
__aicore__ inline int64_t FindOverlap(const Extent (&extents)[COUNT], int64_t tensors)
{
    for (int64_t first = 0; first < tensors; ++first) {
        const Extent &a = extents[first];
        for (int64_t second = first + 1; second < COUNT && a.start != nullptr && a.bytes > 0; ++second) {
            const Extent &b = extents[second];
            const int64_t ahead = static_cast<int64_t>(reinterpret_cast<uint64_t>(b.start) -
                reinterpret_cast<uint64_t>(a.start));
            if ((a.written || b.written) && b.start != nullptr && b.bytes > 0 && ahead < a.bytes && ahead > -b.bytes) {
                return first * COUNT + second;
            }
        }
    }
    return -1;
}
