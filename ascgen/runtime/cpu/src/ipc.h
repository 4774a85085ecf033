// Device memory that is exported under a name, and opened by the processes that its owner has allowed.
#pragma once

#include <atomic>
#include <cstddef>

#include "devices.h"
#include "granules.h"

namespace ascgen_cpu {

// What the owner shows to those who have opened its memory. It has the page after that memory.
struct ExportState {
    char node[40]; // the kernel's boot id
    int device;
    std::atomic<bool> destroyed;
    std::atomic<bool> peerAccess[MAX_DEVICES]; // from the owner's device to each other
    GranuleLocks locks;
};
static_assert(sizeof(ExportState) <= 4096);

// Brings peerAccess up to date in all exports of this process.
void PublishPeerAccess();

size_t CountIpcNames();

} // namespace ascgen_cpu
