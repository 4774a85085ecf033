// The ranks vote after each SHMEM call that can fail, so none enters a collective call alone.
#include "udma.h"

#ifdef ASCGEN_COMM_WITH_UDMA
#include "shmem.h"
#endif

namespace ascgen_comm {

#ifdef ASCGEN_COMM_WITH_UDMA

namespace {

constexpr int64_t SHMEM_HEAP_BYTES = 1 << 20;

bool AllSucceeded(Exchange &exchange, const char *call, int32_t result)
{
    const std::vector<int32_t> results = exchange.AllGather(call, result);
    for (size_t rank = 0; rank < results.size(); ++rank) {
        if (results[rank] != ACLSHMEM_SUCCESS) {
            Log(Text("warning: no UDMA, because on rank ", rank, " ", call, " failed with ", results[rank]));
            return false;
        }
    }
    return true;
}

} // namespace

bool CanStartUdma()
{
    return aclshmemx_init_status() == ACLSHMEM_STATUS_NOT_INITIALIZED;
}

uint8_t *StartUdma(Exchange &exchange, Undo &undo)
{
    const Seat &seat = exchange.seat;
    aclshmemx_uniqueid_t id{};
    if (!AllSucceeded(exchange, "aclshmemx_get_uniqueid", seat.rank == 0 ? aclshmemx_get_uniqueid(&id) : 0)) {
        return nullptr;
    }
    id = exchange.AllGather("the exchange of SHMEM's id", id)[0];

    aclshmemx_init_attr_t attributes{};
    int result = aclshmemx_set_attr_uniqueid_args(seat.rank, seat.ranks, SHMEM_HEAP_BYTES, &id, &attributes);
    if (!AllSucceeded(exchange, "aclshmemx_set_attr_uniqueid_args", result)) {
        return nullptr;
    }
    attributes.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_UDMA;
    result = aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    if (result == ACLSHMEM_SUCCESS) {
        undo.Add("aclshmem_finalize", [] { return aclshmem_finalize(); });
    }
    if (AllSucceeded(exchange, "aclshmemx_init_attr", result)) {
        void *info = nullptr; // SHMEM owns it
        size_t bytes = 0;
        result = aclshmemx_get_udma_info(&info, &bytes);
        if (AllSucceeded(exchange, "aclshmemx_get_udma_info",
                result == ACLSHMEM_SUCCESS && info == nullptr ? -1 : result)) {
            return static_cast<uint8_t *>(info);
        }
    }
    undo.Run();
    return nullptr;
}

#else

bool CanStartUdma()
{
    return false;
}

uint8_t *StartUdma(Exchange &, Undo &)
{
    return nullptr;
}

#endif

} // namespace ascgen_comm
