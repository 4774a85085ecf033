// Runs an operator on the CPU, in place of the aclnn entry that the vendor's build generates, and of HCCL's set-up.
#pragma once

#include <functional>
#include <map>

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
};

// Gets the number of blocks and the arguments of the kernel's entry: inputs, outputs, workspace and tiling data.
using OperatorLauncher = std::function<void(uint32_t blocks, uint8_t *const *arguments)>;

// Checks the call against the prototype, runs the tiling function, and launches. Gives why not, or an empty text.
// It refuses an operator whose inference does not give the outputs that its tiling function has accepted.
std::string RunOperator(const ops::OpDef &prototype, const OperatorCall &call, const OperatorLauncher &launch);

// What shape and dtype inference give for each output. It is empty if they refuse the call.
std::vector<gert::StorageShape> InferOutputs(const ops::OpDef &prototype, const OperatorCall &call);

} // namespace ascgen_cpu
