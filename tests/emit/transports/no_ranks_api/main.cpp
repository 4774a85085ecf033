// Calls counting.py, built for each of two transports, with the arguments that a file with ranks takes there.
// It starts neither transport. Each line has a label, a status, and what the kernel wrote.
#include <cstdio>
#include <thread>

#include "on_ipc_host.h"
#include "on_shmem_host.h"

template <typename Status>
void Show(const char *label, const Status &status, int64_t value = 0)
{
    std::printf("%s: %d %d %s\n", label, status.code, static_cast<int>(value), status.message.c_str());
}

// Makes `launches` launches on a device of its own. `create` is given the context and 64 KiB of device memory.
template <typename Context, typename Create>
void Use(const char *label, int32_t device, int launches, int64_t most, const Create &create)
{
    aclrtStream stream = nullptr;
    void *y = nullptr;
    void *spare = nullptr;
    aclrtSetDevice(device);
    aclrtCreateStream(&stream);
    aclrtMalloc(&y, sizeof(int64_t), ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&spare, 1 << 16, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemset(spare, 1 << 16, 0x55, 1 << 16);
    Context context;
    auto status = create(context, static_cast<uint8_t *>(spare));
    const bool created = status.ok();
    for (int done = 0; done < launches && status.ok(); ++done) {
        status = context.count(stream, y, most);
    }
    status = status.ok() ? context.Synchronize(stream) : status;
    int64_t value = 0;
    if (created) {
        aclrtMemcpy(&value, sizeof(value), y, sizeof(value), ACL_MEMCPY_DEVICE_TO_HOST);
        const auto destroyed = context.Destroy(stream);
        status = status.ok() ? destroyed : status;
    }
    Show(label, status, value);
    aclrtFree(y);
    aclrtFree(spare);
    aclrtDestroyStream(stream);
    aclrtResetDevice(device);
}

int main()
{
    using Shmem = ascgen::on_shmem::Context;
    using Ipc = ascgen::on_ipc::Context;
    aclInit(nullptr);
    size_t bytes = 0;
    const auto sized = Shmem::WindowBytes({}, 8, &bytes);
    Show("bytes", sized, static_cast<int64_t>(bytes));
    Use<Shmem>("plain", 0, 3, 3, [](Shmem &context, uint8_t *) { return context.Create({}); });
    Use<Shmem>("base", 0, 2, 2, [=](Shmem &context, uint8_t *base) { return context.Create({}, base, bytes); });
    Use<Shmem>("small", 0, 1, 1, [](Shmem &context, uint8_t *base) { return context.Create({}, base, 512); });
    Use<Shmem>("odd", 0, 1, 1, [=](Shmem &context, uint8_t *base) { return context.Create({}, base + 64, bytes); });
    Use<Shmem>("late", 0, 3, 1, [](Shmem &context, uint8_t *) {
        context.NameRank(5);
        return context.Create();
    });
    Use<Ipc>("comm", 0, 2, 2, [](Ipc &context, uint8_t *) { return context.Create(nullptr, {}, 512); });
    Use<Ipc>("attach", 0, 1, 1, [=](Ipc &context, uint8_t *record) { return context.Attach(record, {}, 0, bytes); });
    Show(Ipc::RegionNames[0], ascgen::on_ipc::Status{});

    const auto serve = [](const char *label, int32_t device) {
        Use<Ipc>(label, device, 50, 50, [](Ipc &context, uint8_t *) { return context.Create(nullptr); });
    };
    std::thread other(serve, "thread 1", 1);
    serve("thread 0", 0);
    other.join();
    return aclFinalize();
}
