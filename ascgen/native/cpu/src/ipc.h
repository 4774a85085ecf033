// Device memory that is exported under a name, and opened by the processes that its owner has allowed.
#pragma once

#include <cstddef>

namespace ascgen_cpu {

size_t CountIpcNames();

} // namespace ascgen_cpu
