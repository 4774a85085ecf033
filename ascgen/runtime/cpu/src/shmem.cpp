// SHMEM's calls, over the world and its heaps.
#include "shmem.h"

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "ascgen_cpu/sync.h"
#include "core.h"
#include "failure.h"
#include "memory.h"
#include "nic.h"
#include "streams.h"
#include "world.h"

using namespace ascgen_cpu;

namespace {

constexpr uint64_t HEAP_ALIGNMENT = 16;
constexpr uint64_t ROCE_SCRATCH_BYTES = 128;

bool roceEnabled = false;

// For each peer, where the puts since its last quiet read and write, as offsets in the heap.
std::mutex openPutsMutex;
std::map<int, std::set<uint64_t>> openPuts;

// The NIC may well have finished. But nothing has told this rank so.
void RequireNoOpenPut(const void *allocation)
{
    const std::lock_guard<std::mutex> lock(openPutsMutex);
    const uint64_t start = HeapOffset(allocation, world.rank);
    for (const auto &[peer, offsets] : openPuts) {
        if (const auto at = offsets.lower_bound(start);
            at != offsets.end() && *at - start < HeapAllocationBytes(allocation)) {
            Refuse("aclshmem_free: a put to rank %d uses this memory, and no quiet has followed it", peer);
        }
    }
}

// The port of tcp://host:port, or 0. The host is not used: all ranks are on this machine.
int PortOf(const std::string &address)
{
    const std::string scheme = "tcp://";
    const size_t colon = address.rfind(':');
    if (address.compare(0, scheme.size(), scheme) != 0 || colon <= scheme.size()) {
        return 0;
    }
    const std::string digits = address.substr(colon + 1);
    if (digits.size() > 5 || digits.find_first_not_of("0123456789") != std::string::npos) {
        return 0;
    }
    const int port = std::atoi(digits.c_str());
    return port <= UINT16_MAX ? port : 0;
}

double InitTimeout(const aclshmemx_init_attr_t &attributes)
{
    const char *text = std::getenv("ASCGEN_CPU_INIT_TIMEOUT");
    if (text == nullptr || *text == '\0') {
        const uint32_t seconds = attributes.option_attr.shm_init_timeout;
        return seconds != 0 ? seconds : DEFAULT_TIMEOUT;
    }
    char *end = nullptr;
    const double seconds = std::strtod(text, &end);
    if (*end != '\0' || !(seconds > 0)) {
        Fail(Status::SETUP, Format("ASCGEN_CPU_INIT_TIMEOUT is %s, not a positive number of seconds", text));
    }
    return seconds;
}

int RejectInit(int code, const std::string &cause)
{
    Warn("aclshmemx_init_attr: " + cause);
    return code;
}

void RequireHost(const char *name)
{
    if (Core::Running() != nullptr) {
        Refuse("%s: the CPU build has it on the host only", name);
    }
    if (!world.Joined()) {
        Refuse("%s: SHMEM is not initialised", name);
    }
}

// Whether SHMEM is there. Only the host can be told that it is not.
bool Ready(const char *name)
{
    if (!world.Joined() && Core::Running() != nullptr) {
        Refuse("%s: SHMEM is not initialised", name);
    }
    return world.Joined();
}

void *PeerCopy(void *address, int pe)
{
    const uint64_t offset = HeapOffset(address, world.rank);
    return pe >= 0 && pe < world.ranks && offset < world.heapPitch ? world.heaps + pe * world.heapPitch + offset
                                                                   : nullptr;
}

void *RequirePeerCopy(const char *name, void *address, int pe)
{
    if (pe < 0 || pe >= world.ranks) {
        Refuse("%s: there is no rank %d among %d", name, pe, world.ranks);
    }
    void *copy = PeerCopy(address, pe);
    if (copy == nullptr) {
        Refuse("%s: the address is not in this rank's heap: %s", name, DescribeGm(address).c_str());
    }
    return copy;
}

void RequireMapped(const char *name, int pe)
{
    if (!OnThisServer(pe)) {
        Refuse("%s: rank %d is on another server, which only RoCE reaches", name, pe);
    }
}

// The library rings its doorbells through the scratch, with the events of that id between S and MTE3.
void UseRoce(const char *name, int pe, const void *buf, uint32_t syncId)
{
    Core &core = Core::Current();
    if (!Ready(name) || !roceEnabled) {
        Refuse("%s: SHMEM was initialised without ACLSHMEM_DATA_OP_ROCE", name);
    }
    if (pe < 0 || pe >= world.ranks || pe == world.rank) {
        Refuse("%s: there is no rank %d among the peers of %d", name, pe, world.rank);
    }
    const uint64_t begin = reinterpret_cast<uintptr_t>(buf) - reinterpret_cast<uintptr_t>(core.ub);
    uint8_t *scratch = core.Locate(name, "buf", {begin, ThisChip().arch->ubBytes}, ROCE_SCRATCH_BYTES, BLOCK_BYTES);
    core.Touch(name, PIPE_S, Use::WRITE, scratch, ROCE_SCRATCH_BYTES);
    std::memset(scratch, POISON, ROCE_SCRATCH_BYTES);
    for (const AscendC::HardEvent event : {AscendC::HardEvent::S_MTE3, AscendC::HardEvent::MTE3_S}) {
        SetEvent(event, static_cast<int32_t>(syncId));
        WaitEvent(event, static_cast<int32_t>(syncId));
    }
    core.Progress();
}

} // namespace

