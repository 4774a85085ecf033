// Which bytes of GM exist: this process's allocations, and every rank's copy of each heap allocation.
//
// Only the host changes the heap, and it does nothing else while a kernel runs, so that has no lock.
#pragma once

#include <cstdint>
#include <string>

#include "allocations.h"

namespace ascgen_cpu {

// Fills what is undefined. It reads as NaN in half and as a huge positive number in the other wide types, so an
// unzeroed flag lets a wait through and shows.
constexpr uint8_t POISON = 0x7F;

// SHMEM promises 16-byte alignment. Starting here keeps callers from getting more by luck.
constexpr uint64_t HEAP_START = 16;

// Nothing maps these addresses. HCCL and SHMEM give them to the memory of other servers, with the rank added on top.
constexpr uint64_t FAR_WINDOWS = 0x4000;
constexpr int FAR_SHIFT = 48;

constexpr uint64_t RoundUp(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

// These give the same offsets on all ranks, as long as all make the same calls.
void ResetHeap(uint64_t bytes);
void *AllocateHeap(uint64_t bytes, uint64_t alignment, bool zeroed);
bool FreeHeap(void *address);
// Of the allocation that starts there, or 0.
uint64_t HeapAllocationBytes(const void *address);

// The offset of an address in the heap of `rank`. It is at least world.heapPitch if the address is elsewhere.
uint64_t HeapOffset(const void *address, int rank);

bool InOneAllocation(const void *address, uint64_t bytes);
void RequireGm(const char *name, const char *role, const void *address, uint64_t bytes);
std::string DescribeGm(const void *address);

// A memcpy that moves each aligned word of a short range once and whole. Such a range may be a flag that another core
// is polling, and memcpy is free to store a byte twice.
void CopyWords(void *dst, const void *src, uint64_t bytes);

constexpr uint64_t Mix(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * 0x9E3779B97F4A7C15;
    return digest ^ digest >> 32;
}

// Of whole, aligned words of 8 bytes.
uint64_t Digest(const void *address, uint64_t bytes);

// A memset that leaves memory sparse when it zeroes.
void FillGm(void *address, int value, uint64_t bytes);

} // namespace ascgen_cpu
