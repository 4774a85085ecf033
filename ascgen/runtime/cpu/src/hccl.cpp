// The records are written and read by byte offset. So the emitted structs are tested, and not just shared.
#include "hccl.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "ascgen_cpu/hccl.h"
#include "ascgen_cpu/operators.h"
#include "ascgen_cpu/sync.h"
#include "failure.h"
#include "memory.h"
#include "nic.h"
#include "tiling/tiling_api.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

// Of an Atlas A2. HCCL takes each half of a machine with 16 devices for a server.
constexpr int64_t SERVER_RANKS = 8;

template <typename T> void PutField(uint8_t *record, uint64_t offset, T value)
{
    std::memcpy(record + offset, &value, sizeof(value));
}

template <typename T> T GetField(const uint8_t *record, uint64_t offset)
{
    T value;
    std::memcpy(&value, record + offset, sizeof(value));
    return value;
}

// Zeroed device memory that only touched pages pay for.
class DeviceBlock {
public:
    DeviceBlock(uint64_t bytes, uint64_t zeroed) : start(static_cast<uint8_t *>(AllocateDevice(bytes)))
    {
        if (start == nullptr) {
            Fail(Status::SETUP, Format("cannot allocate %" PRIu64 " bytes for an HCCL group", bytes));
        }
        std::memset(start, 0, zeroed);
    }
    DeviceBlock(const DeviceBlock &) = delete;
    ~DeviceBlock() { FreeDevice(start); }

    uint8_t *const start;
};

// A window, as registered with the NIC.
struct Region {
    uint64_t address; // what a kernel calls it
    uint8_t *memory;
    uint64_t bytes;
    uint32_t key;

    void Describe(uint8_t *details) const
    {
        PutField(details, 0, bytes);
        PutField(details, 8, address);
        PutField(details, 16, key);
    }

    uint8_t *Admit(const char *role, uint32_t givenKey, uint64_t start, uint64_t length) const
    {
        if (givenKey != key) {
            Refuse("work request: the key of %s is 0x%x, but should be 0x%x", role, givenKey, key);
        }
        const uint64_t offset = start - address;
        if (offset > bytes || length > bytes - offset) {
            Refuse("work request: out of range in %s: %" PRIu64 " bytes at %" PRId64 " of %" PRIu64, role, length,
                static_cast<int64_t>(offset), bytes);
        }
        return memory + offset;
    }
};

class HcclGroup {
public:
    HcclGroup(const std::string &groupName, uint8_t *windows, uint64_t bytes, int64_t perServer)
        : name(groupName), windows_(windows), windowBytes_(bytes), perServer_(perServer), depth_(QueueDepth()),
          records_(RecordsEnd(), RecordsEnd()), counters_(world.ranks * PEER_COUNTERS, world.ranks * PEER_COUNTERS),
          requests_(uint64_t{depth_} * REQUEST_PITCH * world.ranks, 0), rung_(world.ranks, FIRST_HEAD)
    {
        WriteContext();
        for (int peer = 0; peer < world.ranks; ++peer) {
            WritePeer(peer);
        }
    }

    uint8_t *Context() const { return records_.start; }
    uint64_t WindowBytes() const { return windowBytes_; }
    bool SpansServers() const { return world.ranks > perServer_; }

    void Notice(const uint8_t *address, uint64_t bytes)
    {
        const uint64_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(counters_.start);
        if (offset / PEER_COUNTERS < static_cast<uint64_t>(world.ranks) && offset % PEER_COUNTERS >= DOORBELL) {
            if (offset % PEER_COUNTERS != DOORBELL || bytes != sizeof(uint64_t)) {
                Refuse("doorbell: it takes one store of 8 bytes, not %" PRIu64, bytes);
            }
            Ring(static_cast<int>(offset / PEER_COUNTERS), GetField<uint64_t>(address, 0));
        }
    }

    const std::string name;
    std::atomic<uint32_t> finalized{0};
    std::atomic<uint32_t> coresPerBlock{1};

private:
    // Within records_: the context, the capability, the RMA info, and then four tables with an entry for each rank.
    static constexpr uint64_t CAPABILITY = 8928;
    static constexpr uint64_t RMA_INFO = CAPABILITY + 8;
    static constexpr uint64_t TABLES = RMA_INFO + 64;
    static constexpr uint64_t VERBS_BYTES = 120;
    static constexpr uint64_t QUEUE_BYTES = 64;
    static constexpr uint64_t MEMORY_BYTES = 16;
    static constexpr uint64_t DETAILS_BYTES = 24;
    static constexpr uint32_t QUEUES_PER_PEER = 2; // only the first works

