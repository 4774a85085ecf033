// What every call of ACL and the runtime has in common: it can be traced, be made to fail, and be rejected.
#pragma once

#include <string>

#include "acl/acl.h"

// The first statement of each. Its argument, if any, goes into the trace.
#define ASCGEN_ENTER(...)                                                                                              \
    if (::ascgen_cpu::IsChosenToFail(__func__, {__VA_ARGS__})) {                                                       \
        return ACL_ERROR_RT_INTERNAL_ERROR;                                                                            \
    }

namespace ascgen_cpu {

// Prints the call if ASCGEN_CPU_TRACE is 1, and counts it against ASCGEN_CPU_FAIL.
bool IsChosenToFail(const char *name, const std::string &detail);

// As in the vendor's library a bad call returns an error code; here it also says why on stderr.
aclError Reject(const char *name, const std::string &cause, aclError code = ACL_ERROR_INVALID_PARAM);

} // namespace ascgen_cpu
