// The ranks that a communicator has brought together, which SHMEM's world knows nothing of.
//
// Each process keeps its Activity on a board that the others map. A hang takes a full vote on all boards, in an epoch
// that is the sum of theirs. Within a process, each device that is a rank has a seat: one actor, for its host.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "waiting.h"
#include "world.h"

namespace ascgen_cpu {

struct Board {
    Activity activity{1};
    NoticeBox notice;
};

// Another process.
class Member {
public:
    Member(int memberRank, uint64_t ticket);
    ~Member();
    Member(const Member &) = delete;
    Member &operator=(const Member &) = delete;

    // The answer may be a moment old.
    bool Ended();

    const int rank;
    Board *board = nullptr;

private:
    int file_;
    std::atomic<bool> ended_{false};
    std::atomic<int64_t> nextLook_{0};
};

using Members = std::vector<std::shared_ptr<Member>>;
Members CurrentMembers();

// Ends this process if another has failed and said why.
void HeedNotices(const Members &members);
void PostOnBoard(const std::string &message);

bool HasSeveralRanks();

// The rank that the calling thread works for.
int CurrentRank();

// Another process's descriptor, opened here, or -1.
int OpenFileOf(int process, int file);

} // namespace ascgen_cpu
