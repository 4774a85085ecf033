#include "group.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

#include "ascgen_cpu/host.h"
#include "core.h"
#include "devices.h"
#include "failure.h"

namespace ascgen_cpu {

struct Seat {
    explicit Seat(int seatRank);
    ~Seat();

    const int rank;
    std::atomic<bool> waiting{false};
};

namespace {

struct Groups {
    std::recursive_mutex mutex;                        // a failure under it asks for the rank
    std::map<uint64_t, std::weak_ptr<Member>> members; // by ticket
    std::map<int, std::weak_ptr<Seat>> seats;          // by device
    std::atomic<int> seatCount{0};
    std::atomic<Board *> board{nullptr};
    uint64_t ticket = 0;
};

// Never destroyed: a core may still be running at exit.
Groups &groups = *new Groups;

std::shared_ptr<Seat> CurrentSeat()
{
    const std::lock_guard lock(groups.mutex);
    const auto found = groups.seats.find(CurrentDevice());
    return found == groups.seats.end() ? nullptr : found->second.lock();
}

template <typename T, typename... Args> std::shared_ptr<T> Share(std::weak_ptr<T> &slot, Args... args)
{
    std::shared_ptr<T> held = slot.lock();
    if (held == nullptr) {
        slot = held = std::make_shared<T>(args...);
    }
    return held;
}

} // namespace

// A process has one actor to begin with, which the first seat takes over.
Seat::Seat(int seatRank) : rank(seatRank)
{
    if (groups.seatCount++ > 0) {
        groups.board.load()->activity.Add(1);
    }
}

Seat::~Seat()
{
    if (--groups.seatCount > 0) {
        groups.board.load()->activity.Remove();
    }
}

int OpenFileOf(int process, int file)
{
    return open(Format("/proc/%d/fd/%d", process, file).c_str(), O_RDWR | O_CLOEXEC);
}

Member::Member(int memberRank, uint64_t ticket)
    : rank(memberRank), file_(OpenFileOf(static_cast<int>(ticket >> 32), static_cast<int>(ticket)))
{
    if (file_ < 0) {
        ended_ = true;
    } else {
        board = static_cast<Board *>(MapFile(file_, 0, sizeof(Board)));
    }
}

Member::~Member()
{
    if (file_ >= 0) {
        munmap(board, sizeof(Board));
        close(file_);
    }
}

bool Member::Ended()
{
    using Tenths = std::chrono::duration<int64_t, std::deci>;
    const int64_t now = std::chrono::duration_cast<Tenths>(std::chrono::steady_clock::now().time_since_epoch()).count();
    if (!ended_ && nextLook_.exchange(now + 1) <= now && !IsAlive(file_, 0)) {
        ended_ = true;
    }
    return ended_;
}

Members CurrentMembers()
{
    Members members;
    if (groups.seatCount.load() > 0) {
        const std::lock_guard lock(groups.mutex);
        for (const auto &entry : groups.members) {
            if (auto member = entry.second.lock()) {
                members.push_back(std::move(member));
            }
        }
    }
    return members;
}

void HeedNotices(const Members &members)
{
    for (const auto &member : members) {
        if (member->board != nullptr) {
            member->board->notice.Heed();
        }
    }
}

void PostOnBoard(const std::string &message)
{
    if (Board *board = groups.board.load()) {
        board->notice.Post(message);
    }
}

bool HasSeveralRanks()
{
    return groups.seatCount.load() > 1;
}

int CurrentRank()
{
    if (const auto seat = CurrentSeat()) {
        return seat->rank;
    }
    // A kernel that runs with no transport goes by its device, as the generated programs choose it.
    return !world.Joined() && Core::Running() != nullptr ? std::max(CurrentDevice(), 0) : world.rank;
}

uint64_t ProcessTicket()
{
    const std::lock_guard lock(groups.mutex);
    // A forked child needs a board of its own.
    if (groups.ticket >> 32 != static_cast<uint64_t>(getpid())) {
        const int file = memfd_create("ascgen-cpu-board", MFD_CLOEXEC);
        if (file < 0 || ftruncate(file, sizeof(Board)) != 0 || !ShowLife(file, 0)) {
            Fail(Status::SETUP, Format("cannot create shared memory: %s", std::strerror(errno)));
        }
        groups.board = new (MapFile(file, 0, sizeof(Board))) Board;
        groups.ticket = static_cast<uint64_t>(getpid()) << 32 | file;
        world.SetOwnActivity(&groups.board.load()->activity);
    }
    return groups.ticket;
}

std::shared_ptr<void> JoinGroup(int rank, const std::vector<uint64_t> &tickets)
{
    const uint64_t own = ProcessTicket();
    const std::lock_guard lock(groups.mutex);
    auto held = std::make_shared<std::vector<std::shared_ptr<void>>>();
    held->push_back(Share(groups.seats[CurrentDevice()], rank));
    for (size_t peer = 0; peer < tickets.size(); ++peer) {
        if (tickets[peer] != own) {
            held->push_back(Share(groups.members[tickets[peer]], static_cast<int>(peer), tickets[peer]));
        }
    }
    return held;
}

struct HostWait::State {
    std::shared_ptr<Seat> seat;
    Actor actor{0};
};

HostWait::HostWait()
{
    // Only one thread can speak for a seat, and under SHMEM the actors are the world's.
    std::shared_ptr<Seat> seat = world.Joined() ? nullptr : CurrentSeat();
    if (seat != nullptr && !seat->waiting.exchange(true)) {
        state_.reset(new State{seat});
    }
}

HostWait::~HostWait()
{
    if (state_ != nullptr) {
        state_->actor.Resume();
        state_->seat->waiting = false;
    }
    HeedNotices(CurrentMembers());
}

void HostWait::Idle()
{
    if (state_ != nullptr) {
        state_->actor.Idle();
    }
}

} // namespace ascgen_cpu
