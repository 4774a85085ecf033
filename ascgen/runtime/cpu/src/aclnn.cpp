// aclnn's tensors and executors, and what a tiling function asks HCCL.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <set>

#include "failure.h"
#include "hccl.h"
#include "hccl/hccl.h"
#include "memory.h"
#include "operator_steps.h"

struct aclTensor {
    ascgen_cpu::OperatorTensor view;
    std::vector<int64_t> strides;
};

struct aclOpExecutor {
    ops::OpDef prototype;
    ascgen_cpu::OperatorLauncher launch;
    ascgen_cpu::OperatorCall call = {};
    std::map<std::string, aclTensor> strided = {}; // the inputs to copy
    std::optional<gert::TilingContext> tiling = {};
};

namespace ascgen_cpu {
namespace {

int64_t entryCores = 0;

int64_t ElementBytes(ge::DataType dtype)
{
    switch (dtype) {
        case ge::DT_INT8:
        case ge::DT_UINT8:
        case ge::DT_BOOL:
            return 1;
        case ge::DT_FLOAT16:
        case ge::DT_BF16:
        case ge::DT_INT16:
        case ge::DT_UINT16:
            return 2;
        case ge::DT_INT64:
        case ge::DT_UINT64:
            return 8;
        default:
            return 4;
    }
}

int64_t ElementCount(const aclTensor &tensor)
{
    return std::accumulate(tensor.view.shape.begin(), tensor.view.shape.end(), int64_t{1}, std::multiplies<>());
}

bool HasGaps(const aclTensor &tensor)
{
    int64_t elements = 1;
    bool gaps = false;
    for (size_t axis = tensor.strides.size(); axis-- > 0; elements *= tensor.view.shape[axis]) {
        gaps = gaps || (tensor.view.shape[axis] != 1 && tensor.strides[axis] != elements);
    }
    return gaps && elements != 0;
}

void *DenseCopy(const aclTensor &tensor)
{
    const int64_t bytes = ElementBytes(tensor.view.dtype);
    const int64_t count = ElementCount(tensor);
    auto *copy = static_cast<uint8_t *>(AllocateDevice(count * bytes));
    if (copy == nullptr) {
        Refuse("aclnn: cannot allocate the copy of an input");
    }
    for (int64_t index = 0; index < count; ++index) {
        int64_t offset = 0;
        int64_t rest = index;
        for (size_t axis = tensor.strides.size(); axis-- > 0; rest /= tensor.view.shape[axis]) {
            offset += rest % tensor.view.shape[axis] * tensor.strides[axis];
        }
        const uint8_t *element = static_cast<const uint8_t *>(tensor.view.address) + offset * bytes;
        RequireGm("aclnn", "an input", element, bytes);
        std::memcpy(copy + index * bytes, element, bytes);
    }
    return copy;
}

aclnnStatus Rejected(const ops::OpDef &prototype, aclnnStatus status, const std::string &why)
{
    if (status != TILING_FAILED) { // the tiling function has said why
        std::fprintf(stderr, "[ERROR] %s: %s\n", prototype.type.c_str(), why.c_str());
    }
    return status;
}

aclnnStatus HandOut(const std::vector<int64_t> &values, int64_t **array, uint64_t *count)
{
    if (array == nullptr || count == nullptr) {
        return NULL_ARGUMENT;
    }
    *array = new int64_t[values.size()];
    *count = values.size();
    std::copy(values.begin(), values.end(), *array);
    return 0;
}

} // namespace

void LimitOperatorCores(int64_t cores)
{
    entryCores = cores;
}

aclnnStatus PrepareOperator(const ops::OpDef &prototype, const OperatorLauncher &launch,
    const std::vector<const aclTensor *> &tensors, const std::vector<EntryAttribute> &attrs, uint64_t *workspaceSize,
    aclOpExecutor **executor)
{
    if (workspaceSize == nullptr || executor == nullptr) {
        return Rejected(prototype, NULL_ARGUMENT, "workspaceSize or executor is null");
    }
    std::unique_ptr<aclOpExecutor> made(new aclOpExecutor{prototype, launch});
    const auto &inputs = prototype.inputs;
    const bool copies = std::any_of(inputs.begin(), inputs.end(), [](const auto &each) { return each.copied; });
    for (size_t i = 0; i < tensors.size(); ++i) {
        const bool isInput = i < inputs.size();
        const std::string &name = (isInput ? inputs[i] : prototype.outputs[i - inputs.size()]).name;
        if (tensors[i] == nullptr) {
            continue;
        }
        made->call.tensors.insert({name, tensors[i]->view});
        if (isInput && HasGaps(*tensors[i])) {
            if (!copies) {
                return Rejected(prototype, INVALID_ARGUMENT, name + " is not contiguous");
            }
            made->strided.insert({name, *tensors[i]});
        }
    }
    for (size_t i = 0; i < attrs.size(); ++i) {
        const std::string &name = prototype.attrs[i].name;
        if (const auto *integer = std::get_if<int64_t>(&attrs[i])) {
            made->call.attrs[name] = *integer;
        } else if (const auto *real = std::get_if<double>(&attrs[i])) {
            made->call.attrs[name] = static_cast<float>(*real);
        } else if (const char *text = std::get<const char *>(attrs[i])) {
            made->call.attrs[name] = std::string(text);
        }
    }
    made->call.cores = entryCores;
    const TiledCall tiled = TileOperator(prototype, made->call);
    if (tiled.status != 0) {
        return Rejected(prototype, tiled.status, tiled.error);
    }
    made->tiling = tiled.tiling;
    *workspaceSize = tiled.tiling ? tiled.tiling->workspaceBytes : 0;
    *executor = made.release();
    return 0;
}

aclnnStatus RunPreparedOperator(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor)
{
    const std::unique_ptr<aclOpExecutor> own(executor); // it serves one launch
    if (own == nullptr || !own->tiling) {
        return own == nullptr ? NULL_ARGUMENT : 0;
    }
    if (workspace == nullptr || workspaceSize < own->tiling->workspaceBytes) {
        return Rejected(own->prototype, INVALID_ARGUMENT, "the workspace is null, or smaller than was asked for");
    }
    RequireGm(own->prototype.type.c_str(), "the workspace", workspace, workspaceSize);
    std::vector<void *> copies;
    for (const auto &[name, tensor] : own->strided) {
        own->call.tensors.at(name).address = copies.emplace_back(DenseCopy(tensor));
    }
    LaunchTiled(own->prototype, own->call, *own->tiling, own->launch,
        static_cast<uint8_t *>(workspace) + SYSTEM_WORKSPACE);
    for (void *copy : copies) {
        FreeDevice(copy);
    }
    return 0;
}

} // namespace ascgen_cpu

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t *stride,
    int64_t offset, aclFormat /* format */, const int64_t * /* storageDims */, uint64_t /* storageDimsNum */,
    void *tensorData)
{
    if (viewDims == nullptr && viewDimsNum != 0) {
        return nullptr;
    }
    const auto dtype = static_cast<ge::DataType>(dataType);
    const uint8_t *start = static_cast<uint8_t *>(tensorData) + offset * ascgen_cpu::ElementBytes(dtype);
    return new aclTensor{
        {start, dtype, {viewDims, viewDims + viewDimsNum}}, {stride, stride + (stride != nullptr ? viewDimsNum : 0)}};
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor)
{
    delete tensor;
    return 0;
}

aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **viewDims, uint64_t *viewDimsNum)
{
    return tensor != nullptr ? ascgen_cpu::HandOut(tensor->view.shape, viewDims, viewDimsNum)
                             : ascgen_cpu::NULL_ARGUMENT;
}

aclnnStatus aclGetViewStrides(const aclTensor *tensor, int64_t **stridesValue, uint64_t *stridesNum)
{
    return tensor != nullptr ? ascgen_cpu::HandOut(tensor->strides, stridesValue, stridesNum)
                             : ascgen_cpu::NULL_ARGUMENT;
}

// A handle is the address of the group's name.
HcclResult HcclCommGetHandleWithName(const char *commName, HcclComm *comm)
{
    static std::set<std::string> names;
    if (ascgen_cpu::HcclGroupWindowBytes(commName) == 0) {
        return HCCL_E_PARA;
    }
    *comm = const_cast<char *>(names.insert(commName).first->c_str());
    return HCCL_SUCCESS;
}

HcclResult HcclGetHcclBuffer(HcclComm comm, void **buffer, uint64_t *size)
{
    *buffer = nullptr;
    *size = 2 * ascgen_cpu::HcclGroupWindowBytes(static_cast<const char *>(comm));
    return *size != 0 ? HCCL_SUCCESS : HCCL_E_PARA;
}
