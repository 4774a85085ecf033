#include "memory.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <map>

#include "devices.h"
#include "failure.h"
#include "ipc.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

std::map<uint64_t, uint64_t> heapAllocations; // offset to size
uint64_t heapEnd = 0;

struct Place {
    int owner;      // the rank whose heap holds the address, or -1
    uint64_t key;   // the address, or its offset in that heap
    uint64_t start; // of the last allocation that does not start after it
    uint64_t size;  // zero if there is none
    int device = -1;
    const ExportState *source = nullptr; // of an import
    bool sameNode = true;

    bool IsUnmapped() const { return source != nullptr && source->destroyed; }
    bool Holds(uint64_t bytes) const { return key - start < size && bytes <= size - (key - start) && !IsUnmapped(); }
};

Place FindPlace(const void *address)
{
    Place place{-1, reinterpret_cast<uintptr_t>(address), 0, 0};
    const uint64_t offset = HeapOffset(address, 0);
    if (world.Joined() && offset < world.ranks * world.heapPitch) {
        place.owner = static_cast<int>(offset / world.heapPitch);
        place.key = offset % world.heapPitch;
    }
    if (place.owner < 0) {
        const Allocation found = FindAllocation(address);
        return {-1, place.key, found.start, found.size, found.device, found.source, found.sameNode};
    }
    auto next = heapAllocations.upper_bound(place.key);
    if (next != heapAllocations.begin()) {
        --next;
        place.start = next->first;
        place.size = next->second;
    }
    return place;
}

// The driver opens the path between two devices only while both directions are enabled (devdrv_enable_p2p_inner).
void RequirePeerAccess(const char *name, const char *role, const Place &place)
{
    const int device = CurrentDevice();
    const int owner = place.source != nullptr ? place.source->device : place.device;
    if (owner < 0 || device < 0 || owner == device || !place.sameNode) {
        return;
    }
    if (!HasPeerAccess(device, owner)) {
        Refuse("%s: %s is memory of device %d, to which device %d has not enabled peer access", name, role, owner,
            device);
    }
    if (!(place.source != nullptr ? place.source->peerAccess[device].load() : HasPeerAccess(owner, device))) {
        Refuse("%s: %s is memory of device %d, which has not enabled peer access back to device %d", name, role, owner,
            device);
    }
}

template <typename Word> bool CopyAs(void *dst, const void *src, uint64_t bytes)
{
    if ((reinterpret_cast<uintptr_t>(dst) | reinterpret_cast<uintptr_t>(src) | bytes) % sizeof(Word) != 0) {
        return false;
    }
    for (uint64_t i = 0; i < bytes / sizeof(Word); ++i) {
        const Word word = __atomic_load_n(static_cast<const Word *>(src) + i, __ATOMIC_RELAXED);
        __atomic_store_n(static_cast<Word *>(dst) + i, word, __ATOMIC_RELAXED);
    }
    return true;
}

} // namespace

void ResetHeap(uint64_t bytes)
{
    heapAllocations.clear();
    heapEnd = HEAP_START + bytes;
}

void *AllocateHeap(uint64_t bytes, uint64_t alignment, bool zeroed)
{
    if (bytes == 0 || bytes > heapEnd || alignment > heapEnd) {
        return nullptr;
    }
    uint64_t offset = RoundUp(HEAP_START, alignment);
    for (const auto &[start, size] : heapAllocations) {
        if (offset + bytes <= start) {
            break;
        }
        offset = RoundUp(start + size, alignment);
    }
    if (offset + bytes > heapEnd) {
        return nullptr;
    }
    heapAllocations[offset] = bytes;
    uint8_t *address = world.heaps + world.rank * world.heapPitch + offset;
    FillGm(address, zeroed ? 0 : POISON, zeroed ? bytes : std::min(bytes, POISONED_BYTES));
    return address;
}

bool FreeHeap(void *address)
{
    const auto found = heapAllocations.find(HeapOffset(address, world.rank));
    if (found == heapAllocations.end()) {
        return false;
    }
    world.Discard(static_cast<uint8_t *>(address), found->second);
    heapAllocations.erase(found);
    return true;
}

uint64_t HeapAllocationBytes(const void *address)
{
    const auto found = heapAllocations.find(HeapOffset(address, world.rank));
    return found != heapAllocations.end() ? found->second : 0;
}

uint64_t HeapOffset(const void *address, int rank)
{
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(world.heaps) - rank * world.heapPitch;
}

bool InOneAllocation(const void *address, uint64_t bytes)
{
    return FindPlace(address).Holds(bytes);
}

void RequireGm(const char *name, const char *role, const void *address, uint64_t bytes)
{
    const Place place = FindPlace(address);
    if (!place.Holds(bytes)) {
        const uint64_t owner = (reinterpret_cast<uintptr_t>(address) >> FAR_SHIFT) - FAR_WINDOWS;
        if (owner < static_cast<uint64_t>(world.ranks)) {
            Refuse("%s: %s is on another server, in a window of rank %" PRIu64 " that only RDMA reaches", name, role,
                owner);
        }
        Refuse("%s: %s is out of range in GM: %" PRIu64 " bytes at %s", name, role, bytes, DescribeGm(address).c_str());
    }
    RequirePeerAccess(name, role, place);
}

std::string DescribeGm(const void *address)
{
    const Place place = FindPlace(address);
    const uint64_t offset = place.key - place.start;
    if (place.size == 0 || offset >= place.size + GAP_BYTES) {
        return Format("%p, which is in no allocation", address);
    }
    const char *source = place.source != nullptr ? "from rtIpcOpenMemory" : "from aclrtMalloc";
    const std::string home = place.owner < 0 ? source : Format("in the heap of rank %d", place.owner);
    const char *fate = place.IsUnmapped() ? ", which is unmapped because its owner has destroyed its name" : "";
    return Format("byte %" PRIu64 " of %" PRIu64 " %s%s", offset, place.size, home.c_str(), fate);
}

void CopyWords(void *dst, const void *src, uint64_t bytes)
{
    constexpr uint64_t SHORT = 512;
    if (bytes > SHORT || !(CopyAs<uint64_t>(dst, src, bytes) || CopyAs<uint32_t>(dst, src, bytes))) {
        std::memcpy(dst, src, bytes);
    }
}

uint64_t Digest(const void *address, uint64_t bytes)
{
    uint64_t digest = 0;
    for (uint64_t i = 0; i < bytes / sizeof(uint64_t); ++i) {
        digest = Mix(digest, __atomic_load_n(static_cast<const uint64_t *>(address) + i, __ATOMIC_RELAXED));
    }
    return digest;
}

void FillGm(void *address, int value, uint64_t bytes)
{
    if (value != 0) {
        std::memset(address, value, bytes);
    } else if (FindPlace(address).owner >= 0) {
        world.Discard(static_cast<uint8_t *>(address), bytes);
    } else {
        ZeroAllocated(address, bytes);
    }
}

} // namespace ascgen_cpu
