// entries ranks rank address FOLDER MEGABYTES CORES makes the calls of FOLDER/<rank>.txt on one group, through the
// entries that stand in for the vendor's. It prints the status of each.
//
// A line is the entry, such as DispatchV4, and then its arguments: name=text, or name:dtype:size,size[:stride,stride].
// An argument that no word gives is 0 or null. A tensor starts as FOLDER/<rank>.<line>.<name>, if there is that file,
// and ends up there. name<other is the tensor that the line before has called `other`. only_prepare=1 skips the launch.
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>

#include "aclnn_kernels.h"
#include "ascgen_cpu/operators.h"
#include "shmem.h"

struct Tensor {
    std::shared_ptr<aclTensor> handle;
    void *memory = nullptr;
    size_t bytes = 0;
};

static std::map<std::string, std::string> texts;
static std::map<std::string, Tensor> tensors;

static aclTensor *T(const char *name)
{
    return tensors.count(name) != 0 ? tensors[name].handle.get() : nullptr;
}

static const char *S(const char *name)
{
    return texts.count(name) != 0 ? texts[name].c_str() : nullptr;
}

static int64_t I(const char *name)
{
    return S(name) != nullptr ? std::atoll(S(name)) : 0;
}

static std::vector<int64_t> Numbers(char *&text)
{
    std::vector<int64_t> numbers;
    while (*text == (numbers.empty() ? ':' : ',')) {
        numbers.push_back(std::strtoll(text + 1, &text, 10));
    }
    return numbers;
}

