// The two steps of an operator's call, which an aclnn entry takes one at a time.
#pragma once

#include "ascgen_cpu/operators.h"

namespace ascgen_cpu {

constexpr uint32_t SYSTEM_WORKSPACE = 16 << 20;

// aclnn's error codes.
constexpr aclnnStatus NULL_ARGUMENT = 161001;
constexpr aclnnStatus INVALID_ARGUMENT = 161002;
constexpr aclnnStatus TILING_FAILED = 561002;

struct TiledCall {
    aclnnStatus status = 0;
    std::string error = "";
    std::optional<gert::TilingContext> tiling = {}; // none if the call is refused or skipped
};

TiledCall TileOperator(const ops::OpDef &prototype, const OperatorCall &call);

// `workspace` is the user's part, which follows the system's.
void LaunchTiled(const ops::OpDef &prototype, const OperatorCall &call, const gert::TilingContext &tiling,
    const OperatorLauncher &launch, uint8_t *workspace);

} // namespace ascgen_cpu
