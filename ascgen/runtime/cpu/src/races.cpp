#include "races.h"

#include <algorithm>
#include <cinttypes>
#include <mutex>
#include <vector>

#include "failure.h"
#include "memory.h"

namespace ascgen_cpu {
namespace {

// If S never waits, no access to GM is ever settled. Beyond this many, the older half is forgotten.
constexpr size_t MOST_ENTRIES = 1 << 15;
constexpr size_t FEWEST_TO_PRUNE = 64;

struct UseWords {
    const char *verb;
    const char *doing;
    const char *done;
};

constexpr UseWords USE_WORDS[USES] = {{"read", "reading", "read"}, {"poll", "polling", "polled"},
    {"write", "writing", "written"}, {"add to", "adding to", "added to"}, {"write", "writing", "written"}};

constexpr const char *REGISTER_NAMES[] = {"the scale of Cast", "the count of GatherMask"};

bool Conflict(Use earlier, Use later, bool samePipe)
{
    const bool bothAdd = earlier == Use::ADD && later == Use::ADD;
    const bool fenced = earlier == Use::FENCED_WRITE && samePipe;
    return (Writes(earlier) || Writes(later)) && !bothAdd && !fenced && later != Use::POLL;
}

std::string SharedBytes(const Footprint &first, const Footprint &second)
{
    const uint64_t begin = std::max(first.begin, second.begin);
    if (first.space == Space::REGISTERS) {
        return REGISTER_NAMES[begin];
    }
    const uint64_t bytes = std::min(first.end, second.end) - begin;
    const std::string place = first.space == Space::GM ? DescribeGm(reinterpret_cast<const void *>(begin))
                                                       : Format("%s offset %" PRIu64, NameOf(first.space), begin);
    return Format("%" PRIu64 " byte%s at %s", bytes, bytes == 1 ? "" : "s", place.c_str());
}

std::string AccessLine(const Footprint &access, const CallStack &call)
{
    const char *done = USE_WORDS[static_cast<int>(access.use)].done;
    return Format("  %s by %s, in %s at ", done, PIPE_NAMES[access.pipe], access.name) + call.Lines() + "\n";
}

[[noreturn]] void FailRace(const Footprint &first, const CallStack &firstCall, const Footprint &second,
    const CallStack &secondCall)
{
    // Cores tend to meet the same race together, and looking up its lines is slow.
    static std::mutex reporting;
    reporting.lock();
    const char *from = PIPE_NAMES[first.pipe];
    const char *to = PIPE_NAMES[second.pipe];
    const std::string missing = first.pipe == second.pipe ? Format("PipeBarrier<PIPE_%s>", to)
                                                          : Format("%s_%s event", from, to);
    const std::string cause = Format("race: %s may %s %s while %s is still %s there", to,
        USE_WORDS[static_cast<int>(second.use)].verb, SharedBytes(first, second).c_str(), from,
        USE_WORDS[static_cast<int>(first.use)].doing);
    Fail(Status::RACE, cause,
        AccessLine(first, firstCall) + AccessLine(second, secondCall) + "  no " + missing + " orders the two\n");
}

} // namespace

LastAccesses::Entries::iterator LastAccesses::FirstEndingAfter(uint64_t byte)
{
    const auto next = entries_.upper_bound(byte);
    return next != entries_.begin() && std::prev(next)->second.end > byte ? std::prev(next) : next;
}

const LastAccesses::Entries::value_type *LastAccesses::Unordered(uint64_t begin, uint64_t end, uint64_t ordered,
    uint64_t own)
{
    if (newest_ <= ordered) {
        return nullptr;
    }
    for (auto at = FirstEndingAfter(begin); at != entries_.end() && at->first < end; ++at) {
        if (at->second.number > ordered && at->second.number != own) {
            return &*at;
        }
    }
    return nullptr;
}

void LastAccesses::Record(uint64_t begin, const Entry &entry, uint64_t settled)
{
    if (entries_.size() >= pruneAt_) {
        Prune(settled);
    }
    newest_ = entry.number;
    auto at = FirstEndingAfter(begin);
    if (at != entries_.end() && at->first <= begin) {
        Entry &old = at->second;
        if (old.number == entry.number && old.end >= entry.end) {
            return;
        }
        if (at->first == begin && old.end == entry.end) {
            old = entry;
            return;
        }
        if (at->first < begin) {
            at = entries_.emplace_hint(std::next(at), begin, old);
            old.end = begin;
        }
    }
    while (at != entries_.end() && at->second.end <= entry.end) {
        at = entries_.erase(at);
    }
    if (at != entries_.end() && at->first < entry.end) {
        auto rest = entries_.extract(at++);
        rest.key() = entry.end;
        at = entries_.insert(at, std::move(rest));
    }
    // A loop of S over a row, or a copy of dense rows, makes one entry.
    Entry *before = at == entries_.begin() ? nullptr : &std::prev(at)->second;
    if (before != nullptr && before->end == begin && before->number == entry.number && before->call == entry.call) {
        before->end = entry.end;
    } else {
        entries_.emplace_hint(at, begin, entry);
    }
}

void LastAccesses::Prune(uint64_t settled)
{
    DropUpTo(settled);
    if (entries_.size() > MOST_ENTRIES) {
        std::vector<uint64_t> numbers;
        for (const auto &each : entries_) {
            numbers.push_back(each.second.number);
        }
        const auto middle = numbers.begin() + numbers.size() / 2;
        std::nth_element(numbers.begin(), middle, numbers.end());
        DropUpTo(*middle);
    }
    pruneAt_ = std::max(FEWEST_TO_PRUNE, 2 * entries_.size());
}

void LastAccesses::DropUpTo(uint64_t number)
{
    for (auto at = entries_.begin(); at != entries_.end();) {
        at = at->second.number <= number ? entries_.erase(at) : std::next(at);
    }
}

void RaceDetector::Check(const Footprint &access, const CallStack &call, const Pipes &pipes)
{
    const uint64_t number = pipes.Issued(access.pipe) + 1;
    for (const pipe_t pipe : pipes.all) {
        const uint64_t ordered = pipes.Before(access.pipe, pipe);
        // The operands of one operation may overlap, as they do in place.
        const uint64_t own = pipe == access.pipe ? number : 0;
        for (const Use use : {Use::WRITE, Use::ADD, Use::FENCED_WRITE, Use::READ, Use::POLL}) {
            if (!Conflict(use, access.use, pipe == access.pipe)) {
                continue;
            }
            const uint64_t seen = access.space == Space::GM && Writes(use) ? landed_[pipe] : 0;
            LastAccesses &earlier = Of(access.space, pipe, use);
            if (const auto *found = earlier.Unordered(access.begin, access.end, std::max(ordered, seen), own)) {
                const auto &[begin, entry] = *found;
                FailRace({entry.name, pipe, use, access.space, begin, entry.end}, entry.call, access, call);
            }
        }
    }
}

void RaceDetector::Record(const Footprint &access, const CallStack &call, const Pipes &pipes)
{
    const LastAccesses::Entry entry{access.end, pipes.Issued(access.pipe) + 1, access.name, call};
    Of(access.space, access.pipe, access.use).Record(access.begin, entry, pipes.Settled(access.pipe));
}

} // namespace ascgen_cpu