    // Within counters_, for each peer: a line each for the head, the tail and the doorbell.
    static constexpr uint64_t TAIL = 64;
    static constexpr uint64_t DOORBELL = 128;
    static constexpr uint64_t PEER_COUNTERS = 192;
    static constexpr uint32_t REQUEST_PITCH = 64;

    // A queue starts as one in long use would be. Its fourth request wraps the ring, the owner bit and the counters.
    static constexpr uint32_t FIRST_HEAD = UINT32_MAX - 2;

    static uint32_t QueueDepth()
    {
        const int64_t depth = CountFromEnvironment("ASCGEN_CPU_QUEUE_DEPTH", 32768);
        if (depth < 2 || depth > 32768 || (depth & (depth - 1)) != 0) {
            Fail(Status::SETUP, "ASCGEN_CPU_QUEUE_DEPTH must be a power of two from 2 to 32768");
        }
        return static_cast<uint32_t>(depth);
    }

    static uint64_t Verbs(int peer) { return TABLES + peer * VERBS_BYTES; }
    static uint64_t Queue(int peer) { return Verbs(world.ranks) + peer * QUEUES_PER_PEER * QUEUE_BYTES; }
    static uint64_t Memory(int peer) { return Queue(world.ranks) + peer * MEMORY_BYTES; }
    static uint64_t Details(int peer) { return Memory(world.ranks) + peer * 4 * DETAILS_BYTES; }
    static uint64_t RecordsEnd() { return Details(world.ranks); }
    static uint32_t QueueNumber(int peer) { return 0xA00000 + peer; }
    static uint32_t ServiceLevel(int peer) { return 1 + peer % 7; }

    uint8_t *Counters(int peer) const { return counters_.start + peer * PEER_COUNTERS; }
    uint8_t *Requests(int peer) const { return requests_.start + uint64_t{depth_} * REQUEST_PITCH * peer; }

    bool SharesServer(int peer) const { return peer / perServer_ == world.rank / perServer_; }

    // Keys differ by window and by the connection to `peer`. On another server, an address is one that nothing maps.
    Region Window(int owner, bool output, int peer) const
    {
        const uint64_t offset = output ? windowBytes_ : 0;
        uint8_t *memory = world.heaps + owner * world.heapPitch + HeapOffset(windows_, world.rank) + offset;
        const uint64_t unmapped = (FAR_WINDOWS + owner) << FAR_SHIFT;
        return {SharesServer(owner) ? reinterpret_cast<uintptr_t>(memory) : unmapped + offset, memory, windowBytes_,
            static_cast<uint32_t>(peer << 16 | owner << 2 | (output ? 2 : 1))};
    }

    void WriteContext()
    {
        uint8_t *context = records_.start;
        PutField<uint32_t>(context, 16, world.rank);
        PutField<uint32_t>(context, 20, world.ranks);
        PutField(context, 24, windowBytes_);
        if (!SpansServers()) {
            // It has no capability, and nothing that RDMA needs.
            for (int peer = 0; peer < world.ranks; ++peer) {
                PutField(context, 32 + 8 * peer, Window(peer, false, peer).address);
                PutField(context, 288 + 8 * peer, Window(peer, true, peer).address);
            }
            return;
        }
        PutField<uint8_t>(context, 8872, 1);
        PutField(context, 8880, context + Verbs(0));
        PutField<uint64_t>(context, 8888, world.ranks * VERBS_BYTES);
        PutField<uint64_t>(context, 8896, TABLES - RMA_INFO);
        PutField(context, 8904, context + RMA_INFO);
        PutField(context, 8912, context + CAPABILITY);
        PutField<uint64_t>(context, 8920, RMA_INFO - CAPABILITY);
        PutField<uint64_t>(context, CAPABILITY, CountFromEnvironment("ASCGEN_CPU_HCCL_CAPABILITY", 0x4));

        uint8_t *info = context + RMA_INFO;
        PutField<uint32_t>(info, 0, world.rank);
        PutField<uint32_t>(info, 4, world.ranks);
        PutField(info, 8, QUEUES_PER_PEER);
        PutField<uint32_t>(info, 12, QUEUE_BYTES);
        PutField<uint32_t>(info, 20, MEMORY_BYTES);
        PutField(info, 24, context + Queue(0));
        PutField(info, 56, context + Memory(0));
    }

