// roce ranks rank address FAULT: rank 0 puts three words to rank 1, on another server, which prints what it has then.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "kernel_operator.h"
#include "shmem.h"
#include "tikicpulib.h"

using namespace AscendC;

static std::string fault;

// The source changes after the quiet, which must make no difference.
static void Kernel(uint8_t *heap)
{
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, 256);
    uint64_t *scratch = reinterpret_cast<uint64_t *>(buffer.Get<uint64_t>().GetPhyAddr());
    uint64_t own[3] = {};
    uint64_t *dst = reinterpret_cast<uint64_t *>(heap);
    uint64_t *src = fault == "off the heap" ? own : dst + 3;
    std::fill_n(src, 3, 1);
    if (fault == "direct") {
        *static_cast<uint64_t *>(aclshmem_ptr(dst, 1)) = 1;
    }
    aclshmemx_roce_put_nbi(dst, src, scratch, fault == "past the end" ? 1 << 20 : 3, fault == "to itself" ? 0 : 1, 0);
    aclshmemx_roce_quiet(1, scratch, 0);
    std::fill_n(src, 3, 2);
}

int main(int, char **argv)
{
    fault = argv[4];
    aclshmemx_init_attr_t attributes = {std::atoi(argv[2]), std::atoi(argv[1]), "", 1 << 20};
    std::strcpy(attributes.ip_port, argv[3]);
    attributes.option_attr.data_op_engine_type = fault == "no engine" ? ACLSHMEM_DATA_OP_MTE : ACLSHMEM_DATA_OP_ROCE;
    aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
    uint64_t *words = static_cast<uint64_t *>(aclshmem_calloc(1, 6 * 8));
    if (attributes.my_pe == 0) {
        ICPU_RUN_KF(Kernel, 1, reinterpret_cast<uint8_t *>(words));
    }
    aclshmem_malloc(1); // for its barrier
    std::printf("%lu%lu%lu\n", words[0], words[1], words[2]);
    return aclshmem_finalize();
}
