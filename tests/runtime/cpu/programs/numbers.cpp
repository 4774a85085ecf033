// numbers OP DST_TYPE SRC_TYPE MODE COUNT
// Reads two operands of COUNT elements from stdin and writes COUNT results to stdout. A scalar is the second's first.
#include "harness.h"

namespace {

constexpr int32_t TILE = 8192;

RoundMode mode;

template <typename T> constexpr bool IS_REAL = std::is_same_v<T, half> || std::is_same_v<T, float>;
template <typename T> constexpr bool IS_NUMBER = IS_REAL<T> || std::is_same_v<T, int16_t> || std::is_same_v<T, int32_t>;

template <typename T> using Local = const LocalTensor<T> &;

#define CALL_IF_NAMED(op, ...) (Is(#op) ? op(__VA_ARGS__) : void())

template <typename T> void Compute(Local<T> dst, Local<T> a, Local<T> b, T scalar, int32_t n)
{
    if constexpr (IS_NUMBER<T>) {
        CALL_IF_NAMED(Add, dst, a, b, n);
        CALL_IF_NAMED(Adds, dst, a, scalar, n);
        CALL_IF_NAMED(Mul, dst, a, b, n);
        CALL_IF_NAMED(Muls, dst, a, scalar, n);
        CALL_IF_NAMED(Max, dst, a, b, n);
        CALL_IF_NAMED(Maxs, dst, a, scalar, n);
        CALL_IF_NAMED(Min, dst, a, b, n);
        CALL_IF_NAMED(Mins, dst, a, scalar, n);
        CALL_IF_NAMED(Sub, dst, a, b, n);
        CALL_IF_NAMED(Duplicate, dst, scalar, n);
    }
    if constexpr (IS_REAL<T> || std::is_same_v<T, int32_t>) {
        CALL_IF_NAMED(Relu, dst, a, n);
    }
    if constexpr (IS_REAL<T>) {
        CALL_IF_NAMED(Div, dst, a, b, n);
        CALL_IF_NAMED(Abs, dst, a, n);
        CALL_IF_NAMED(Exp, dst, a, n);
        CALL_IF_NAMED(Sqrt, dst, a, n);
        CALL_IF_NAMED(ReduceSum, dst, a, b, n);
    }
}

template <typename T> void AddInGm(const GlobalTensor<T> &out, Local<T> a, Local<T> b, const DataCopyExtParams &shape)
{
    DataCopyPad(out, a, shape);
    PipeBarrier<PIPE_MTE3>();
    SetAtomicAdd<T>();
    DataCopyPad(out, b, shape);
    SetAtomicNone();
}

template <typename T> DataCopyExtParams Row(int32_t n)
{
    return {1, static_cast<uint32_t>(n * sizeof(T)), 0, 0, 0};
}

template <typename T, typename U> void Kernel(GM_ADDR input, GM_ADDR output, int32_t count)
{
    Ub ub;
    const LocalTensor<T> dst = ub.Third<T>(0);
    const LocalTensor<U> a = ub.Third<U>(1), b = ub.Third<U>(2);
    const GlobalTensor<U> in = Global<U>(input);
    for (int32_t start = 0; start < count; start += TILE) {
        const int32_t n = count - start < TILE ? count - start : TILE;
        const GlobalTensor<T> out = Global<T>(output)[start];
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(a, in[start], Row<U>(n), {});
        DataCopyPad(b, in[count + start], Row<U>(n), {});
        PipeBarrier<PIPE_ALL>();
        if constexpr (std::is_same_v<T, U>) {
            if (Is("Atomic")) {
                AddInGm(out, a, b, Row<T>(n));
                continue;
            }
            Compute(dst, a, b, in.GetValue(count), n);
        }
        if constexpr (ascgen_cpu::CONVERTS<T, U>) {
            if (Is("Cast")) {
                SetCtrlSpr<48, 48>(1);
            }
            if (Is("Cast") || Is("BareCast")) {
                SetDeqScale(half(0.375f));
                PipeBarrier<PIPE_V>();
                Cast(dst, a, mode, n);
            }
        }
        if constexpr (std::is_same_v<U, float> && std::is_same_v<T, bfloat16_t>) {
            for (int32_t i = 0; Is("Scalar") && i < n; ++i) {
                dst.SetValue(i, ToBfloat16(ToFloat(ToBfloat16(a.GetValue(i)))));
            }
        } else if constexpr (IS_REAL<T> && IS_REAL<U>) {
            for (int32_t i = 0; Is("Scalar") && i < n; ++i) {
                dst.SetValue(i, static_cast<T>(a.GetValue(i)));
            }
        }
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(out, dst, Row<T>(n));
    }
}

void Run(void (*kernel)(GM_ADDR, GM_ADDR, int32_t), size_t dstSize, size_t srcSize, int32_t count)
{
    void *host = nullptr;
    EXPECT(aclrtMallocHost(&host, 16 * count) == ACL_SUCCESS);
    EXPECT(std::fread(host, 2 * srcSize, count, stdin) == static_cast<size_t>(count));
    uint8_t *output = DeviceBytes(count * dstSize);
    ICPU_RUN_KF(kernel, 1, DeviceBytes(2 * count * srcSize, host), output, count);
    EXPECT(aclrtMemcpy(host, 16 * count, output, count * dstSize, ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS);
    std::fwrite(host, dstSize, count, stdout);
    EXPECT(aclrtFreeHost(host) == ACL_SUCCESS);
}

template <typename Visit> void WithType(const char *name, Visit visit)
{
    const auto offer = [=](const char *other, auto value) {
        if (std::strcmp(name, other) == 0) {
            visit(value);
        }
    };
    offer("i8", int8_t{});
    offer("u8", uint8_t{});
    offer("i16", int16_t{});
    offer("i32", int32_t{});
    offer("i64", int64_t{});
    offer("f32", float{});
    offer("f16", half{});
    offer("bf16", bfloat16_t{});
    offer("f8e4m3", fp8_e4m3fn_t{});
}

} // namespace

int main(int, char **argv)
{
    Start(argv);
    mode = static_cast<RoundMode>(std::atoi(argv[4]));
    const int32_t count = std::atoi(argv[5]);
    WithType(argv[2], [=](auto to) {
        WithType(argv[3], [count](auto from) {
            using namespace ascgen_cpu;
            using T = decltype(to);
            using U = decltype(from);
            constexpr bool ATOMIC = std::is_same_v<T, U> && !IS_ONE_OF<T, uint8_t, int64_t, fp8_e4m3fn_t>;
            if constexpr (ATOMIC || CONVERTS<T, U>) {
                Run(Kernel<T, U>, sizeof(T), sizeof(U), count);
            }
        });
    });
}
