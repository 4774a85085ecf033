// The C++ lines that led to an access.
#pragma once

#include <array>
#include <string>

#include "ascgen_cpu/call_site.h"

namespace ascgen_cpu {

// A call of the vendor's API. Return addresses are cheap to keep, and become lines only for a report.
struct CallStack {
    bool operator==(const CallStack &other) const
    {
        return site.line == other.site.line && site.file == other.site.file && returns == other.returns;
    }

    // Follows the frame pointers from `frame`, while they stay below `top`.
    void Walk(const void *frame, const void *top);

    // "file:line". If that is in a header, and addr2line can tell, ", called from file:line" follows.
    std::string Lines() const;

    CallSite site = CallSite::Here();
    std::array<const void *, 7> returns{}; // enough to leave the support header from its deepest routine
};

} // namespace ascgen_cpu
