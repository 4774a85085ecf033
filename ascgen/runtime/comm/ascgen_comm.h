// A communicator gives each rank a zeroed device buffer, maps its peers' buffers, and lists them in AscgenCommArgs.
//
// A collective call fails on all ranks or on none, and waits ASCGEN_COMM_TIMEOUT seconds at most for each step. A call
// that fails has released what it acquired. One thread at a time may use a communicator. Valid as C11 and C++.
#ifndef ASCGEN_COMM_H
#define ASCGEN_COMM_H

#include "ascgen_comm_args.h"

#ifdef __cplusplus
extern "C" {
#endif

// What the functions return.
enum {
    ASCGEN_COMM_SUCCESS = 0,
    ASCGEN_COMM_NOT_INITIALIZED = -1,
    ASCGEN_COMM_RUNTIME_ERROR = -2, // a call of the vendor's runtime failed, on some rank
    ASCGEN_COMM_BAD_PARAMETER = -3, // or the ranks disagree on one
    ASCGEN_COMM_INTERNAL_ERROR = -4,
    ASCGEN_COMM_TIMEOUT = -5,
};

typedef void *AscgenComm;

typedef struct AscgenUniqueId {
    char internal[128];
} AscgenUniqueId;

// Why this thread's last failed call failed. The same line has gone to stderr.
const char *AscgenCommLastError(void);

// Each process must see the devices of all ranks on its node, whatever ASCEND_RT_VISIBLE_DEVICES numbers them.
//
// Process mode: collective, after aclrtSetDevice. Rank 0 listens at TILEXR_COMM_ID, or else at 127.0.0.1:10067, with
// the domain added to the port. A buffer has bufferSize + 4 MiB, and bufferSize is 200 unless it is given as more.
int AscgenCommInitRankLocal(int rankSize, int rank, AscgenComm *comm);
int AscgenCommInitRankWithDomain(int commDomain, int rankSize, int rank, AscgenComm *comm);
int AscgenCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank, AscgenComm *comm);

// Process mode by an id, which rank 0 makes and the caller passes to all ranks.
int AscgenGetUniqueId(AscgenUniqueId *uniqueId, int commDomain);
int AscgenCommInitRank(AscgenUniqueId commId, int rankSize, int rank, AscgenComm *comm);

// Thread mode: collective among the threads that give the same uid, after aclrtSetDevice. The rank comes first here.
int AscgenCommInitThread(int rank, int rankSize, const char *uid, AscgenComm *comm);

// Thread mode in one call: comms[i] becomes rank i, on devices[i].
int AscgenCommInitAll(uint32_t ndev, const int32_t *devices, AscgenComm *comms);

// Either mode, with every choice. Zero or null stands for the default.
typedef struct AscgenCommConfig {
    size_t size;           // sizeof(AscgenCommConfig), so that fields can be added
    const char *threadUid; // selects thread mode
    const char *address;   // "ip:port" or "tcp://ip:port", in place of TILEXR_COMM_ID
    int commDomain;
    int bufferSize; // in MiB; here it may be below 200
    double timeoutSeconds;
} AscgenCommConfig;
int AscgenCommInitWithConfig(const AscgenCommConfig *config, int rankSize, int rank, AscgenComm *comm);

// Makes a handle and meets nobody. It has no buffer and no record.
int AscgenCommInit(int rank, int rankSize, AscgenComm *comm);

// The record in device memory, for kernels, and its copy on the host. Both live as long as the communicator.
int AscgenGetCommArgsDev(AscgenComm comm, uint8_t **commArgs);
int AscgenGetCommArgsHost(AscgenComm comm, AscgenCommArgs **commArgs);

// The size of each of peerMems.
int AscgenCommGetBufferBytes(AscgenComm comm, size_t *bytes);

// 1, 2, 3 and so on: one for each launch of a kernel that tags its flags with a magic.
int AscgenCommNextMagic(AscgenComm comm, int64_t *magic);

// Collective, in host memory: `all` gets each rank's `bytes`, up to 64 KiB, in rank order. With 0 it is a barrier. In
// thread mode each rank needs a thread of its own for this.
int AscgenCommAllGatherHost(AscgenComm comm, const void *mine, size_t bytes, void *all);

// Gives this rank an empty dump area, and sets dumpAddr and fftsVal in both records. No kernel may be running.
int AscgenCommStartProfiling(AscgenComm comm);

// Copies the device record over the host's, and prints its ranks, flags, buffers, magics and DFX words to stderr.
void AscgenPrintDFX2Log(AscgenComm comm);

// Collective, once this rank's kernels have ended. No buffer goes while a peer may use it. One thread may also destroy
// all ranks of thread mode in turn. If a rank is dead or late, this fails, and frees as AscgenCommAbort does.
int AscgenCommDestroy(AscgenComm comm);

// In place of AscgenCommDestroy, for a rank that cannot go on and runs no kernel. It waits for nobody. The other ranks'
// collective calls then fail, and name this rank.
//
// In process mode, this rank's buffer is unmapped in every peer at once, so a peer's kernel that touches it faults. In
// thread mode it stays until the last rank has gone. The others must still destroy or abort their communicators.
int AscgenCommAbort(AscgenComm comm);

#ifdef __cplusplus
} // extern "C"
#endif

#endif // ASCGEN_COMM_H
