// Tells a loop that polls from one that works, where the loop has operations on the pipes.
//
// A round is a load, and then a read of UB by S; or any operation, and then a poll by S. A batch of rounds is summed up
// by the addresses that it used and the bytes that it left in UB. A core that only repeats earlier batches, and changes
// no byte of GM, is polling. The variables of S are hidden from this, so a long loop that changes nothing else looks
// the same.
#pragma once

#include <bitset>
#include <string>
#include <unordered_set>

#include "chips.h"
#include "races.h"

namespace ascgen_cpu {

class DmaPolls {
public:
    static constexpr uint32_t ROUNDS_PER_BATCH = 16;

    enum class Verdict { NONE, WORKS, POLLS };

    void NoticeAccess(const Footprint &access);

    // `marked` says that the kernel has called the load a poll.
    void NoticeLoad(const void *source, bool marked);

    void NoticeIssue() { issued_ = true; }

    // A loop with no operation has no rounds. Its flushes show that it polls.
    void NoticeScalarPoll(const void *address);

    // S has read what a pipe left, or a word that it polls. There is a verdict only at the end of a batch.
    Verdict NoticeRead(const uint8_t *ub);

    // The rounds that all pollers share before they vote on a hang.
    uint32_t LooksInAll() const;

    // What it polls, and how, for the report of a hang.
    std::string LastSource() const;

    bool IsPolling() const { return polling_; }

    // Whether it was polling, but has ended no round since the last call.
    bool HasLeftLoop();

    // The core has made progress.
    void Reset();

private:
    static constexpr uint64_t PIECE_BYTES = 512;

    std::unordered_set<uint64_t> batches_; // digests, since the last progress
    size_t repeats_ = 0;                   // batches in a row that were among those
    uint64_t addresses_ = 0;               // a digest
    std::bitset<MOST_UB_BYTES / PIECE_BYTES> written_;
    const void *source_ = nullptr;
    uint32_t rounds_ = 0;
    bool issued_ = false; // since the last round
    bool loaded_ = false;
    bool byDma_ = false;
    bool marked_ = false;
    bool polling_ = false;
    bool endedRound_ = false;
};

} // namespace ascgen_cpu
