// The ranks: how they join, act together and notice each other's end.
//
// They share one anonymous file, which holds a control block and then each rank's heap. The kernel frees it with the
// last process, however that ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "granules.h"
#include "waiting.h"

namespace ascgen_cpu {

// A test holds this equal to the driver's limit.
constexpr int MAX_RANKS = 1024;
constexpr size_t MESSAGE_BYTES = 512;

enum class Collective : uint8_t { BARRIER, MALLOC, CALLOC, ALIGN, FINALIZE };

// Why a rank has failed, in memory that the others see. The first message stands.
class NoticeBox {
public:
    void Post(const std::string &message);

    // Ends this process with the message, if there is one.
    void Heed() const;

private:
    enum class State : uint8_t { EMPTY, WRITING, POSTED };
    std::atomic<State> state_{State::EMPTY};
    char message_[MESSAGE_BYTES] = {};
};

void *MapFile(int file, uint64_t offset, uint64_t bytes);

// A process locks a byte of a shared file. The kernel drops the lock when the process ends, even by SIGKILL.
bool ShowLife(int file, int byte);
bool IsAlive(int file, int byte);

// Before Join and after Leave, a process is alone and has no heap.
class World {
public:
    World();

    // Returns once all ranks are here.
    void Join(int myRank, int rankCount, int port, uint64_t heapBytes, double timeoutSeconds);
    void Leave();
    bool Joined() const { return heaps != nullptr; }

    // Where the actors are counted while this process is not joined.
    void SetOwnActivity(Activity *own);

    // A barrier that also requires all ranks to make the same call with the same arguments.
    void Together(Collective call, uint64_t first = 0, uint64_t second = 0);

    // A free waits for nobody. The next barrier requires that all ranks have freed the same.
    void NoteFree(uint64_t offset) { frees_ = frees_ * 0x9E3779B97F4A7C15 + offset; }

    // Makes every other rank stop with this message, unless an earlier one stands.
    void Announce(const std::string &message);

    // Ends the process with a hang's status, and names a rank that has finished if there is one.
    [[noreturn]] void Hang(const std::string &what) const;

    // Copies from the heaps without touching their mapping. Each heap that a rank touches costs it page tables, and at
    // the start every rank reads a few words of all.
    void Read(void *dst, const uint8_t *address, uint64_t bytes) const;

    // Zeroes part of the heaps and gives their pages back.
    void Discard(uint8_t *address, uint64_t bytes);

    GranuleLocks &LocksOfHeap(int owner);

    int rank = 0;
    int ranks = 1;
    uint8_t *heaps = nullptr;
    uint64_t heapPitch = 0;
    Activity *activity;

private:
    struct Control;
    struct Watch;

    void Create(uint64_t heapBytes);
    void Enter(uint64_t heapBytes);
    void CheckNextRank() const;
    std::chrono::milliseconds CheckPause() const;
    uint64_t FileBytes() const;

    uint64_t frees_ = 0; // a hash of the offsets
    int file_ = -1;
    Control *control_ = nullptr;
    Watch *watch_ = nullptr;
    Activity alone_{1};
    Activity *own_ = &alone_;
};

extern World world;

} // namespace ascgen_cpu
