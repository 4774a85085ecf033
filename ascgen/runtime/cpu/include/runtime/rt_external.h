// Device queues, and the tasks of the AICPU, for the CPU. Any thread may call these.
//
// The scheduler has no thread. A call that changes a queue runs the models' streams until none can go on.
#pragma once

#include <stddef.h>

#include "runtime/base.h"

using rtModel_t = void *;
using rtStream_t = void *;

constexpr rtError_t ACL_ERROR_RT_QUEUE_EMPTY = 207013;
constexpr rtError_t ACL_ERROR_RT_QUEUE_FULL = 207014;
constexpr rtError_t ACL_ERROR_RT_REPEATED_INIT = 207015;

#define RT_KERNEL_DEFAULT (0x00U)
#define RT_MQ_MAX_NAME_LEN 128
#define RT_MQ_DEPTH_MIN 2U
#define RT_MQ_MODE_PULL 2
#define RT_MQ_CLIENT_QUEUE_DEPLOY 0U

enum rtModelQueueFlag_t { RT_MODEL_INPUT_QUEUE = 0, RT_MODEL_OUTPUT_QUEUE = 1 };

struct rtSmDesc_t;

struct rtArgsEx_t {
    void *args;
    void *hostInputInfoPtr;
    uint32_t argsSize;
    uint32_t tilingAddrOffset;
    uint32_t tilingDataOffset;
    uint16_t hostInputInfoNum;
    uint8_t hasTiling;
    uint8_t isNoNeedH2DCopy;
    uint8_t reserved[4];
};

struct rtMemQueueAttr_t {
    char name[RT_MQ_MAX_NAME_LEN];
    uint32_t depth;
    uint32_t workMode;
    uint32_t flowCtrlDropTime;
    bool flowCtrlFlag;
    bool overWriteFlag;
    uint32_t deployType : 1;
    uint32_t resv : 31;
};

struct rtMemQueueBuffInfo {
    void *addr;
    size_t len;
};

// The context is the mbuf's head.
struct rtMemQueueBuff_t {
    void *contextAddr;
    size_t contextLen;
    rtMemQueueBuffInfo *buffInfo;
    uint32_t buffCount;
};

extern "C" {

rtError_t rtMemQueueInit(int32_t devId);
// Without flow control or overwriting. A queue holds one mbuf less than its depth, which is at most 8192.
rtError_t rtMemQueueCreate(int32_t devId, const rtMemQueueAttr_t *queAttr, uint32_t *qid);
rtError_t rtMemQueueDestroy(int32_t devId, uint32_t qid);

// These copy between an mbuf and one buffer of the host. A timeout is in milliseconds, and -1 waits for ever.
// One thread or model can wait at each end of a queue. Any other is told at once that it is full or empty.
rtError_t rtMemQueueEnQueueBuff(int32_t devId, uint32_t qid, rtMemQueueBuff_t *inBuf, int32_t timeout);
rtError_t rtMemQueuePeek(int32_t devId, uint32_t qid, size_t *bufLen, int32_t timeout);
rtError_t rtMemQueueDeQueueBuff(int32_t devId, uint32_t qid, rtMemQueueBuff_t *outBuf, int32_t timeout);

rtError_t rtModelGetId(rtModel_t mdl, uint32_t *modelId);
rtError_t rtModelBindQueue(rtModel_t mdl, uint32_t queueId, rtModelQueueFlag_t flag);

// A scheduling task on a model's stream, or AicpuModelConfig on any other.
rtError_t rtCpuKernelLaunchWithFlag(const void *soName, const void *kernelName, uint32_t numBlocks,
    const rtArgsEx_t *argsInfo, rtSmDesc_t *smDesc, rtStream_t stm, uint32_t flags);

} // extern "C"
