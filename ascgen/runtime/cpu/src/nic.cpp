#include "nic.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "failure.h"
#include "memory.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

constexpr uint64_t FRAGMENT_BYTES = 8;

// Between two fragments, so that a poller can see one without the next. A long queue shares this time.
constexpr std::chrono::microseconds FRAGMENT_GAP{1500};

class Transfer {
public:
    explicit Transfer(const RdmaWrite &write) : write_(write), middle_(std::min(write.bytes, FRAGMENT_BYTES))
    {
        last_ = std::max(middle_, write.bytes - middle_);
    }

    // False if there is nothing left that could overtake.
    bool Overtake()
    {
        const bool early = !overtook_ && last_ < write_.bytes;
        if (early) {
            Land(last_, write_.bytes);
        }
        overtook_ = true;
        return early;
    }

    // Lands one more part. True if that was the final one.
    bool Advance()
    {
        if (Overtake()) {
            return false;
        }
        Land(begun_ ? middle_ : 0, begun_ ? last_ : middle_);
        const bool done = begun_ || middle_ == last_;
        begun_ = true;
        if (done && write_.completions != nullptr) {
            __atomic_add_fetch(write_.completions, 1, __ATOMIC_RELEASE);
        }
        return done;
    }

private:
    void Land(uint64_t begin, uint64_t end) const
    {
        std::atomic_thread_fence(std::memory_order_acq_rel);
        CopyWords(write_.dst + begin, write_.src + begin, end - begin);
    }

    RdmaWrite write_;
    uint64_t middle_; // where those parts start
    uint64_t last_;
    bool overtook_ = false;
    bool begun_ = false;
};

// Its thread lives while there are writes, and is a busy actor meanwhile: whoever waits for them does not hang.
class Nic {
public:
    static Nic &Get()
    {
        static Nic *const nic = [] {
            std::atexit([] { Get().Await(ALL_PEERS); });
            return new Nic;
        }();
        return *nic;
    }

    void Post(int peer, const RdmaWrite &write)
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (queues_.empty()) {
            world.activity->Add(1);
            std::thread([this] { Run(); }).detach();
        }
        queues_[peer].emplace_back(write);
    }

    void Await(int peer)
    {
        std::unique_lock<std::mutex> lock(mutex_);
        emptied_.wait(lock, [&] { return peer == ALL_PEERS ? queues_.empty() : queues_.count(peer) == 0; });
    }

private:
    void Run()
    {
        for (size_t backlog = 1; backlog != 0; backlog = Step()) {
            std::this_thread::sleep_for(FRAGMENT_GAP / backlog);
        }
    }

    // Moves every queue on, and gives the length of the longest.
    size_t Step()
    {
        const std::lock_guard<std::mutex> lock(mutex_);
        size_t backlog = 0;
        for (auto at = queues_.begin(); at != queues_.end();) {
            std::deque<Transfer> &queue = at->second;
            if (!(queue.size() > 1 && queue[1].Overtake()) && queue.front().Advance()) {
                queue.pop_front();
            }
            backlog = std::max(backlog, queue.size());
            at = queue.empty() ? queues_.erase(at) : std::next(at);
        }
        if (backlog == 0) {
            world.activity->Remove();
        }
        emptied_.notify_all();
        return backlog;
    }

    std::mutex mutex_;
    std::condition_variable emptied_;
    std::map<int, std::deque<Transfer>> queues_; // none is empty
};

} // namespace

void PostRdmaWrite(int peer, const RdmaWrite &write)
{
    Nic::Get().Post(peer, write);
}

void AwaitRdmaWrites(int peer)
{
    Nic::Get().Await(peer);
}

int64_t RanksPerServer()
{
    static const int64_t perServer = CountFromEnvironment("ASCGEN_CPU_RANKS_PER_SERVER", MAX_RANKS);
    return perServer;
}

bool OnThisServer(int peer)
{
    return peer / RanksPerServer() == world.rank / RanksPerServer();
}

int64_t CountFromEnvironment(const char *name, int64_t otherwise)
{
    const char *text = std::getenv(name);
    if (text == nullptr || *text == '\0') {
        return otherwise;
    }
    char *end = nullptr;
    const int64_t count = std::strtoll(text, &end, 10);
    if (*end != '\0' || count < 1 || count > INT32_MAX) {
        Fail(Status::SETUP, Format("%s is %s, not a positive integer", name, text));
    }
    return count;
}

} // namespace ascgen_cpu
