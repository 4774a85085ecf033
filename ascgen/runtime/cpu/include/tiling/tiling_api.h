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

    // All give 0 for success.
    uint32_t SetCommEngine(uint8_t commEngine)
    {
        commEngine_ = commEngine;
        return 0;
    }

    uint32_t GetTiling(Mc2InitTiling &tiling)
    {
        init_ = &tiling;
        tiling.offset = 0;
        return Fill(tiling.group, group_);
    }

    // It follows the other.
    uint32_t GetTiling(Mc2CcTiling &tiling)
    {
        if (init_ == nullptr) {
            return 1;
        }
        init_->offset = static_cast<uint32_t>(reinterpret_cast<char *>(&tiling) - reinterpret_cast<char *>(init_));
        tiling.opType = opType_;
        tiling.commEngine = commEngine_;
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
    uint8_t commEngine_ = 0;
    Mc2InitTiling *init_ = nullptr;
};

} // namespace AscendC
