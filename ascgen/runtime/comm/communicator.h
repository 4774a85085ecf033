// One rank's communicator.
#pragma once

#include <memory>

#include "device.h"
#include "exchange.h"
#include "threads.h"
#include "topology.h"

namespace ascgen_comm {

class Communicator {
public:
    // Releases all that is left, without waiting for anybody.
    ~Communicator();

    // Collective. With `threads`, which is `exchange` itself, it is thread mode. A failure is told to all ranks.
    // `first` is a step of the caller's that shares that fate.
    void Start(std::unique_ptr<Exchange> exchange, ThreadExchange *threads, int bufferMiB,
        const std::function<void()> &first);
    bool Started() const { return deviceArgs != nullptr; }

    // Selects a device for the calling thread, and keeps it open until the teardown.
    void OpenDevice(int32_t device);

    // Collective if `together`. It releases everything even if it throws.
    void Stop(bool together);

    Exchange &Hosts() { return *exchange_; }

    void StartProfiling();
    void PrintDfx();

    AscgenCommArgs args{};
    uint8_t *deviceArgs = nullptr;
    size_t bufferBytes = 0;
    int64_t nextMagic = 1;

private:
    void Bootstrap(int bufferMiB);
    std::vector<Profile> AgreeOnProfiles(int32_t device, int bufferMiB);

    std::unique_ptr<Exchange> exchange_;
    ThreadExchange *threads_ = nullptr;
    std::shared_ptr<Holdings> reachable_; // what peers may touch, and what that rests on
    std::unique_ptr<Holdings> private_;   // the mappings of the peers, the record and the dump area
    Undo udma_;
    uint8_t *dump_ = nullptr;
    std::shared_ptr<void> cpuGroup_;
};

} // namespace ascgen_comm
