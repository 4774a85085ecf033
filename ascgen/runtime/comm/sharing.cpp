// The IPC calls.
#include "sharing.h"

#include <mutex>

#include "runtime/dev.h"
#include "runtime/mem.h"

namespace ascgen_comm {
namespace {

// What rtGetDeviceInfo is asked.
constexpr int32_t MODULE_SYSTEM = 0;
constexpr int32_t INFO_SUPER_POD_ID = 26;

struct Importer {
    uint32_t process; // as seen outside any container
    uint32_t superPodId;
};

struct IpcName {
    char text[65];
};

// As in TileXR, a process opens for one communicator at a time.
std::mutex openingMutex;

Importer ThisImporter(const Chip &chip, int32_t device)
{
    uint32_t process = 0;
    int64_t superPodId = 0;
    Check("rtDeviceGetBareTgid", rtDeviceGetBareTgid(&process));
    if (chip.HasSuperPods()) {
        Check("rtGetDeviceInfo",
            rtGetDeviceInfo(static_cast<uint32_t>(device), MODULE_SYSTEM, INFO_SUPER_POD_ID, &superPodId));
    }
    return {process, static_cast<uint32_t>(superPodId)};
}

void Allow(const Chip &chip, const IpcName &name, const Importer &importer, int peer)
{
    int32_t process = static_cast<int32_t>(importer.process);
    if (chip.HasSuperPods()) {
        Check(Text("rtSetIpcMemorySuperPodPid for rank ", peer),
            rtSetIpcMemorySuperPodPid(name.text, importer.superPodId, &process, 1));
    } else {
        Check(Text("rtSetIpcMemPid for rank ", peer), rtSetIpcMemPid(name.text, &process, 1));
    }
}

uint8_t *Open(IpcName name, int peer, Undo &undo)
{
    void *memory = nullptr;
    name.text[sizeof(name.text) - 1] = '\0';
    Check(Text("rtIpcOpenMemory of rank ", peer, "'s buffer"), rtIpcOpenMemory(&memory, name.text));
    undo.Add("rtIpcCloseMemory", [memory] { return rtIpcCloseMemory(memory); });
    return static_cast<uint8_t *>(memory);
}

} // namespace

std::vector<uint8_t *> ShareBuffers(Exchange &exchange, const Chip &chip, const Links &links, const Buffer &own,
    Undo &exported, Undo &opened)
{
    const Seat &seat = exchange.seat;
    std::vector<int> peers;
    for (int peer = 0; peer < seat.ranks; ++peer) {
        if (peer != seat.rank && links.reaches[peer]) {
            peers.push_back(peer);
        }
    }
    const auto importers = exchange.AllGather("the exchange of process ids", ThisImporter(chip, own.device));

    IpcName name{};
    Check("rtIpcSetMemoryName", rtIpcSetMemoryName(own.memory, own.bytes, name.text, sizeof(name.text)));
    exported.Add("rtIpcDestroyMemoryName", [name] { return rtIpcDestroyMemoryName(name.text); });
    for (const int peer : peers) {
        Allow(chip, name, importers[peer], peer);
    }
    // A name travels only once its buffer is zeroed and its readers are allowed.
    const auto names = exchange.AllGather("the exchange of buffers", name);

    std::vector<uint8_t *> buffers(names.size());
    buffers[seat.rank] = own.memory;
    std::optional<Error> failure;
    try {
        const std::lock_guard lock(openingMutex);
        for (const int peer : peers) {
            buffers[peer] = Open(names[peer], peer, opened);
        }
    } catch (const Error &error) {
        failure = error;
    }
    // A rank that gave up sooner would take its buffer from under the others, and they would blame that.
    exchange.Barrier("the opening of buffers");
    if (failure) {
        throw *failure;
    }
    return buffers;
}

} // namespace ascgen_comm