static Tensor Make(char *text, const std::string &file)
{
    const auto dtype = static_cast<aclDataType>(Numbers(text).at(0));
    const std::vector<int64_t> dims = Numbers(text);
    const std::vector<int64_t> strides = Numbers(text);
    std::ifstream stream(file, std::ios::binary);
    const std::string data(std::istreambuf_iterator<char>(stream), {});
    Tensor tensor;
    if (tensor.bytes = data.size(); tensor.bytes != 0) {
        aclrtMalloc(&tensor.memory, tensor.bytes, ACL_MEM_MALLOC_HUGE_FIRST);
        aclrtMemcpy(tensor.memory, tensor.bytes, data.data(), tensor.bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    }
    aclTensor *handle = aclCreateTensor(dims.data(), dims.size(), dtype, strides.empty() ? nullptr : strides.data(), 0,
        ACL_FORMAT_ND, dims.data(), dims.size(), tensor.memory);
    tensor.handle.reset(handle, aclDestroyTensor);
    return tensor;
}

// Both steps, as torch_npu takes them.
template <typename Prepare, typename Launch, typename... Arguments>
static aclnnStatus Run(Prepare prepare, Launch launch, Arguments... arguments)
{
    uint64_t bytes = 0;
    aclOpExecutor *executor = nullptr;
    aclnnStatus status = prepare(arguments..., &bytes, &executor);
    if (status == 0 && S("only_prepare") == nullptr) {
        void *workspace = nullptr;
        aclrtMalloc(&workspace, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
        status = launch(workspace, bytes, executor, nullptr);
        aclrtSynchronizeStream(nullptr);
        aclrtFree(workspace);
    }
    return status;
}

#define RUN(name, ...)                                                                                                 \
    if (entry == #name) {                                                                                              \
        return Run(aclnnMoeDistribute##name##GetWorkspaceSize, aclnnMoeDistribute##name, __VA_ARGS__);                 \
    }

#define GROUPS                                                                                                         \
    S("group_ep"), I("ep_world_size"), I("ep_rank_id"), I("moe_expert_num"), S("group_tp"), I("tp_world_size"),        \
        I("tp_rank_id"), I("expert_shard_type"), I("shared_expert_num"), I("shared_expert_rank_num")
#define EXPERTS I("zero_expert_num"), I("copy_expert_num"), I("const_expert_num")

#define DISPATCH_INPUTS T("x"), T("expert_ids"), T("scales"), T("x_active_mask"), T("expert_scales")
#define DISPATCH_ATTRS GROUPS, I("quant_mode"), I("global_bs"), I("expert_token_nums_type"), S("comm_alg")
#define DISPATCH_OUTPUTS                                                                                               \
    T("expand_x"), T("dynamic_scales"), T("assist_info_for_combine"), T("expert_token_nums"), T("ep_recv_counts"),     \
        T("tp_recv_counts"), T("expand_scales")

#define COMBINE_INPUTS                                                                                                 \
    T("expand_x"), T("expert_ids"), T("assist_info_for_combine"), T("ep_send_counts"), T("expert_scales"),             \
        T("tp_send_counts"), T("x_active_mask"), T("activation_scale"), T("weight_scale"), T("group_list"),            \
        T("expand_scales"), T("shared_expert_x")
#define COMBINE_V3_INPUTS                                                                                              \
    T("elastic_info"), T("ori_x"), T("const_expert_alpha_1"), T("const_expert_alpha_2"), T("const_expert_v")
#define COMBINE_ATTRS GROUPS, I("global_bs"), I("out_dtype"), I("comm_quant_mode"), I("group_list_type"), S("comm_alg")

static aclnnStatus Call(const std::string &entry)
{
    RUN(DispatchV2, DISPATCH_INPUTS, DISPATCH_ATTRS, DISPATCH_OUTPUTS)
    RUN(DispatchV3, DISPATCH_INPUTS, T("elastic_info"), DISPATCH_ATTRS, EXPERTS, DISPATCH_OUTPUTS)
    RUN(DispatchV4, DISPATCH_INPUTS, T("elastic_info"), T("performance_info"), DISPATCH_ATTRS, EXPERTS,
        DISPATCH_OUTPUTS)
    RUN(CombineV2, COMBINE_INPUTS, COMBINE_ATTRS, T("x"))
    RUN(CombineV3, COMBINE_INPUTS, COMBINE_V3_INPUTS, COMBINE_ATTRS, EXPERTS, T("x"))
    RUN(CombineV4, COMBINE_INPUTS, COMBINE_V3_INPUTS, T("performance_info"), COMBINE_ATTRS, EXPERTS, T("x"))
    return -1;
}

int main(int /* argc */, char **argv)
{
    const uint64_t window = std::strtoull(argv[5], nullptr, 10) << 20;
    aclshmemx_init_attr_t attributes = {std::atoi(argv[2]), std::atoi(argv[1]), "", 3 * window};
    std::strcpy(attributes.ip_port, argv[3]);
    aclInit(nullptr);
    aclrtSetDevice(0);
    aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
    ascgen_cpu::OpenHcclGroup("ep", aclshmem_calloc(1, 2 * window), window, 8);
    ascgen_cpu::LimitOperatorCores(std::atoi(argv[6]));

    const std::string stem = std::string(argv[4]) + "/" + argv[2] + ".";
    std::ifstream script(stem + "txt");
    std::string line;
    for (int number = 0; std::getline(script, line); ++number) {
        const std::string files = stem + std::to_string(number) + ".";
        std::map<std::string, Tensor> before;
        before.swap(tensors);
        texts.clear();
        std::istringstream words(line);
        std::string entry;
        words >> entry;
        for (std::string word; words >> word;) {
            const size_t mark = word.find_first_of("=:<");
            const std::string name = word.substr(0, mark);
            if (word[mark] == '=') {
                texts[name] = word.substr(mark + 1);
            } else {
                tensors[name] = word[mark] == '<' ? before.at(word.substr(mark + 1)) : Make(&word[mark], files + name);
            }
        }
        std::fprintf(stderr, "call %d\n", number);
        std::printf("%d\n", Call(entry));
        std::fflush(stdout);
        for (const auto &[name, tensor] : tensors) {
            std::string data(tensor.bytes, '\0');
            if (tensor.bytes != 0) {
                aclrtMemcpy(data.data(), tensor.bytes, tensor.memory, tensor.bytes, ACL_MEMCPY_DEVICE_TO_HOST);
                std::ofstream(files + name, std::ios::binary) << data;
            }
        }
    }
    ascgen_cpu::CloseHcclGroup("ep");
    return aclshmem_finalize();
}
