// A core's access to GM is whole within each aligned granule, also for the cores of other processes.
//
// So whoever has seen one word of a store finds the rest of that granule too. Between granules there is no order.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace ascgen_cpu {

// The largest of any chip. A smaller one lies within it.
constexpr uint64_t GRANULE_BYTES = 512;

// The locks of some memory. They lie where all who have mapped that memory find them.
class GranuleLocks {
public:
    GranuleLocks();

    // Calls `visit(offset, length)` for the part of the bytes in each granule, with that granule locked.
    template <typename Visit> void ForEach(const void *address, uint64_t bytes, Visit visit)
    {
        for (uint64_t offset = 0; offset < bytes;) {
            const uint64_t at = reinterpret_cast<uintptr_t>(address) + offset;
            const uint64_t length = std::min(bytes - offset, GRANULE_BYTES - at % GRANULE_BYTES);
            pthread_mutex_t &mutex = Lock(at);
            visit(offset, length);
            pthread_mutex_unlock(&mutex);
            offset += length;
        }
    }

    // One of `dst` and `src` is `gm`.
    void Copy(const void *gm, void *dst, const void *src, uint64_t bytes);

private:
    pthread_mutex_t &Lock(uint64_t address);

    // Processes map the same memory at different addresses, which agree only within a page.
    static constexpr uint64_t STRIPES = 4096 / GRANULE_BYTES;
    struct alignas(64) Stripe {
        pthread_mutex_t mutex;
    };
    Stripe stripes_[STRIPES];
};

// Those of the allocation that holds the address.
GranuleLocks &LocksOf(const void *address);

} // namespace ascgen_cpu
