// The table in which threads meet.
#include "threads.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "waiting.h"

namespace ascgen_comm {

struct Room {
    enum class Presence { ABSENT, HERE, GONE };
    struct Place {
        Presence presence = Presence::ABSENT;
        std::weak_ptr<void> thread; // expires with the thread that made the rank
    };

    explicit Room(size_t ranks) : places(ranks), contributions(ranks) {}

    template <typename Test>
    std::vector<int> Ranks(Test test) const
    {
        std::vector<int> ranks;
        for (size_t rank = 0; rank < places.size(); ++rank) {
            if (test(places[rank])) {
                ranks.push_back(static_cast<int>(rank));
            }
        }
        return ranks;
    }

    std::vector<int> Ranks(Presence presence) const
    {
        return Ranks([=](const Place &place) { return place.presence == presence; });
    }

    std::condition_variable changed;
    std::vector<Place> places;
    std::vector<std::optional<Contribution>> contributions;
    uint64_t round = 0;
    std::string result; // of the last round; the next cannot end before all have read it
    std::optional<Error> failure;
    std::set<std::weak_ptr<void>, std::owner_less<>> visitors; // the threads that have been here
    std::vector<std::shared_ptr<void>> kept;
};

namespace {

std::mutex roomsMutex; // guards the rooms' contents too
std::map<std::string, std::weak_ptr<Room>> openRooms;

const std::shared_ptr<int> &ThisThread()
{
    thread_local const auto token = std::make_shared<int>();
    return token;
}

// False if the time ran out.
template <typename Test>
bool WaitIn(Room &room, std::unique_lock<std::mutex> &lock, double seconds, Test done)
{
    HostWait wait;
    const Deadline deadline(seconds);
    while (!room.changed.wait_for(lock, std::chrono::milliseconds(deadline.NapMilliseconds()), done)) {
        if (deadline.Passed()) {
            return false;
        }
        wait.Idle();
    }
    return true;
}

} // namespace

ThreadExchange::ThreadExchange(const Seat &own, const std::string &uid) : Exchange(own)
{
    const std::lock_guard lock(roomsMutex);
    for (auto entry = openRooms.begin(); entry != openRooms.end();) {
        entry = entry->second.expired() ? openRooms.erase(entry) : std::next(entry);
    }
    room_ = openRooms[uid].lock();
    // The room of a failed meeting stays open for latecomers. A thread that comes back is making a new attempt.
    if (room_ == nullptr || (room_->failure && room_->visitors.count(ThisThread()) != 0)) {
        openRooms[uid] = room_ = std::make_shared<Room>(seat.ranks);
    }
    room_->visitors.insert(ThisThread());
    std::string conflict;
    if (room_->places.size() != static_cast<size_t>(seat.ranks)) {
        conflict = Text("rank ", seat.rank, " expects ", seat.ranks, " ranks, but an earlier one ",
            room_->places.size());
    } else if (room_->places[seat.rank].presence != Room::Presence::ABSENT) {
        conflict = Text("two threads claim to be rank ", seat.rank);
    }
    if (!conflict.empty()) {
        room_->failure = room_->failure.value_or(Error(ASCGEN_COMM_BAD_PARAMETER, conflict));
        room_->changed.notify_all();
        throw *room_->failure;
    }
    room_->places[seat.rank] = {Room::Presence::HERE, ThisThread()};
    if (room_->Ranks(Room::Presence::ABSENT).empty()) {
        openRooms.erase(uid);
    }
}

ThreadExchange::~ThreadExchange()
{
    const std::lock_guard lock(roomsMutex);
    room_->places[seat.rank].presence = Room::Presence::GONE;
    room_->changed.notify_all();
}

std::string ThreadExchange::Gather(const Contribution &mine)
{
    std::unique_lock lock(roomsMutex);
    Room &room = *room_;
    const uint64_t round = room.round;
    room.contributions[seat.rank] = mine;
    if (!room.failure && Missing(room.contributions).empty()) {
        room.result = Combine(room.contributions);
        room.contributions.assign(room.places.size(), std::nullopt);
        ++room.round;
        room.changed.notify_all();
    }
    const auto gone = [&] { return room.Ranks(Room::Presence::GONE); };
    WaitIn(room, lock, seat.timeoutSeconds, [&] { return room.round != round || room.failure || !gone().empty(); });
    if (room.round != round) {
        return room.result;
    }
    if (!room.failure) {
        room.failure = gone().empty()
            ? Error(ASCGEN_COMM_TIMEOUT,
                  Text(NameRanks(Missing(room.contributions)), " did not reach ", mine.step, " in time"))
            : Error(ASCGEN_COMM_INTERNAL_ERROR, Text(NameRanks(gone()), " left before ", mine.step));
    }
    WaitIn(room, lock, seat.LingerSeconds(*room.failure), [&] { return room.Ranks(Room::Presence::ABSENT).empty(); });
    throw *room.failure;
}

void ThreadExchange::Tell(const Error &error)
{
    const std::lock_guard lock(roomsMutex);
    room_->failure = room_->failure.value_or(error);
    room_->changed.notify_all();
}

void ThreadExchange::Leave(std::shared_ptr<void> reachable, bool patient)
{
    std::unique_lock lock(roomsMutex);
    Room &room = *room_;
    Room::Place &own = room.places[seat.rank];
    own.presence = Room::Presence::GONE;
    room.changed.notify_all();
    const auto awaited = [&] {
        return room.Ranks([](const Room::Place &place) {
            return place.presence == Room::Presence::HERE && !place.thread.expired();
        });
    };
    const bool waits = patient && own.thread.lock() == ThisThread();
    const bool late = waits && !WaitIn(room, lock, seat.timeoutSeconds, [&] { return awaited().empty(); });
    if (!room.Ranks(Room::Presence::HERE).empty()) {
        room.kept.push_back(std::move(reachable));
    }
    if (late) {
        throw Error(ASCGEN_COMM_TIMEOUT, Text(NameRanks(awaited()), " did not reach the teardown in time"));
    }
}

} // namespace ascgen_comm
