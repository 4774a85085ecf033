// The subset of SHMEM that ascgen emits, for the CPU. Ranks are processes of one user on one machine.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "acl/acl.h"
#include "ascgen_cpu/call_site.h"

#define ACLSHMEM_MAX_IP_PORT_LEN 64
#define ACLSHMEM_MAX_LOCAL_SIZE (40UL * 1024 * 1024 * 1024)

constexpr int DEFAULT_TIMEOUT = 120;
constexpr uint16_t ACLSHMEM_UNIQUE_ID_INNER_LEN = 124;

enum aclshmem_error_code_t : int {
    ACLSHMEM_SUCCESS = 0,
    ACLSHMEM_INVALID_PARAM = -1,
    ACLSHMEM_INVALID_VALUE = -2,
    ACLSHMEM_INNER_ERROR = -4,
    ACLSHMEM_NOT_INITED = -5,
    ACLSHMEM_NOT_SUPPORTED = -100,
};

enum aclshmemx_bootstrap_t : unsigned int {
    ACLSHMEMX_INIT_WITH_DEFAULT = 1,
    ACLSHMEMX_INIT_WITH_MPI = 2,
    ACLSHMEMX_INIT_WITH_UNIQUEID = 8,
};

enum aclshmemx_init_status_t {
    ACLSHMEM_STATUS_NOT_INITIALIZED,
    ACLSHMEM_STATUS_SHM_CREATED,
    ACLSHMEM_STATUS_IS_INITIALIZED,
};

enum data_op_engine_type_t {
    ACLSHMEM_DATA_OP_MTE = 1,
    ACLSHMEM_DATA_OP_SDMA = 2,
    ACLSHMEM_DATA_OP_ROCE = 4,
    ACLSHMEM_DATA_OP_UDMA = 8,
};

struct aclshmem_init_optional_attr_t {
    int version;
    data_op_engine_type_t data_op_engine_type;
    uint32_t shm_init_timeout; // seconds to wait for the other ranks; ASCGEN_CPU_INIT_TIMEOUT overrides it
    uint32_t shm_create_timeout;
    uint32_t control_operation_timeout;
    int32_t sockFd;
};

struct aclshmemx_init_attr_t {
    int my_pe;
    int n_pes;
    char ip_port[ACLSHMEM_MAX_IP_PORT_LEN] = {};
    uint64_t local_mem_size;
    aclshmem_init_optional_attr_t option_attr = {(1 << 16) + sizeof(aclshmem_init_optional_attr_t),
        ACLSHMEM_DATA_OP_MTE, DEFAULT_TIMEOUT, DEFAULT_TIMEOUT, DEFAULT_TIMEOUT, 0};
    void *comm_args = nullptr;
    uint64_t instance_id = 0;
};

struct aclshmemx_uniqueid_t {
    int32_t version;
    int my_pe;
    int n_pes;
    char internal[ACLSHMEM_UNIQUE_ID_INNER_LEN];
};

extern "C" {

// Host. Ranks that name the same port in ip_port meet; no TCP port is opened.
int aclshmemx_init_attr(aclshmemx_bootstrap_t bootstrap_flags, aclshmemx_init_attr_t *attributes);
int aclshmemx_init_status();
int aclshmem_finalize();

// These end with a barrier that maps no peer. As in SHMEM 1.0.0 to 1.5.1, calloc zeroes only `size` bytes, whatever
// `nmemb` is, and free has no barrier.
void *aclshmem_malloc(size_t size);
void *aclshmem_calloc(size_t nmemb, size_t size);
void *aclshmem_align(size_t alignment, size_t size);
void aclshmem_free(void *ptr);

// SHMEM's barrier reads every peer's heap, so it is refused across servers.
void aclshmem_barrier_all();

// From another server these read by RoCE. Without that engine they do nothing, and do not say so.
void aclshmem_getmem(void *dst, void *src, size_t elem_size, int32_t pe);
void aclshmemx_getmem_on_stream(void *dst, void *src, size_t elem_size, int32_t pe, aclrtStream stream);
uint64_t util_get_ffts_config();

// Host and device. Where the host gets null or -1, a kernel is refused.
int aclshmem_my_pe();
int aclshmem_n_pes();

// For a rank on another server the host gets an address too, and any access to it faults.
void *aclshmem_ptr(void *ptr, int pe);

// Device.
void util_set_ffts_config(uint64_t config);

} // extern "C"

namespace AscendC {
template <typename T> class GlobalTensor;
template <typename T> class LocalTensor;
} // namespace AscendC

namespace ascgen_cpu {
void RocePut(void *dst, const void *src, const void *buf, uint64_t bytes, int pe, uint32_t syncId);
void RoceQuiet(int pe, const void *buf, uint32_t syncId);
} // namespace ascgen_cpu

// Device. `dst` is this rank's address of the place on `pe`, and `elem_size` counts elements. `buf` is 128 bytes of UB.
template <typename T>
void aclshmemx_roce_put_nbi(T *dst, T *src, T *buf, uint32_t elem_size, int pe, uint32_t sync_id, ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    ascgen_cpu::RocePut(dst, src, buf, uint64_t{elem_size} * sizeof(T), pe, sync_id);
}

template <typename T>
void aclshmemx_roce_put_nbi(AscendC::GlobalTensor<T> dst, AscendC::GlobalTensor<T> src, AscendC::LocalTensor<T> buf,
    uint32_t elem_size, int pe, uint32_t sync_id, ASCGEN_SITE)
{
    T *scratch = reinterpret_cast<T *>(buf.GetPhyAddr());
    aclshmemx_roce_put_nbi(dst.GetPhyAddr(0), src.GetPhyAddr(0), scratch, elem_size, pe, sync_id, site);
}

template <typename T> void aclshmemx_roce_quiet(uint32_t pe, T *buf, uint32_t sync_id, ASCGEN_SITE)
{
    ascgen_cpu::BeginCall(site);
    ascgen_cpu::RoceQuiet(static_cast<int>(pe), buf, sync_id);
}
