// Runs an operator on the CPU, in place of the aclnn entry that the vendor's build generates, and of HCCL's set-up.
#pragma once

#include <functional>
#include <map>

#include "aclnn/acl_meta.h"
#include "register/op_def_registry.h"

namespace ascgen_cpu {

// HCCL_BUFFSIZE, which counts MiB and is 200 unless it is set.
uint64_t HcclWindowBytes();

// `windows` is this rank's input window and then its output window: zeroed, and at the same place of each SHMEM heap.
void OpenHcclGroup(const std::string &name, void *windows, uint64_t windowBytes, int64_t ranksPerServer);

// Waits until this rank's RDMA writes have landed. The windows can be freed once all ranks have done so.
void CloseHcclGroup(const std::string &name);

// Dense, and in device memory.
struct OperatorTensor {
    const void *address;
    ge::DataType dtype;
    std::vector<int64_t> shape;
};

// All by name. Optional inputs and attributes may be left out.
struct OperatorCall {
    std::map<std::string, OperatorTensor> tensors;
    std::map<std::string, gert::RuntimeAttrs::Value> attrs;
    int64_t cores = 0; // unless 0, the tiling function finds a device with so many vector cores
};

// Gets the number of blocks and the arguments of the kernel's entry: inputs, outputs, workspace and tiling data.
using OperatorLauncher = std::function<void(uint32_t blocks, uint8_t *const *arguments)>;

// Checks the call against the prototype, runs the tiling function, and launches. Gives why not, or an empty text.
// It refuses an operator whose tiling function does not accept the outputs that its inference gives.
std::string RunOperator(const ops::OpDef &prototype, const OperatorCall &call, const OperatorLauncher &launch);

// What shape and dtype inference give for each output. It is empty if they refuse the call.
std::vector<gert::StorageShape> InferOutputs(const ops::OpDef &prototype, const OperatorCall &call);

// From now on, the entries' tiling functions find a device with so many vector cores. Each core is a thread here.
void LimitOperatorCores(int64_t cores);

// The two steps of an aclnn entry. They take all of the prototype in its order, and give aclnn's error codes.
using EntryAttribute = std::variant<int64_t, double, const char *>;
aclnnStatus PrepareOperator(const ops::OpDef &prototype, const OperatorLauncher &launch,
    const std::vector<const aclTensor *> &tensors, const std::vector<EntryAttribute> &attrs, uint64_t *workspaceSize,
    aclOpExecutor **executor);
aclnnStatus RunPreparedOperator(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor);

} // namespace ascgen_cpu
