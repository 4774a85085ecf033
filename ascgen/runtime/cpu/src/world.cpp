#include "world.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <optional>
#include <thread>

#include "core.h"
#include "failure.h"
#include "group.h"
#include "memory.h"
#include "rendezvous.h"

namespace ascgen_cpu {

enum class Stage : uint8_t { ABSENT, RUNNING, FINALIZING, GONE };

struct Call {
    Collective kind;
    uint64_t first;
    uint64_t second;
    uint64_t frees;
};

namespace {

using namespace std::chrono_literals;

// A multiple of every page size.
constexpr uint64_t CONTROL_BYTES = 1 << 20;

// Of granule locks. Beyond this many ranks, heaps share them.
constexpr int LOCK_SETS = 64;

std::string Describe(const Call &call)
{
    switch (call.kind) {
        case Collective::BARRIER:
            return "aclshmem_barrier_all()";
        case Collective::MALLOC:
            return Format("aclshmem_malloc(%" PRIu64 ")", call.first);
        case Collective::CALLOC:
            return Format("aclshmem_calloc(%" PRIu64 ", %" PRIu64 ")", call.first, call.second);
        case Collective::ALIGN:
            return Format("aclshmem_align(%" PRIu64 ", %" PRIu64 ")", call.first, call.second);
        default:
            return "aclshmem_finalize()";
    }
}

struct flock LifeLock(int byte)
{
    struct flock lock{};
    lock.l_type = F_WRLCK;
    lock.l_whence = SEEK_SET;
    lock.l_start = byte;
    lock.l_len = 1;
    return lock;
}

} // namespace

void *MapFile(int file, uint64_t offset, uint64_t bytes)
{
    void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, offset);
    if (address == MAP_FAILED) {
        Fail(Status::SETUP, Format("cannot map %" PRIu64 " bytes of shared memory: %s", bytes, std::strerror(errno)));
    }
    return address;
}

bool ShowLife(int file, int byte)
{
    struct flock lock = LifeLock(byte);
    return fcntl(file, F_SETLK, &lock) == 0;
}

