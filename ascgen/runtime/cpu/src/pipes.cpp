#include "pipes.h"

#include <algorithm>
#include <atomic>
#include <vector>

namespace ascgen_cpu {
namespace {

// No operation is held back for more than twice this many steps. That bounds the queues, and lets a flag leave a core
// whose wait is too busy to be recognised as a poll.
constexpr uint64_t PATIENCE = 4096;

} // namespace

void Join(Clock &clock, const Clock &other)
{
    for (int pipe = 0; pipe < PIPES; ++pipe) {
        clock[pipe] = std::max(clock[pipe], other[pipe]);
    }
}

void Pipes::Issue(pipe_t pipe, std::function<void()> work)
{
    queues_[pipe].push_back({std::move(work), follows_[pipe], serial_++});
    ++issued_[pipe];
}

uint64_t Pipes::Settled(pipe_t earlier) const
{
    uint64_t settled = UINT64_MAX;
    for (const pipe_t pipe : all) {
        settled = std::min(settled, Before(pipe, earlier));
    }
    return settled;
}

uint64_t Pipes::Ordered(pipe_t pipe) const
{
    uint64_t ordered = 0;
    for (const Clock &follows : follows_) {
        ordered = std::max(ordered, follows[pipe]);
    }
    return ordered;
}

Clock Pipes::Mark(pipe_t pipe)
{
    if (pipe == PIPE_S) {
        ++issued_[PIPE_S];
    }
    Clock mark = follows_[pipe];
    mark[pipe] = issued_[pipe];
    return mark;
}

void Pipes::Follow(pipe_t pipe, const Clock &mark)
{
    Join(follows_[pipe], mark);
    if (pipe == PIPE_S) {
        Run(mark);
    }
}

void Pipes::Publish(pipe_t pipe)
{
    const Clock mark = Mark(pipe);
    Run(mark);
    Join(published_, mark);
}

bool Pipes::Tick()
{
    if (++ticks_ % PATIENCE != 0) {
        return false;
    }
    Run(old_);
    old_ = issued_;
    return true;
}

// The pipe whose last operation within `goal` is the newest that has not run, or -1.
int Pipes::NewestUnfinished(const Clock &goal)
{
    int newest = -1;
    for (int pipe = PIPE_V; pipe < PIPES; ++pipe) {
        if (goal[pipe] > done_[pipe] &&
            (newest < 0 || At(pipe, goal[pipe] - 1).serial > At(newest, goal[newest] - 1).serial)) {
            newest = pipe;
        }
    }
    return newest;
}

void Pipes::Run(const Clock &goal)
{
    // A sweep runs one pipe backwards from `end`; those from `next` on have run. Chains of dependences are as long as
    // the queues, so sweeps nest on a stack of our own.
    struct Sweep {
        int pipe;
        uint64_t next;
        uint64_t end;
    };
    std::vector<Sweep> sweeps;
    for (;;) {
        Operation *operation = nullptr;
        if (!sweeps.empty()) {
            const Sweep &sweep = sweeps.back();
            if (sweep.next <= done_[sweep.pipe]) {
                for (; done_[sweep.pipe] < sweep.end; ++done_[sweep.pipe]) {
                    queues_[sweep.pipe].pop_front();
                }
                sweeps.pop_back();
                continue;
            }
            operation = &At(sweep.pipe, sweep.next - 1);
        }
        const Clock &needed = operation ? operation->after : goal;
        if (const int pipe = NewestUnfinished(needed); pipe >= 0) {
            sweeps.push_back({pipe, needed[pipe], needed[pipe]});
        } else if (operation) {
            // A signal is a plain store and a poll a plain load, so the fences between them and the data are here.
            std::atomic_thread_fence(std::memory_order_acq_rel);
            operation->work();
            std::atomic_thread_fence(std::memory_order_acq_rel);
            if (sweeps.back().pipe == PIPE_MTE3) {
                Join(published_, operation->after);
            }
            --sweeps.back().next;
        } else {
            return;
        }
    }
}

} // namespace ascgen_cpu
