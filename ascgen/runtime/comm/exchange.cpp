// What all kinds of exchange share.
#include "exchange.h"

namespace ascgen_comm {

std::string Exchange::AllGatherBytes(const Contribution &mine)
{
    if (failure_) {
        throw *failure_;
    }
    try {
        return Gather(mine);
    } catch (const std::exception &) {
        Abort(CurrentError());
        throw;
    }
}

void Exchange::Abort(const Error &error)
{
    if (!failure_) {
        failure_ = error;
        Tell(error);
    }
}

std::string Exchange::Combine(const std::vector<std::optional<Contribution>> &all)
{
    const Contribution &first = *all[0];
    std::string joined;
    for (size_t rank = 0; rank < all.size(); ++rank) {
        const Contribution &each = *all[rank];
        if (each.step != first.step || each.bytes.size() != first.bytes.size()) {
            throw Error(ASCGEN_COMM_BAD_PARAMETER,
                Text("rank ", rank, " is at ", each.step, " with ", each.bytes.size(), " bytes, but rank 0 at ",
                    first.step, " with ", first.bytes.size()));
        }
        joined += each.bytes;
    }
    return joined;
}

std::vector<int> Exchange::Missing(const std::vector<std::optional<Contribution>> &all)
{
    std::vector<int> missing;
    for (size_t rank = 0; rank < all.size(); ++rank) {
        if (!all[rank]) {
            missing.push_back(static_cast<int>(rank));
        }
    }
    return missing;
}

} // namespace ascgen_comm
