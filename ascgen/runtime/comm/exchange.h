// How the hosts of the ranks talk: over sockets in process mode, and through a table in thread mode.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "errors.h"
#include "settings.h"

namespace ascgen_comm {

constexpr size_t MAX_CONTRIBUTION_BYTES = 64 << 10;

struct Seat {
    int rank;
    int ranks;
    double timeoutSeconds;

    // When a meeting fails, ranks that are still on their way get this long to come and hear of it.
    double LingerSeconds(const Error &error) const
    {
        return error.status == ASCGEN_COMM_TIMEOUT ? 0 : std::min(3.0, timeoutSeconds);
    }
};

// What a rank brings to an all-gather. All must bring the same step and as many bytes.
struct Contribution {
    std::string step;
    std::string bytes;
};

class Exchange {
public:
    explicit Exchange(const Seat &own) : seat(own) {}
    virtual ~Exchange() = default;

    // All ranks' bytes in rank order. Once this has failed, it fails again at once.
    std::string AllGatherBytes(const Contribution &mine);

    template <typename T>
    std::vector<T> AllGather(const char *step, const T &mine)
    {
        static_assert(std::has_unique_object_representations_v<T>, "padding would carry stale bytes to other ranks");
        const std::string bytes = AllGatherBytes({step, std::string(reinterpret_cast<const char *>(&mine), sizeof(T))});
        std::vector<T> all(static_cast<size_t>(seat.ranks));
        std::memcpy(all.data(), bytes.data(), bytes.size());
        return all;
    }

    void Barrier(const char *step) { AllGatherBytes({step, ""}); }

    // Makes the other ranks fail with this error, unless the exchange has failed before.
    void Abort(const Error &error);
    bool Failed() const { return failure_.has_value(); }

    const Seat seat;

protected:
    virtual std::string Gather(const Contribution &mine) = 0;
    virtual void Tell(const Error &error) = 0;

    // Joins the contributions, if they match.
    static std::string Combine(const std::vector<std::optional<Contribution>> &all);
    static std::vector<int> Missing(const std::vector<std::optional<Contribution>> &all);

private:
    std::optional<Error> failure_;
};

// Each returns when the ranks have met.
std::unique_ptr<Exchange> ServeRanks(const Seat &seat, const Address &address);
std::unique_ptr<Exchange> CallRankZero(const Seat &seat, const Address &address);

} // namespace ascgen_comm
