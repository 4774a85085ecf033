// Flushes of the scalar cache, and the polls that they betray.
//
// A core that keeps flushing the same lines, while none of them changes and it does no other work, is polling. A wrong
// guess costs only time: the pipes run earlier than they had to, and the core takes a short sleep.
#include "ascgen_cpu/sync.h"
#include "core.h"
#include "failure.h"
#include "granules.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

constexpr uintptr_t LINE_BYTES = 64;

// Enough that a few flushes in a row leave the pipes as late as they were.
constexpr uint32_t REPEATS_PER_PAUSE = 64;

// Allocations lie in whole pages, so all of a line can be read if any of it can. The lock lets a store end whose first
// word an earlier poll has seen.
uint64_t DigestOfLine(const void *line, const void *address)
{
    uint64_t digest = 0;
    LocksOf(address).ForEach(line, LINE_BYTES, [&](uint64_t, uint64_t) { digest = Digest(line, LINE_BYTES); });
    return digest;
}

// A null address stands for the whole cache.
void Flush(Core &core, const void *address)
{
    std::atomic_thread_fence(std::memory_order_acq_rel);
    core.Step();
    core.fabric.NoticeFlush();
    Flushes &flushes = core.flushes;
    const uintptr_t start = reinterpret_cast<uintptr_t>(address) / LINE_BYTES * LINE_BYTES;
    core.fabric.DeliverRange(reinterpret_cast<const void *>(start), LINE_BYTES);
    const uint64_t digest = address ? DigestOfLine(reinterpret_cast<const void *>(start), address) : 0;
    const auto [entry, fresh] = flushes.lines.try_emplace(start);
    Flushes::Line &line = entry->second;
    if (fresh || line.digest != digest) {
        core.Progress();
    } else if (line.turn == flushes.turn && ++flushes.repeats == REPEATS_PER_PAUSE) {
        if (core.Pause(REPEATS_PER_PAUSE, LOOKS_IN_ALL)) {
            world.Hang(address ? "polls " + DescribeGm(address) : "polls, flushing the whole cache");
        }
        flushes.NewTurn();
    }
    line = {digest, flushes.turn};
    // A kernel need not declare its polls, so any flush may be that of a poll.
    core.GainFromPoll();
    flushes.scalarMark = core.pipes.Mark(PIPE_S)[PIPE_S];
}

} // namespace

void FlushLine(const void *address)
{
    // This is the only check that an access through a pointer gets, unless the kernel declares it.
    RequireGm("DataCacheCleanAndInvalid", "the line", address, 1);
    Flush(Core::Current(), address);
}

void FlushCache()
{
    Flush(Core::Current(), nullptr);
}

} // namespace ascgen_cpu