    void WritePeer(int peer)
    {
        uint8_t *context = records_.start;
        uint8_t *details = context + Details(peer);
        for (const bool output : {false, true}) {
            Window(world.rank, output, peer).Describe(context + Verbs(peer) + (2 + output) * DETAILS_BYTES);
            Window(world.rank, output, peer).Describe(details + 2 * output * DETAILS_BYTES);
            if (peer != world.rank) {
                Window(peer, output, peer).Describe(context + Verbs(peer) + output * DETAILS_BYTES);
                Window(peer, output, peer).Describe(details + (2 * output + 1) * DETAILS_BYTES);
            }
        }
        PutField<uint32_t>(context, Memory(peer), 4);
        PutField<uint32_t>(context, Memory(peer) + 4, DETAILS_BYTES);
        PutField(context, Memory(peer) + 8, details);
        if (SharesServer(peer)) {
            return;
        }
        uint8_t *queue = context + Queue(peer);
        PutField(queue, 0, QueueNumber(peer));
        PutField(queue, 8, Requests(peer));
        PutField(queue, 16, REQUEST_PITCH);
        PutField(queue, 20, depth_);
        PutField(queue, 24, Counters(peer));
        PutField(queue, 32, Counters(peer) + TAIL);
        PutField(queue, 48, Counters(peer) + DOORBELL);
        PutField(queue, 56, ServiceLevel(peer));
        PutField(Counters(peer), 0, FIRST_HEAD);
        PutField(Counters(peer), TAIL, FIRST_HEAD);
    }

    void Ring(int peer, uint64_t doorbell)
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        const uint32_t head = rung_[peer]++;
        const uint64_t index = (head + 1) % 65536;
        const uint64_t expected = QueueNumber(peer) | index << 32 | uint64_t{ServiceLevel(peer)} << 48;
        if (doorbell != expected) {
            Refuse("doorbell: the next request to rank %d takes 0x%016" PRIx64 ", not 0x%016" PRIx64, peer, expected,
                doorbell);
        }
        uint32_t *tail = reinterpret_cast<uint32_t *>(Counters(peer) + TAIL);
        if (head - __atomic_load_n(tail, __ATOMIC_ACQUIRE) >= depth_ - 1) {
            Refuse("doorbell: the queue to rank %d is full", peer);
        }
        const uint8_t *request = Requests(peer) + uint64_t{REQUEST_PITCH} * (head % depth_);
        const auto word = [&](uint64_t offset) { return GetField<uint32_t>(request, offset); };
        if ((word(0) >> 7 & 1) == (head >> 15 & 1)) {
            Refuse("work request: the owner bit is not the inverse of bit 15 of the head, 0x%x", head);
        }
        const uint32_t bytes = word(4);
        if ((word(0) & ~0x80U) != 0x103 || word(8) != 0 || word(12) != 1 << 24 || word(16) != 0 || word(32) != bytes) {
            Refuse("work request: it is no signalled RDMA write of one segment");
        }
        const Region remote = Window(peer, false, peer);
        const Region local = Window(world.rank, true, peer);
        PostRdmaWrite(peer,
            {remote.Admit("the peer's input window", word(20), GetField<uint64_t>(request, 24), bytes),
                local.Admit("the output window", word(36), GetField<uint64_t>(request, 40), bytes), bytes, tail});
    }

    uint8_t *const windows_;
    const uint64_t windowBytes_;
    const int64_t perServer_;
    const uint32_t depth_;
    const DeviceBlock records_;
    const DeviceBlock counters_;
    const DeviceBlock requests_;
    std::mutex mutex_;
    std::vector<uint32_t> rung_; // the head of each queue, as far as the NIC knows
};

// Never destroyed: a rank that gives up leaves its group open, and the NIC may still be using it.
auto &hcclGroups = *new std::map<std::string, HcclGroup *>;
HcclGroup *launchGroup = nullptr;

