// What a kernel sees of HCCL: its context, and the client that has to be started and finalised.
#pragma once

#include "types.h"

namespace ascgen_cpu {

uint8_t *HcclContext();
void StartHcclClient(const uint8_t *context, const void *initTiling);
void ConfigureHcclClient(const void *ccTiling);
void FinalizeHcclClient();

} // namespace ascgen_cpu

namespace AscendC {

constexpr uint32_t HCCL_GROUP_ID_0 = 0;

enum HcclServerType { HCCL_SERVER_TYPE_AICPU };

template <uint32_t index> __gm__ uint8_t *GetHcclContext()
{
    static_assert(index == HCCL_GROUP_ID_0, "the CPU build gives an operator one group");
    return ascgen_cpu::HcclContext();
}

template <HcclServerType serverType = HCCL_SERVER_TYPE_AICPU> class Hccl {
public:
    void InitV2(GM_ADDR context, const void *initTiling)
    {
        ascgen_cpu::StartHcclClient(context, initTiling);
        tiling_ = static_cast<const uint8_t *>(initTiling);
    }

    int32_t SetCcTilingV2(uint64_t offset)
    {
        ascgen_cpu::ConfigureHcclClient(tiling_ != nullptr ? tiling_ + offset : nullptr);
        return 0;
    }

    void Finalize() { ascgen_cpu::FinalizeHcclClient(); }

private:
    const uint8_t *tiling_ = nullptr;
};

} // namespace AscendC
