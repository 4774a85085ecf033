// The context of an HCCL group, which each family of chips lays out in its own way.
//
// The records are written and read by byte offset. So the emitted structs are tested, and not just shared.
#pragma once

#include <cinttypes>
#include <cstring>
#include <memory>

#include "failure.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {

template <typename T> void PutField(uint8_t *record, uint64_t offset, T value)
{
    std::memcpy(record + offset, &value, sizeof(value));
}

template <typename T> T GetField(const uint8_t *record, uint64_t offset)
{
    T value;
    std::memcpy(&value, record + offset, sizeof(value));
    return value;
}

// Zeroed device memory that only touched pages pay for.
class DeviceBlock {
public:
    DeviceBlock(uint64_t bytes, uint64_t zeroed) : start(static_cast<uint8_t *>(AllocateDevice(bytes)))
    {
        if (start == nullptr) {
            Fail(Status::SETUP, Format("cannot allocate %" PRIu64 " bytes for an HCCL group", bytes));
        }
        std::memset(start, 0, zeroed);
    }
    DeviceBlock(const DeviceBlock &) = delete;
    ~DeviceBlock() { FreeDevice(start); }

    uint8_t *const start;
};

// The input window and then the output window, at the same place of each rank's heap.
struct GroupWindows {
    uint8_t *own;
    uint64_t bytes; // of each
    int64_t perServer;

    int64_t Servers() const { return (world.ranks + perServer - 1) / perServer; }
    bool SharesServer(int peer) const { return peer / perServer == world.rank / perServer; }

    uint8_t *Memory(int owner, bool output) const
    {
        return world.heaps + owner * world.heapPitch + HeapOffset(own, world.rank) + (output ? bytes : 0);
    }

    // What a kernel calls that window. On another server, it is an address that nothing maps.
    uint64_t Address(int owner, bool output) const
    {
        const uint64_t unmapped = ((FAR_WINDOWS + owner) << FAR_SHIFT) + (output ? bytes : 0);
        return SharesServer(owner) ? reinterpret_cast<uintptr_t>(Memory(owner, output)) : unmapped;
    }
};

class GroupContext {
public:
    virtual ~GroupContext() = default;
    virtual uint8_t *Start() const = 0;

    // Told of each DMA store once it has landed.
    virtual void Notice(const uint8_t * /* address */, uint64_t /* bytes */) {}
};

std::unique_ptr<GroupContext> MakeA2Context(const GroupWindows &windows);
std::unique_ptr<GroupContext> MakeA3Context(const GroupWindows &windows);

} // namespace ascgen_cpu