int aclshmemx_init_attr(aclshmemx_bootstrap_t bootstrap_flags, aclshmemx_init_attr_t *attributes)
{
    if (world.Joined()) {
        return RejectInit(ACLSHMEM_INNER_ERROR, "called twice");
    }
    if (bootstrap_flags != ACLSHMEMX_INIT_WITH_DEFAULT) {
        return RejectInit(ACLSHMEM_NOT_SUPPORTED, "the CPU build has only ACLSHMEMX_INIT_WITH_DEFAULT");
    }
    if (attributes == nullptr) {
        return RejectInit(ACLSHMEM_INVALID_PARAM, "the attributes are null");
    }
    const int rank = attributes->my_pe;
    const int ranks = attributes->n_pes;
    const uint64_t bytes = attributes->local_mem_size;
    if (ranks < 1 || ranks > MAX_RANKS) {
        return RejectInit(ACLSHMEM_INVALID_VALUE,
            Format("n_pes is %d, but the CPU build takes 1 to %d ranks", ranks, MAX_RANKS));
    }
    if (rank < 0 || rank >= ranks) {
        return RejectInit(ACLSHMEM_INVALID_VALUE, Format("my_pe is %d, outside 0 to %d", rank, ranks - 1));
    }
    if (bytes == 0 || bytes > ACLSHMEM_MAX_LOCAL_SIZE) {
        return RejectInit(ACLSHMEM_INVALID_VALUE, Format("local_mem_size is %" PRIu64 ", outside 1 to 40 GiB", bytes));
    }
    const std::string address(attributes->ip_port, strnlen(attributes->ip_port, sizeof(attributes->ip_port)));
    const int port = PortOf(address);
    if (port == 0) {
        return RejectInit(ACLSHMEM_INVALID_PARAM, Format("ip_port is '%s', not tcp://HOST:PORT", address.c_str()));
    }
    roceEnabled = (attributes->option_attr.data_op_engine_type & ACLSHMEM_DATA_OP_ROCE) != 0;
    ResetHeap(bytes);
    world.Join(rank, ranks, port, bytes, InitTimeout(*attributes));
    return ACLSHMEM_SUCCESS;
}

int aclshmemx_init_status()
{
    return world.Joined() ? ACLSHMEM_STATUS_IS_INITIALIZED : ACLSHMEM_STATUS_NOT_INITIALIZED;
}

int aclshmem_finalize()
{
    if (!world.Joined()) {
        return ACLSHMEM_NOT_INITED;
    }
    RequireHost(__func__);
    AwaitRdmaWrites(ALL_PEERS);
    openPuts.clear();
    world.Together(Collective::FINALIZE);
    world.Leave();
    return ACLSHMEM_SUCCESS;
}

void *aclshmem_malloc(size_t size)
{
    RequireHost(__func__);
    void *address = AllocateHeap(size, HEAP_ALIGNMENT, false);
    world.Together(Collective::MALLOC, size);
    return address;
}

void *aclshmem_calloc(size_t nmemb, size_t size)
{
    RequireHost(__func__);
    size_t bytes = 0;
    void *address = __builtin_mul_overflow(nmemb, size, &bytes) ? nullptr
                                                                : AllocateHeap(bytes, HEAP_ALIGNMENT, nmemb == 1);
    if (address != nullptr && nmemb != 1) {
        FillGm(address, 0, size);
    }
    world.Together(Collective::CALLOC, nmemb, size);
    return address;
}

