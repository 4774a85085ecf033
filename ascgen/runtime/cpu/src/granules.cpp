#include "granules.h"

#include <cerrno>
#include <cstring>

#include "ipc.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {

GranuleLocks::GranuleLocks()
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    for (Stripe &stripe : stripes_) {
        pthread_mutex_init(&stripe.mutex, &attributes);
    }
    pthread_mutexattr_destroy(&attributes);
}

pthread_mutex_t &GranuleLocks::Lock(uint64_t address)
{
    pthread_mutex_t &mutex = stripes_[address / GRANULE_BYTES % STRIPES].mutex;
    // A rank has died in a copy. The others go on until they notice that, and can say so.
    if (pthread_mutex_lock(&mutex) == EOWNERDEAD) {
        pthread_mutex_consistent(&mutex);
    }
    return mutex;
}

void GranuleLocks::Copy(const void *gm, void *dst, const void *src, uint64_t bytes)
{
    ForEach(gm, bytes, [&](uint64_t offset, uint64_t length) {
        uint8_t *to = static_cast<uint8_t *>(dst) + offset;
        const uint8_t *from = static_cast<const uint8_t *>(src) + offset;
        // A poll by S takes no lock, and a short copy may be that of its flag.
        if (bytes <= GRANULE_BYTES) {
            CopyWords(to, from, length);
        } else {
            std::memcpy(to, from, length);
        }
    });
}

GranuleLocks &LocksOf(const void *address)
{
    if (const uint64_t offset = HeapOffset(address, 0); world.Joined() && offset < world.ranks * world.heapPitch) {
        return world.LocksOfHeap(static_cast<int>(offset / world.heapPitch));
    }
    const Allocation found = FindAllocation(address);
    if (found.origin != Origin::OWN) {
        return reinterpret_cast<ExportState *>(found.start + RoundUp(found.size, PageBytes()))->locks;
    }
    // Memory that no other process has mapped.
    constexpr uint64_t SETS = 32;
    static GranuleLocks unshared[SETS];
    return unshared[found.start / GAP_BYTES % SETS];
}

} // namespace ascgen_cpu
