// Launches a kernel on the CPU, in place of <<<>>>.
#pragma once

#include <cstdint>

enum class KernelMode { MIX_MODE, AIV_MODE };

namespace AscendC {

// For the calling thread's next launch. Without it, a launch has only vector cores.
void SetKernelMode(KernelMode mode);

} // namespace AscendC

namespace ascgen_cpu {

// Takes over `context`, since the launch may outlast the call.
void RunBlocks(const char *name, int64_t blocks, void (*body)(void *), void *context, void (*release)(void *));

template <typename... Params, typename... Args>
void Launch(const char *name, void (*kernel)(Params...), int64_t blocks, Args... args)
{
    auto call = [=] { kernel(args...); };
    using Call = decltype(call);
    RunBlocks(
        name, blocks, [](void *context) { (*static_cast<Call *>(context))(); }, new Call(call),
        [](void *context) { delete static_cast<Call *>(context); });
}

} // namespace ascgen_cpu

// ICPU_RUN_KF(kernel, blocks, args...) returns when every block has ended, or at once if the process has several ranks.
#define ICPU_RUN_KF(kernel, ...) ::ascgen_cpu::Launch(#kernel, kernel, __VA_ARGS__)
