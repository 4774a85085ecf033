// one_rank SCENARIO [DROPPED]
// Runs one scenario on x = 0, 1, 2, ... and a zeroed y, and prints y. DROPPED names a synchronisation to leave out.
#include <future>
#include <optional>

#include "../../../../ascgen/runtime/cpu/src/queues.h"
#include "harness.h"

namespace {

constexpr int32_t COUNT = 64;

const char *dropped = "";

bool Kept(const char *name)
{
    return std::strcmp(dropped, name) != 0;
}

template <HardEvent event> void SyncUnlessDropped(const char *name)
{
    if (Kept(name)) {
        Sync<event>();
    }
}

struct Scenario {
    Scenario(GM_ADDR input, GM_ADDR output) : x(Global<int32_t>(input)), y(Global<int32_t>(output)) {}

    // y = 3 * (x + 1), a tile at a time, through a and b.
    void Pipeline()
    {
        for (int32_t start = 0; start < COUNT; start += 16) {
            DataCopy(a, x[start], 16);
            SyncUnlessDropped<HardEvent::MTE2_V>("MTE2_V");
            Adds(b, a, 1, 16);
            SyncUnlessDropped<HardEvent::V_MTE2>("V_MTE2");
            if (Kept("PIPE_V")) {
                PipeBarrier<PIPE_V>();
            }
            Muls(b, b, 3, 16);
            SyncUnlessDropped<HardEvent::V_MTE3>("V_MTE3");
            DataCopy(y[start], b, 16);
            SyncUnlessDropped<HardEvent::MTE3_V>("MTE3_V");
        }
    }

    // The same result by way of S, with each copy made twice.
    void ThroughScalar()
    {
        for (int32_t start = 0; start < COUNT; start += 16) {
            DataCopy(a, x[(start + 16) % COUNT], 16);
            if (Kept("PIPE_MTE2")) {
                PipeBarrier<PIPE_MTE2>();
            }
            DataCopy(a, x[start], 16);
            SyncUnlessDropped<HardEvent::MTE2_S>("MTE2_S");
            for (uint32_t i = 0; i < 16; ++i) {
                b.SetValue(i, 3 * (int64_t{a.GetValue(i)} + 1));
            }
            SyncUnlessDropped<HardEvent::S_MTE3>("S_MTE3");
            DataCopy(y[start], a, 16);
            if (Kept("PIPE_MTE3")) {
                PipeBarrier<PIPE_MTE3>();
            }
            DataCopy(y[start], b, 16);
            // Flushing one line a few times is no poll, and must not make up for the event below.
            for (int i = 0; i < 8; ++i) {
                Flush(x.GetPhyAddr(0));
            }
            SyncUnlessDropped<HardEvent::MTE3_S>("MTE3_S");
        }
    }

