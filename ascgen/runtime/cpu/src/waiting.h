// How threads wait, and how they find out that the wait can never end.
//
// An actor is a core, or a rank's host while no kernel runs. It is busy until it says that it has stalled. Once no
// actor of any rank is busy, each looks at its own condition again and votes; a full vote is a hang. Whatever makes an
// actor busy starts a new epoch, which voids the votes. So no timeout decides: an actor that is slow, or computing, or
// stopped in a debugger, simply does not vote.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

namespace ascgen_cpu {

// Shared by all ranks. The high half of each 64-bit word is an epoch.
struct Activity {
    explicit Activity(uint32_t hosts) : actors(hosts), busy(hosts) {}

    // Only a busy actor may call these.
    void Add(uint32_t count);
    void Remove();

    std::atomic<uint32_t> actors;
    std::atomic<uint64_t> busy;
    std::atomic<uint64_t> votes{0};
    std::atomic<uint64_t> speaker{0}; // the lowest precedence among the voters
};

struct Barrier {
    std::atomic<uint32_t> arrived{0};
    std::atomic<uint32_t> round{0};
};

// In the order in which they explain a hang: a core in SyncAll is usually waiting for one that polls.
enum class Wait : uint32_t { POLL, HANDOFF, CORES, RANKS };

// A long loop that changes only the variables of S looks like a poll. Before a poller votes it runs at full speed for
// its share of this many turns, so that such a loop ends instead.
constexpr uint32_t LOOKS_IN_ALL = 1 << 22;

class Actor {
public:
    explicit Actor(uint32_t core) : core_(core) {}

    void Resume();

    // Sleeps after `looks` polls that saw no change. True means that all ranks hang, and this actor is to say so.
    bool Pause(uint32_t looks, uint32_t looksInAll);

    // Stalls a host that has a timeout of its own, and so never has to speak.
    void Idle() { Stall(Wait::RANKS, 1, 1); }

    // Waits for `parties` arrivals. False means the same as true above, or that `hopeless` said so.
    bool Meet(Barrier &barrier, uint32_t parties, Wait kind, const std::function<bool()> &hopeless);

    // Waits until `word` differs from `value`. False means the same.
    bool AwaitChange(std::atomic<uint32_t> &word, uint32_t value, Wait kind, const std::function<bool()> &hopeless);

private:
    enum class Verdict { SLEEP, LOOK_AGAIN, HANG };
    Verdict Stall(Wait kind, uint32_t looks, uint32_t quota);

    static constexpr std::chrono::microseconds SHORTEST_PAUSE{50};

    uint32_t core_;
    bool stalled_ = false;
    bool voted_ = false;
    uint32_t looks_ = 0;
    uint64_t seen_ = ~0ULL;
    std::chrono::steady_clock::time_point seenAt_;
    std::chrono::microseconds pause_ = SHORTEST_PAUSE;
};

// Sleeps until the word is woken, or differs from `value`, or the time is up. Works across processes.
void SleepOn(std::atomic<uint32_t> &word, uint32_t value, std::chrono::milliseconds limit);
void WakeAll(std::atomic<uint32_t> &word);

} // namespace ascgen_cpu
