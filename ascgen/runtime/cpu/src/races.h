// Finds two accesses of one core to the same bytes that its events and barriers do not order.
//
// An access is checked when it is issued, so the order in which the pipes happen to run does not matter. A clock covers
// a pipe's operations from the first on. So for each byte, only a pipe's last access of each use has to be kept.
#pragma once

#include <map>

#include "call_stack.h"
#include "pipes.h"

namespace ascgen_cpu {

// A poll is a read that may meet an earlier write.
enum class Use : uint8_t { READ, POLL, WRITE, ADD };
constexpr int USES = 4;

constexpr bool Writes(Use use)
{
    return use == Use::WRITE || use == Use::ADD;
}

// Bytes that one operation uses in one way. They are offsets in UB, and addresses in GM.
struct Footprint {
    const char *name; // of the vendor's function
    pipe_t pipe;
    Use use;
    bool inUb;
    uint64_t begin;
    uint64_t end;
};

// The last access to each byte, among those of one pipe with one use.
class LastAccesses {
public:
    struct Entry {
        uint64_t end;
        uint64_t number; // on its pipe's clock
        const char *name;
        CallStack call;
    };
    using Entries = std::map<uint64_t, Entry>; // by their first byte

    // One that overlaps these bytes and is numbered above `ordered`, but is not `own`. Null if there is none.
    const Entries::value_type *Unordered(uint64_t begin, uint64_t end, uint64_t ordered, uint64_t own);

    // Every pipe is ordered after the accesses up to `settled`, so those may be dropped.
    void Record(uint64_t begin, const Entry &entry, uint64_t settled);

private:
    Entries::iterator FirstEndingAfter(uint64_t byte);
    void Prune(uint64_t settled);
    void DropUpTo(uint64_t number);

    Entries entries_;
    uint64_t newest_ = 0;
    size_t pruneAt_ = 0;
};

class RaceDetector {
public:
    // Ends the rank if the operation that `pipes` get next would race. Otherwise it records the access.
    void Check(const Footprint &access, const CallStack &call, const Pipes &pipes);

    // A poll may have seen the writes to GM up to `landed`, or an answer to them. Later work is then ordered after
    // those.
    void NoticePoll(const Clock &landed) { Join(landed_, landed); }

private:
    LastAccesses ub_[PIPES][USES];
    LastAccesses gm_[PIPES][USES];
    Clock landed_{};
};

} // namespace ascgen_cpu