    // Each has two accesses with no sync between them. With the second argument `apart`, they do not conflict.
    void Unordered()
    {
        const bool apart = !Kept("apart");
        if (Is("padding")) {
            DataCopyPad(a, x, {1, 4, 0, 0, 0}, {});
            a.GetValue(apart ? 8 : 7);
        } else if (Is("gaps")) {
            DataCopyPad(y, a, {4, 8, 0, 8, 0});
            DataCopyPad(y[apart ? 2 : 3], a, {4, 8, 0, 8, 0});
        } else if (Is("adds")) {
            Duplicate(a, 0, 8);
            Sync<HardEvent::V_MTE3>();
            SetAtomicAdd<int32_t>();
            DataCopy(y, a, 8);
            if (!apart) {
                SetAtomicNone();
            }
            DataCopy(y, a, 8);
            SetAtomicNone();
        } else if (Is("through_gm")) {
            DataCopy(x, a, 16);
            DataCopy(b, x[apart ? 16 : 15], 8);
        } else if (Is("scalar_gm")) {
            x.SetValue(apart ? 8 : 5, 1);
            Flush(x.GetPhyAddr(0));
            DataCopy(a, x, 8);
        } else if (Is("scalar_read")) {
            for (uint32_t i = apart ? 16 : 0; i < 24; ++i) {
                a.GetValue(i);
            }
            Duplicate(a[8], 0, 8);
        } else if (Is("gathered")) {
            const auto offsets = ub.Third<uint32_t>(2);
            Duplicate(offsets, apart ? 28U : 36U, 8);
            PipeBarrier<PIPE_V>();
            Gather(b, a, offsets, 0, 8);
            DataCopy(a[8], x, 8);
        } else if (Is("partly_rewritten")) {
            Duplicate(a, 0, 24);
            SetFlag<HardEvent::V_S>(0);
            PipeBarrier<PIPE_V>();
            Duplicate(a[8], 1, 8);
            WaitFlag<HardEvent::V_S>(0);
            a.GetValue(7);
            a.GetValue(apart ? 16 : 15);
        } else if (Is("long_ago")) {
            DataCopy(a, x, 8);
            for (uint32_t row = 1; row < 2000; ++row) {
                DataCopy(a[8 * row], x, 8);
            }
            Adds(b, a[apart ? 16000 : 0], 1, 8);
        } else if (Is("cleared_flag")) {
            const ascgen_cpu::Polling polling;
            DataCopy(b, x, 8);
            DataCopy(x[apart ? 8 : 0], a, 8);
        } else if (Is("own_flag")) {
            Duplicate(a, 0, 8);
            Sync<HardEvent::V_MTE3>();
            DataCopy(x, a, 8);
            std::optional<ascgen_cpu::Polling> polling;
            if (apart) {
                polling.emplace();
            }
            DataCopy(b, x, 8);
        }
    }

    // The same, where one of the two is no operand of a call.
    void UnorderedOutOfSight()
    {
        const bool apart = !Kept("apart");
        const auto real = a.ReinterpretCast<float>();
        const auto mask = b.ReinterpretCast<uint8_t>();
        if (Is("select_temp")) {
            Select(real, mask, real, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 8);
            Select(real[8], mask, real[8], 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 8);
            DataCopy(ub.buffer.GetWithOffset<int32_t>(8, 184 * 1024 + (apart ? 128 : 96)), x, 8);
        } else if (Is("before_select")) {
            Duplicate(ub.buffer.GetWithOffset<int32_t>(8, 184 * 1024 + (apart ? 128 : 96)), 0, 8);
            Select(real, mask, real, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 8);
        } else if (Is("kept_count")) {
            uint64_t early = 0;
            for (const uint32_t at : {8U, 16U}) {
                GatherMask(a[at], a, b.ReinterpretCast<uint32_t>(), true, 8, {1, 1, 0, 0}, early);
                if (apart) {
                    Sync<HardEvent::V_S>();
                }
                GetGatherMaskRemainCount();
            }
        } else if (Is("same_scale")) {
            SetDeqScale(half(1.0f));
            PipeBarrier<PIPE_V>();
            Cast(b.ReinterpretCast<half>(), a, RoundMode::CAST_NONE, 8);
            if (apart) {
                PipeBarrier<PIPE_V>();
            }
            SetDeqScale(half(1.0f));
        } else if (Is("raw_write")) {
            DataCopy(a, x, 8);
            ascgen_cpu::DeclareWrite(x.GetPhyAddr(apart ? 8 : 7), 4);
        } else if (Is("raw_poll")) {
            DataCopy(x, a, 8);
            ascgen_cpu::DeclarePoll(x.GetPhyAddr(7), 4);
            PipeBarrier<PIPE_MTE3>();
            DataCopy(x, a, apart ? 0 : 8);
        }
    }

