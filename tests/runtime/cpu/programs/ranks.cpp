// ranks SCENARIO RANK RANKS CORES IP_PORT
// One rank of a scenario. Where one rank misbehaves, it is rank 1.
#include <signal.h>
#include <unistd.h>

#include "harness.h"

namespace {

constexpr int64_t LINE = 64;
constexpr int64_t MAX_CORES = 48;
constexpr int64_t LAUNCHES = 3;

// The window has four parts, each with a line for every core.
enum Part { INBOX, ARRIVED, TAKEN, TOTAL, PARTS };

uint8_t *Slot(GM_ADDR window, Part part, int64_t core, int rank)
{
    return static_cast<uint8_t *>(aclshmem_ptr(window + (part * MAX_CORES + core) * LINE, rank));
}

// Each core passes a row to its like on the next rank, and adds what it gets to rank 0's total, many times over.
void Ring(GM_ADDR window, int64_t epoch)
{
    const int rank = aclshmem_my_pe(), ranks = aclshmem_n_pes();
    const int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks;
    const int64_t core = GetBlockIdx();
    Ub ub;
    const LocalTensor<int32_t> row = ub.Third<int32_t>(0);
    const LocalTensor<int64_t> flag = ub.Third<int64_t>(1);

    Duplicate(row, static_cast<int32_t>(epoch * (rank + core)), 8);
    Sync<HardEvent::V_MTE3>();
    WaitUntil(Slot(window, TAKEN, core, rank), epoch - 1);
    DataCopy(Global<int32_t>(Slot(window, INBOX, core, right)), row, 8);
    // Nothing waits for this flag's store, so it leaves only because the core starts to poll.
    flag.SetValue(0, epoch);
    Sync<HardEvent::S_MTE3>();
    Sync<HardEvent::MTE3_S>();
    DataSyncBarrier<MemDsbT::DDR>();
    DataCopyPad(Global<int64_t>(Slot(window, ARRIVED, core, right)), flag, {1, 8, 0, 0, 0});
    WaitUntil(Slot(window, ARRIVED, core, rank), epoch);

    Sync<HardEvent::MTE3_MTE2>();
    DataCopy(row, Global<int32_t>(Slot(window, INBOX, core, rank)), 8);
    Sync<HardEvent::MTE2_S>();
    Signal(Slot(window, TAKEN, core, left), epoch);
    SetAtomicAdd<int32_t>();
    for (int i = 0; i < 20; ++i) {
        DataCopy(Global<int32_t>(Slot(window, TOTAL, 0, 0)), row, 8);
    }
    SetAtomicNone();
    SyncAll();
    DataSyncBarrier<MemDsbT::DDR>();
    EXPECT(Poll(Slot(window, ARRIVED, (core + 1) % GetBlockNum(), rank)) >= epoch);
}

// Core 0 of every rank waits for either of two flags from rank 1, and the other cores wait for core 0.
void AwaitRankOne(GM_ADDR window)
{
    const int rank = aclshmem_my_pe();
    if (GetBlockIdx() == 0) {
        if (rank == 1 && Is("slow_core")) {
            usleep(700000);
        } else if (rank == 1 && Is("refusal")) {
            Global<int32_t>(Slot(window, PARTS, 0, 0)).GetValue(1024);
        } else if (rank == 1 && Is("bad_peer")) {
            Slot(window, INBOX, 0, aclshmem_n_pes());
        } else if (rank == 1 && Is("killed")) {
            raise(SIGKILL);
        }
        for (int peer = 0; rank == 1 && !Is("deadlock") && peer < aclshmem_n_pes(); ++peer) {
            Signal(Slot(window, TAKEN, 0, peer), 1);
        }
        while (Poll(Slot(window, ARRIVED, 0, rank)) + Poll(Slot(window, TAKEN, 0, rank)) == 0) {
        }
        if (rank == 1 && Is("skipped_sync")) {
            return;
        }
    }
    SyncAll();
}

// Core 0 comes to SyncAll while its flag is still on its way to the next rank, whose other cores wait for it.
void SendThenMeet(GM_ADDR window)
{
    const int rank = aclshmem_my_pe();
    Ub ub;
    if (GetBlockIdx() == 0) {
        const LocalTensor<int64_t> flag = ub.Third<int64_t>(0);
        flag.SetValue(0, 1);
        Sync<HardEvent::S_MTE3>();
        DataCopyPad(Global<int64_t>(Slot(window, ARRIVED, 0, (rank + 1) % aclshmem_n_pes())), flag, {1, 8, 0, 0, 0});
    } else {
        WaitUntil(Slot(window, ARRIVED, 0, rank), 1);
    }
    SyncAll();
    DataSyncBarrier<MemDsbT::DDR>();
}

// Each core sends a row to its like on the next rank, over and over, and polls its own by DMA. No row may be torn.
void PollRows(GM_ADDR window)
{
    constexpr int32_t WORDS = 128, TURNS = 40;
    const int rank = aclshmem_my_pe(), ranks = aclshmem_n_pes();
    const auto inbox = [&](int owner) {
        const uintptr_t start = reinterpret_cast<uintptr_t>(Slot(window, INBOX, 0, owner));
        return Global<int32_t>(reinterpret_cast<void *>((start + 511) / 512 * 512))[GetBlockIdx() * WORDS];
    };
    Ub ub;
    const LocalTensor<int32_t> sent = ub.Third<int32_t>(0), got = ub.Third<int32_t>(1);
    const auto await = [&](int32_t turn) {
        for (int32_t seen = -1; seen < turn;) {
            DataCopy(got, inbox(rank), WORDS);
            Sync<HardEvent::MTE2_S>();
            seen = got.GetValue(0);
            EXPECT(got.GetValue(WORDS / 2) == seen && got.GetValue(WORDS - 1) == seen);
            Sync<HardEvent::S_MTE2>();
        }
    };
    for (int32_t turn = 1; turn <= TURNS; ++turn) {
        Duplicate(sent, turn, WORDS);
        Sync<HardEvent::V_MTE3>();
        // Nothing waits for this store, so it leaves only because the core starts to poll.
        DataCopy(inbox((rank + 1) % ranks), sent, WORDS);
        await(turn);
        PipeBarrier<PIPE_ALL>();
    }
    DataSyncBarrier<MemDsbT::DDR>();
}

// Core 0 rewrites a granule of the next rank as fast as it can, while the other cores load their own rank's.
void RewriteGranule(GM_ADDR window)
{
    constexpr int32_t WORDS = 128, TURNS = 20000;
    const int rank = aclshmem_my_pe();
    const int owner = GetBlockIdx() == 0 ? (rank + 1) % aclshmem_n_pes() : rank;
    const uintptr_t start = reinterpret_cast<uintptr_t>(Slot(window, INBOX, 0, owner));
    const auto granule = Global<int32_t>(reinterpret_cast<void *>((start + 511) / 512 * 512));
    Ub ub;
    const LocalTensor<int32_t> row = ub.Third<int32_t>(0);
    for (int32_t turn = 0; turn < TURNS;) {
        if (GetBlockIdx() == 0) {
            Duplicate(row, ++turn, WORDS);
            Sync<HardEvent::V_MTE3>();
            DataCopy(granule, row, WORDS);
        } else {
            DataCopy(row, granule, WORDS);
            Sync<HardEvent::MTE2_S>();
            turn = row.GetValue(0);
            EXPECT(row.GetValue(WORDS - 1) == turn);
        }
        PipeBarrier<PIPE_ALL>();
    }
    DataSyncBarrier<MemDsbT::DDR>();
}

// The answer to a flag shows that the stores before that flag are over, so their source is free with no event.
void ReuseAfterAnswer(GM_ADDR window)
{
    const int rank = aclshmem_my_pe(), other = 1 - rank;
    Ub ub;
    const LocalTensor<int32_t> row = ub.Third<int32_t>(0), flag = ub.Third<int32_t>(1);
    Duplicate(row, 7, 8);
    Duplicate(flag, 1, 8);
    Sync<HardEvent::V_MTE3>();
    DataCopy(Global<int32_t>(Slot(window, INBOX, 0, other)), row, 8);
    PipeBarrier<PIPE_MTE3>();
    DataCopy(Global<int32_t>(Slot(window, ARRIVED, 0, other)), flag, 8);
    WaitUntil(Slot(window, ARRIVED, 0, rank), 1);
    Signal(Slot(window, TAKEN, 0, other), 1);
    WaitUntil(Slot(window, TAKEN, 0, rank), 1);
    Duplicate(Is("answered") ? row : flag, 0, 8);
    PipeBarrier<PIPE_ALL>();
    DataSyncBarrier<MemDsbT::DDR>();
}

// Nothing orders the store of the source before the put.
void PutTooEarly(GM_ADDR window)
{
    const int rank = aclshmem_my_pe();
    Ub ub;
    const auto source = Global<int32_t>(Slot(window, TOTAL, 0, rank));
    DataCopy(source, ub.Third<int32_t>(0), 8);
    aclshmemx_roce_put_nbi(Global<int32_t>(window), source, ub.Third<int32_t>(1), 8, 1 - rank, 0);
}

void kernel(uint64_t ffts, GM_ADDR window, int64_t epoch)
{
    util_set_ffts_config(ffts);
    if (Is("ring")) {
        Ring(window, epoch);
    } else if (Is("polled_rows")) {
        PollRows(window);
    } else if (Is("granule")) {
        RewriteGranule(window);
    } else if (Is("answered") || Is("flag_reused")) {
        ReuseAfterAnswer(window);
    } else if (Is("early_put")) {
        PutTooEarly(window);
    } else if (Is("in_flight")) {
        SendThenMeet(window);
    } else {
        AwaitRankOne(window);
    }
}

size_t ResidentBytes()
{
    size_t pages = 0;
    FILE *file = std::fopen("/proc/self/statm", "r");
    EXPECT(file && std::fscanf(file, "%*s %zu", &pages) == 1);
    std::fclose(file);
    return pages * getpagesize();
}

void UseHeap(int rank, int ranks)
{
    constexpr size_t GIB = 1 << 30;
    auto *first = static_cast<uint8_t *>(aclshmem_malloc(5));
    auto *aligned = static_cast<uint8_t *>(aclshmem_align(4096, 8));
    EXPECT(reinterpret_cast<uintptr_t>(first) % 32 == 16 && reinterpret_cast<uintptr_t>(aligned) % 4096 == 0);
    EXPECT(HostValue<uint8_t>(first) != 0 && !aclshmem_malloc(0) && !aclshmem_malloc(2 * GIB));
    EXPECT(aclshmem_ptr(first, rank) == first && !aclshmem_ptr(first, ranks) && !aclshmem_ptr(&rank, 0));

    EXPECT(aclrtMemset(first, 5, 10 + rank, 5) == ACL_SUCCESS);
    aclshmem_barrier_all();
    aclshmem_getmem(aligned, first, 5, (rank + 1) % ranks);
    EXPECT(HostValue<uint8_t>(aligned, 4) == 10 + (rank + 1) % ranks);
    aclshmem_barrier_all();
    aclshmem_free(first);
    aclshmem_free(aligned);

    auto *pair = static_cast<uint8_t *>(aclshmem_calloc(2, 8));
    EXPECT(HostValue<uint8_t>(pair, 7) == 0 && HostValue<uint8_t>(pair, 8) != 0);
    // A free waits for nobody: the others come to theirs only when rank 0 is past its own.
    void *flag = aclshmem_calloc(1, 1);
    auto *freed = static_cast<volatile uint8_t *>(aclshmem_ptr(flag, 0));
    while (rank != 0 && *freed == 0) {
        usleep(1000);
    }
    aclshmem_free(pair);
    *freed = 1;
    aclshmem_barrier_all();
    aclshmem_free(flag);

    auto *all = static_cast<uint8_t *>(aclshmem_calloc(1, 2 * GIB));
    EXPECT(all == first && HostValue<uint8_t>(all) == 0 && HostValue<uint8_t>(all, 2 * GIB - 1) == 0);
    EXPECT(aclrtMemset(all, 2 * GIB, 0, 2 * GIB) == ACL_SUCCESS);
    EXPECT(ResidentBytes() < GIB);
    aclshmem_free(all);
}

// Two ranks, each on a server of its own, without RoCE.
int UseServers(uint8_t *window, int rank)
{
    auto *far = static_cast<volatile uint8_t *>(aclshmem_ptr(window, 1 - rank));
    uint8_t byte = 0;
    EXPECT(far != nullptr && aclrtMemset(window, 1, 7, 1) == ACL_SUCCESS && aclshmem_malloc(1) != nullptr);
    aclshmemx_getmem_on_stream(window + 1, window, 1, 1 - rank, nullptr);
    EXPECT(aclrtSynchronizeStream(nullptr) == ACL_SUCCESS && HostValue<uint8_t>(window, 1) == 0);
    EXPECT(aclrtMemcpy(&byte, 1, const_cast<uint8_t *>(far), 1, ACL_MEMCPY_DEVICE_TO_HOST) != ACL_SUCCESS);
    if (Is("far_load") && rank == 0) {
        signal(SIGSEGV, _exit);
        return *far;
    }
    aclshmem_malloc(1);
    aclshmem_barrier_all();
    return 0;
}

} // namespace

