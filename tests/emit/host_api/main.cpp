// Calls the generated Context rightly and wrongly, and prints `step: code message` for each call.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "limits_host.h"
#include "shmem.h"

using namespace ascgen::limits;

static void Show(const char *step, const Status &status)
{
    std::printf("%s: %d %s\n", step, status.code, status.message.c_str());
}

int main(int, char **argv)
{
    aclshmemx_init_attr_t attributes = {};
    attributes.n_pes = std::atoi(argv[1]);
    const int rank = attributes.my_pe = std::atoi(argv[2]);
    std::strncpy(attributes.ip_port, argv[3], sizeof(attributes.ip_port) - 1);
    attributes.local_mem_size = 1 << 24;

    Context context;
    size_t bytes = 0;
    Show("before init", context.Create({4}));
    Show("bytes", Context::WindowBytes({4, 100}, 2, &bytes));
    std::printf("window bytes: 0 %zu\n", bytes);
    Show("overflow", Context::WindowBytes({64, INT64_MAX / 8}, 2, &bytes));

    aclrtStream stream = nullptr;
    if (aclInit(nullptr) || aclrtSetDevice(rank) || aclrtCreateStream(&stream) ||
        aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes)) {
        return 1;
    }
    void *pool = aclshmem_malloc(16);
    auto *heap = static_cast<uint8_t *>(aclshmem_align(512, 1 << 16));
    void *out = nullptr;
    aclrtMalloc(&out, 1024, ACL_MEM_MALLOC_HUGE_FIRST);
    const auto greet = [&](int64_t used, int64_t parts = DEFAULT, int32_t limit = 2, int64_t cores = 2) {
        return context.greet(stream, pool, out, out, limit, used, parts, cores);
    };

    Show("before create", greet(0));
    Show("unset", context.Create({}));
    Show("too large", context.Create({66}));
    Show("odd on one rank", context.Create({4 + rank}));
    Show("different", context.Create({4, 8 + rank}));
    Show("no room", context.Create({64, 1 << 20}));
    Show("short base", context.Create({4}, heap, 512));
    Show("misaligned base", context.Create({4}, heap + 64, 1 << 15));
    Show("base off the heap", context.Create({4}, out, 1 << 15));
    Show("base elsewhere", context.Create({4}, heap + 512 * rank, 1 << 15));

    // A late rank's zeroing must not wipe the signal of a rank that launches at once.
    aclrtMemset(heap, 1 << 16, 0x55, 1 << 16);
    usleep(rank * 200000);
    Show("create", context.Create({4}, heap, 1 << 15));
    Show("launch", greet(3));
    Show("synchronize", context.Synchronize(stream));
    int64_t seen[2] = {};
    aclrtMemcpy(seen, sizeof(seen), out, sizeof(seen), ACL_MEMCPY_DEVICE_TO_HOST);
    std::printf("seen: 0 %ld %ld\n", seen[0], seen[1]);

    Show("twice", context.Create({4}));
    Show("negative", greet(-2));
    Show("constraint", greet(5));
    Show("division by zero", greet(1, 0));
    Show("no cores", greet(1, 1, 2, 0));
    Show("too many cores", greet(1, 1, 2, 41));
    Show("many cores, no waits", context.idle(stream, 100));
    Show("null", context.greet(stream, pool, out, nullptr, 2, 0, 1));
    Show("not shared", context.greet(stream, out, out, out, 2, 0, 1));
    Show("failing", greet(0, 1, 1));
    Show("sound", greet(0, 1, 2));
    Show("requirement", context.Synchronize(stream));
    Show("reported once", context.Synchronize(stream));
    Show("destroy", context.Destroy(stream));
    Show("create again", context.Create({6}));
    Show("launch again", greet(6));
    Show("synchronize again", context.Synchronize(stream));
    aclrtMemcpy(seen, sizeof(seen), out, sizeof(seen), ACL_MEMCPY_DEVICE_TO_HOST);
    std::printf("seen again: 0 %ld %ld\n", seen[0], seen[1]);
    for (size_t piece = attributes.local_mem_size; piece > 0; piece /= 2) {
        while (aclshmem_malloc(piece) != nullptr) {
        }
    }
    Show("destroy in a full heap", context.Destroy(stream));
    Show("create in a full heap", context.Create({64, 1024}));

    aclshmem_free(heap);
    aclshmem_free(pool);
    return aclrtFree(out) || aclrtDestroyStream(stream) || aclshmem_finalize() || aclrtResetDevice(rank) ||
        aclFinalize();
}