    // Loops of loads. Those that are called lone can never end.
    void Reloads()
    {
        const auto load = [&](int32_t start) {
            DataCopy(a, x[start], 8);
            Sync<HardEvent::MTE2_S>();
            const int32_t first = a.GetValue(0);
            Sync<HardEvent::S_MTE2>();
            return first;
        };
        if (Is("lone_dma_poll")) {
            const ascgen_cpu::Polling polling;
            while (load(0) + load(8) + load(24) != 0) {
            }
        } else if (Is("lone_poll_and_stores")) {
            const ascgen_cpu::Polling polling;
            PrepareStores();
            while (load(0) == 0) {
                Store(b[8], false);
                Store(b, true);
            }
        } else if (Is("lone_scalar_poll_and_stores")) {
            PrepareStores();
            for (;;) {
                Flush(x.GetPhyAddr(2));
                ascgen_cpu::DeclarePoll(x.GetPhyAddr(2), 4);
                Store(b[8], false);
            }
        } else if (Is("long_stores") || Is("long_adds")) {
            // More rounds than a hang takes. Only what they do to GM tells these loops from a poll.
            const ascgen_cpu::Polling polling;
            PrepareStores();
            for (int i = 0; i < 300000; ++i) {
                load(0);
                Store(b[Is("long_adds") ? 8 : i % 2 * 8], Is("long_adds"));
            }
        } else if (Is("long_work")) {
            // More rounds than a hang takes. Only what it leaves in UB tells this loop from a poll.
            const ascgen_cpu::Polling polling;
            b.SetValue(0, 0);
            for (int i = 0; i < 300000; ++i) {
                b.SetValue(0, b.GetValue(0) + load(2));
            }
            y.SetValue(0, b.GetValue(0));
        } else if (Is("many_loads")) {
            int32_t total = 0;
            for (int i = 0; i < 300000; ++i) {
                total += load(3);
            }
            y.SetValue(0, total);
        }
    }

    // b gets 8 zeros and 8 ones.
    void PrepareStores()
    {
        Duplicate(b, 0, 8);
        Duplicate(b[8], 1, 8);
        Sync<HardEvent::V_MTE3>();
    }

    void Store(const LocalTensor<int32_t> &row, bool adds)
    {
        if (adds) {
            SetAtomicAdd<int32_t>();
        }
        DataCopy(y, row, 8);
        SetAtomicNone();
        PipeBarrier<PIPE_MTE3>();
    }

    void LongChain()
    {
        Duplicate(a, 0, COUNT);
        for (int i = 0; i < 20000; ++i) {
            PipeBarrier<PIPE_V>();
            Adds(a, a, 1, COUNT);
        }
        Sync<HardEvent::V_MTE3>();
        DataCopy(y, a, COUNT);
    }

    void Copies()
    {
        if (Is("strided_load")) {
            DataCopyPad(a, x[1], {2, 12, 8, 1, 0}, {true, 0, 0, -1});
        } else if (Is("padded_load")) {
            DataCopyPad(a, x[1], {2, 12, 0, 0, 0}, {true, 2, 1, -1});
        } else if (Is("unset_padding")) {
            DataCopyPad(a, x[1], {1, 12, 0, 0, 0}, {false, 1, 0, -1});
        } else if (Is("rounded_down")) {
            DataCopy(b, x, 23);
            Sync<HardEvent::MTE2_V>();
            DataCopy(a, b, 15);
        } else if (Is("strided_store")) {
            DataCopy(a, x, COUNT);
            Sync<HardEvent::MTE2_MTE3>();
            return DataCopyPad(y[1], a, {3, 8, 1, 4, 0});
        } else if (Is("empty")) {
            DataCopyPad(a[1 << 20], x[1 << 20], {0, 4, 0, 0, 0}, {});
            Add(a[1], a[2], a[3], 0);
        } else if (Is("raw_pointer")) {
            *reinterpret_cast<__ubuf__ int32_t *>(a[2].GetPhyAddr()) = static_cast<int32_t>(a[2].GetSize());
        } else {
            return;
        }
        PipeBarrier<PIPE_ALL>();
        DataCopy(y, a, 24);
    }

