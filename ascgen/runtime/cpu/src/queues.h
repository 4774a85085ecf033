// Launches that run behind the host's back. A process with several ranks needs them, because one thread may launch on
// each device in turn while the first kernel already waits for the last. All streams of a device share its queue.
#pragma once

#include <functional>

namespace ascgen_cpu {

void Enqueue(int device, std::function<void()> launch);
bool IsQueueBusy(int device);
void DrainQueue(int device);

} // namespace ascgen_cpu