bool IsAlive(int file, int byte)
{
    struct flock lock = LifeLock(byte);
    return fcntl(file, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void NoticeBox::Post(const std::string &message)
{
    State empty = State::EMPTY;
    if (state_.compare_exchange_strong(empty, State::WRITING)) {
        std::snprintf(message_, sizeof(message_), "%s", message.c_str());
        state_ = State::POSTED;
    }
}

void NoticeBox::Heed() const
{
    if (state_.load() == State::POSTED) {
        Fail(Status::PEER, message_);
    }
}

struct World::Control {
    Control(int rankCount, uint64_t bytes) : ranks(rankCount), heapBytes(bytes), activity(rankCount) {}

    // The first rank at that stage, or -1.
    int Find(Stage stage) const
    {
        for (int peer = 0; peer < ranks; ++peer) {
            if (stages[peer].load() == stage) {
                return peer;
            }
        }
        return -1;
    }

    const int ranks;
    const uint64_t heapBytes;
    Activity activity;
    Barrier barrier;
    std::atomic<uint32_t> complete{0}; // once no rank is absent
    std::atomic<Stage> stages[MAX_RANKS] = {};
    Call calls[2][MAX_RANKS] = {}; // by the barrier's round: a rank is at most one round ahead of a reader
    NoticeBox notice;
    GranuleLocks locks[LOCK_SETS];
};

// A thread of its own, so that a rank stops whatever it is doing.
struct World::Watch {
    std::atomic<uint32_t> stop{0};
    std::thread thread;
};

World world;

World::World() : activity(&alone_) {}

uint64_t World::FileBytes() const
{
    return CONTROL_BYTES + ranks * heapPitch;
}

void World::Create(uint64_t heapBytes)
{
    static_assert(sizeof(Control) <= CONTROL_BYTES);
    file_ = memfd_create("ascgen-cpu", MFD_CLOEXEC);
    if (file_ < 0 || ftruncate(file_, FileBytes()) != 0) {
        Fail(Status::SETUP, Format("cannot create the heaps: %s", std::strerror(errno)));
    }
    control_ = new (MapFile(file_, 0, CONTROL_BYTES)) Control(ranks, heapBytes);
}

void World::Enter(uint64_t heapBytes)
{
    if (control_->ranks != ranks || control_->heapBytes != heapBytes) {
        Fail(Status::SETUP,
            Format("asks for %d ranks with %" PRIu64 " bytes of heap, but rank 0 for %d with %" PRIu64, ranks,
                heapBytes, control_->ranks, control_->heapBytes));
    }
    Stage absent = Stage::ABSENT;
    if (!ShowLife(file_, rank) || !control_->stages[rank].compare_exchange_strong(absent, Stage::RUNNING)) {
        Fail(Status::SETUP, "another process has joined as this rank");
    }
    heaps = static_cast<uint8_t *>(MapFile(file_, CONTROL_BYTES, ranks * heapPitch));
    activity = &control_->activity;
}

void World::Join(int myRank, int rankCount, int port, uint64_t heapBytes, double timeoutSeconds)
{
    rank = myRank;
    frees_ = 0;
    ranks = rankCount;
    heapPitch = RoundUp(HEAP_START + heapBytes, CONTROL_BYTES);
    const auto start = std::chrono::steady_clock::now();
    const auto checkTime = [&](int missing) {
        if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > timeoutSeconds) {
            Fail(Status::SETUP, Format("rank %d did not arrive at port %d within %g s", missing, port, timeoutSeconds));
        }
    };

    std::optional<Doorway> doorway;
    if (rank == 0) {
        Create(heapBytes);
        if (ranks > 1) {
            doorway.emplace(port);
        }
    } else {
        while ((file_ = AskForFile(port)) < 0) {
            checkTime(0);
            std::this_thread::sleep_for(5ms);
        }
        control_ = static_cast<Control *>(MapFile(file_, 0, CONTROL_BYTES));
    }
    Enter(heapBytes);
    for (int missing; (missing = control_->Find(Stage::ABSENT)) >= 0;) {
        CheckNextRank();
        checkTime(missing);
        if (doorway) {
            doorway->Offer(file_);
        } else {
            SleepOn(control_->complete, 0, CheckPause());
        }
    }
    if (control_->complete.exchange(1) == 0) {
        WakeAll(control_->complete);
    }

    watch_ = new Watch;
    watch_->thread = std::thread([this] {
        while (watch_->stop.load() == 0) {
            CheckNextRank();
            SleepOn(watch_->stop, 0, CheckPause());
        }
    });
    // A rank that returns from main has finished, not died: the others may still have errors of their own to print.
    [[maybe_unused]] static const int registered = std::atexit([] { world.Leave(); });
}

void World::Leave()
{
    if (!Joined()) {
        return;
    }
    watch_->stop = 1;
    WakeAll(watch_->stop);
    watch_->thread.join();
    delete watch_;
    watch_ = nullptr;

    control_->stages[rank] = Stage::GONE;
    activity->Remove();
    activity = own_;
    munmap(heaps, ranks * heapPitch);
    munmap(control_, CONTROL_BYTES);
    close(file_);
    heaps = nullptr;
    control_ = nullptr;
}

void World::SetOwnActivity(Activity *own)
{
    own_ = own;
    activity = Joined() ? activity : own;
}

// Each rank looks only at the next one that is present. Whoever finds a death tells the others by the notice.
void World::CheckNextRank() const
{
    int dead = -1;
    for (int step = 1; step < ranks; ++step) {
        const int peer = (rank + step) % ranks;
        if (const Stage stage = control_->stages[peer]; stage != Stage::ABSENT && stage != Stage::GONE) {
            dead = !IsAlive(file_, peer) && control_->stages[peer] != Stage::GONE ? peer : -1;
            break;
        }
    }
    // Read second, because a rank that fails posts its notice before it dies.
    control_->notice.Heed();
    if (dead >= 0) {
        Fail(Status::PEER, Format("stopped because rank %d died", dead));
    }
}

// It grows with the ranks, so that their checks together take a small and constant part of one CPU.
std::chrono::milliseconds World::CheckPause() const
{
    return std::max<std::chrono::milliseconds>(25ms, ranks * 1ms / 2);
}

void World::Announce(const std::string &message)
{
    if (control_ != nullptr) {
        control_->notice.Post(message);
    }
    PostOnBoard(message);
}

void World::Hang(const std::string &what) const
{
    const char *advice = Core::Running() != nullptr ? "; a build with --watchdog names the line that waits" : "";
    for (const Stage stage : {Stage::GONE, Stage::FINALIZING}) {
        const int peer = Joined() ? control_->Find(stage) : -1;
        if (peer >= 0 && peer != rank) {
            Fail(Status::HANG, Format("hang: %s, and rank %d has finished%s", what.c_str(), peer, advice));
        }
    }
    for (const auto &member : CurrentMembers()) {
        if (member->Ended()) {
            Fail(Status::PEER, Format("stopped because rank %d died; this core %s", member->rank, what.c_str()));
        }
    }
    Fail(Status::HANG, Format("hang: %s, and nothing else can move%s", what.c_str(), advice));
}

void World::Together(Collective kind, uint64_t first, uint64_t second)
{
    const Call mine{kind, first, second, frees_};
    Call *calls = control_->calls[control_->barrier.round.load() % 2];
    calls[rank] = mine;
    if (kind == Collective::FINALIZE) {
        control_->stages[rank] = Stage::FINALIZING;
    }
    Actor host(0);
    if (!host.Meet(control_->barrier, ranks, Wait::RANKS, [this] { return control_->Find(Stage::GONE) >= 0; })) {
        Hang("waits in " + Describe(mine));
    }
    for (int peer = 0; peer < ranks; ++peer) {
        const Call &theirs = calls[peer];
        if (theirs.kind == kind && theirs.first == first && theirs.second == second) {
            if (theirs.frees != frees_) {
                Refuse("has not made the same calls of aclshmem_free as rank %d before %s", peer,
                    Describe(mine).c_str());
            }
            continue;
        }
        if (theirs.kind == Collective::FINALIZE) {
            Hang("waits in " + Describe(mine));
        }
        // The rank that is left waiting gives the reason, and the watch then stops this one.
        while (kind == Collective::FINALIZE) {
            pause();
        }
        Refuse("calls %s while rank %d calls %s", Describe(mine).c_str(), peer, Describe(theirs).c_str());
    }
}

GranuleLocks &World::LocksOfHeap(int owner)
{
    return control_->locks[owner % LOCK_SETS];
}

void World::Read(void *dst, const uint8_t *address, uint64_t bytes) const
{
    const bool small = bytes <= PageBytes();
    if (!small || pread(file_, dst, bytes, CONTROL_BYTES + (address - heaps)) != static_cast<ssize_t>(bytes)) {
        std::memmove(dst, address, bytes);
    }
}

void World::Discard(uint8_t *address, uint64_t bytes)
{
    if (fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, CONTROL_BYTES + (address - heaps), bytes) != 0) {
        std::memset(address, 0, bytes);
    }
}

} // namespace ascgen_cpu
