// The stores of one core that have left MTE3, and have not yet reached the peer.
//
// A drained pipe says nothing about them. Only DataSyncBarrier waits until they have arrived. Without it, a store that
// the kernel has ordered before something else is slow, and all others are fast. So a flag overtakes its data.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

namespace ascgen_cpu {

// Copies or adds bytes to GM.
using GmWrite = std::function<void(uint8_t *dst, const uint8_t *src, uint64_t bytes)>;

bool IsOnPeer(const void *address);

class Fabric {
public:
    // `number` is that of the store among the operations of MTE3, from 0.
    void Send(uint64_t number, const GmWrite &write, uint8_t *dst, const uint8_t *src, uint64_t bytes);

    // A core's own accesses to the same bytes keep their order.
    void DeliverRange(const void *address, uint64_t bytes);

    // Lets time pass. The first `ordered` operations of MTE3 are the slow ones.
    void Advance(uint64_t ordered);

    // A flush may be that of a flag. So the stores from before it are slow even if a barrier comes next.
    void NoticeFlush() { beforeFlush_ = stores_.empty() ? 0 : stores_.back().number + 1; }

    // Returns once all have arrived.
    void Await();

    // The destination of a store that is still on its way, or null.
    const void *Undelivered() const { return stores_.empty() ? nullptr : stores_.front().dst; }

private:
    struct Store {
        uint64_t number;
        std::chrono::steady_clock::time_point due;
        GmWrite write;
        uint8_t *dst;
        std::vector<uint8_t> data;
    };

    template <typename Test> void DeliverIf(Test test);

    std::deque<Store> stores_; // oldest first; no two overlap
    uint64_t beforeFlush_ = 0;
};

} // namespace ascgen_cpu
