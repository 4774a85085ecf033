// The context on Atlas A3, HcclOpResParam. What the CPU build calls a server is a super pod there.
#include <algorithm>
#include <cstdlib>

#include <strings.h>

#include "hccl_context.h"

namespace ascgen_cpu {
namespace {

class A3Context : public GroupContext {
public:
    explicit A3Context(const GroupWindows &windows) : records_(Peer(world.ranks), Peer(world.ranks))
    {
        uint8_t *context = records_.start;
        PutField<uint32_t>(context, 16, world.rank);
        PutField<uint32_t>(context, 20, world.ranks);
        PutField(context, 24, windows.bytes);
        PutField(context, 32, windows.Address(world.rank, false));
        PutField(context, 40, windows.Address(world.rank, true));
        PutField<uint32_t>(context, 192, Link(0));
        PutField<uint32_t>(context, 196, LINK_BYTES);
        const int64_t machinesPerPod = (std::min<int64_t>(windows.perServer, world.ranks) + MACHINE_RANKS - 1) /
            MACHINE_RANKS;
        PutField<uint32_t>(context, 2700, windows.Servers());
        PutField<uint32_t>(context, 2716, windows.Servers() * machinesPerPod);
        const char *disabled = std::getenv("HCCL_INTER_HCCS_DISABLE");
        PutField<uint8_t>(context, 2872, disabled != nullptr && strcasecmp(disabled, "TRUE") == 0);
        // The rank itself has no link.
        for (int peer = 0; peer < world.ranks; ++peer) {
            if (peer != world.rank) {
                PutField(context, Link(peer) + 8, context + Peer(peer));
                PutField<uint32_t>(context, Peer(peer), peer);
                PutField(context, Peer(peer) + 8, windows.Address(peer, false));
                PutField(context, Peer(peer) + 16, windows.Address(peer, true));
            }
        }
    }

    uint8_t *Start() const override { return records_.start; }

private:
    static constexpr int64_t MACHINE_RANKS = 16;
    static constexpr uint64_t LINK_BYTES = 16;
    static constexpr uint64_t PEER_BYTES = 64;

    static uint64_t Link(int peer) { return 2984 + peer * LINK_BYTES; }
    static uint64_t Peer(int peer) { return Link(world.ranks) + peer * PEER_BYTES; }

    const DeviceBlock records_;
};

} // namespace

std::unique_ptr<GroupContext> MakeA3Context(const GroupWindows &windows)
{
    return std::make_unique<A3Context>(windows);
}

} // namespace ascgen_cpu
