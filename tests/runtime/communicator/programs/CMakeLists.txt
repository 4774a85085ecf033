# The programs of the communicator's tests. CXXFLAGS brings the sanitizers.
cmake_minimum_required(VERSION 3.16)
project(communicator_tests LANGUAGES CXX)

find_package(Threads REQUIRED)
include("${ASCGEN_CPU_EXPORT}")
include("${ASCGEN_SUPPORT_EXPORT}")

add_library(shared OBJECT rank.cpp machine.cpp)
target_link_libraries(shared PUBLIC ascgen_comm)
target_link_options(shared INTERFACE LINKER:--wrap=send,--wrap=recv,--wrap=fopen,--wrap=rtGetSocVersion)

add_executable(runner)
target_link_libraries(runner PRIVATE shared)

# The library's own udma.cpp is built without SHMEM. This one comes first, and so takes its place.
add_executable(with_udma comm/udma.cpp)
target_compile_definitions(with_udma PRIVATE ASCGEN_COMM_WITH_UDMA)
target_include_directories(with_udma BEFORE PRIVATE udma)
target_link_options(with_udma PRIVATE LINKER:--allow-multiple-definition)
target_link_libraries(with_udma PRIVATE shared)

add_executable(runtime runtime.cpp)
target_link_libraries(runtime PRIVATE ascgen_cpu)
