#include "queues.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "ascgen_cpu/host.h"
#include "devices.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

struct DeviceQueues {
    std::mutex mutex;
    std::condition_variable drained;
    std::map<int, std::deque<std::function<void()>>> launches; // a device is here while its worker runs
};

// Never destroyed: a worker may still be running at exit.
DeviceQueues &deviceQueues = *new DeviceQueues;

void WorkOffQueue(int device)
{
    AdoptDevice(device);
    std::unique_lock lock(deviceQueues.mutex);
    for (auto &launches = deviceQueues.launches[device]; !launches.empty(); launches.pop_front()) {
        const std::function<void()> launch = std::move(launches.front());
        lock.unlock();
        launch();
        lock.lock();
    }
    deviceQueues.launches.erase(device);
    world.activity->Remove();
    deviceQueues.drained.notify_all();
}

} // namespace

void Enqueue(int device, std::function<void()> launch)
{
    const std::lock_guard lock(deviceQueues.mutex);
    const auto [queue, fresh] = deviceQueues.launches.try_emplace(device);
    queue->second.push_back(std::move(launch));
    if (fresh) {
        world.activity->Add(1);
        std::thread(WorkOffQueue, device).detach();
    }
}

bool IsQueueBusy(int device)
{
    const std::lock_guard lock(deviceQueues.mutex);
    return deviceQueues.launches.count(device) != 0;
}

void DrainQueue(int device)
{
    if (!IsQueueBusy(device)) {
        return;
    }
    HostWait wait;
    std::unique_lock lock(deviceQueues.mutex);
    const auto empty = [device] { return deviceQueues.launches.count(device) == 0; };
    while (!deviceQueues.drained.wait_for(lock, std::chrono::milliseconds(50), empty)) {
        wait.Idle();
    }
}

} // namespace ascgen_cpu
