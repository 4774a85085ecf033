// A SHMEM library that has UDMA. It prints its calls, and fails the one that TEST_SHMEM_FAIL names.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

enum {
    ACLSHMEM_SUCCESS,
    ACLSHMEM_STATUS_NOT_INITIALIZED = 0,
    ACLSHMEM_DATA_OP_UDMA = 8,
    ACLSHMEMX_INIT_WITH_UNIQUEID = 8
};

struct aclshmemx_uniqueid_t {
    char text[136];
};

struct aclshmemx_init_attr_t {
    aclshmemx_uniqueid_t *id;
    struct {
        int data_op_engine_type;
    } option_attr;
};

int Outcome(const char *call, bool valid = true)
{
    const char *failing = std::getenv("TEST_SHMEM_FAIL");
    std::fprintf(stderr, "shmem: %s\n", call);
    return !valid ? -1 : failing != nullptr && std::strcmp(failing, call) == 0 ? -4 : 0;
}

int aclshmemx_init_status()
{
    return Outcome(__func__);
}

int aclshmemx_get_uniqueid(aclshmemx_uniqueid_t *id)
{
    std::strcpy(id->text, "made by rank 0");
    return Outcome(__func__);
}

int aclshmemx_set_attr_uniqueid_args(int, int, int64_t heap, aclshmemx_uniqueid_t *id,
    aclshmemx_init_attr_t *attributes)
{
    attributes->id = id;
    return Outcome(__func__, heap == 1 << 20);
}

int aclshmemx_init_attr(int mode, aclshmemx_init_attr_t *attributes)
{
    const bool udma = attributes->option_attr.data_op_engine_type == ACLSHMEM_DATA_OP_UDMA;
    const bool shared = std::strcmp(attributes->id->text, "made by rank 0") == 0;
    return Outcome(__func__, mode == ACLSHMEMX_INIT_WITH_UNIQUEID && udma && shared);
}

int aclshmemx_get_udma_info(void **info, size_t *)
{
    *info = reinterpret_cast<void *>(0x1234);
    return Outcome(__func__);
}

int aclshmem_finalize()
{
    return Outcome(__func__);
}

} // namespace
