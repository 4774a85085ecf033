// The device memory of this process outside the heaps: from aclrtMalloc, or opened from another process.
//
// Cores look addresses up all the time, while the host of another device may allocate. So a change replaces the whole
// table, and each thread keeps the one that it saw last.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ascgen_cpu {

// Poisoning more would make a large, sparsely used allocation resident.
constexpr uint64_t POISONED_BYTES = 4 << 20;

// Unowned room after each allocation, so that an overrun does not land in the next one.
constexpr uint64_t GAP_BYTES = 1 << 20;

enum class Origin : uint8_t { OWN, EXPORTED, IMPORTED };

struct ExportState;

struct Allocation {
    uint64_t start = 0;
    uint64_t size = 0;
    int device = -1; // on which it was allocated or opened
    Origin origin = Origin::OWN;
    const ExportState *source = nullptr; // of an import
    bool sameNode = true;                // across the nodes of a super pod, there is no peer access to enable
};

// The last that does not start after the address. Its size is zero if there is none.
Allocation FindAllocation(const void *address);
size_t CountAllocations(bool imported);

void *AllocateDevice(uint64_t bytes);
bool FreeDevice(void *address);

bool IsExportable(const void *address, uint64_t bytes);
// Puts the first pages of an allocation in an empty file, with their contents and at the same address. The
// file's next page, for the ExportState, is mapped in the gap.
bool MoveToFile(const void *address, uint64_t bytes, int file);
// Maps the memory of an export, and its ExportState in the gap after it.
void *ImportFile(int file, uint64_t bytes, bool sameNode);
bool CloseImport(const void *address);

// Gives whole pages back in place of writing them.
void ZeroAllocated(void *address, uint64_t bytes);

uint64_t PageBytes();

} // namespace ascgen_cpu
