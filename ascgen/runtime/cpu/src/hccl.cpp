#include "hccl.h"

#include <algorithm>
#include <cstring>

#include "ascgen_cpu/hccl.h"
#include "ascgen_cpu/operators.h"
#include "ascgen_cpu/sync.h"
#include "chips.h"
#include "hccl_context.h"
#include "nic.h"
#include "tiling/tiling_api.h"

namespace ascgen_cpu {
namespace {

// HCCL makes that context for an operator that asks as the vendor's own do.
struct GroupKind {
    const char *family; // with which the names of its chips start
    int64_t serverRanks;
    std::unique_ptr<GroupContext> (*makeContext)(const GroupWindows &);
    ops::HcclServerType serverType;
    uint32_t opType;
    uint8_t commEngine;
    const char *onOneServer;
    const char *onSeveral;
};

constexpr const char *PAIRWISE = "AlltoAll=level0:fullmesh;level1:pairwise";
constexpr GroupKind GROUP_KINDS[] = {
    // HCCL takes each half of a machine with 16 devices for a server.
    {"Ascend910B", 8, MakeA2Context, ops::HcclServerType::AICPU, 18, 0, "BatchWrite=level0:fullmesh",
        "BatchWrite=level1:hierarchy"},
    {"Ascend910_93", 768, MakeA3Context, ops::HcclServerType::AICORE, 8, 3, PAIRWISE, PAIRWISE},
};

const GroupKind &ThisGroupKind()
{
    for (const GroupKind &kind : GROUP_KINDS) {
        if (std::string(ThisChip().name).rfind(kind.family, 0) == 0) {
            return kind;
        }
    }
    Fail(Status::SETUP, Format("the CPU build has no HCCL group for %s", ThisChip().name));
}

bool HasHcclServer()
{
    return ThisGroupKind().serverType == ops::HcclServerType::AICPU;
}

struct HcclGroup {
    const std::string name;
    const GroupWindows windows;
    const std::unique_ptr<GroupContext> context = ThisGroupKind().makeContext(windows);
    const Mc2CcTiling *asked = nullptr; // by the launch
    std::atomic<uint32_t> finalized{0};
    std::atomic<uint32_t> coresPerBlock{1};
};

void CheckRequest(const HcclGroup &group, ops::HcclServerType serverType)
{
    const GroupKind &kind = ThisGroupKind();
    const Mc2CcTiling &asked = *group.asked;
    if (serverType != kind.serverType || asked.opType != kind.opType || asked.commEngine != kind.commEngine) {
        Refuse(
            "HCCL: an operator on %s takes HcclServerType::%s, operation %u and engine %u: is it built for this chip?",
            ThisChip().name, HasHcclServer() ? "AICPU" : "AICORE", kind.opType, kind.commEngine);
    }
}

// HCCL is not known to refuse a wrong one. So this follows the launch, and the kernel's own check comes first.
void CheckAlgorithm(const HcclGroup &group)
{
    const Mc2CcTiling &asked = *group.asked;
    const bool several = group.windows.Servers() > 1;
    const char *needed = several ? ThisGroupKind().onSeveral : ThisGroupKind().onOneServer;
    if (std::strcmp(asked.algConfig, needed) != 0) {
        Refuse("HCCL: a group on %s takes %s, not %s", several ? "several servers" : "one server", needed,
            asked.algConfig);
    }
}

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
    const int64_t perServer = std::min({ranksPerServer, ThisGroupKind().serverRanks, RanksPerServer()});
    hcclGroups[name] = new HcclGroup{name, {static_cast<uint8_t *>(windows), windowBytes, perServer}};
}

uint64_t HcclGroupWindowBytes(const std::string &name)
{
    const auto found = hcclGroups.find(name);
    return found != hcclGroups.end() ? found->second->windows.bytes : 0;
}

void CloseHcclGroup(const std::string &name)
{
    AwaitRdmaWrites(ALL_PEERS);
    if (const auto found = hcclGroups.find(name); found != hcclGroups.end()) {
        delete found->second;
        hcclGroups.erase(found);
    }
}

void EnterHcclGroup(const std::string &name, ops::HcclServerType serverType, const void *tiling)
{
    const auto found = hcclGroups.find(name);
    if (found == hcclGroups.end()) {
        Refuse("there is no HCCL group called '%s'", name.c_str());
    }
    launchGroup = found->second;
    launchGroup->finalized = 0;
    const auto *init = static_cast<const Mc2InitTiling *>(tiling);
    if (std::strncmp(init->group, name.c_str(), sizeof(init->group)) != 0 || init->offset == 0) {
        Refuse("HCCL: the tiling data must start with the group's Mc2InitTiling, and have an Mc2CcTiling");
    }
    launchGroup->asked = reinterpret_cast<const Mc2CcTiling *>(static_cast<const uint8_t *>(tiling) + init->offset);
    CheckRequest(*launchGroup, serverType);
}

void LeaveHcclGroup(uint32_t blocks)
{
    CheckAlgorithm(*launchGroup);
    const uint32_t cores = blocks * launchGroup->coresPerBlock;
    if (HasHcclServer() && launchGroup->finalized != cores) {
        Refuse("Hccl::Finalize was called by %u of %u cores", launchGroup->finalized.load(), cores);
    }
    launchGroup = nullptr;
}

void NoticeStore(const uint8_t *address, uint64_t bytes)
{
    if (launchGroup != nullptr) {
        launchGroup->context->Notice(address, bytes);
    }
}

uint8_t *HcclContext()
{
    if (launchGroup == nullptr) {
        Refuse("GetHcclContext: this is no launch of an operator whose prototype names a group");
    }
    return launchGroup->context->Start();
}

void StartHcclClient(const uint8_t *context, const void *initTiling)
{
    if (context != HcclContext() || initTiling == nullptr ||
        launchGroup->name != static_cast<const Mc2InitTiling *>(initTiling)->group) {
        Refuse("Hccl::InitV2 takes the context, and tiling data that starts with the group's Mc2InitTiling");
    }
    if (!HasHcclServer()) {
        Refuse("Hccl::InitV2: this operator has no server on the AICPU, so Finalize would wait for ever");
    }
    hcclClient = Client::STARTED;
}

void ConfigureHcclClient(const void *ccTiling)
{
    if (hcclClient != Client::STARTED ||
        static_cast<const Mc2CcTiling *>(ccTiling)->opType != launchGroup->asked->opType) {
        Refuse("Hccl::SetCcTilingV2 follows InitV2, and takes the offset of the Mc2CcTiling");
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