    void BadOperands()
    {
        const auto real = a.ReinterpretCast<float>();
        if (Is("ub_misaligned")) {
            Add(a, a, b[4], 8);
        } else if (Is("ub_range")) {
            Duplicate(a[8], 0, static_cast<int32_t>(a.GetSize()));
        } else if (Is("ub_index")) {
            a.GetValue(static_cast<uint32_t>(-1));
        } else if (Is("ub_stride_in_bytes")) {
            DataCopyPad(a, x, {2, 4, 0, 4096, 0}, {});
        } else if (Is("ub_full")) {
            TBuf<> more;
            ub.pipe.InitBuffer(more, 1);
        } else if (Is("ub_carve")) {
            ub.buffer.GetWithOffset<float>(8, 16);
        } else if (Is("shifted")) {
            Adds(a[8], a, 1, 64);
        } else if (Is("widening")) {
            Cast(real, a.ReinterpretCast<half>(), RoundMode::CAST_NONE, 16);
        } else if (Is("negative_count")) {
            Abs(real, real, -1);
        } else if (Is("no_scale")) {
            Cast(b.ReinterpretCast<half>(), a, RoundMode::CAST_NONE, 16);
        } else if (Is("gm_range")) {
            DataCopyPad(y[1], a, {1, 4 * COUNT, 0, 0, 0});
        } else if (Is("gm_scalar")) {
            y.SetValue(COUNT, 1);
        } else if (Is("gm_raw")) {
            ascgen_cpu::DeclareWrite(y.GetPhyAddr(COUNT - 1), 8);
        } else if (Is("gm_host")) {
            Flush(&dropped);
        } else if (Is("block_count")) {
            DataCopyPad(y, a, {4096, 4, 0, 0, 0});
        } else if (Is("block_length")) {
            DataCopyPad(y, a, {1, 6, 0, 0, 0});
        } else if (Is("wide_padding")) {
            DataCopyPad(a, x, {1, 4, 0, 0, 0}, {true, 9, 0, 0});
        }
    }

    void BadState()
    {
        const auto real = a.ReinterpretCast<float>();
        if (Is("double_set")) {
            SetFlag<HardEvent::V_MTE2>(1);
            SetFlag<HardEvent::V_MTE2>(1);
        } else if (Is("lone_wait")) {
            SetFlag<HardEvent::MTE2_V>(1);
            WaitFlag<HardEvent::V_MTE2>(1);
        } else if (Is("left_set")) {
            SetFlag<HardEvent::MTE3_S>(2);
        } else if (Is("high_id")) {
            SetFlag<HardEvent::S_V>(6);
        } else if (Is("hidden_event")) {
            const TEventID id = Kept("AllocEventID") ? GetTPipePtr()->AllocEventID<HardEvent::S_MTE3>() : 0;
            SetFlag<HardEvent::S_MTE3>(id);
            ReduceSum(real, real, real, 8);
            WaitFlag<HardEvent::S_MTE3>(id);
            ub.pipe.ReleaseEventID<HardEvent::S_MTE3>(id);
        } else if (Is("left_atomic")) {
            SetAtomicAdd<float>();
        } else if (Is("two_pipes")) {
            TPipe second;
        } else if (Is("no_ffts")) {
            SyncAll();
        } else if (Is("no_shmem")) {
            aclshmem_my_pe();
        }
    }

    void Run()
    {
        if (Is("pipeline")) {
            Pipeline();
        } else if (Is("through_scalar")) {
            ThroughScalar();
        } else if (Is("long_chain")) {
            LongChain();
        } else if (Is("many_blocks")) {
            Duplicate(a, static_cast<int32_t>(GetBlockIdx() + GetBlockNum()), COUNT);
            Sync<HardEvent::V_MTE3>();
            SetAtomicAdd<int32_t>();
            DataCopy(y, a, COUNT);
            SetAtomicNone();
        } else if (Is("many_flushes")) {
            for (int i = 0; i < 300000; ++i) {
                Flush(y.GetPhyAddr(0));
            }
        } else if (Is("lone_poll")) {
            WaitUntil(y.GetPhyAddr(2), 1);
        }
        Unordered();
        UnorderedOutOfSight();
        Reloads();
        Copies();
        BadOperands();
        BadState();
    }

