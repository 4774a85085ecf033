// Finds two accesses of one core to the same bytes that its events and barriers do not order.
//
// An access is checked when it is issued, so the order in which the pipes happen to run does not matter. A clock covers
// a pipe's operations from the first on. So for each byte, only a pipe's last access of each use has to be kept.
#pragma once

#include <map>

#include "ascgen_cpu/tensor.h"
#include "call_stack.h"
#include "pipes.h"

namespace ascgen_cpu {

// A poll is a read that may meet an earlier write. A fenced write is one of the vendor's library, which the later work
// of the same pipe need not wait for.
enum class Use : uint8_t { READ, POLL, WRITE, ADD, FENCED_WRITE };
constexpr int USES = 5;

constexpr bool Writes(Use use)
{
    return use != Use::READ && use != Use::POLL;
}

constexpr int SPACES = 7;
constexpr const char *SPACE_NAMES[SPACES] = {"UB", "L1", "L0A", "L0B", "L0C", "GM", "the registers"};

constexpr const char *NameOf(Space space)
{
    return SPACE_NAMES[static_cast<int>(space)];
}

// Those of V that hold a value from one call to another.
enum class Register : uint8_t { DEQ_SCALE, KEPT_COUNT };

// Bytes that one operation uses in one way. They are addresses in GM, and offsets elsewhere. A register is one byte.
struct Footprint {
    const char *name; // of the vendor's function
    pipe_t pipe;
    Use use;
    Space space;
    uint64_t begin;
    uint64_t end;
};

constexpr Footprint OfRegister(const char *name, pipe_t pipe, Use use, Register which)
{
    return {name, pipe, use, Space::REGISTERS, static_cast<uint64_t>(which), static_cast<uint64_t>(which) + 1};
}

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
    // Ends the rank if the operation that `pipes` get next would race with an earlier one.
    void Check(const Footprint &access, const CallStack &call, const Pipes &pipes);

    // Keeps the access, for the checks of later ones.
    void Record(const Footprint &access, const CallStack &call, const Pipes &pipes);

    // A poll may have seen the writes to GM up to `landed`, or an answer to them. Later work is then ordered after
    // those.
    void NoticePoll(const Clock &landed) { Join(landed_, landed); }

private:
    LastAccesses &Of(Space space, pipe_t pipe, Use use)
    {
        return accesses_[static_cast<int>(space)][pipe][static_cast<int>(use)];
    }

    LastAccesses accesses_[SPACES][PIPES][USES];
    Clock landed_{};
};

} // namespace ascgen_cpu
