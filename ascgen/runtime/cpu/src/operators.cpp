// The way from an operator's call to its kernel.
#include "ascgen_cpu/operators.h"

#include <algorithm>
#include <cstring>

#include "ascgen_cpu/tiling.h"
#include "core.h"
#include "failure.h"
#include "hccl.h"
#include "memory.h"
#include "operator_steps.h"
#include "tiling/platform/platform_ascendc.h"

namespace ascgen_cpu {
namespace {

const gert::TilingContext *launchTiling = nullptr;
bool hostReadsRecords = false;
thread_local int64_t tilingCores = 0;

const gert::TilingContext &RequireTiling(const char *name)
{
    if (launchTiling == nullptr) {
        Refuse("%s: this kernel was not launched as an operator", name);
    }
    return *launchTiling;
}

const OperatorTensor *TensorOf(const OperatorCall &call, const ops::OpParamDef &param)
{
    const auto found = call.tensors.find(param.name);
    return found != call.tensors.end() ? &found->second : nullptr;
}

template <typename Definitions> bool Defines(const Definitions &all, const std::string &name)
{
    return std::any_of(all.begin(), all.end(), [&](const auto &each) { return each.name == name; });
}

// Fills in the inputs and the attributes. Gives what is wrong with them, if anything.
std::string Bind(const ops::OpDef &prototype, const OperatorCall &call, gert::ExtendedKernelContext &node)
{
    for (const auto &[name, tensor] : call.tensors) {
        if (!Defines(prototype.inputs, name) && !Defines(prototype.outputs, name)) {
            return "there is no tensor " + name;
        }
    }
    for (const auto &[name, value] : call.attrs) {
        if (!Defines(prototype.attrs, name)) {
            return "there is no attribute " + name;
        }
    }
    for (const ops::OpParamDef &param : prototype.inputs) {
        if (const OperatorTensor *tensor = TensorOf(call, param)) {
            node.inputs.push_back(gert::StorageShape{tensor->dtype, {tensor->shape}});
        } else if (param.option == ops::OPTIONAL) {
            node.inputs.emplace_back();
        } else {
            return "the input " + param.name + " is missing";
        }
    }
    for (const ops::OpAttrDef &attr : prototype.attrs) {
        const auto found = call.attrs.find(attr.name);
        const bool given = found != call.attrs.end();
        if (given ? found->second.index() != attr.otherwise.index() : attr.option == ops::REQUIRED) {
            return "the attribute " + attr.name + (given ? " has another type" : " is missing");
        }
        node.attrs.values.push_back(given ? found->second : attr.otherwise);
    }
    return "";
}

// Column i of the prototype's lists is one combination of dtypes. aclnn leaves optional inputs to the tiling function.
bool HasDtypes(const ops::OpDef &prototype, const OperatorCall &call)
{
    for (size_t column = 0;; ++column) {
        bool fits = true;
        for (const auto *params : {&prototype.inputs, &prototype.outputs}) {
            for (const ops::OpParamDef &param : *params) {
                if (column >= param.dtypes.size()) {
                    return false;
                }
                const OperatorTensor *tensor = TensorOf(call, param);
                fits = fits &&
                    (tensor == nullptr || param.option == ops::OPTIONAL || tensor->dtype == param.dtypes[column]);
            }
        }
        if (fits) {
            return true;
        }
    }
}

// aclnn reports success for such a call, and runs neither its tiling function nor its kernel.
bool IsSkipped(const ops::OpDef &prototype, const std::vector<gert::StorageShape> &outputs)
{
    const auto isEmpty = [](const gert::StorageShape &output) {
        return std::count(output.shape.dims.begin(), output.shape.dims.end(), 0) != 0;
    };
    return !prototype.core.launchesEmpty && !outputs.empty() && std::all_of(outputs.begin(), outputs.end(), isEmpty);
}

bool RunTiling(const ops::OpDef &prototype, const OperatorCall &call, gert::TilingContext &tiling)
{
    tilingCores = call.cores;
    const bool accepted = prototype.core.tile(&tiling) == ge::GRAPH_SUCCESS;
    tilingCores = 0;
    return accepted;
}

} // namespace

void LaunchTiled(const ops::OpDef &prototype, const OperatorCall &call, const gert::TilingContext &tiling,
    const OperatorLauncher &launch, uint8_t *workspace)
{
    if (IsAscend950()) {
        Refuse("%s was generated for Atlas A2 or A3, but the chip is an %s", prototype.type.c_str(), ThisChip().name);
    }
    std::vector<uint8_t *> arguments;
    for (const auto *params : {&prototype.inputs, &prototype.outputs}) {
        for (const ops::OpParamDef &param : *params) {
            const OperatorTensor *tensor = TensorOf(call, param);
            arguments.push_back(tensor ? static_cast<uint8_t *>(const_cast<void *>(tensor->address)) : nullptr);
        }
    }
    auto *data = static_cast<uint8_t *>(AllocateDevice(tiling.data.size()));
    if (data == nullptr) {
        Refuse("%s: cannot allocate the tiling data", prototype.type.c_str());
    }
    std::copy(tiling.data.begin(), tiling.data.end(), data);
    arguments.push_back(reinterpret_cast<uint8_t *>(reinterpret_cast<uintptr_t>(workspace) - SYSTEM_WORKSPACE));
    arguments.push_back(data);

    bool grouped = false;
    for (size_t i = 0; i < prototype.attrs.size(); ++i) {
        if (prototype.attrs[i].name == prototype.mc2.group && prototype.mc2.served && tiling.attrs.GetStr(i)) {
            EnterHcclGroup(tiling.attrs.GetStr(i), prototype.mc2.serverType, tiling.data.data());
            grouped = true;
        }
    }
    launchTiling = &tiling;
    launch(tiling.blocks, arguments.data());
    launchTiling = nullptr;
    if (grouped) {
        LeaveHcclGroup(tiling.blocks);
    }
    FreeDevice(data);
}

std::vector<gert::StorageShape> InferOutputs(const ops::OpDef &prototype, const OperatorCall &call)
{
    gert::InferShapeContext shapes;
    shapes.outputs.assign(prototype.outputs.size(), {ge::DT_UNDEFINED, {}});
    if (!Bind(prototype, call, shapes).empty() || prototype.shape(&shapes) != ge::GRAPH_SUCCESS) {
        return {};
    }
    gert::InferDataTypeContext dtypes{shapes};
    return prototype.dtype(&dtypes) == ge::GRAPH_SUCCESS ? dtypes.outputs : std::vector<gert::StorageShape>();
}

TiledCall TileOperator(const ops::OpDef &prototype, const OperatorCall &call)
{
    gert::TilingContext tiling;
    if (const std::string error = Bind(prototype, call, tiling); !error.empty()) {
        return {NULL_ARGUMENT, error};
    }
    for (const ops::OpParamDef &param : prototype.outputs) {
        const OperatorTensor *tensor = TensorOf(call, param);
        if (tensor == nullptr) {
            return {NULL_ARGUMENT, "the output " + param.name + " is missing"};
        }
        tiling.outputs.push_back({tensor->dtype, {tensor->shape}});
    }
    if (!HasDtypes(prototype, call)) {
        return {INVALID_ARGUMENT, "the prototype has no such combination of dtypes"};
    }
    if (IsSkipped(prototype, tiling.outputs)) {
        return {};
    }
    gert::TilingContext inGraph = tiling;
    if (!RunTiling(prototype, call, tiling)) {
        return {TILING_FAILED, "the tiling function refused the call"};
    }
    inGraph.outputs = InferOutputs(prototype, call);
    if (inGraph.outputs.size() != tiling.outputs.size() || !RunTiling(prototype, call, inGraph)) {
        Refuse("%s: inference and tiling disagree on the outputs", prototype.type.c_str());
    }
    if (tiling.workspaceBytes < SYSTEM_WORKSPACE) {
        Refuse("%s: the tiling function leaves no room for the system's workspace", prototype.type.c_str());
    }
    return {0, "", tiling};
}

std::string RunOperator(const ops::OpDef &prototype, const OperatorCall &call, const OperatorLauncher &launch)
{
    const TiledCall tiled = TileOperator(prototype, call);
    if (tiled.tiling) {
        // Only the user's part exists, which GetUserWorkspace finds.
        const size_t bytes = tiled.tiling->workspaceBytes;
        auto *workspace = static_cast<uint8_t *>(AllocateDevice(bytes - SYSTEM_WORKSPACE));
        if (workspace == nullptr) {
            Refuse("%s: cannot allocate a workspace of %zu bytes", prototype.type.c_str(), bytes);
        }
        hostReadsRecords = true;
        LaunchTiled(prototype, call, *tiled.tiling, launch, workspace);
        hostReadsRecords = false;
        FreeDevice(workspace);
    }
    return tiled.error;
}

bool HostReadsRecords()
{
    return hostReadsRecords;
}

void SetKernelType(KernelMetaType type)
{
    if ((type == KERNEL_TYPE_MIX_AIC_1_2) != Core::Current().grid.IsMixed()) {
        Refuse("KERNEL_TASK_TYPE_DEFAULT: the launch has cube cores and the type has none, or the other way round");
    }
    // Only a mixed type gets the address that SyncAll needs, and only in that mode do its cores start together.
    if (type != KERNEL_TYPE_AIV_ONLY && RequireTiling("KERNEL_TASK_TYPE_DEFAULT").scheduleMode == 1) {
        Core::Current().ffts = FFTS_ADDRESS;
    }
}

void FailAssertion(const char *format, const long double *values, size_t count)
{
    std::string text;
    for (const char *at = format; *at != '\0' && *at != '\n'; ++at) {
        const char kind = *at == '%' && at[1] != '\0' ? *++at : '%';
        if (kind == '%' || count == 0) {
            text += *at;
        } else {
            text += Format(kind == 'f' ? "%Lf" : "%.0Lf", *values++);
            --count;
        }
    }
    Refuse("%s", text.c_str());
}

uint64_t TilingKey()
{
    return RequireTiling("TILING_KEY_IS").key;
}

void ReadTilingData(void *data, const uint8_t *tiling, size_t bytes)
{
    RequireGm("GET_TILING_DATA_WITH_STRUCT", "the struct", tiling, bytes);
    std::memcpy(data, tiling, bytes);
}

} // namespace ascgen_cpu

uint8_t *AscendC::GetUserWorkspace(uint8_t *workspace)
{
    ascgen_cpu::RequireTiling("GetUserWorkspace");
    return reinterpret_cast<uint8_t *>(reinterpret_cast<uintptr_t>(workspace) + ascgen_cpu::SYSTEM_WORKSPACE);
}

void AscendC::Trap()
{
    ascgen_cpu::Refuse("the kernel has called Trap");
}

uint32_t platform_ascendc::PlatformAscendC::GetCoreNumAiv() const
{
    return ascgen_cpu::tilingCores != 0 ? static_cast<uint32_t>(ascgen_cpu::tilingCores) : ascgen_cpu::ThisChip().cores;
}

uint32_t platform_ascendc::PlatformAscendC::GetLibApiWorkSpaceSize() const
{
    return ascgen_cpu::SYSTEM_WORKSPACE;
}
