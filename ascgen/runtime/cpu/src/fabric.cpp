#include "fabric.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "devices.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

// Longer than a poller sleeps in a small job, and far shorter than the calm before a vote on a hang.
constexpr std::chrono::milliseconds SLOW_STORE{3};

// Each access searches the stores, so there are no more than this many.
constexpr size_t MOST_IN_FLIGHT = 64;

} // namespace

bool IsOnPeer(const void *address)
{
    if (world.Joined() && HeapOffset(address, 0) < world.ranks * world.heapPitch) {
        return HeapOffset(address, world.rank) >= world.heapPitch;
    }
    const Allocation found = FindAllocation(address);
    return found.origin == Origin::IMPORTED || (found.device >= 0 && found.device != CurrentDevice());
}

template <typename Test> void Fabric::DeliverIf(Test test)
{
    const auto kept = std::remove_if(stores_.begin(), stores_.end(), [&](const Store &store) {
        if (!test(store)) {
            return false;
        }
        std::atomic_thread_fence(std::memory_order_acq_rel);
        store.write(store.dst, store.data.data(), store.data.size());
        return true;
    });
    stores_.erase(kept, stores_.end());
}

void Fabric::Send(uint64_t number, const GmWrite &write, uint8_t *dst, const uint8_t *src, uint64_t bytes)
{
    DeliverRange(dst, bytes);
    if (stores_.size() == MOST_IN_FLIGHT) {
        DeliverRange(stores_.front().dst, 1);
    }
    stores_.push_back({number, std::chrono::steady_clock::now() + SLOW_STORE, write, dst, {src, src + bytes}});
}

void Fabric::DeliverRange(const void *address, uint64_t bytes)
{
    const auto *begin = static_cast<const uint8_t *>(address);
    DeliverIf([&](const Store &store) { return store.dst < begin + bytes && begin < store.dst + store.data.size(); });
}

void Fabric::Advance(uint64_t ordered)
{
    const auto now = std::chrono::steady_clock::now();
    DeliverIf([&](const Store &store) { return store.number >= ordered || store.due <= now; });
}

void Fabric::Await()
{
    Advance(beforeFlush_);
    if (!stores_.empty()) {
        std::this_thread::sleep_until(stores_.back().due);
        Advance(0);
    }
}

} // namespace ascgen_cpu