enum class Client { ABSENT, STARTED, CONFIGURED };
thread_local Client hcclClient = Client::ABSENT;

} // namespace

uint64_t HcclWindowBytes()
{
    return static_cast<uint64_t>(CountFromEnvironment("HCCL_BUFFSIZE", 200)) << 20;
}

void OpenHcclGroup(const std::string &name, void *windows, uint64_t windowBytes, int64_t ranksPerServer)
{
    RequireGm("OpenHcclGroup", "the pair of windows", windows, 2 * windowBytes);
    if (HeapOffset(windows, world.rank) >= world.heapPitch || hcclGroups.count(name) != 0 || ranksPerServer < 1) {
        Refuse("OpenHcclGroup: %s needs a new name, windows on the heap, and a rank on each server", name.c_str());
    }
    const int64_t perServer = std::min({ranksPerServer, SERVER_RANKS, RanksPerServer()});
    hcclGroups[name] = new HcclGroup(name, static_cast<uint8_t *>(windows), windowBytes, perServer);
}

void CloseHcclGroup(const std::string &name)
{
    AwaitRdmaWrites(ALL_PEERS);
    if (const auto found = hcclGroups.find(name); found != hcclGroups.end()) {
        delete found->second;
        hcclGroups.erase(found);
    }
}

uint64_t HcclGroupWindowBytes(const std::string &name)
{
    const auto found = hcclGroups.find(name);
    return found != hcclGroups.end() ? found->second->WindowBytes() : 0;
}

void EnterHcclGroup(const std::string &name)
{
    const auto found = hcclGroups.find(name);
    if (found == hcclGroups.end()) {
        Refuse("there is no HCCL group called '%s'", name.c_str());
    }
    launchGroup = found->second;
    launchGroup->finalized = 0;
}

void LeaveHcclGroup(uint32_t blocks)
{
    if (const uint32_t cores = blocks * launchGroup->coresPerBlock; launchGroup->finalized != cores) {
        Refuse("Hccl::Finalize was called by %u of %u cores", launchGroup->finalized.load(), cores);
    }
    launchGroup = nullptr;
}

void NoticeStore(const uint8_t *address, uint64_t bytes)
{
    if (launchGroup != nullptr) {
        launchGroup->Notice(address, bytes);
    }
}

uint8_t *HcclContext()
{
    if (launchGroup == nullptr) {
        Refuse("GetHcclContext: this is no launch of an operator whose prototype names a group");
    }
    return launchGroup->Context();
}

void StartHcclClient(const uint8_t *context, const void *initTiling)
{
    if (context != HcclContext() || initTiling == nullptr ||
        launchGroup->name != static_cast<const Mc2InitTiling *>(initTiling)->group) {
        Refuse("Hccl::InitV2 takes the context, and tiling data that starts with the group's Mc2InitTiling");
    }
    hcclClient = Client::STARTED;
}

void ConfigureHcclClient(const void *ccTiling)
{
    constexpr uint32_t BATCH_WRITE = 18;
    if (hcclClient != Client::STARTED || static_cast<const Mc2CcTiling *>(ccTiling)->opType != BATCH_WRITE) {
        Refuse("Hccl::SetCcTilingV2 follows InitV2, and takes the offset of an Mc2CcTiling of type 18");
    }
    // The context above is what HCCL makes for these two, which the vendor's own operators choose in this way.
    const char *given = static_cast<const Mc2CcTiling *>(ccTiling)->algConfig;
    const bool several = launchGroup->SpansServers();
    const char *needed = several ? "BatchWrite=level1:hierarchy" : "BatchWrite=level0:fullmesh";
    if (std::strcmp(given, needed) != 0) {
        Refuse("Hccl::SetCcTilingV2: a group on %s takes %s, not %s", several ? "several servers" : "one server",
            needed, given);
    }
    hcclClient = Client::CONFIGURED;
}

void FinalizeHcclClient()
{
    if (hcclClient != Client::CONFIGURED) {
        Refuse("Hccl::Finalize follows InitV2 and SetCcTilingV2");
    }
    hcclClient = Client::ABSENT;
    launchGroup->coresPerBlock = static_cast<uint32_t>(AscendC::GetSubBlockNum());
    ++launchGroup->finalized;
}

} // namespace ascgen_cpu
