// The CPU build's own rules for IPC memory and peer access. An exporter and an importer may be one process.
#include "ascgen_cpu/host.h"
#include "harness.h"
#include "runtime/dev.h"
#include "runtime/mem.h"

#include <unistd.h>

namespace {

constexpr size_t BYTES = (8 << 20) + 100;

void Touch(uint8_t *flag)
{
    Signal(flag, 5);
}

} // namespace

int main(int, char **argv)
{
    Start(argv);
    uint8_t *memory = DeviceBytes(BYTES);
    const int64_t early = 42;
    EXPECT(aclrtMemcpy(memory + BYTES - 12, 8, &early, 8, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS);
    char name[65];
    uint32_t bare = 0;
    int64_t pod = 0;
    EXPECT(rtIpcSetMemoryName(memory + 64, 64, name, 65) != 0 && rtIpcSetMemoryName(memory, BYTES, name, 64) != 0);
    EXPECT(rtIpcSetMemoryName(memory, BYTES, name, 65) == 0 && rtDeviceGetBareTgid(&bare) == 0);
    int32_t process = Is("plain_pid") ? getpid() : static_cast<int32_t>(bare);

    if (Is("pod") || Is("other_pod")) {
        EXPECT(rtGetDeviceInfo(Is("pod") ? 1 : 2, 0, 26, &pod) == 0);
        EXPECT(rtSetIpcMemorySuperPodPid(name, pod, &process, 1) == 0);
    } else if (Is("no_pods")) {
        return rtSetIpcMemorySuperPodPid(name, 1, &process, 1) != 0;
    } else if (!Is("unnamed")) {
        EXPECT(rtSetIpcMemPid(name, &process, 1) == 0);
    }
    EXPECT(!Is("destroyed") || rtIpcDestroyMemoryName(name) == 0);

    const bool linked = std::getenv("ASCGEN_CPU_LINKS") == nullptr;
    if (linked && !Is("one_way") && !Is("one_way_ipc")) {
        EXPECT(aclrtDeviceEnablePeerAccess(1, 0) == ACL_SUCCESS);
    }
    EXPECT(!Is("disabled_ipc") || aclrtDeviceDisablePeerAccess(1) == ACL_SUCCESS);
    EXPECT(aclrtSetDevice(1) == ACL_SUCCESS);
    if (linked && !Is("no_access") && !Is("no_access_ipc")) {
        EXPECT(aclrtDeviceEnablePeerAccess(0, 0) == ACL_SUCCESS);
    }
    if (Is("peer") || Is("no_access") || Is("one_way")) {
        ICPU_RUN_KF(Touch, 1, memory);
        return HostValue<int64_t>(memory) != 5;
    }
    void *opened = nullptr;
    if (rtIpcOpenMemory(&opened, name) != 0) {
        return 1;
    }
    uint8_t *mapped = static_cast<uint8_t *>(opened);
    EXPECT(mapped != memory && HostValue<int64_t>(mapped + BYTES - 12) == early && HostValue<uint8_t>(mapped) == 0x7F);
    if (Is("unmapped")) {
        EXPECT(rtIpcDestroyMemoryName(name) == 0 && aclrtMemset(mapped, 1, 0, 1) != ACL_SUCCESS);
    }
    ICPU_RUN_KF(Touch, 1, mapped);
    EXPECT(HostValue<int64_t>(memory) == 5);
    EXPECT(aclrtMemset(mapped + 1, BYTES - 13, 0, BYTES - 13) == ACL_SUCCESS);
    EXPECT(HostValue<int64_t>(memory) == 5 && HostValue<int64_t>(memory, 999) == 0);
    EXPECT(HostValue<int64_t>(memory + BYTES - 12) == early);
    EXPECT(ascgen_cpu::HeldResources() == "1 allocations, 1 IPC mappings, 1 IPC names, 2 peer accesses, 2 devices");
    EXPECT(aclrtFree(mapped) != 0 && rtIpcCloseMemory(memory) != 0);
    EXPECT(rtIpcCloseMemory(mapped) == 0 && rtIpcCloseMemory(mapped) != 0);
}
