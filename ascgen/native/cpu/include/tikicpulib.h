// Launches a kernel on the CPU, in place of <<<>>>.
#pragma once

#include <cstdint>

namespace ascgen_cpu {

void RunBlocks(const char *name, int64_t blocks, void (*body)(void *), void *context);

template <typename... Params, typename... Args>
void Launch(const char *name, void (*kernel)(Params...), int64_t blocks, const Args &...args)
{
    auto call = [&] { kernel(args...); };
    RunBlocks(name, blocks, [](void *context) { (*static_cast<decltype(call) *>(context))(); }, &call);
}

} // namespace ascgen_cpu

// ICPU_RUN_KF(kernel, blocks, args...) returns when every block has ended.
#define ICPU_RUN_KF(kernel, ...) ::ascgen_cpu::Launch(#kernel, kernel, __VA_ARGS__)
