// What the test programs share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "acl/acl.h"
#include "kernel_operator.h"
#include "shmem.h"
#include "tikicpulib.h"

using namespace AscendC;

#define EXPECT(condition)                                                                                              \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);                              \
            std::_Exit(1);                                                                                             \
        }                                                                                                              \
    } while (false)

// The first argument. Kernels branch on it, so that one program holds many scenarios.
inline const char *scenario = "";

inline bool Is(const char *name)
{
    return std::strcmp(scenario, name) == 0;
}

inline void Start(char **argv)
{
    scenario = argv[1];
    EXPECT(aclInit(nullptr) == ACL_SUCCESS && aclrtSetDevice(0) == ACL_SUCCESS);
}

inline uint8_t *DeviceBytes(size_t bytes, const void *contents = nullptr)
{
    void *address = nullptr;
    EXPECT(aclrtMalloc(&address, bytes, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS);
    EXPECT(!contents || aclrtMemcpy(address, bytes, contents, bytes, ACL_MEMCPY_HOST_TO_DEVICE) == ACL_SUCCESS);
    return static_cast<uint8_t *>(address);
}

template <typename T> T HostValue(const void *address, size_t index = 0)
{
    T value;
    const T *element = static_cast<const T *>(address) + index;
    EXPECT(aclrtMemcpy(&value, sizeof(T), element, sizeof(T), ACL_MEMCPY_DEVICE_TO_HOST) == ACL_SUCCESS);
    return value;
}

template <typename T> GlobalTensor<T> Global(void *address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(static_cast<__gm__ T *>(address));
    return tensor;
}

template <HardEvent event> void Sync(int32_t id = 0)
{
    SetFlag<event>(id);
    WaitFlag<event>(id);
}

inline void Flush(void *address)
{
    DataCacheCleanAndInvalid<uint8_t, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>(Global<uint8_t>(address));
}

inline void Signal(void *flag, int64_t value)
{
    *static_cast<volatile __gm__ int64_t *>(flag) = value;
    Flush(flag);
}

inline int64_t Poll(void *flag)
{
    Flush(flag);
    return *static_cast<volatile __gm__ int64_t *>(flag);
}

inline void WaitUntil(void *flag, int64_t least)
{
    while (Poll(flag) < least) {
    }
}

// All of UB, as three tensors of 64 KiB.
struct Ub {
    static constexpr uint32_t THIRD = 64 * 1024;

    Ub() { pipe.InitBuffer(buffer, 3 * THIRD); }

    template <typename T> LocalTensor<T> Third(uint32_t index)
    {
        return buffer.GetWithOffset<T>(THIRD / sizeof(T), index * THIRD);
    }

    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
};
