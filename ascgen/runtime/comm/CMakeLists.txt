# The communicator, which is the same for all kernels. For the NPU, the parent sets `cann` and `includes`.
file(GLOB sources "${CMAKE_CURRENT_SOURCE_DIR}/*.cpp")
add_library(ascgen_comm STATIC ${sources})
set_target_properties(ascgen_comm PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_features(ascgen_comm PUBLIC cxx_std_17)

# Only the public headers have a prefix, so the others must not hide a project's own errors.h or device.h.
foreach(header ascgen_comm.h ascgen_comm_args.h ascgen_tilexr.h)
    configure_file(${header} include/${header} COPYONLY)
endforeach()
target_include_directories(ascgen_comm PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/include")

if(TARGET ascgen_cpu)
    target_link_libraries(ascgen_comm PUBLIC ascgen_cpu)
    return()
endif()

target_include_directories(ascgen_comm SYSTEM PRIVATE ${includes})
target_link_directories(ascgen_comm PUBLIC "${cann}/lib64")
target_link_libraries(ascgen_comm PUBLIC runtime ascendcl pthread)
# CANN 9 deprecates the rt calls for IPC. They are the ones that TileXR uses, and that CANN 8 has too.
target_compile_options(ascgen_comm PRIVATE -Wno-deprecated-declarations)

# Only some releases of SHMEM offer UDMA.
set(shmem "$ENV{SHMEM_HOME_PATH}/shmem")
if(SHMEM_HOME_PATH)
    set(shmem "${SHMEM_HOME_PATH}/shmem")
endif()
if(EXISTS "${shmem}/include/shmem.h")
    include(CheckCXXSourceCompiles)
    set(CMAKE_REQUIRED_INCLUDES "${shmem}/include" ${includes})
    set(CMAKE_REQUIRED_FLAGS -w) # under a project's -Werror, a warning in the header would read as a no
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_CXX_STANDARD 17)
    check_cxx_source_compiles("#include <shmem.h>
        int Ask(void **info, size_t *bytes) { return aclshmemx_get_udma_info(info, bytes); }" ASCGEN_COMM_WITH_UDMA)
endif()
if(ASCGEN_COMM_WITH_UDMA)
    target_compile_definitions(ascgen_comm PRIVATE ASCGEN_COMM_WITH_UDMA)
    target_include_directories(ascgen_comm SYSTEM BEFORE PRIVATE "${shmem}/include")
    target_link_directories(ascgen_comm PUBLIC "${shmem}/lib")
    target_link_libraries(ascgen_comm PUBLIC shmem)
endif()
