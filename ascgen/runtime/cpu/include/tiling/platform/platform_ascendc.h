// What a tiling function may ask about the chip.
#pragma once

#include <stdint.h>

namespace fe {
class PlatFormInfos;
}

namespace platform_ascendc {

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos * /* platformInfo */) {}

    uint32_t GetCoreNumAiv() const;
    uint32_t GetLibApiWorkSpaceSize() const;
};

} // namespace platform_ascendc
