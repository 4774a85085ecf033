#include "dma_polls.h"

#include <algorithm>
#include <utility>

#include "memory.h"
#include "waiting.h"

namespace ascgen_cpu {
namespace {

constexpr size_t FEWEST_REPEATS = 4;
constexpr size_t MOST_BATCHES = 1 << 12;

// A round costs far more than a flush. But only a marked load or a poll by S is sure to be a poll, and so may end in a
// hang sooner.
constexpr uint32_t MARKED_LOOKS_IN_ALL = LOOKS_IN_ALL / 16;

} // namespace

void DmaPolls::NoticeAccess(const Footprint &access)
{
    addresses_ = Mix(addresses_, access.begin);
    if (access.space == Space::UB && Writes(access.use)) {
        for (uint64_t piece = access.begin / PIECE_BYTES; piece * PIECE_BYTES < access.end; ++piece) {
            written_[piece] = true;
        }
    }
}

void DmaPolls::NoticeLoad(const void *source, bool marked)
{
    source_ = source;
    loaded_ = byDma_ = true;
    marked_ = marked_ || marked;
}

void DmaPolls::NoticeScalarPoll(const void *address)
{
    if (issued_) {
        source_ = address;
        loaded_ = marked_ = true;
        byDma_ = false;
    }
}

DmaPolls::Verdict DmaPolls::NoticeRead(const uint8_t *ub)
{
    if (!std::exchange(loaded_, false)) {
        return Verdict::NONE;
    }
    issued_ = false;
    endedRound_ = true;
    if (++rounds_ % ROUNDS_PER_BATCH != 0) {
        return Verdict::NONE;
    }
    uint64_t digest = std::exchange(addresses_, 0);
    for (size_t piece = 0; piece < written_.size(); ++piece) {
        if (written_[piece]) {
            digest = Mix(digest, Digest(ub + piece * PIECE_BYTES, PIECE_BYTES));
        }
    }
    written_.reset();
    if (batches_.size() == MOST_BATCHES) {
        batches_.clear();
    }
    repeats_ = batches_.insert(digest).second ? 0 : repeats_ + 1;
    if (repeats_ == 0) {
        marked_ = false;
    }
    // An inner loop repeats its batches too, but the outer one adds a new batch before all have come again.
    polling_ = repeats_ >= std::max(FEWEST_REPEATS, batches_.size());
    return polling_ ? Verdict::POLLS : Verdict::WORKS;
}

std::string DmaPolls::LastSource() const
{
    return DescribeGm(source_) + (byDma_ ? " by DMA" : "");
}

uint32_t DmaPolls::LooksInAll() const
{
    return marked_ ? MARKED_LOOKS_IN_ALL : LOOKS_IN_ALL;
}

bool DmaPolls::HasLeftLoop()
{
    return !std::exchange(endedRound_, false) && polling_;
}

void DmaPolls::Reset()
{
    if (!batches_.empty()) {
        batches_ = {};
    }
    written_.reset();
    repeats_ = addresses_ = rounds_ = 0;
    issued_ = loaded_ = marked_ = polling_ = false;
}

} // namespace ascgen_cpu
