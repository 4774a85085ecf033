// What generated code and the communicator tell the CPU build. An NPU has no counterpart.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ascgen_cpu {

// The chip to report if ASCGEN_CPU_SOC is not set. Call it in the initialiser of a static variable.
bool BuiltFor(const char *chip);

// By this, other processes find the calling one, and can tell a hang from a slow rank.
uint64_t ProcessTicket();

// The calling thread's device is `rank` among ranks with these tickets, for as long as the result is held.
std::shared_ptr<void> JoinGroup(int rank, const std::vector<uint64_t> &tickets);

// While this lives, the host of the calling thread's device only waits for others.
class HostWait {
public:
    HostWait();
    ~HostWait();

    // Call every few tens of milliseconds, each time after a look that found nothing.
    void Idle();

private:
    struct State;
    std::unique_ptr<State> state_;
};

// What this process has acquired from the runtime and not released, such as "2 allocations, 1 IPC names".
std::string HeldResources();

} // namespace ascgen_cpu
