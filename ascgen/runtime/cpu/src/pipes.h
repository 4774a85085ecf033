// One core's pipes, run in the least helpful order that their events and barriers allow.
//
// An operation waits in its queue until S needs it done. Then the newest runs first, after only what is ordered before
// it. A missing event or barrier thus reverses the two operations that it should have ordered.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>

#include "ascgen_cpu/types.h"

namespace ascgen_cpu {

constexpr int PIPES = PIPE_ALL;
constexpr const char *PIPE_NAMES[PIPES] = {"S", "V", "MTE2", "MTE3"};

// How many operations of each pipe come before some point. For S, which runs at once, it counts stores to UB.
using Clock = std::array<uint64_t, PIPES>;

class Pipes {
public:
    void Issue(pipe_t pipe, std::function<void()> work);

    // Returns the number of the store, from 1.
    uint64_t CountScalarStore() { return ++issued_[PIPE_S]; }

    // How many of S's stores are ordered before what `pipe` issues next.
    uint64_t ScalarStoresBefore(pipe_t pipe) const;
    bool FollowsAllScalarStores(pipe_t pipe) const { return ScalarStoresBefore(pipe) == issued_[PIPE_S]; }

    // How many operations `pipe` has been given, and how many of those an event or a barrier orders before something.
    uint64_t Issued(pipe_t pipe) const { return issued_[pipe]; }
    uint64_t Ordered(pipe_t pipe) const;

    // What an event carries when `pipe` sets it now.
    Clock Mark(pipe_t pipe) const;

    // Orders all later work of `pipe` after `mark`.
    void Follow(pipe_t pipe, const Clock &mark);

    // Runs everything, as time would. Unlike a barrier, it orders nothing.
    void RunAll() { Run(issued_); }

    // Counts a step of S. True when that has let old work run.
    bool Tick();

private:
    struct Operation {
        std::function<void()> work;
        Clock after;
        uint64_t serial;
    };

    void Run(const Clock &goal);
    Operation &At(int pipe, uint64_t index) { return queues_[pipe][index - done_[pipe]]; }
    int NewestUnfinished(const Clock &goal);

    std::deque<Operation> queues_[PIPES]; // from done_ to issued_
    Clock issued_{};
    Clock done_{};
    Clock follows_[PIPES] = {};
    Clock old_{};
    uint64_t serial_ = 0;
    uint64_t ticks_ = 0;
};

} // namespace ascgen_cpu
