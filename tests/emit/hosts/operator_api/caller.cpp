// caller ranks rank address dispatch|combine WORD... calls a layered operator, and prints the outputs that it infers.
// A word is name=integer, name=text, or name:dtype:size,size for a tensor of zeros. Outputs that no word names are as
// inferred. The word "then" starts another call, with the words after it changed. ep_rank_id counts from the own rank.
// cores=integer is the number of the device's vector cores.
// name=@integer puts that tensor so many bytes after the start of x.
// A word after a digit and a slash is for that rank alone.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "acl/acl.h"
#include "kernels_launch.h"
#include "shmem.h"

constexpr uint64_t WINDOW = 8 << 20;

static std::map<std::string, int64_t> offsets;

static void Parse(char *word, int rank, ascgen_cpu::OperatorCall &call)
{
    if (word[1] == '/') {
        return word[0] - '0' == rank ? Parse(word + 2, rank, call) : void();
    }
    char *rest = std::strpbrk(word, "=:");
    const std::string name(word, rest);
    char *end = nullptr;
    const int64_t number = std::strtoll(rest + 1, &end, 10);
    if (*rest == ':') {
        ascgen_cpu::OperatorTensor &tensor = call.tensors[name] = {nullptr, static_cast<ge::DataType>(number), {}};
        while (*end != '\0') {
            tensor.shape.push_back(std::strtoll(end + 1, &end, 10));
        }
    } else if (rest[1] == '@') {
        offsets[name] = std::atoi(rest + 2);
    } else if (name == "cores") {
        call.cores = number;
    } else if (end == rest + 1) {
        call.attrs[name] = std::string(rest + 1);
    } else {
        call.attrs[name] = name == "ep_rank_id" && number < 8 ? (number + rank) % std::max(aclshmem_n_pes(), 8)
                                                              : number;
    }
}

static std::string Call(bool combines, ascgen_cpu::OperatorCall call)
{
    const ops::OpDef prototype = combines ? ops::MoeDistributeCombineV2Prototype()
                                          : ops::MoeDistributeDispatchV2Prototype();
    const std::vector<gert::StorageShape> outputs = ascgen_cpu::InferOutputs(prototype, call);
    for (size_t i = 0; i < outputs.size(); ++i) {
        call.tensors.insert({prototype.outputs[i].name, {nullptr, outputs[i].dtype, outputs[i].shape.dims}});
        std::printf("%s:%d", prototype.outputs[i].name.c_str(), outputs[i].dtype);
        for (size_t axis = 0; axis < outputs[i].shape.dims.size(); ++axis) {
            std::printf("%c%ld", axis == 0 ? ':' : ',', outputs[i].shape.dims[axis]);
        }
        std::puts("");
    }
    std::fflush(stdout);

    // That is enough for the calls that get as far as their tensors.
    static const char zeros[1 << 14] = {};
    for (auto &[name, tensor] : call.tensors) {
        void *memory = nullptr;
        aclrtMalloc(&memory, sizeof(zeros), ACL_MEM_MALLOC_HUGE_FIRST);
        aclrtMemcpy(memory, sizeof(zeros), zeros, sizeof(zeros), ACL_MEMCPY_HOST_TO_DEVICE);
        tensor.address = memory;
    }
    for (const auto &[name, offset] : offsets) {
        call.tensors[name].address = static_cast<const char *>(call.tensors["x"].address) + offset;
    }
    return ascgen_cpu::RunOperator(prototype, call,
        combines ? moe_distribute_combine_v2_launch : moe_distribute_dispatch_v2_launch);
}

int main(int argc, char **argv)
{
    aclshmemx_init_attr_t attributes = {std::atoi(argv[2]), std::atoi(argv[1]), "", 3 * WINDOW};
    std::strcpy(attributes.ip_port, argv[3]);
    aclInit(nullptr);
    aclrtSetDevice(0);
    aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
    ascgen_cpu::OpenHcclGroup("ep", aclshmem_calloc(1, 2 * WINDOW), WINDOW, 8);

    ascgen_cpu::OperatorCall call;
    std::string error;
    for (int i = 5; i <= argc && error.empty(); ++i) {
        if (i < argc && std::strcmp(argv[i], "then") != 0) {
            Parse(argv[i], attributes.my_pe, call);
        } else {
            error = Call(std::strcmp(argv[4], "combine") == 0, call);
        }
    }
    std::fprintf(stderr, "%s\n", error.c_str());
    ascgen_cpu::CloseHcclGroup("ep");
    return aclshmem_finalize() != 0 || !error.empty();
}
