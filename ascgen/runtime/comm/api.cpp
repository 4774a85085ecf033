// The C interface: it checks the arguments, and lets no exception out.
#include <atomic>
#include <future>

#include "communicator.h"

namespace ascgen_comm {
namespace {

thread_local std::string lastError;

template <typename Work>
int Guarded(const char *call, const Work &work)
{
    try {
        work();
        return ASCGEN_COMM_SUCCESS;
    } catch (const std::exception &) {
        const Error error = CurrentError();
        lastError = Text(call, ": ", error.what());
        Log(lastError);
        return error.status;
    }
}

template <typename T>
T &Given(T *pointer, const char *name)
{
    if (pointer == nullptr) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER, Text(name, " is null"));
    }
    return *pointer;
}

Communicator &Running(AscgenComm comm)
{
    auto *communicator = static_cast<Communicator *>(comm);
    if (communicator == nullptr || !communicator->Started()) {
        throw Error(ASCGEN_COMM_NOT_INITIALIZED, comm == nullptr ? "the communicator is null" : "no comm args");
    }
    return *communicator;
}

void RequireRank(int64_t rank, int64_t ranks)
{
    if (ranks < 1 || ranks > ASCGEN_COMM_MAX_RANKS) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER,
            Text("there are ", ranks, " ranks, outside 1 to ", int{ASCGEN_COMM_MAX_RANKS}));
    }
    if (rank < 0 || rank >= ranks) {
        throw Error(ASCGEN_COMM_BAD_PARAMETER, Text("the rank is ", rank, ", outside 0 to ", ranks - 1));
    }
}

// All the ways to make a communicator come down to one of these.
struct Request {
    int rank;
    int ranks;
    AscgenCommConfig config = {};
    const AscgenUniqueId *id = nullptr;
    const int32_t *device = nullptr; // to open first
    int leastBufferMiB = 1;
};

std::unique_ptr<Communicator> Make(const Request &request)
{
    const AscgenCommConfig &config = request.config;
    RequireRank(request.rank, request.ranks);
    const Seat seat{request.rank, request.ranks, TimeoutSeconds(config.timeoutSeconds)};
    std::unique_ptr<Exchange> exchange;
    ThreadExchange *threads = nullptr;
    if (config.threadUid != nullptr) {
        exchange.reset(threads = new ThreadExchange(seat, config.threadUid));
    } else {
        const Address address = request.id != nullptr ? AddressOfId(*request.id)
                                                      : AddressOfDomain(config.commDomain, config.address);
        exchange = seat.rank == 0 ? ServeRanks(seat, address) : CallRankZero(seat, address);
    }
    auto communicator = std::make_unique<Communicator>();
    communicator->Start(std::move(exchange), threads, config.bufferSize, [&] {
        if (config.bufferSize < request.leastBufferMiB) {
            throw Error(ASCGEN_COMM_INTERNAL_ERROR,
                Text("the buffer size is ", config.bufferSize, " MiB, below ", request.leastBufferMiB));
        }
        if (request.device != nullptr) {
            communicator->OpenDevice(*request.device);
        }
    });
    return communicator;
}

Request Usual(int rank, int ranks, int domain = 0)
{
    Request request{rank, ranks};
    request.config.commDomain = domain;
    request.config.bufferSize = DEFAULT_BUFFER_MIB;
    return request;
}

// `adjust` may change the request, and may throw.
int Init(const char *call, Request request, AscgenComm *comm, const std::function<void(Request &)> &adjust = nullptr)
{
    return Guarded(call, [&] {
        Given(comm, "the place for the communicator") = nullptr;
        if (adjust) {
            adjust(request);
        }
        *comm = Make(request).release();
    });
}

void InitAll(int ranks, const int32_t *devices, AscgenComm *comms)
{
    static std::atomic<uint64_t> calls{0};
    const std::string uid = Text("\1AscgenCommInitAll ", ++calls);
    std::vector<std::future<std::unique_ptr<Communicator>>> threads;
    for (int rank = 0; rank < ranks; ++rank) {
        comms[rank] = nullptr;
        Request request = Usual(rank, ranks);
        request.config.threadUid = uid.c_str();
        request.device = &devices[rank];
        threads.push_back(std::async(std::launch::async, Make, request));
    }
    std::vector<std::unique_ptr<Communicator>> made;
    for (auto &thread : threads) {
        made.push_back(thread.get());
    }
    for (int rank = 0; rank < ranks; ++rank) {
        comms[rank] = made[rank].release();
    }
}

void End(AscgenComm comm, bool together)
{
    const std::unique_ptr<Communicator> communicator(static_cast<Communicator *>(comm));
    if (communicator == nullptr || communicator->Started()) {
        Running(comm).Stop(together);
    }
}

} // namespace
} // namespace ascgen_comm

using namespace ascgen_comm;