    GlobalTensor<int32_t> x, y;
    Ub ub;
    LocalTensor<int32_t> a = ub.Third<int32_t>(0), b = ub.Third<int32_t>(1);
};

void MisuseAcl(uint8_t *device)
{
    char host[8] = {};
    void *address = nullptr;
    aclrtStream stream = nullptr;
    EXPECT(aclrtMalloc(&address, 0, ACL_MEM_MALLOC_HUGE_FIRST) != ACL_SUCCESS);
    EXPECT(aclrtMemcpy(host, 4, device, 8, ACL_MEMCPY_DEVICE_TO_HOST) != ACL_SUCCESS);
    EXPECT(aclrtMemcpy(host, 8, device, 8, ACL_MEMCPY_HOST_TO_DEVICE) != ACL_SUCCESS);
    EXPECT(aclrtMemset(device + 4, 4 * COUNT, 0, 4 * COUNT) != ACL_SUCCESS);
    EXPECT(aclrtFree(device + 4) != ACL_SUCCESS);
    EXPECT(aclrtCreateStream(&stream) == ACL_SUCCESS && aclrtSynchronizeStream(stream) == ACL_SUCCESS);
    EXPECT(aclrtDestroyStream(stream) == ACL_SUCCESS && aclrtSynchronizeStream(stream) != ACL_SUCCESS);
}

// Asynchronous calls take effect behind a launch that is still running, and in their own order.
void BehindALaunch(uint8_t *device)
{
    aclrtStream stream = nullptr;
    aclrtEvent start = nullptr, end = nullptr;
    EXPECT(aclrtCreateStream(&stream) == 0 && aclrtCreateEvent(&start) == 0 && aclrtCreateEvent(&end) == 0);
    EXPECT(aclrtRecordEvent(start, stream) == 0);
    std::promise<void> release;
    ascgen_cpu::Enqueue(0, [&] { release.get_future().wait(); });

    const aclFloat16 sent = aclFloatToFloat16(1.5f);
    aclFloat16 back[2] = {};
    float ms = -1;
    EXPECT(aclrtMemsetAsync(device, 4, 0xC0, 4, stream) == 0);
    EXPECT(aclrtMemcpyAsync(device, 2, &sent, 2, ACL_MEMCPY_HOST_TO_DEVICE, stream) == 0);
    EXPECT(aclrtMemcpyAsync(back, 4, device, 4, ACL_MEMCPY_DEVICE_TO_HOST, stream) == 0);
    EXPECT(aclrtRecordEvent(end, stream) == 0);
    EXPECT(HostValue<int32_t>(device) == 0 && aclrtEventElapsedTime(&ms, start, end) != 0);

    release.set_value();
    EXPECT(aclrtSynchronizeEvent(end) == 0 && aclrtEventElapsedTime(&ms, start, end) == 0 && ms >= 0);
    EXPECT(back[0] == 0x3E00 && aclFloat16ToFloat(back[1]) == -2.375f);
    EXPECT(aclrtDestroyEvent(start) == 0 && aclrtDestroyEvent(end) == 0 && aclrtDestroyEvent(end) != 0);
    EXPECT(aclrtSynchronizeDevice() == 0 && aclrtDestroyStream(stream) == 0);
}

} // namespace

extern "C" [[bisheng::core_ratio(0, 1)]] __global__ __aicore__ void kernel(GM_ADDR x, GM_ADDR y)
{
    Scenario(x, y).Run();
}

int main(int argc, char **argv)
{
    Start(argv);
    dropped = argc > 2 ? argv[2] : "";
    int32_t values[COUNT] = {};
    uint8_t *y = DeviceBytes(sizeof(values), values);
    for (int32_t i = 0; i < COUNT; ++i) {
        values[i] = i;
    }
    uint8_t *x = DeviceBytes(sizeof(values), values);
    if (Is("misuse_acl")) {
        MisuseAcl(y);
    }
    if (Is("behind_a_launch")) {
        BehindALaunch(y);
    }
    ICPU_RUN_KF(kernel, Is("many_blocks") ? 100 : Is("no_blocks") ? 0 : 1, x, y);
    for (int32_t i = 0; i < COUNT; ++i) {
        std::printf("%d ", HostValue<int32_t>(y, i));
    }
    EXPECT(aclrtFree(x) == ACL_SUCCESS && aclrtFree(y) == ACL_SUCCESS);
    EXPECT(aclrtResetDevice(0) == ACL_SUCCESS && aclFinalize() == ACL_SUCCESS);
}
