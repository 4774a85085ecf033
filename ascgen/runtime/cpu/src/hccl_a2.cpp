// The context on Atlas A2, HcclA2CombineOpParam, and the send queues that it names.
#include <mutex>
#include <vector>

#include "hccl_context.h"
#include "nic.h"

namespace ascgen_cpu {
namespace {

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

class A2Context : public GroupContext {
public:
    explicit A2Context(const GroupWindows &windows)
        : windows_(windows), depth_(QueueDepth()), records_(RecordsEnd(), RecordsEnd()),
          counters_(world.ranks * PEER_COUNTERS, world.ranks * PEER_COUNTERS),
          requests_(uint64_t{depth_} * REQUEST_PITCH * world.ranks, 0), rung_(world.ranks, FIRST_HEAD)
    {
        WriteContext();
        for (int peer = 0; peer < world.ranks; ++peer) {
            WritePeer(peer);
        }
    }

    uint8_t *Start() const override { return records_.start; }

    void Notice(const uint8_t *address, uint64_t bytes) override
    {
        const uint64_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(counters_.start);
        if (offset / PEER_COUNTERS < static_cast<uint64_t>(world.ranks) && offset % PEER_COUNTERS >= DOORBELL) {
            if (offset % PEER_COUNTERS != DOORBELL || bytes != sizeof(uint64_t)) {
                Refuse("doorbell: it takes one store of 8 bytes, not %" PRIu64, bytes);
            }
            Ring(static_cast<int>(offset / PEER_COUNTERS), GetField<uint64_t>(address, 0));
        }
    }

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

    // Keys differ by window and by the connection to `peer`.
    Region Window(int owner, bool output, int peer) const
    {
        return {windows_.Address(owner, output), windows_.Memory(owner, output), windows_.bytes,
            static_cast<uint32_t>(peer << 16 | owner << 2 | (output ? 2 : 1))};
    }

    void WriteContext()
    {
        uint8_t *context = records_.start;
        PutField<uint32_t>(context, 16, world.rank);
        PutField<uint32_t>(context, 20, world.ranks);
        PutField(context, 24, windows_.bytes);
        if (windows_.Servers() == 1) {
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
        if (windows_.SharesServer(peer)) {
            return;
        }
        if (const uint64_t megabytes = CountFromEnvironment("ASCGEN_CPU_FAR_BUFFSIZE", 0)) {
            PutField(context, Verbs(peer), megabytes << 20);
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

    const GroupWindows windows_;
    const uint32_t depth_;
    const DeviceBlock records_;
    const DeviceBlock counters_;
    const DeviceBlock requests_;
    std::mutex mutex_;
    std::vector<uint32_t> rung_; // the head of each queue, as far as the NIC knows
};

} // namespace

std::unique_ptr<GroupContext> MakeA2Context(const GroupWindows &windows)
{
    return std::make_unique<A2Context>(windows);
}

} // namespace ascgen_cpu
