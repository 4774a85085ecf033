// instructions NAME TYPE [KEY=NUMBER]...
// Fills the start of UB from stdin, makes one call, and writes those bytes to stdout. Places are offsets in bytes.
// With lane=N, the mask is one of bits, and has the lanes 1 and N.
// With poke=PLACE, S then writes that byte with no event before it.
#include "../programs/harness.h"

namespace {

constexpr uint32_t IMAGE_BYTES = 32 * 1024;

char **settings;

int32_t Get(const char *key, int32_t otherwise = 0)
{
    const size_t length = std::strlen(key);
    for (char **each = settings; *each != nullptr; ++each) {
        if (std::strncmp(*each, key, length) == 0 && (*each)[length] == '=') {
            return std::atoi(*each + length + 1);
        }
    }
    return otherwise;
}

template <typename T> LocalTensor<T> At(const LocalTensor<uint8_t> &ub, const char *key)
{
    return ub[Get(key)].ReinterpretCast<T>();
}

#define CALL_IF_NAMED(op, ...) (Is(#op) ? op(__VA_ARGS__) : void())

template <typename T> void Call(const LocalTensor<uint8_t> &ub)
{
    const LocalTensor<T> dst = At<T>(ub, "dst"), a = At<T>(ub, "a"), b = At<T>(ub, "b");
    const int32_t mask = Get("mask"), repeats = Get("repeats");
    const int32_t dstBlock = Get("dst_block", 1), aBlock = Get("a_block", 1), bBlock = Get("b_block", 1);
    const int32_t dstRepeat = Get("dst_repeat", 8), aRepeat = Get("a_repeat", 8), bRepeat = Get("b_repeat", 8);
    const BinaryRepeatParams binary(dstBlock, aBlock, bBlock, dstRepeat, aRepeat, bRepeat);
    const UnaryRepeatParams unary(dstBlock, aBlock, dstRepeat, aRepeat);
    uint64_t kept = 0;
    if (Get("lane", -1) >= 0) {
        uint64_t bits[2] = {2, 0};
        bits[Get("lane") / 64] |= uint64_t{1} << Get("lane") % 64;
        CALL_IF_NAMED(Copy, dst, a, bits, repeats, CopyRepeatParams(dstBlock, aBlock, dstRepeat, aRepeat));
        CALL_IF_NAMED(Duplicate, dst, T{}, bits, repeats, dstBlock, dstRepeat);
        return;
    }
    CALL_IF_NAMED(Copy, dst, a, mask, repeats, CopyRepeatParams(dstBlock, aBlock, dstRepeat, aRepeat));
    CALL_IF_NAMED(Gather, dst, a, At<uint32_t>(ub, "b"), 0, mask);
    kept = Is("GetGatherMaskRemainCount") ? GetGatherMaskRemainCount() : 0;
    kept = Is("GetSpr") ? GetSpr<SpecialPurposeReg::AR>() : 0;
    CALL_IF_NAMED(Brcb, dst, a, repeats, BrcbRepeatParams(dstBlock, dstRepeat));
    CALL_IF_NAMED(GatherMask, dst, a, Get("pattern"), mask != 0, mask, GatherMaskParams(aBlock, repeats, aRepeat, 0),
        kept);
    if constexpr (std::is_integral_v<T>) {
        const T scalar = Get("scalar");
        CALL_IF_NAMED(ShiftRight, dst, a, scalar, mask, repeats, unary);
        if constexpr (std::is_unsigned_v<T>) {
            CALL_IF_NAMED(ShiftLeft, dst, a, scalar, mask, repeats, unary);
            CALL_IF_NAMED(And, dst, a, b, mask, repeats, binary);
            CALL_IF_NAMED(Or, dst, a, b, mask, repeats, binary);
            CALL_IF_NAMED(Not, dst, a, mask, repeats, unary);
        }
    } else {
        const T scalar = static_cast<float>(Get("scalar"));
        const auto order = static_cast<ReduceOrder>(Get("order"));
        const uint16_t lengths[] = {uint16_t(Get("n0")), uint16_t(Get("n1")), uint16_t(Get("n2")), uint16_t(Get("n3"))};
        CALL_IF_NAMED(Sub, dst, a, b, mask, repeats, binary);
        CALL_IF_NAMED(Div, dst, a, b, mask, repeats, binary);
        CALL_IF_NAMED(Muls, dst, a, scalar, mask, repeats, unary);
        CALL_IF_NAMED(Abs, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Exp, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Ln, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Sqrt, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Rsqrt, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Reciprocal, dst, a, mask, repeats, unary);
        CALL_IF_NAMED(Adds, dst, a, scalar, mask);
        CALL_IF_NAMED(Compare, At<uint8_t>(ub, "dst"), a, b, CMPMODE::NE, mask);
        CALL_IF_NAMED(Select, dst, At<uint8_t>(ub, "b"), a, scalar, SELMODE::VSEL_TENSOR_SCALAR_MODE, mask);
        if (Is("SqrtWithOption")) {
            static constexpr SqrtConfig config = {SqrtAlgo::PRECISION_1ULP_FTZ_FALSE};
            Sqrt<T, config>(dst, a, mask);
        }
        CALL_IF_NAMED(Axpy, dst, a, scalar, mask, repeats, unary);
        CALL_IF_NAMED(Duplicate, dst, scalar, mask, repeats, dstBlock, dstRepeat);
        CALL_IF_NAMED(Cast, At<int32_t>(ub, "dst"), a, RoundMode::CAST_FLOOR, mask, repeats, unary);
        CALL_IF_NAMED(WholeReduceSum, dst, a, mask, repeats, dstRepeat, aBlock, aRepeat);
        CALL_IF_NAMED(WholeReduceMax, dst, a, mask, repeats, dstRepeat, aBlock, aRepeat, order);
        CALL_IF_NAMED(WholeReduceMin, dst, a, mask, repeats, dstRepeat, aBlock, aRepeat, order);
        CALL_IF_NAMED(Sort32, dst, a, At<uint32_t>(ub, "b"), repeats);
        CALL_IF_NAMED(MrgSort, dst, MrgSortSrcList<T>(a, b, At<T>(ub, "c"), At<T>(ub, "d")),
            MrgSort4Info(lengths, false, Get("lists"), repeats));
    }
}

template <typename T> void Kernel(GM_ADDR image)
{
    Ub all;
    const LocalTensor<uint8_t> ub = all.buffer.GetWithOffset<uint8_t>(IMAGE_BYTES, 0);
    DataCopy(ub, Global<uint8_t>(image), IMAGE_BYTES);
    PipeBarrier<PIPE_ALL>();
    Call<T>(ub);
    if (Get("poke", -1) >= 0) {
        ub.SetValue(Get("poke"), 0);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(Global<uint8_t>(image), ub, IMAGE_BYTES);
}

} // namespace

int main(int, char **argv)
{
    Start(argv);
    settings = argv + 3;
    static uint8_t host[IMAGE_BYTES];
    EXPECT(std::fread(host, IMAGE_BYTES, 1, stdin) == 1);
    uint8_t *image = DeviceBytes(IMAGE_BYTES, host);
    const auto is = [=](const char *type) { return std::strcmp(argv[2], type) == 0; };
    const auto kernel = is("f2") ? Kernel<half>
        : is("f4")               ? Kernel<float>
        : is("u2")               ? Kernel<uint16_t>
                                 : Kernel<int32_t>;
    ICPU_RUN_KF(kernel, 1, image);
    EXPECT(aclrtMemcpy(host, IMAGE_BYTES, image, IMAGE_BYTES, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS);
    std::fwrite(host, IMAGE_BYTES, 1, stdout);
}
