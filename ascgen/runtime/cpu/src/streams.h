// ACL's streams and events, over the queue of each device.
#pragma once

#include <functional>

#include "acl/acl.h"

namespace ascgen_cpu {

// Does `work` after what the stream already holds, which may be at once.
aclError InOrder(const char *name, aclrtStream stream, std::function<void()> work);

size_t CountStreams();
size_t CountEvents();

} // namespace ascgen_cpu
