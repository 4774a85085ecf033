// Fills the head of a communicating operator's tiling data.
#pragma once

#include <string>

#include "kernel_tiling/kernel_tiling.h"

namespace AscendC {

class Mc2CcTilingConfig {
public:
    explicit Mc2CcTilingConfig(const std::string &groupName, uint32_t opType, const std::string &algConfig)
        : group_(groupName), opType_(opType), algConfig_(algConfig)
    {
    }

    // Both give 0 for success.
    uint32_t GetTiling(Mc2InitTiling &tiling) { return Fill(tiling.group, group_); }

    uint32_t GetTiling(Mc2CcTiling &tiling)
    {
        tiling.opType = opType_;
        return Fill(tiling.algConfig, algConfig_);
    }

private:
    template <size_t size> static uint32_t Fill(char (&field)[size], const std::string &text)
    {
        field[text.copy(field, size - 1)] = '\0';
        return text.size() < size ? 0 : 1;
    }

    std::string group_;
    uint32_t opType_;
    std::string algConfig_;
};

} // namespace AscendC
