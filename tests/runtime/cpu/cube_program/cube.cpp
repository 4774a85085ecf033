// Mixed launches, written by hand. The first argument names a scenario.
#include <vector>

#include "../programs/harness.h"
#include "runtime/rt_ffts.h"

constexpr int SIDE = 64;
constexpr int FRACTAL = 256;

struct Cube {
    Cube()
    {
        pipe.InitBuffer(l1, 65536);
        pipe.InitBuffer(l0a, 65536);
        pipe.InitBuffer(l0b, 65536);
        pipe.InitBuffer(l0c, Is("large l0c") ? 131073 : 131072);
        if (!Is("living pipe")) {
            pipe.Destroy();
        }
    }

    TPipe pipe;
    TBuf<TPosition::A1> l1;
    TBuf<TPosition::A2> l0a;
    TBuf<TPosition::B2> l0b;
    TBuf<TPosition::CO1> l0c;
};

// Twice the square of the matrix, or of its first rows.
void Square(GM_ADDR x, GM_ADDR y, uint16_t m)
{
    Cube cube;
    const LocalTensor<half> tile = cube.l1.Get<half>(), a = cube.l0a.Get<half>(), b = cube.l0b.Get<half>();
    const LocalTensor<float> c = cube.l0c.Get<float>();
    const uint16_t pitch = Is("no pitch") ? 0 : SIDE;
    DataCopy(tile, Global<half>(x), Nd2NzParams{1, SIDE, SIDE, 0, pitch, SIDE, 1, 0});
    if (!Is("no MTE2_MTE1")) {
        Sync<HardEvent::MTE2_MTE1>();
    }
    for (uint16_t line = 0; line < 4; ++line) {
        const uint16_t stride = Is("wrong stride") ? 1 : 4;
        LoadData(a[line * 4 * FRACTAL + (Is("misaligned") ? 16 : 0)], tile,
            LoadData2DParams{line, 4, stride, 0, 0, false, 0});
        LoadData(b[line * 4 * FRACTAL], tile, LoadData2DParams{line, 4, 4, 0, 0, true, 0});
    }
    if (Is("overlapping squares")) {
        LoadDataWithTranspose(b.ReinterpretCast<int8_t>()[32768], tile.ReinterpretCast<int8_t>(), {0, 2, 1, 0, 0});
    }
    Sync<HardEvent::MTE1_M>();
    const uint16_t k = Is("long k") ? 4096 : SIDE;
    Mmad(c, Is("swapped operands") ? b : a, b, MmadParams{m, SIDE, k, 0, false, true});
    if (!Is("no barrier")) {
        PipeBarrier<PIPE_M>();
    }
    Mmad(c, a, b, MmadParams{m, SIDE, k, 0, false, false});
    Sync<HardEvent::M_MTE1>();
    if (!Is("no M_FIX")) {
        Sync<HardEvent::M_FIX>();
    }
    FixpipeParamsV220 params{SIDE, m, static_cast<uint16_t>((m + 15) / 16 * 16), SIDE};
    params.quantPre = Is("wrong mode") ? QuantMode_t::F322F16 : QuantMode_t::NoQuant;
    Fixpipe(Global<float>(y), c, params);
    if (Is("wrong pipe")) {
        CrossCoreSetFlag<2, PIPE_M>(0);
    } else {
        CrossCoreSetFlag<2, PIPE_FIX>(0);
    }
    CrossCoreWaitFlag(1);
}

void OnCube(GM_ADDR x, GM_ADDR y, uint16_t m)
{
    if (Is("UB on a cube")) {
        Ub().Third<float>(0);
    } else if (Is("MTE3 on a cube")) {
        CrossCoreSetFlag<2, PIPE_MTE3>(0);
    } else if (Is("S on a cube")) {
        Sync<HardEvent::MTE2_S>();
    } else if (Is("SyncAll on a cube")) {
        SyncAll();
    }
    const int more = Is("count of 16") ? 16 : Is("count of 15") ? 15 : Is("count at exit") ? 1 : 0;
    for (int set = 0; set < more; ++set) {
        CrossCoreSetFlag<2, PIPE_FIX>(2);
    }
    if (Is("both wait")) {
        CrossCoreWaitFlag(3);
    }
    Square(x, y, m);
}

void OnVector(GM_ADDR y, GM_ADDR seen)
{
    if (Is("L1 on a vector")) {
        Cube().l1.Get<half>();
    } else if (Is("Mmad on a vector")) {
        Mmad(LocalTensor<float>(), LocalTensor<half>(), LocalTensor<half>(), MmadParams{});
    } else if (Is("M_FIX on a vector")) {
        Sync<HardEvent::M_FIX>();
    }
    CrossCoreWaitFlag(Is("id of SyncAll") ? 14 : 0);
    Global<float>(seen).SetValue(GetBlockIdx(), Global<float>(y).GetValue(0));
    for (int wait = 0; wait < 15 && Is("count of 15"); ++wait) {
        CrossCoreWaitFlag(2);
    }
    if (!Is("skipped turn") || GetSubBlockIdx() == 0) {
        CrossCoreSetFlag<2, PIPE_MTE3>(1);
    }
}

void Multiply(uint64_t ffts, GM_ADDR x, GM_ADDR y, GM_ADDR seen, uint16_t m)
{
    SetSyncBaseAddr(Is("no ffts") ? 0 : ffts);
    if ASCEND_IS_AIC {
        OnCube(x, y, m);
    } else {
        OnVector(y, seen);
    }
}

void Places(int)
{
    const char *kind = "vector";
    if ASCEND_IS_AIC {
        kind = "cube";
    }
    std::printf("%s %ld of %ld, %ld of %ld\n", kind, GetBlockIdx(), GetBlockNum(), GetSubBlockIdx(), GetSubBlockNum());
}

// The second argument is m, or the number of blocks. Prints how many results are wrong, and whether both vector cores
// saw the first.
int main(int, char **argv)
{
    Start(argv);
    const int m = std::atoi(argv[2]);
    if (!Is("no cubes")) {
        SetKernelMode(KernelMode::MIX_MODE);
    }
    if (Is("places")) {
        ICPU_RUN_KF(Places, m, 0);
        ICPU_RUN_KF(Places, 1, 0);
        return 0;
    }
    const auto value = [](int row, int column) { return static_cast<float>((row * 7 + column * column) % 11 + 1); };
    std::vector<half> matrix;
    for (int at = 0; at < SIDE * SIDE; ++at) {
        matrix.emplace_back(value(at / SIDE, at % SIDE));
    }
    uint8_t *x = DeviceBytes(SIDE * SIDE * sizeof(half), matrix.data());
    uint8_t *y = DeviceBytes(SIDE * SIDE * sizeof(float));
    uint8_t *seen = DeviceBytes(2 * sizeof(float));
    uint64_t ffts = 0;
    uint32_t length = 0;
    EXPECT(rtGetC2cCtrlAddr(&ffts, &length) == 0);
    ICPU_RUN_KF(Multiply, 1, ffts, x, y, seen, static_cast<uint16_t>(m));
    int wrong = 0;
    for (int at = 0; at < m * SIDE; ++at) {
        float sum = 0;
        for (int p = 0; p < SIDE; ++p) {
            sum += value(at / SIDE, p) * value(p, at % SIDE);
        }
        wrong += HostValue<float>(y, at) != 2 * sum;
    }
    const bool saw = HostValue<float>(seen, 0) == HostValue<float>(y) &&
        HostValue<float>(seen, 1) == HostValue<float>(y);
    std::printf("%s, %s\n", wrong == 0 ? "right" : "wrong", saw ? "seen" : "not seen");
}
