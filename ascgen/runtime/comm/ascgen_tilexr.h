// TileXR's names for this communicator, for C++ host code that was written against its tilexr_api.h. Include this in
// place of that. They are inline, so a program that also links TileXR's own library gets no clash of symbols.
#ifndef ASCGEN_TILEXR_H
#define ASCGEN_TILEXR_H

#include "ascgen_comm.h"

#define TILEXRUNIQUE_ID_BYTES 128

#ifndef GM_ADDR
using GM_ADDR = uint8_t *;
#endif
using TileXRCommPtr = AscgenComm;
using TileXRUniqueId = AscgenUniqueId;

namespace TileXR {

using CommArgs = AscgenCommArgs;

constexpr int TILEXR_SUCCESS = ASCGEN_COMM_SUCCESS;
constexpr int TILEXR_ERROR_NOT_INITIALIZED = ASCGEN_COMM_NOT_INITIALIZED;
constexpr int TILEXR_ERROR_MKIRT = ASCGEN_COMM_RUNTIME_ERROR;
constexpr int TILEXR_ERROR_PARA_CHECK_FAIL = ASCGEN_COMM_BAD_PARAMETER;
constexpr int TILEXR_ERROR_INTERNAL = ASCGEN_COMM_INTERNAL_ERROR;
constexpr int TILEXR_ERROR_TIMEOUT = ASCGEN_COMM_TIMEOUT;
constexpr int TILEXR_ERROR_NOT_FOUND = -7;
constexpr int64_t TILEXR_INVALID_VALUE = -1;

constexpr int TILEXR_COMM_BUFFER_SIZE = 200; // in MiB
constexpr int TILEXR_FLAG_BUFF_BYTES = 4 << 20;
constexpr int TILEXR_BUFF_BYTES = (TILEXR_COMM_BUFFER_SIZE << 20) + TILEXR_FLAG_BUFF_BYTES;

constexpr int TILEXR_MAX_RANK_SIZE = ASCGEN_COMM_MAX_RANKS;
constexpr int DFX_COUNT = ASCGEN_COMM_DFX_WORDS;

// A buffer holds two partitions, each of flags and then data.
constexpr int64_t IPC_DATA_OFFSET = 2 << 20;
constexpr int64_t IPC_BUFF_MAX_SIZE = 100 << 20;

struct ExtraFlag {
    static constexpr uint32_t RDMA = 1 << 0;
    static constexpr uint32_t TOPO_910B2C = ASCGEN_COMM_TOPO_910B2C;
    static constexpr uint32_t TOPO_910_93 = ASCGEN_COMM_TOPO_910_93;
    static constexpr uint32_t DETERMINISTIC = ASCGEN_COMM_DETERMINISTIC;
    static constexpr uint32_t QUANT_FP16 = 1 << 4;
    static constexpr uint32_t QUANT_FP32 = 1 << 5;
    static constexpr uint32_t TOPO_910A5 = ASCGEN_COMM_TOPO_910A5;
    static constexpr uint32_t QUANT_DELAY = 1 << 7;
    static constexpr uint32_t QUANT_CURRENT = 1 << 8;
    static constexpr uint32_t TOPO_PCIE = ASCGEN_COMM_TOPO_PCIE;
    static constexpr uint32_t UDMA = ASCGEN_COMM_UDMA;
    static constexpr uint32_t ATOMIC_ENABLE = 1 << 15;
    static constexpr uint32_t IS_GREATER_THAN_40_AIV = ASCGEN_COMM_MORE_THAN_40_AIV;
};

} // namespace TileXR

inline namespace ascgen_tilexr {

inline constexpr auto &TileXRGetUniqueId = AscgenGetUniqueId;
inline constexpr auto &TileXRCommInitRank = AscgenCommInitRank;
inline constexpr auto &TileXRCommInitRankLocal = AscgenCommInitRankLocal;
inline constexpr auto &TileXRCommInitRankWithDomain = AscgenCommInitRankWithDomain;
inline constexpr auto &TileXRCommInitRankWithCustDomainSize = AscgenCommInitRankWithCustDomainSize;
inline constexpr auto &TileXRCommInitThread = AscgenCommInitThread;
inline constexpr auto &TileXRCommInitAll = AscgenCommInitAll;
inline constexpr auto &TileXRCommInit = AscgenCommInit;
inline constexpr auto &TileXRCommNextMagic = AscgenCommNextMagic;
inline constexpr auto &TileXRPrintDFX2Log = AscgenPrintDFX2Log;
inline constexpr auto &TileXRCommDestroy = AscgenCommDestroy;
inline constexpr auto &LcclCommDestroy = AscgenCommDestroy;

inline int TileXRGetCommArgsDev(TileXRCommPtr comm, uint8_t *&commArgs)
{
    return AscgenGetCommArgsDev(comm, &commArgs);
}

inline int TileXRGetCommArgsHost(TileXRCommPtr comm, TileXR::CommArgs *&commArgs)
{
    return AscgenGetCommArgsHost(comm, &commArgs);
}

} // namespace ascgen_tilexr

#endif // ASCGEN_TILEXR_H