void *aclshmem_align(size_t alignment, size_t size)
{
    RequireHost(__func__);
    const bool powerOfTwo = __builtin_popcountll(alignment) == 1;
    void *address = powerOfTwo ? AllocateHeap(size, std::max(alignment, HEAP_ALIGNMENT), false) : nullptr;
    world.Together(Collective::ALIGN, alignment, size);
    return address;
}

void aclshmem_free(void *ptr)
{
    if (ptr == nullptr) {
        return;
    }
    RequireHost(__func__);
    RequirePeerCopy(__func__, ptr, world.rank);
    RequireNoOpenPut(ptr);
    world.NoteFree(HeapOffset(ptr, world.rank));
    if (!FreeHeap(ptr)) {
        Refuse("aclshmem_free: no allocation starts at %s", DescribeGm(ptr).c_str());
    }
}

void aclshmem_barrier_all()
{
    RequireHost(__func__);
    for (int pe = 0; pe < world.ranks; ++pe) {
        RequireMapped(__func__, pe);
    }
    world.Together(Collective::BARRIER);
}

void aclshmem_getmem(void *dst, void *src, size_t elem_size, int32_t pe)
{
    aclshmemx_getmem_on_stream(dst, src, elem_size, pe, nullptr);
}

void aclshmemx_getmem_on_stream(void *dst, void *src, size_t elem_size, int32_t pe, aclrtStream stream)
{
    RequireHost(__func__);
    if (elem_size == 0) {
        return;
    }
    const void *remote = RequirePeerCopy(__func__, src, pe);
    RequireGm(__func__, "src", remote, elem_size);
    RequireGm(__func__, "dst", dst, elem_size);
    if (roceEnabled) {
        RequirePeerCopy(__func__, dst, world.rank);
    }
    if (roceEnabled || OnThisServer(pe)) {
        InOrder(__func__, stream, [=] { world.Read(dst, static_cast<const uint8_t *>(remote), elem_size); });
    }
}

uint64_t util_get_ffts_config()
{
    return world.Joined() && !IsAscend950() ? FFTS_ADDRESS : 0;
}

void util_set_ffts_config(uint64_t config)
{
    Core::Current().ffts = config;
}

int aclshmem_my_pe()
{
    return Ready(__func__) ? world.rank : -1;
}

int aclshmem_n_pes()
{
    return Ready(__func__) ? world.ranks : -1;
}

void *aclshmem_ptr(void *ptr, int pe)
{
    if (!Ready(__func__)) {
        return nullptr;
    }
    if (Core::Running() != nullptr) {
        void *copy = RequirePeerCopy(__func__, ptr, pe);
        RequireMapped(__func__, pe);
        return copy;
    }
    void *copy = PeerCopy(ptr, pe);
    if (copy == nullptr || OnThisServer(pe)) {
        return copy;
    }
    return reinterpret_cast<void *>(((FAR_WINDOWS + pe) << FAR_SHIFT) + HeapOffset(ptr, world.rank));
}

void ascgen_cpu::RocePut(void *dst, const void *src, const void *buf, uint64_t bytes, int pe, uint32_t syncId)
{
    const char *name = "aclshmemx_roce_put_nbi";
    // What wrote the source has to be ordered before the post. The library's own events are not to be relied on.
    Core::Current().Touch(name, PIPE_S, Use::READ, src, bytes);
    UseRoce(name, pe, buf, syncId);
    void *remote = RequirePeerCopy(name, dst, pe);
    RequirePeerCopy(name, const_cast<void *>(src), world.rank);
    RequireGm(name, "dst", remote, bytes);
    RequireGm(name, "src", src, bytes);
    PostRdmaWrite(pe, {static_cast<uint8_t *>(remote), static_cast<const uint8_t *>(src), bytes, nullptr});
    const std::lock_guard<std::mutex> lock(openPutsMutex);
    openPuts[pe].insert({HeapOffset(dst, world.rank), HeapOffset(src, world.rank)});
}

void ascgen_cpu::RoceQuiet(int pe, const void *buf, uint32_t syncId)
{
    UseRoce("aclshmemx_roce_quiet", pe, buf, syncId);
    AwaitRdmaWrites(pe);
    const std::lock_guard<std::mutex> lock(openPutsMutex);
    openPuts.erase(pe);
}
