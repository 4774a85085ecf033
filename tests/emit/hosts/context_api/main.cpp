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

static void *newest = nullptr;

extern "C" aclError __real_aclrtMalloc(void **memory, size_t bytes, aclrtMemMallocPolicy policy);

// This shows where the context keeps its workspace.
extern "C" aclError __wrap_aclrtMalloc(void **memory, size_t bytes, aclrtMemMallocPolicy policy)
{
    const aclError error = __real_aclrtMalloc(memory, bytes, policy);
    newest = *memory;
    return error;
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
    int32_t *in = static_cast<int32_t *>(out) + 4;
    const auto greet = [&](int64_t used, int64_t parts = DEFAULT, int32_t limit = 2, int64_t cores = 2) {
        return context.greet(stream, pool, in, out, limit, used, parts, cores);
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

    const auto total = [&](void *a, void *b, void *sums, void *last = nullptr, int64_t used = 4, int64_t cores = 1) {
        return context.total(stream, a, b, sums, last, used, cores);
    };
    aclrtMemset(in, 64, 1, 64);
    Show("inputs overlap", total(in, in + 1, in + 5, in + 7));
    Show("synchronize total", context.Synchronize(stream));
    int32_t sum = 0;
    aclrtMemcpy(&sum, sizeof(sum), in + 5, sizeof(sum), ACL_MEMCPY_DEVICE_TO_HOST);
    std::printf("sum: 0 %d\n", sum);
    Show("written just before", total(in + 2, nullptr, in));
    Show("empty inside", total(in + 1, in + 1, in, nullptr, 0));
    Show("just after the windows", total(heap + 7168, nullptr, in));
    Show("same", total(in, nullptr, in));
    Show("last element", total(in, nullptr, in + 3));
    Show("first element", total(in + 8, in + 1, in));
    Show("two written", total(in + 8, nullptr, in, in + 1));
    Show("shared", context.greet(stream, pool, pool, out, 2, 1, 1));
    Show("in the windows", total(heap + 7168 - 4, nullptr, in));
    Show("in the workspace", total(newest, nullptr, in));
    Show("two cores", total(in, nullptr, in + 4, nullptr, 4, 2));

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
