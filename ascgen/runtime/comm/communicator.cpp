// The bootstrap and the teardown, step by step.
#include "communicator.h"

#include <algorithm>
#include <cstdio>

#include "acl/acl.h"
#include "runtime/dev.h"
#include "sharing.h"
#include "udma.h"
#include "waiting.h"

namespace ascgen_comm {
namespace {

// TileXR's kernels keep their flags in this much, on top of the buffer size.
constexpr uint64_t FLAG_MIB = 4;

void ReadNodeId(Profile &profile)
{
    const char *path = "/proc/sys/kernel/random/boot_id";
    FILE *file = std::fopen(path, "re");
    const size_t bytes = file != nullptr ? std::fread(profile.node, 1, sizeof(profile.node), file) : 0;
    if (file != nullptr) {
        std::fclose(file);
    }
    if (bytes == 0) {
        throw Error(ASCGEN_COMM_INTERNAL_ERROR, Text("cannot read ", path, ", which tells the nodes apart"));
    }
}

template <typename Read>
void RequireSame(const std::vector<Profile> &profiles, const char *what, Read read)
{
    for (size_t rank = 1; rank < profiles.size(); ++rank) {
        if (read(profiles[rank]) != read(profiles[0])) {
            throw Error(ASCGEN_COMM_BAD_PARAMETER,
                Text(what, " is ", read(profiles[rank]), " on rank ", rank, ", but ", read(profiles[0]), " on rank 0"));
        }
    }
}

} // namespace

Communicator::~Communicator()
{
    private_.reset();
    udma_.Run();
}

void Communicator::OpenDevice(int32_t device)
{
    Check(Text("aclrtSetDevice(", device, ")"), aclrtSetDevice(device));
    reachable_ = std::make_shared<Holdings>(device);
    reachable_->undo.Add("aclrtResetDevice", [device] { return aclrtResetDevice(device); });
}

void Communicator::Start(std::unique_ptr<Exchange> exchange, ThreadExchange *threads, int bufferMiB,
    const std::function<void()> &first)
{
    exchange_ = std::move(exchange);
    threads_ = threads;
    try {
        // From here on, all ranks are there to hear of a failure.
        exchange_->Barrier("the meeting");
        first();
        Bootstrap(bufferMiB);
    } catch (const std::exception &) {
        Error error = CurrentError();
        if (!exchange_->Failed()) {
            error = Error(error.status, Text("on rank ", exchange_->seat.rank, ", ", error.what()));
        }
        exchange_->Abort(error);
        throw error;
    }
}

std::vector<Profile> Communicator::AgreeOnProfiles(int32_t device, int bufferMiB)
{
    Profile own{};
    own.physicalId = PhysicalId(device);
    Check("rtGetSocVersion", rtGetSocVersion(own.soc, sizeof(own.soc)));
    own.bufferBytes = (static_cast<uint64_t>(bufferMiB) + FLAG_MIB) << 20;
    own.deterministic = WantsDeterminism();
    if (threads_ == nullptr) {
        ReadNodeId(own);
        own.wantsUdma = WantsUdma();
        own.hasUdma = own.wantsUdma && CanStartUdma();
    }
    std::vector<Profile> all = exchange_->AllGather("the exchange of settings", own);
    RequireSame(all, "the chip",
        [](const Profile &each) { return std::string(each.soc, strnlen(each.soc, sizeof(each.soc))); });
    RequireSame(all, "the buffer size", [](const Profile &each) { return (each.bufferBytes >> 20) - FLAG_MIB; });
    RequireSame(all, "LCCL_DETERMINISTIC", [](const Profile &each) { return each.deterministic; });
    RequireSame(all, "TILEXR_ENABLE_UDMA", [](const Profile &each) { return each.wantsUdma; });
    return all;
}

void Communicator::Bootstrap(int bufferMiB)
{
    const Seat &seat = exchange_->seat;
    int32_t device = 0;
    Check("aclrtGetDevice (has this thread called aclrtSetDevice?)", aclrtGetDevice(&device));
    const std::vector<Profile> profiles = AgreeOnProfiles(device, bufferMiB);
    const Profile &own = profiles[seat.rank];
    args.rank = seat.rank;
    args.rankSize = seat.ranks;
    args.localRankSize = RanksPerNode(profiles);
    args.localRank = seat.rank % args.localRankSize;

    const Chip chip = AskChip(own.soc, device);
    const Links links = FindLinks(chip, profiles, seat.rank, device, args.localRankSize);
    args.extraFlag = chip.flags | PcieFlag(exchange_->AllGather("the exchange of links", links.pciePeer));
    args.extraFlag |= own.deterministic ? ASCGEN_COMM_DETERMINISTIC : 0;

    reachable_ = reachable_ != nullptr ? reachable_ : std::make_shared<Holdings>(device);
    private_ = std::make_unique<Holdings>(device);
    for (const int32_t peer : links.access) {
        reachable_->EnablePeerAccess(peer);
    }
    bufferBytes = own.bufferBytes;
    uint8_t *buffer = reachable_->Allocate(bufferBytes, chip.is310P);
    Check("aclrtMemset", aclrtMemset(buffer, bufferBytes, 0, bufferBytes));
    const std::vector<uint8_t *> buffers = threads_ != nullptr
        ? exchange_->AllGather("the exchange of buffers", buffer)
        : ShareBuffers(*exchange_, chip, links, {buffer, bufferBytes, device}, reachable_->undo, private_->undo);
    for (int peer = 0; peer < seat.ranks; ++peer) {
        args.peerMems[peer] = links.reaches[peer] ? buffers[peer] : nullptr;
    }

    if (std::all_of(profiles.begin(), profiles.end(), [](const Profile &each) { return each.hasUdma; })) {
        args.udmaInfoPtr = StartUdma(*exchange_, udma_);
        args.extraFlag |= args.udmaInfoPtr != nullptr ? ASCGEN_COMM_UDMA : 0;
    }
#ifdef ASCENDC_CPU_DEBUG
    cpuGroup_ = ascgen_cpu::JoinGroup(seat.rank,
        exchange_->AllGather("the exchange of tickets", ascgen_cpu::ProcessTicket()));
#endif
    uint8_t *record = private_->Allocate(sizeof(args));
    Upload(record, &args, sizeof(args));
    exchange_->Barrier("the end of the bootstrap");
    deviceArgs = record;
}

void Communicator::Stop(bool together)
{
    std::optional<Error> first;
    const auto attempt = [&](const std::function<void()> &step) {
        try {
            step();
        } catch (const std::exception &) {
            first = first.value_or(CurrentError());
        }
    };
    const auto meet = [&](const char *step) {
        if (together) {
            attempt([&] { exchange_->Barrier(step); });
        }
    };
    if (!together) {
        exchange_->Abort(Error(ASCGEN_COMM_INTERNAL_ERROR, Text("rank ", exchange_->seat.rank, " has given up")));
    }
    if (threads_ != nullptr) {
        attempt([&] { private_->Release(); });
        attempt([&] { threads_->Leave(reachable_, together); });
    } else {
        // Destroying a buffer's name unmaps it in every peer, and disabling peer access cuts both directions. So they
        // wait until no kernel runs any more, and then until every peer has closed its mappings.
        meet("the teardown");
        attempt([&] { private_->Release(); });
        meet("the end of the teardown");
        if (!udma_.Empty()) {
            attempt([&] { OnDevice(reachable_->device, [&] { udma_.Run(); }); });
        }
    }
    if (reachable_.use_count() == 1) {
        attempt([&] { reachable_->Release(); });
    }
    if (first) {
        throw *first;
    }
}

} // namespace ascgen_comm