int main(int, char **argv)
{
    Start(argv);
    const int rank = std::atoi(argv[2]), ranks = std::atoi(argv[3]), cores = std::atoi(argv[4]);
    aclshmemx_init_attr_t attributes;
    attributes.my_pe = rank;
    attributes.n_pes = ranks;
    attributes.local_mem_size = rank == 1 && Is("other_heap") ? 1 << 20 : 2UL << 30;
    if (Is("early_put")) {
        attributes.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_ROCE;
    }
    std::snprintf(attributes.ip_port, sizeof(attributes.ip_port), "%s", argv[5]);
    if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes) != ACLSHMEM_SUCCESS) {
        return 2;
    }
    EXPECT(aclshmemx_init_status() == ACLSHMEM_STATUS_IS_INITIALIZED);
    if (Is("heap")) {
        EXPECT(aclshmem_finalize() == ACLSHMEM_SUCCESS && aclshmemx_init_status() == ACLSHMEM_STATUS_NOT_INITIALIZED);
        EXPECT(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes) == ACLSHMEM_SUCCESS);
        UseHeap(rank, ranks);
    }

    const size_t lines = PARTS * MAX_CORES + (rank == 1 && Is("other_size") ? 2 : 1);
    auto *window = static_cast<uint8_t *>(aclshmem_calloc(1, lines * LINE));
    if (Is("other_free")) {
        void *spare = aclshmem_malloc(1);
        aclshmem_free(rank == 1 ? spare : nullptr);
    } else if (Is("servers") || Is("far_load")) {
        return UseServers(window, rank);
    }
    if (rank == 1 && Is("slow_host")) {
        usleep(700000);
    } else if (rank == 1 && (Is("returned") || Is("killed_last"))) {
        return 0;
    } else if (rank == 2 && Is("killed_last")) {
        usleep(300000);
        raise(SIGKILL);
    } else if (rank == 1 && Is("finalized")) {
        return aclshmem_finalize();
    } else if (rank == 0 && Is("killed_root")) {
        raise(SIGKILL);
    }
    for (int64_t epoch = 1; cores > 0 && epoch <= (Is("ring") ? LAUNCHES : 1); ++epoch) {
        ICPU_RUN_KF(kernel, cores, util_get_ffts_config(), window, epoch);
    }
    aclshmem_barrier_all();
    int64_t chipCores = 0;
    EXPECT(aclGetDeviceCapability(0, ACL_DEVICE_INFO_VECTOR_CORE_NUM, &chipCores) == ACL_SUCCESS);
    std::printf("%s %ld %d", aclrtGetSocName(), chipCores, HostValue<int32_t>(Slot(window, TOTAL, 0, 0), 7));
    aclshmem_barrier_all();
    aclshmem_free(window);
    return aclshmem_finalize();
}
