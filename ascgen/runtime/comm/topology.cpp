// TileXR's topology rules.
#include "topology.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "acl/acl.h"
#include "device.h"
#include "errors.h"
#include "runtime/dev.h"

namespace ascgen_comm {
namespace {

// What rtGetPairDevicesInfo is asked, and those of its answers that are not PCIe.
constexpr int32_t INFO_TOPOLOGY = 0;
constexpr int64_t LINK_HCCS = 0;
constexpr int64_t LINK_SIO = 5;
constexpr int64_t LINK_HCCS_SWITCH = 6;

// A 910B2C server has two groups of eight devices, and each device has one partner in the other group.
bool LinkedOn910B2C(int32_t physicalId, int32_t otherId)
{
    constexpr int32_t GROUP = 8;
    return physicalId / GROUP == otherId / GROUP || std::abs(physicalId - otherId) == GROUP;
}

int64_t AskLink(int32_t device, int32_t other, int rank, int peer)
{
    int64_t link = LINK_HCCS;
    const int result = rtGetPairDevicesInfo(static_cast<uint32_t>(device), static_cast<uint32_t>(other), INFO_TOPOLOGY,
        &link);
    if (result != 0) {
        Log(Text("warning: rtGetPairDevicesInfo failed with ", result, "; ranks ", rank, " and ", peer,
            " are taken to have an HCCS link"));
    }
    return result == 0 ? link : LINK_HCCS;
}

} // namespace

bool Chip::HasSuperPods() const
{
    return (flags & ASCGEN_COMM_TOPO_910_93) != 0;
}

Chip AskChip(const std::string &soc, int32_t device)
{
    const auto startsWith = [&](const char *prefix) { return soc.rfind(prefix, 0) == 0; };
    int64_t cores = 0;
    Check("aclGetDeviceCapability",
        aclGetDeviceCapability(static_cast<uint32_t>(device), ACL_DEVICE_INFO_VECTOR_CORE_NUM, &cores));
    Chip chip{0, startsWith("Ascend310P")};
    if (cores > 40) {
        chip.flags |= ASCGEN_COMM_MORE_THAN_40_AIV;
    }
    if (startsWith("Ascend910_93")) {
        chip.flags |= ASCGEN_COMM_TOPO_910_93;
    } else if (soc == "Ascend910B2C") {
        chip.flags |= ASCGEN_COMM_TOPO_910B2C;
    } else if (!startsWith("Ascend910B") && !chip.is310P) {
        Log(Text("warning: the chip '", soc, "' is unknown, so it gets no topology flag and no super pod"));
    }
    return chip;
}

int RanksPerNode(const std::vector<Profile> &profiles)
{
    const size_t ranks = profiles.size();
    const auto together = [&](size_t a, size_t b) {
        return std::memcmp(profiles[a].node, profiles[b].node, sizeof(Profile::node)) == 0;
    };
    size_t size = 1;
    while (size < ranks && together(0, size)) {
        ++size;
    }
    const std::string rule = "every node must have as many ranks, with consecutive numbers, but ";
    for (size_t b = 1; b < ranks; ++b) {
        for (size_t a = 0; a < b; ++a) {
            if (together(a, b) != (a / size == b / size)) {
                throw Error(ASCGEN_COMM_BAD_PARAMETER,
                    Text(rule, "the first has ", size, ", and ranks ", a, " and ", b,
                        together(a, b) ? " share one" : " do not share one"));
            }
        }
    }
    if (ranks % size != 0) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER, Text(rule, "the first has ", size, " and the last ", ranks % size));
    }
    return static_cast<int>(size);
}

Links FindLinks(const Chip &chip, const std::vector<Profile> &profiles, int rank, int32_t device, int ranksPerNode)
{
    const bool is910B2C = (chip.flags & ASCGEN_COMM_TOPO_910B2C) != 0;
    const int32_t ownId = profiles[rank].physicalId;
    Links links;
    for (int peer = 0; peer < static_cast<int>(profiles.size()); ++peer) {
        const int32_t peerId = profiles[peer].physicalId;
        // A device id of another node means nothing here. Only a super pod maps memory across nodes.
        const bool local = peer / ranksPerNode == rank / ranksPerNode;
        links.reaches.push_back(local ? !is910B2C || LinkedOn910B2C(ownId, peerId) : chip.HasSuperPods());
        if (!local || !links.reaches.back() || peerId == ownId) {
            continue;
        }
        const int32_t other = IndexOfPeer(peer, peerId);
        const int64_t link = AskLink(device, other, rank, peer);
        if (!is910B2C && link != LINK_HCCS && link != LINK_SIO && link != LINK_HCCS_SWITCH) {
            links.pciePeer = links.pciePeer < 0 ? peer : links.pciePeer;
        }
        if (!chip.is310P || link != LINK_HCCS) {
            links.access.push_back(other);
        }
    }
    return links;
}

uint32_t PcieFlag(const std::vector<int32_t> &pciePeers)
{
    const auto first = std::find_if(pciePeers.begin(), pciePeers.end(), [](int32_t peer) { return peer >= 0; });
    if (first == pciePeers.end()) {
        return 0;
    }
    if (pciePeers.size() > 2) {
        throw Error(ASCGEN_COMM_INTERNAL_ERROR,
            Text("ranks ", first - pciePeers.begin(), " and ", *first,
                " are linked by PCIe, which allows 2 ranks and not ", pciePeers.size()));
    }
    return ASCGEN_COMM_TOPO_PCIE;
}

} // namespace ascgen_comm
