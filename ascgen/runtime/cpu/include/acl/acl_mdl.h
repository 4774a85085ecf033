// The subset of ACL that builds a model for the AICPU, for the CPU.
#pragma once

#include "acl/acl.h"

using aclmdlRI = void *;

#define ACL_STREAM_PERSISTENT 0x00000004U
#define ACL_STREAM_CPU_SCHEDULE 0x00000010U
#define ACL_MODEL_STREAM_FLAG_HEAD 0x00000000U
#define ACL_MODEL_STREAM_FLAG_DEFAULT 0x7FFFFFFFU

extern "C" {

aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flag);
// Only for a stream from aclrtCreateStreamWithConfig.
aclError aclrtStreamGetId(aclrtStream stream, int32_t *streamId);

aclError aclmdlRIBuildBegin(aclmdlRI *modelRI, uint32_t flag);
aclError aclmdlRIBindStream(aclmdlRI modelRI, aclrtStream stream, uint32_t flag);
aclError aclmdlRIEndTask(aclmdlRI modelRI, aclrtStream stream);

// The model runs from here until one of its streams is unbound.
aclError aclmdlRIBuildEnd(aclmdlRI modelRI, void *reserve);
aclError aclmdlRIUnbindStream(aclmdlRI modelRI, aclrtStream stream);

// Frees the mbufs that the model holds, and clears its notifies.
aclError aclmdlRIDestroy(aclmdlRI modelRI);

} // extern "C"
