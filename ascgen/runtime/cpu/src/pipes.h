// One core's pipes, run in the least helpful order that their events and barriers allow.
//
// An operation waits in its queue until S needs it done. Then the newest runs first, after only what is ordered before
// it. A missing event or barrier thus reverses the two operations that it should have ordered.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "ascgen_cpu/types.h"

namespace ascgen_cpu {

constexpr int PIPES = PIPE_ALL;
constexpr const char *PIPE_NAMES[PIPES] = {"S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX"};

using PipeList = std::vector<pipe_t>;

// How many operations of each pipe come before some point. S runs at once, so all its accesses between two marks
// count as one operation.
using Clock = std::array<uint64_t, PIPES>;

// Raises `clock` to cover `other` too.
void Join(Clock &clock, const Clock &other);

class Pipes {
public:
    explicit Pipes(PipeList own) : all(std::move(own)) {}

    bool Has(pipe_t pipe) const { return std::find(all.begin(), all.end(), pipe) != all.end(); }

    void Issue(pipe_t pipe, std::function<void()> work);

    // How many operations of `earlier` are ordered before what `pipe` issues next.
    uint64_t Before(pipe_t pipe, pipe_t earlier) const
    {
        // What S has waited for holds for all that it issues later.
        const bool scalar = pipe == PIPE_S && earlier == PIPE_S;
        return scalar ? UINT64_MAX : std::max(follows_[pipe][earlier], follows_[PIPE_S][earlier]);
    }

    // How many are ordered before what any pipe issues next.
    uint64_t Settled(pipe_t earlier) const;

    // How many operations `pipe` has been given, and how many of those an event or a barrier orders before something.
    uint64_t Issued(pipe_t pipe) const { return issued_[pipe]; }
    uint64_t Ordered(pipe_t pipe) const;
    uint64_t Done(pipe_t pipe) const { return done_[pipe]; }

    // What an event carries when `pipe` sets it now.
    Clock Mark(pipe_t pipe);

    // Orders all later work of `pipe` after `mark`.
    void Follow(pipe_t pipe, const Clock &mark);

    // Orders all later work after what is ordered before the stores that have run. Another core may have seen those.
    void FollowPublished() { Follow(PIPE_S, published_); }

    // Runs the work of `pipe` so far, for another core to rely on.
    void Publish(pipe_t pipe);

    // Runs what is ordered before the next operation of `pipe`.
    void RunBefore(pipe_t pipe) { Run(follows_[pipe]); }

    // Runs everything, as time would. Unlike a barrier, it orders nothing.
    void RunAll() { Run(issued_); }

    // Counts a step of S. True when that has let old work run.
    bool Tick();

    const PipeList all; // that this kind of core has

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
    Clock published_{};
    Clock old_{};
    uint64_t serial_ = 0;
    uint64_t ticks_ = 0;
};

} // namespace ascgen_cpu
