# The CPU build: the subset of Ascend C, ACL, the runtime and SHMEM that ascgen emits, for Linux and C++17.
cmake_minimum_required(VERSION 3.16)
project(ascgen_cpu LANGUAGES CXX)

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ascgen_cpu STATIC ${sources})
target_include_directories(ascgen_cpu PUBLIC include)
target_compile_features(ascgen_cpu PUBLIC cxx_std_17)
target_compile_definitions(ascgen_cpu PUBLIC ASCENDC_CPU_DEBUG=1)
# A fused multiply-add would round once where the device rounds twice. Kernels carry [[bisheng::...]] attributes.
target_compile_options(ascgen_cpu PUBLIC -ffp-contract=off -Wno-attributes)
# Tensors of different types view the same bytes.
target_compile_options(ascgen_cpu PUBLIC -fno-strict-aliasing)
target_link_libraries(ascgen_cpu PUBLIC Threads::Threads)

# Every element passes through this library, so it is optimised even when the kernels are not.
target_compile_options(ascgen_cpu PRIVATE $<$<CONFIG:>:-O1>)
# One translation unit parses the standard headers once, which is most of the build time.
set_target_properties(ascgen_cpu PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
