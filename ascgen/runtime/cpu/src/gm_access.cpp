#include "gm_access.h"

#include <cstring>

#include "failure.h"
#include "granules.h"
#include "memory.h"
#include "numbers.h"

namespace ascgen_cpu {
namespace {

// True if a byte has changed. A poll by S takes no lock, so each word changes at once.
template <typename Word> bool AddAtomically(DType type, uint8_t *gm, const uint8_t *ub, uint64_t bytes)
{
    bool changed = false;
    for (uint64_t at = 0; at < bytes; at += sizeof(Word)) {
        Word *target = reinterpret_cast<Word *>(gm + at);
        Word old = __atomic_load_n(target, __ATOMIC_RELAXED);
        Word sum = 0;
        do {
            if (IsReal(type)) {
                StoreReal(type, &sum, LoadReal(type, &old) + LoadReal(type, ub + at));
            } else {
                StoreWhole(type, &sum, LoadWhole(type, &old) + LoadWhole(type, ub + at));
            }
        } while (!__atomic_compare_exchange_n(target, &old, sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
        changed = changed || sum != old;
    }
    return changed;
}

} // namespace

void TouchRows(Core &core, const char *name, pipe_t pipe, Use use, const void *first, uint64_t count, uint64_t length,
    uint64_t pitch)
{
    if (length == pitch) {
        return core.Touch(name, pipe, use, first, count * length);
    }
    for (uint64_t row = 0; row < count; ++row) {
        core.Touch(name, pipe, use, static_cast<const uint8_t *>(first) + row * pitch, length);
    }
}

GmWrite WriterOf(Core &core, const char *name, const void *dst, uint64_t steps)
{
    // The hardware orders the mode's setters against copies, so the mode is the one at issue.
    const bool atomic = core.atomicAdd.has_value();
    const DType type = core.atomicAdd.value_or(DType::U8);
    const size_t size = SizeOf(type);
    if ((reinterpret_cast<uintptr_t>(dst) | steps) % size != 0) {
        Refuse("%s: an atomic add of %s is misaligned at %s", name, NameOf(type), DescribeGm(dst).c_str());
    }
    const auto add = size == 1 ? AddAtomically<uint8_t> : size == 2 ? AddAtomically<uint16_t> : AddAtomically<uint32_t>;
    GranuleLocks &locks = LocksOf(dst);
    return [=, &core, &locks](uint8_t *gm, const uint8_t *data, uint64_t bytes) {
        bool changed = false;
        if (atomic) {
            locks.ForEach(gm, bytes,
                [&](uint64_t at, uint64_t length) { changed |= add(type, gm + at, data + at, length); });
        } else {
            changed = std::memcmp(gm, data, bytes) != 0;
            locks.Copy(gm, gm, data, bytes);
        }
        // A store that changes no byte can end nobody's wait.
        if (changed) {
            core.Progress();
        }
    };
}

} // namespace ascgen_cpu