const char *AscgenCommLastError()
{
    return lastError.c_str();
}

int AscgenCommInitRankLocal(int rankSize, int rank, AscgenComm *comm)
{
    return Init(__func__, Usual(rank, rankSize), comm);
}

int AscgenCommInitRankWithDomain(int commDomain, int rankSize, int rank, AscgenComm *comm)
{
    return Init(__func__, Usual(rank, rankSize, commDomain), comm);
}

int AscgenCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank, AscgenComm *comm)
{
    Request request = Usual(rank, rankSize, commDomain);
    request.config.bufferSize = bufferSize;
    request.leastBufferMiB = DEFAULT_BUFFER_MIB;
    return Init(__func__, request, comm);
}

int AscgenGetUniqueId(AscgenUniqueId *uniqueId, int commDomain)
{
    return Guarded(__func__, [&] { Given(uniqueId, "uniqueId") = MakeUniqueId(commDomain); });
}

int AscgenCommInitRank(AscgenUniqueId commId, int rankSize, int rank, AscgenComm *comm)
{
    Request request = Usual(rank, rankSize);
    request.id = &commId;
    return Init(__func__, request, comm);
}

int AscgenCommInitThread(int rank, int rankSize, const char *uid, AscgenComm *comm)
{
    return Init(__func__, Usual(rank, rankSize), comm,
        [&](Request &request) { request.config.threadUid = &Given(uid, "uid"); });
}

int AscgenCommInitAll(uint32_t ndev, const int32_t *devices, AscgenComm *comms)
{
    return Guarded(__func__, [&] {
        RequireRank(0, ndev);
        InitAll(static_cast<int>(ndev), &Given(devices, "devices"), &Given(comms, "comms"));
    });
}

int AscgenCommInitWithConfig(const AscgenCommConfig *config, int rankSize, int rank, AscgenComm *comm)
{
    return Init(__func__, Usual(rank, rankSize), comm, [&](Request &request) {
        if (Given(config, "config").size != sizeof(AscgenCommConfig)) {
            throw Error(ASCGEN_COMM_BAD_PARAMETER,
                Text("config.size is ", config->size, ", not sizeof(AscgenCommConfig)"));
        }
        request.config = *config;
        request.config.bufferSize = config->bufferSize != 0 ? config->bufferSize : DEFAULT_BUFFER_MIB;
    });
}

int AscgenCommInit(int rank, int rankSize, AscgenComm *comm)
{
    return Guarded(__func__, [&] {
        Given(comm, "the place for the communicator") = nullptr;
        RequireRank(rank, rankSize);
        *comm = new Communicator;
    });
}

int AscgenGetCommArgsDev(AscgenComm comm, uint8_t **commArgs)
{
    return Guarded(__func__, [&] { Given(commArgs, "commArgs") = Running(comm).deviceArgs; });
}

int AscgenGetCommArgsHost(AscgenComm comm, AscgenCommArgs **commArgs)
{
    return Guarded(__func__, [&] { Given(commArgs, "commArgs") = &Running(comm).args; });
}

int AscgenCommGetBufferBytes(AscgenComm comm, size_t *bytes)
{
    return Guarded(__func__, [&] { Given(bytes, "bytes") = Running(comm).bufferBytes; });
}

int AscgenCommNextMagic(AscgenComm comm, int64_t *magic)
{
    return Guarded(__func__, [&] {
        int64_t &result = Given(magic, "magic");
        result = Running(comm).nextMagic++;
    });
}

int AscgenCommAllGatherHost(AscgenComm comm, const void *mine, size_t bytes, void *all)
{
    return Guarded(__func__, [&] {
        Exchange &hosts = Running(comm).Hosts();
        if (bytes > MAX_CONTRIBUTION_BYTES || (bytes > 0 && (mine == nullptr || all == nullptr))) {
            const Error error(ASCGEN_COMM_BAD_PARAMETER,
                Text("rank ", hosts.seat.rank, " gives a null pointer or more than 64 KiB"));
            hosts.Abort(error);
            throw error;
        }
        const std::string joined = hosts.AllGatherBytes({"the all-gather",
            bytes > 0 ? std::string(static_cast<const char *>(mine), bytes) : ""});
        std::copy(joined.begin(), joined.end(), static_cast<char *>(all));
    });
}

int AscgenCommStartProfiling(AscgenComm comm)
{
    return Guarded(__func__, [&] { Running(comm).StartProfiling(); });
}

void AscgenPrintDFX2Log(AscgenComm comm)
{
    Guarded(__func__, [&] { Running(comm).PrintDfx(); });
}

int AscgenCommDestroy(AscgenComm comm)
{
    return Guarded(__func__, [&] { End(comm, true); });
}

int AscgenCommAbort(AscgenComm comm)
{
    return Guarded(__func__, [&] { End(comm, false); });
}
