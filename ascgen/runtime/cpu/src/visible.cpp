// ASCEND_RT_VISIBLE_DEVICES, as the runtime reads it (Runtime::GetVisibleDevices).
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "calls.h"
#include "devices.h"
#include "failure.h"
#include "runtime/dev.h"

namespace ascgen_cpu {
namespace {

// The list ends before the first entry that is no device. Unless it ascends, no device is visible.
std::vector<int> ReadDeviceList(const char *rest)
{
    std::vector<int> devices;
    for (size_t length = 0; (length = std::strcspn(rest, ",")) != 0; rest += length + (rest[length] == ',')) {
        const long device = std::strtol(rest, nullptr, 10);
        if (std::strspn(rest, "0123456789") != length || device >= MAX_DEVICES) {
            break;
        }
        if (!devices.empty() && device <= devices.back()) {
            return {};
        }
        devices.push_back(static_cast<int>(device));
    }
    return devices;
}

} // namespace

const std::optional<std::vector<int>> &VisibleDevices()
{
    static const char *const text = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
    // Never destroyed, so that a static variable can still release its device.
    static const auto &devices = *new std::optional(text != nullptr ? std::optional(ReadDeviceList(text))
                                                                    : std::nullopt);
    return devices;
}

aclError FindDevice(const char *name, int64_t index, int *device)
{
    const auto &visible = VisibleDevices();
    if (index < 0 || index >= (visible ? static_cast<int64_t>(visible->size()) : MAX_DEVICES)) {
        const std::string among = visible ? Format(", as ASCEND_RT_VISIBLE_DEVICES leaves %zu", visible->size())
                                          : Format(", as the CPU build has %d, one for each rank", MAX_DEVICES);
        return Reject(name, "there is no device " + std::to_string(index) + among, ACL_ERROR_RT_INVALID_DEVICEID);
    }
    *device = visible ? (*visible)[index] : static_cast<int>(index);
    return ACL_SUCCESS;
}

int IndexOfDevice(int64_t device)
{
    const auto &visible = VisibleDevices();
    if (!visible) {
        return device < MAX_DEVICES ? static_cast<int>(device) : -1;
    }
    const auto found = std::find(visible->begin(), visible->end(), device);
    return found == visible->end() ? -1 : static_cast<int>(found - visible->begin());
}

} // namespace ascgen_cpu

using namespace ascgen_cpu;

rtError_t rtGetDevicePhyIdByIndex(uint32_t devIndex, uint32_t *phyId)
{
    ASCGEN_ENTER(Format("%u", devIndex));
    ASCGEN_FIND_DEVICE(device, devIndex);
    if (phyId == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    *phyId = device;
    return RT_ERROR_NONE;
}

rtError_t rtGetDeviceIndexByPhyId(uint32_t phyId, uint32_t *devIndex)
{
    ASCGEN_ENTER(Format("%u", phyId));
    if (devIndex == nullptr) {
        return Reject(__func__, "the place for the result is null");
    }
    const int index = IndexOfDevice(phyId);
    if (index < 0) {
        return Reject(__func__, Format("the device with the physical id %u is not visible", phyId),
            ACL_ERROR_RT_INVALID_DEVICEID);
    }
    *devIndex = index;
    return RT_ERROR_NONE;
}
