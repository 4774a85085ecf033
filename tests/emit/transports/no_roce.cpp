// With TEST_NO_ROCE, a program starts SHMEM as a user might who forgets that engine.
#include <cstdlib>

#include "shmem.h"

extern "C" int __real_aclshmemx_init_attr(aclshmemx_bootstrap_t flags, aclshmemx_init_attr_t *attributes);

extern "C" int __wrap_aclshmemx_init_attr(aclshmemx_bootstrap_t flags, aclshmemx_init_attr_t *attributes)
{
    if (std::getenv("TEST_NO_ROCE") != nullptr) {
        attributes->option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_MTE;
    }
    return __real_aclshmemx_init_attr(flags, attributes);
}
