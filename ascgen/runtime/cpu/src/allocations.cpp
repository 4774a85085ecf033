#include "allocations.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "devices.h"
#include "memory.h"

namespace ascgen_cpu {
namespace {

using AllocationTable = std::map<uint64_t, Allocation>; // by start

std::mutex tableMutex;
std::shared_ptr<const AllocationTable> latestTable = std::make_shared<AllocationTable>();
std::atomic<const AllocationTable *> latestTableHint{latestTable.get()};

const AllocationTable &CurrentTable()
{
    thread_local std::shared_ptr<const AllocationTable> seen;
    if (seen.get() != latestTableHint.load()) {
        const std::lock_guard lock(tableMutex);
        seen = latestTable;
    }
    return *seen;
}

// A size of zero removes it.
void Enter(const Allocation &allocation)
{
    const std::lock_guard lock(tableMutex);
    const auto table = std::make_shared<AllocationTable>(*latestTable);
    if (allocation.size == 0) {
        table->erase(allocation.start);
    } else {
        (*table)[allocation.start] = allocation;
    }
    latestTable = table;
    latestTableHint = table.get();
}

void *MapWithGap(uint64_t bytes)
{
    constexpr int FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const bool fits = bytes <= UINT64_MAX - GAP_BYTES;
    void *address = fits ? mmap(nullptr, bytes + GAP_BYTES, PROT_READ | PROT_WRITE, FLAGS, -1, 0) : MAP_FAILED;
    return address == MAP_FAILED ? nullptr : address;
}

bool MapOver(void *address, uint64_t bytes, int file, uint64_t offset = 0)
{
    return mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, file, offset) !=
        MAP_FAILED;
}

bool Unmap(const void *address, bool imported)
{
    const Allocation found = FindAllocation(address);
    const bool exact = found.size != 0 && found.start == reinterpret_cast<uintptr_t>(address);
    if (!exact || (found.origin == Origin::IMPORTED) != imported) {
        return false;
    }
    Enter({found.start, 0});
    munmap(const_cast<void *>(address), found.size + GAP_BYTES);
    return true;
}

// For each page, nonzero if it is in memory or in swap. All are, if the kernel will not say.
std::vector<uint64_t> TouchedPages(const void *address, uint64_t pages)
{
    std::vector<uint64_t> entries(pages);
    const ssize_t bytes = pages * sizeof(uint64_t);
    const off_t offset = reinterpret_cast<uintptr_t>(address) / PageBytes() * sizeof(uint64_t);
    const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    const bool known = pread(file, entries.data(), bytes, offset) == bytes;
    close(file);
    for (uint64_t &entry : entries) {
        entry = known ? entry >> 62 : 1;
    }
    return entries;
}

} // namespace

uint64_t PageBytes()
{
    return sysconf(_SC_PAGESIZE);
}

Allocation FindAllocation(const void *address)
{
    const AllocationTable &table = CurrentTable();
    const auto next = table.upper_bound(reinterpret_cast<uintptr_t>(address));
    return next == table.begin() ? Allocation{} : std::prev(next)->second;
}

size_t CountAllocations(bool imported)
{
    const AllocationTable &table = CurrentTable();
    return std::count_if(table.begin(), table.end(),
        [=](const auto &entry) { return (entry.second.origin == Origin::IMPORTED) == imported; });
}

void *AllocateDevice(uint64_t bytes)
{
    void *address = MapWithGap(bytes);
    if (address != nullptr) {
        std::memset(address, POISON, std::min(bytes, POISONED_BYTES));
        Enter({reinterpret_cast<uintptr_t>(address), bytes, CurrentDevice(), Origin::OWN});
    }
    return address;
}

bool FreeDevice(void *address)
{
    return Unmap(address, false);
}

bool IsExportable(const void *address, uint64_t bytes)
{
    const Allocation found = FindAllocation(address);
    return found.start == reinterpret_cast<uintptr_t>(address) && bytes <= found.size && found.origin == Origin::OWN;
}

bool MoveToFile(const void *address, uint64_t bytes, int file)
{
    const ssize_t page = PageBytes();
    const std::vector<uint64_t> touched = TouchedPages(address, bytes / page);
    const std::vector<uint8_t> zeros(page);
    for (uint64_t i = 0; i < touched.size(); ++i) {
        const uint8_t *data = static_cast<const uint8_t *>(address) + i * page;
        if (touched[i] && std::memcmp(data, zeros.data(), page) != 0 && pwrite(file, data, page, i * page) != page) {
            return false;
        }
    }
    Allocation moved = FindAllocation(address);
    uint8_t *start = static_cast<uint8_t *>(const_cast<void *>(address));
    if (!MapOver(start + RoundUp(moved.size, page), page, file, bytes) || !MapOver(start, bytes, file)) {
        return false;
    }
    moved.origin = Origin::EXPORTED;
    Enter(moved);
    return true;
}

void *ImportFile(int file, uint64_t bytes, bool sameNode)
{
    void *address = MapWithGap(bytes);
    if (address == nullptr) {
        return nullptr;
    }
    const uint64_t stateAt = RoundUp(bytes, PageBytes());
    if (!MapOver(address, stateAt + PageBytes(), file)) {
        munmap(address, bytes + GAP_BYTES);
        return nullptr;
    }
    const auto *state = reinterpret_cast<const ExportState *>(static_cast<const uint8_t *>(address) + stateAt);
    Enter({reinterpret_cast<uintptr_t>(address), bytes, CurrentDevice(), Origin::IMPORTED, state, sameNode});
    return address;
}

bool CloseImport(const void *address)
{
    return Unmap(address, true);
}

void ZeroAllocated(void *address, uint64_t bytes)
{
    uint8_t *begin = static_cast<uint8_t *>(address);
    const uint64_t head = std::min(bytes, -reinterpret_cast<uintptr_t>(address) % PageBytes());
    uint64_t whole = (bytes - head) / PageBytes() * PageBytes();
    if (madvise(begin + head, whole, FindAllocation(address).origin == Origin::OWN ? MADV_DONTNEED : MADV_REMOVE) !=
        0) {
        whole = 0;
    }
    std::memset(begin, 0, head);
    std::memset(begin + head + whole, 0, bytes - head - whole);
}

} // namespace ascgen_cpu
