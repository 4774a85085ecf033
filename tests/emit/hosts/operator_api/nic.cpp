// nic ranks rank address FAULT: rank 0 writes work requests by hand, at the offsets that CANN has, and rank 1 watches.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

#include "ascgen_cpu/operators.h"
#include "kernel_operator.h"
#include "shmem.h"
#include "tikicpulib.h"
#include "tiling/tiling_api.h"

using namespace AscendC;

constexpr uint64_t WINDOW = 1 << 16;
static std::string fault;

struct Tiling {
    Mc2InitTiling init;
    Mc2CcTiling cc;
};

template <typename T> T &At(uint64_t address, uint64_t offset = 0)
{
    return *reinterpret_cast<T *>(address + offset);
}

static GlobalTensor<uint64_t> Word(uint64_t address)
{
    GlobalTensor<uint64_t> word;
    word.SetGlobalBuffer(&At<uint64_t>(address));
    return word;
}

static uint64_t Poll(uint64_t address)
{
    DataCacheCleanAndInvalid<uint64_t, CacheLine::SINGLE_CACHE_LINE>(Word(address));
    return __atomic_load_n(&At<uint64_t>(address), __ATOMIC_ACQUIRE);
}

// The address of a rank's input or output window.
static uint64_t Window(uint64_t context, uint64_t rank, bool output)
{
    const bool own = rank == At<uint32_t>(context, 16);
    return At<uint64_t>(At<uint64_t>(context, 8880) + 120 * rank + 24 * (2 * own + output), 8);
}

// Writes 24 bytes at that offset of the windows, and gives the address of the queue's tail.
static uint64_t Post(uint64_t context, uint64_t offset, const LocalTensor<uint64_t> &ub)
{
    const uint64_t info = At<uint64_t>(context, 8904);
    const uint64_t queue = At<uint64_t>(info, 24) + At<uint32_t>(info, 8) * At<uint32_t>(info, 12);
    const uint64_t regions = At<uint64_t>(At<uint64_t>(info, 56) + At<uint32_t>(info, 20), 8);
    const uint32_t head = At<uint32_t>(At<uint64_t>(queue, 24))++;
    const uint64_t request = At<uint64_t>(queue, 8) + At<uint32_t>(queue, 16) * (head % At<uint32_t>(queue, 20));
    const uint32_t owner = (~head >> 15 & 1) ^ (fault == "owner");
    const uint32_t words[] = {(fault == "opcode" ? 0x105 : 0x103) | owner << 7, 24, 0, 1 << 24, 0,
        At<uint32_t>(regions, (fault == "remote key" ? 3 : 1) * 24 + 16), 0, 0, 24,
        At<uint32_t>(regions, (fault == "local key" ? 0 : 2) * 24 + 16)};
    std::memcpy(&At<uint8_t>(request), words, sizeof(words));
    At<uint64_t>(request, 24) = Window(context, 1, false) + (fault == "past the end" ? WINDOW - 23 : offset);
    At<uint64_t>(request, 40) = Window(context, 0, fault != "from the input window") + offset;
    const uint64_t index = (head + (fault != "old head")) % 65536;
    ub.SetValue(0, At<uint32_t>(queue) | index << 32 | uint64_t{At<uint32_t>(queue, 56)} << 48);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(Word(At<uint64_t>(queue, 48)), ub, {1, 8, 0, 0, 0});
    PipeBarrier<PIPE_ALL>();
    return At<uint64_t>(queue, 32);
}

constexpr uint64_t ROUNDS = 200;

// Each round is two writes of three words. Their source is 1 at the post, and 2 a moment later.
static void Send(uint64_t context)
{
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, 32);
    for (uint64_t at = 0; at < ROUNDS * 48; at += 48) {
        uint64_t *source = &At<uint64_t>(Window(context, 0, true), at);
        std::fill_n(source, 6, 1);
        Post(context, at, buffer.Get<uint64_t>());
        const uint64_t tail = Post(context, at + 24, buffer.Get<uint64_t>());
        std::fill_n(source, 6, 2);
        const uint32_t head = At<uint32_t>(At<uint64_t>(At<uint64_t>(At<uint64_t>(context, 8904), 24) + 128, 24));
        while (static_cast<uint32_t>(Poll(tail)) != head) {
        }
    }
}

// Prints each state that it sees of a round's words. The later ones are read first.
static void Watch(uint64_t window)
{
    std::set<std::string> seen;
    for (uint64_t at = 0; at < ROUNDS * 48; at += 48) {
        for (std::string state = "000000"; state.find('0') != std::string::npos; seen.insert(state)) {
            for (const int word : {4, 3, 1, 0, 2, 5}) {
                state[word] = static_cast<char>('0' + Poll(window + at + 8 * word));
            }
        }
    }
    for (const std::string &state : seen) {
        std::puts(state.c_str());
    }
}

static void Kernel(uint8_t *tiling)
{
    const uint64_t context = reinterpret_cast<uint64_t>(GetHcclContext<HCCL_GROUP_ID_0>());
    Hccl<> hccl;
    hccl.InitV2(GetHcclContext<HCCL_GROUP_ID_0>(), tiling);
    hccl.SetCcTilingV2(offsetof(Tiling, cc));
    if (At<uint32_t>(context, 16) == 0) {
        Send(context);
    } else {
        Watch(Window(context, fault == "direct" ? 0 : 1, false));
    }
    hccl.Finalize();
}

static ge::graphStatus Tile(gert::TilingContext *context)
{
    Tiling *tiling = context->GetTilingData<Tiling>();
    const char *algorithm = fault == "algorithm" ? "BatchWrite=level0:fullmesh" : "BatchWrite=level1:hierarchy";
    Mc2CcTilingConfig config("ep", 18, algorithm);
    *context->GetWorkspaceSizes(1) = 16 << 20;
    return context->SetBlockDim(1) | config.GetTiling(tiling->init) | config.GetTiling(tiling->cc);
}

int main(int, char **argv)
{
    aclshmemx_init_attr_t attributes = {std::atoi(argv[2]), std::atoi(argv[1]), "", 1 << 20};
    std::strcpy(attributes.ip_port, argv[3]);
    fault = argv[4];
    aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
    ascgen_cpu::OpenHcclGroup("ep", aclshmem_calloc(1, 2 * WINDOW), WINDOW, 1);

    ops::OpDef prototype("Probe");
    prototype.Input("unused").ParamType(ops::OPTIONAL).DataType({ge::DT_INT8});
    prototype.Attr("group").AttrType(ops::OPTIONAL).String("ep");
    prototype.SetInferShape([](gert::InferShapeContext *) { return ge::GRAPH_SUCCESS; });
    prototype.SetInferDataType([](gert::InferDataTypeContext *) { return ge::GRAPH_SUCCESS; });
    prototype.AICore().SetTiling(Tile);
    prototype.MC2().HcclGroup("group").HcclServerType(ops::HcclServerType::AICPU);
    const std::string error = ascgen_cpu::RunOperator(prototype, {},
        [](uint32_t blocks, uint8_t *const *arguments) { ICPU_RUN_KF(Kernel, blocks, arguments[2]); });
    ascgen_cpu::CloseHcclGroup("ep");
    return aclshmem_finalize() != 0 || !error.empty();
}
