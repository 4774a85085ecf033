// Runs the blocks of a kernel on the chip's cores, one thread each.
#include <algorithm>
#include <cinttypes>
#include <climits>
#include <cstring>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "ascgen_cpu/sync.h"
#include "core.h"
#include "devices.h"
#include "failure.h"
#include "group.h"
#include "queues.h"
#include "tikicpulib.h"
#include "world.h"

namespace ascgen_cpu {
namespace {

constexpr int64_t MAX_BLOCKS = 65535;

thread_local KernelMode nextMode = KernelMode::AIV_MODE;

void RunGrid(const char *name, int64_t blocks, bool mixed, void (*body)(void *), void *context)
{
    Grid grid{name, static_cast<uint32_t>(blocks), std::vector<Handoffs>(mixed ? blocks : 0), {}};
    const uint32_t total = grid.VectorCores() + (mixed ? grid.blocks : 0);
    // As on the device, a block beyond the chip's cores starts only when another has ended.
    const uint32_t cores = mixed ? total : std::min(grid.blocks, ThisChip().cores);
    std::atomic<uint32_t> nextBlock{cores};
    std::atomic<uint32_t> running{cores};
    const int device = CurrentDevice();
    const auto work = [&](uint32_t block) {
        AdoptDevice(device);
        for (; block < total; block = nextBlock++) {
            const auto core = std::make_unique<Core>(grid, block, __builtin_frame_address(0));
            body(context);
            EndBlock(*core);
        }
        if (--running != 0) {
            world.activity->Remove();
        }
    };

    // The host lends its place among the actors to the cores, and the last of them hands it back.
    world.activity->Add(cores - 1);
    std::vector<std::thread> threads;
    try {
        for (uint32_t core = 0; core < cores; ++core) {
            threads.emplace_back(work, core);
        }
    } catch (const std::system_error &error) {
        Fail(Status::SETUP,
            Format("cannot start a thread for each of the %u cores of %s: %s; use fewer ranks or cores", cores, name,
                error.what()));
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

} // namespace

void RunBlocks(const char *name, int64_t blocks, void (*body)(void *), void *context, void (*release)(void *))
{
    name += std::strspn(name, ":");
    const std::shared_ptr<void> arguments(context, release);
    if (blocks < 1 || blocks > MAX_BLOCKS) {
        Refuse("%s was launched with %" PRId64 " blocks, outside 1 to %" PRId64, name, blocks, MAX_BLOCKS);
    }
    const bool mixed = std::exchange(nextMode, KernelMode::AIV_MODE) == KernelMode::MIX_MODE;
    if (mixed && IsAscend950()) {
        Refuse("%s was launched on cube cores, but the CPU build has only those of Atlas A2 and A3", name);
    }
    if (const uint32_t cubes = ThisChip().cores / VECTORS_PER_CUBE; mixed && blocks > cubes) {
        Refuse("%s was launched on %" PRId64 " cube cores, but %s has %u", name, blocks, ThisChip().name, cubes);
    }
    if (Core::Running() == nullptr && (HasSeveralRanks() || IsQueueBusy(CurrentDevice()))) {
        if (CurrentDevice() < 0) {
            Refuse("%s was launched by a thread that has set no device", name);
        }
        Enqueue(CurrentDevice(), [=] { RunGrid(name, blocks, mixed, body, arguments.get()); });
        return;
    }
    constexpr int idle = INT_MIN;
    static std::atomic<int> busyDevice{idle};
    if (Core::Running() != nullptr || busyDevice == CurrentDevice()) {
        Refuse("%s was launched while another kernel runs; the CPU build runs one at a time on a device", name);
    }
    // The host has one place among the actors to lend, so its threads for different devices take turns.
    static std::mutex turn;
    const std::lock_guard lock(turn);
    busyDevice = CurrentDevice();
    RunGrid(name, blocks, mixed, body, context);
    busyDevice = idle;
}

bool OnCubeCore()
{
    return Core::Current().isCube;
}

} // namespace ascgen_cpu

void AscendC::SetKernelMode(KernelMode mode)
{
    ascgen_cpu::nextMode = mode;
}

int64_t AscendC::GetBlockIdx()
{
    return ascgen_cpu::Core::Current().index;
}

int64_t AscendC::GetBlockNum()
{
    return ascgen_cpu::Core::Current().grid.blocks;
}

int64_t AscendC::GetSubBlockIdx()
{
    return GetBlockIdx() % GetSubBlockNum();
}

int64_t AscendC::GetSubBlockNum()
{
    const ascgen_cpu::Core &core = ascgen_cpu::Core::Current();
    return core.grid.IsMixed() && !core.isCube ? ascgen_cpu::VECTORS_PER_CUBE : 1;
}

int64_t AscendC::GetSystemCycle()
{
    const std::chrono::nanoseconds tick(1000 / ascgen_cpu::ThisChip().arch->counterMhz);
    return std::chrono::steady_clock::now().time_since_epoch() / tick;
}
