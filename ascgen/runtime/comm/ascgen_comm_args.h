// What a communicator publishes to kernels, in the byte layout of TileXR's CommArgs. Valid as C11, C++ and Ascend C.
#ifndef ASCGEN_COMM_ARGS_H
#define ASCGEN_COMM_ARGS_H

#include <stddef.h>
#include <stdint.h>

enum {
    ASCGEN_COMM_MAX_RANKS = 128,
    ASCGEN_COMM_DFX_WORDS = 50,
    // TileXR's revisions agree on the record up to here, which is the end of peerMems.
    ASCGEN_COMM_STABLE_BYTES = 1048,
};

// The bits of extraFlag that a communicator sets. They are the same on all ranks.
enum {
    ASCGEN_COMM_TOPO_910B2C = 1 << 1,
    ASCGEN_COMM_TOPO_910_93 = 1 << 2,
    ASCGEN_COMM_DETERMINISTIC = 1 << 3,
    ASCGEN_COMM_TOPO_910A5 = 1 << 6,
    ASCGEN_COMM_TOPO_PCIE = 1 << 9,
    ASCGEN_COMM_UDMA = 1 << 10,
    ASCGEN_COMM_MORE_THAN_40_AIV = 1 << 16,
};

// A kernel keeps its magic in dfx[0], its element count in dfx[1], and one of these in dfx[2].
enum { ASCGEN_COMM_DFX_RUNNING = 0xbeef, ASCGEN_COMM_DFX_ENDED = 0xdead };

// Device code defines this as __gm__ before it includes the file.
#ifndef ASCGEN_COMM_GM
#define ASCGEN_COMM_GM
#endif

typedef struct AscgenCommArgs {
    int32_t rank;
    int32_t localRank;
    int32_t rankSize;
    int32_t localRankSize;
    uint32_t extraFlag;
    ASCGEN_COMM_GM uint8_t *peerMems[ASCGEN_COMM_MAX_RANKS]; // each rank's buffer as mapped here; null without a link
    int64_t sendCountMatrix[ASCGEN_COMM_MAX_RANKS * ASCGEN_COMM_MAX_RANKS]; // the caller's, at [from * rankSize + to]
    int64_t dfx[ASCGEN_COMM_DFX_WORDS];
    ASCGEN_COMM_GM uint8_t *dumpAddr; // null unless profiling
    int32_t magics[ASCGEN_COMM_MAX_RANKS];
    uint64_t fftsVal;                    // zero unless profiling
    ASCGEN_COMM_GM uint8_t *udmaInfoPtr; // null without UDMA
} AscgenCommArgs;

// The dump area has a block for each core: a header, and then entries.
enum { ASCGEN_DUMP_BLOCKS = 75, ASCGEN_DUMP_BLOCK_BYTES = 1 << 20 };
enum { ASCGEN_DUMP_OVERALL = 0, ASCGEN_DUMP_INIT = 1, ASCGEN_DUMP_PROCESS = 2 };

typedef struct AscgenDumpHeader {
    uint32_t len;
    uint32_t core;
    uint32_t blockNum;
    uint32_t dumpOffset; // the bytes that are still free; a full block drops entries
    uint32_t magic;
    uint32_t rsv;
    uint64_t dumpAddr; // where the next entry goes
} AscgenDumpHeader;

typedef struct AscgenDumpEntry {
    uint32_t logId;
    uint32_t blockId;
    uint64_t syscyc;
    uint64_t curPc;
    uint32_t operationType;
    uint32_t rsv;
} AscgenDumpEntry;

#ifdef __cplusplus
#define ASCGEN_COMM_PIN(condition) static_assert(condition, "the layout differs from TileXR's")
#else
#define ASCGEN_COMM_PIN(condition) _Static_assert(condition, "the layout differs from TileXR's")
#endif
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, rank) == 0);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, localRank) == 4);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, rankSize) == 8);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, localRankSize) == 12);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, extraFlag) == 16);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, peerMems) == 24);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, sendCountMatrix) == ASCGEN_COMM_STABLE_BYTES);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, dfx) == 132120);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, dumpAddr) == 132520);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, magics) == 132528);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, fftsVal) == 133040);
ASCGEN_COMM_PIN(offsetof(AscgenCommArgs, udmaInfoPtr) == 133048);
ASCGEN_COMM_PIN(sizeof(AscgenCommArgs) == 133056);
ASCGEN_COMM_PIN(offsetof(AscgenDumpHeader, dumpOffset) == 12);
ASCGEN_COMM_PIN(offsetof(AscgenDumpHeader, dumpAddr) == 24);
ASCGEN_COMM_PIN(sizeof(AscgenDumpHeader) == 32);
ASCGEN_COMM_PIN(offsetof(AscgenDumpEntry, syscyc) == 8);
ASCGEN_COMM_PIN(offsetof(AscgenDumpEntry, operationType) == 24);
ASCGEN_COMM_PIN(sizeof(AscgenDumpEntry) == 32);
#undef ASCGEN_COMM_PIN

#endif // ASCGEN_COMM_ARGS_H
