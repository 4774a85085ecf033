// `runner RANKS RANK ADDRESS STRIDE`, on device RANK * STRIDE.
// Calls two generated contexts on one communicator, rightly and wrongly, and prints `step: code message` for each call.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "pairs_host.h"
#include "ring_host.h"

using namespace ascgen;

template <typename Status> static void Show(const char *step, const Status &status)
{
    std::printf("%s: %d %s\n", step, status.code, status.message.c_str());
}

static void Must(int error)
{
    if (error != 0) {
        std::exit(1);
    }
}

template <typename T> static T Read(const void *device)
{
    T value;
    Must(aclrtMemcpy(&value, sizeof(T), device, sizeof(T), ACL_MEMCPY_DEVICE_TO_HOST));
    return value;
}

static void ShowWords(const char *step, const void *device, int count)
{
    std::printf("%s: 0", step);
    for (int i = 0; i < count; ++i) {
        std::printf(" %ld", Read<int64_t>(static_cast<const int64_t *>(device) + i));
    }
    std::puts("");
}

int main(int, char **argv)
{
    const int ranks = std::atoi(argv[1]);
    const int rank = std::atoi(argv[2]);
    const int device = rank * std::atoi(argv[4]);
    AscgenCommConfig config = {sizeof(config), nullptr, argv[3], 0, 1, 60};
    AscgenComm comm = nullptr;
    AscgenCommArgs *args = nullptr;
    uint8_t *record = nullptr;
    aclrtStream stream = nullptr;
    void *out = nullptr;
    Must(aclInit(nullptr) || aclrtSetDevice(device) || aclrtCreateStream(&stream) ||
        aclrtMalloc(&out, 16, ACL_MEM_MALLOC_HUGE_FIRST) || AscgenCommInitWithConfig(&config, ranks, rank, &comm) ||
        AscgenGetCommArgsHost(comm, &args) || AscgenGetCommArgsDev(comm, &record));
    constexpr size_t MIB = 1 << 20;

    pairs::Context context;
    size_t bytes = 0;
    Show("bytes", pairs::Context::WindowBytes({1 << 20}, ranks, &bytes));
    std::printf("needed: 0 %zu\n", bytes);
    Show("no communicator", context.Create(nullptr));
    Show("odd offset", context.Create(comm, {}, rank == 0 ? 100 : 0));
    Show("different offset", context.Create(comm, {}, rank == 0 ? 512 : 0));
    Show("too small", context.Create(comm, {1 << 20}));
    Show("bad on the last rank", context.Create(comm, {rank == ranks - 1 ? 0 : 4}));
    Show("different", context.Create(comm, {rank == 0 ? 5 : 4}));
    Must(aclrtMemset(args->peerMems[rank] + 4 * MIB, 64, 1, 64));
    Show("dirty", context.Attach(record, {}, 4 * MIB, MIB));

    Show("create", context.Create(comm));
    ring::Context other;
    Show("same region", other.Create(comm, {4}));
    Show("overlap", other.Attach(record, {4}, 512, MIB));
    Show("a second file", other.Create(comm, {4}, 4 * MIB));
    Show("in place", other.shift(stream, out, out));
    Show("in the region", context.with_partner(stream, args->peerMems[rank]));
    Show("two cores", context.with_partner(stream, out, 2));
    Must(AscgenCommStartProfiling(comm));
    Show("partner", context.with_partner(stream, out));
    Show("synchronize", context.Synchronize(stream));
    ShowWords("out", out, 2);
    ShowWords("dfx", record + offsetof(AscgenCommArgs, dfx), 3);
    auto header = Read<AscgenDumpHeader>(args->dumpAddr);
    std::printf("dump: 0 %u", header.len - header.dumpOffset);
    uint64_t time = 0;
    for (uint8_t *at = args->dumpAddr + sizeof(header); at < reinterpret_cast<uint8_t *>(header.dumpAddr); at += 32) {
        const auto entry = Read<AscgenDumpEntry>(at);
        std::printf(" %s", entry.syscyc >= time ? pairs::Context::RegionNames[entry.operationType] : "backwards");
        time = entry.syscyc;
    }
    std::puts("");
    Must(AscgenCommAllGatherHost(comm, nullptr, 0, nullptr));

    // The block has room for one more entry, and the launch makes four.
    header.dumpOffset = sizeof(AscgenDumpEntry);
    Must(aclrtMemcpy(args->dumpAddr, sizeof(header), &header, sizeof(header), ACL_MEMCPY_HOST_TO_DEVICE));
    Show("ring", context.round_the_ring(stream, out));
    Must(aclrtSynchronizeStream(stream));
    const auto full = Read<AscgenDumpHeader>(args->dumpAddr);
    std::printf("full dump: 0 %u %lu\n", full.dumpOffset, full.dumpAddr - header.dumpAddr);
    Show("stop", context.stops(stream));
    Show("stopped", context.Synchronize(stream));
    ShowWords("dfx when stopped", record + offsetof(AscgenCommArgs, dfx), 3);
    Show("destroy", context.Destroy(stream));
    Show("destroy the second", other.Destroy(stream));

    // Another library's record, cut short: the CPU build refuses any access past its end.
    void *foreign = nullptr;
    Must(aclrtMalloc(&foreign, ASCGEN_COMM_STABLE_BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    Show("no record", context.Attach(foreign, {}, 0, MIB));
    Must(aclrtMemcpy(foreign, ASCGEN_COMM_STABLE_BYTES, args, ASCGEN_COMM_STABLE_BYTES, ACL_MEMCPY_HOST_TO_DEVICE));
    Show("attached different", context.Attach(foreign, {rank == 0 ? 5 : 4}, 0, MIB));
    Show("attach", context.Attach(foreign, {}, 0, MIB));
    Show("attached launch", context.with_partner(stream, out));
    if (ranks > 2) {
        Show("attached ring", context.round_the_ring(stream, out));
    }
    Show("attached destroy", context.Destroy(stream));
    ShowWords("attached out", out, 2);

    if (rank == 0) {
        setenv("ASCGEN_COMM_TIMEOUT", "0.05", 1);
        Show("alone", context.Attach(foreign, {}, 2 * MIB, MIB));
        unsetenv("ASCGEN_COMM_TIMEOUT");
    }
    return AscgenCommDestroy(comm) || aclrtFree(out) || aclrtFree(foreign) || aclrtDestroyStream(stream) ||
        aclrtResetDevice(device) || aclFinalize();
}
