// Deadlines, and a host's waits for other ranks.
#pragma once

#include <algorithm>
#include <chrono>

#ifdef ASCENDC_CPU_DEBUG
#include "ascgen_cpu/host.h"
#endif

namespace ascgen_comm {

class Deadline {
public:
    explicit Deadline(double seconds) : end_(Now() + seconds) {}

    bool Passed() const { return Now() >= end_; }

    // How long to sleep before the next look.
    int NapMilliseconds() const { return static_cast<int>(std::clamp((end_ - Now()) * 1000, 1.0, 50.0)); }

private:
    static double Now()
    {
        return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }

    double end_;
};

#ifdef ASCENDC_CPU_DEBUG
// The CPU build reports a kernel that waits in vain. For that it has to know which hosts only wait too.
using ascgen_cpu::HostWait;
#else
struct HostWait {
    void Idle() {}
};
#endif

} // namespace ascgen_comm
