#include "waiting.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "group.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t EPOCH = 1ULL << 32;

// Everyone is often stalled for a moment, while the receiver of a signal sleeps. That is not worth a vote.
constexpr auto CALM_BEFORE_VOTE = 100ms;

// However many actors share the looks, each takes this many.
constexpr uint32_t FEWEST_LOOKS = 1 << 14;

uint32_t Low(uint64_t word)
{
    return static_cast<uint32_t>(word);
}

// The longest pause grows with the crowd, so that waking it takes a small and constant part of one CPU.
std::chrono::microseconds LongestPause(uint32_t actors)
{
    return std::max<std::chrono::microseconds>(actors * 40us, 1ms);
}

// All who have a vote: the actors of this world, and those of the living processes that a communicator has added.
class Electorate {
public:
    Electorate() : members_(CurrentMembers()) { HeedNotices(members_); }

    template <typename Visit> void ForEach(Visit visit) const
    {
        visit(*world.activity);
        for (const auto &member : members_) {
            if (!member->Ended()) {
                visit(member->board->activity);
            }
        }
    }

    uint64_t Busy() const
    {
        uint64_t sum = 0;
        ForEach([&](const Activity &each) { sum += each.busy.load(); });
        return sum;
    }

    uint32_t Actors() const
    {
        uint32_t sum = 0;
        ForEach([&](const Activity &each) { sum += each.actors.load(); });
        return sum;
    }

    // Whether all have voted in the epoch `calm`, and none has a lower precedence.
    bool HasChosen(uint64_t calm, uint32_t precedence) const
    {
        bool chosen = true;
        ForEach([&](const Activity &each) {
            chosen = chosen && each.votes.load() == calm + each.actors.load() && Low(each.speaker.load()) >= precedence;
        });
        return chosen && Busy() == calm;
    }

private:
    const Members members_;
};

// Updates an epoch's value, which starts as `initial`, unless the epoch `calm` is over.
template <typename Update>
void Record(const Electorate &all, std::atomic<uint64_t> &word, uint64_t calm, uint32_t initial, Update update)
{
    uint64_t old = word.load();
    while (all.Busy() == calm) {
        const uint32_t value = old - Low(old) == calm ? Low(old) : initial;
        if (word.compare_exchange_weak(old, calm + update(value))) {
            return;
        }
    }
}

} // namespace

void Activity::Add(uint32_t count)
{
    actors += count;
    busy += EPOCH + count;
}

void Activity::Remove()
{
    actors -= 1;
    busy += EPOCH - 1;
}

void Actor::Resume()
{
    if (stalled_) {
        stalled_ = false;
        pause_ = SHORTEST_PAUSE;
        world.activity->busy += EPOCH + 1;
    }
}

Actor::Verdict Actor::Stall(Wait kind, uint32_t looks, uint32_t quota)
{
    Activity &activity = *world.activity;
    if (!stalled_) {
        stalled_ = true;
        activity.busy += EPOCH - 1;
    }
    const Electorate all;
    const uint64_t state = all.Busy();
    const auto now = std::chrono::steady_clock::now();
    if (Low(state) != 0 || state != seen_) {
        seen_ = state;
        seenAt_ = now;
        looks_ = 0;
        voted_ = false;
        return Verdict::SLEEP;
    }
    if (now - seenAt_ < CALM_BEFORE_VOTE) {
        return Verdict::SLEEP;
    }
    const uint32_t precedence = static_cast<uint32_t>(kind) << 30 | static_cast<uint32_t>(CurrentRank()) << 16 | core_;
    if (!voted_) {
        looks_ += looks;
        if (looks_ < quota) {
            return Verdict::LOOK_AGAIN;
        }
        voted_ = true;
        Record(all, activity.speaker, state, ~0U, [=](uint32_t lowest) { return std::min(lowest, precedence); });
        Record(all, activity.votes, state, 0, [](uint32_t votes) { return votes + 1; });
    }
    return all.HasChosen(state, precedence) ? Verdict::HANG : Verdict::SLEEP;
}

bool Actor::Pause(uint32_t looks, uint32_t looksInAll)
{
    const uint32_t actors = Electorate().Actors();
    const Verdict verdict = Stall(Wait::POLL, looks, std::max(FEWEST_LOOKS, looksInAll / actors));
    if (verdict == Verdict::SLEEP) {
        std::this_thread::sleep_for(pause_);
        pause_ = std::min(pause_ * 3 / 2, LongestPause(actors));
    }
    return verdict == Verdict::HANG;
}

bool Actor::Meet(Barrier &barrier, uint32_t parties, Wait kind, const std::function<bool()> &hopeless)
{
    Resume();
    const uint32_t round = barrier.round.load();
    if (++barrier.arrived == parties) {
        barrier.arrived = 0;
        barrier.round += 1;
        WakeAll(barrier.round);
        return true;
    }
    return AwaitChange(barrier.round, round, kind, hopeless);
}

bool Actor::AwaitChange(std::atomic<uint32_t> &word, uint32_t value, Wait kind, const std::function<bool()> &hopeless)
{
    while (word.load() == value) {
        // The word is read again because a party may change it and leave between the two tests.
        if ((hopeless() || Stall(kind, 1, 1) == Verdict::HANG) && word.load() == value) {
            return false;
        }
        const auto longest = std::chrono::ceil<std::chrono::milliseconds>(LongestPause(world.activity->actors));
        SleepOn(word, value, std::max(50ms, longest));
    }
    Resume();
    return true;
}

void SleepOn(std::atomic<uint32_t> &word, uint32_t value, std::chrono::milliseconds limit)
{
    const timespec timeout{limit.count() / 1000, limit.count() % 1000 * 1000000};
    syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout, nullptr, 0);
}

void WakeAll(std::atomic<uint32_t> &word)
{
    syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

} // namespace ascgen_cpu
