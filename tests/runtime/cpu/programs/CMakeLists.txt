# The programs that test_cpu_runtime.py runs. They and the library are built with warnings as errors and sanitizers.
cmake_minimum_required(VERSION 3.16)
project(cpu_runtime_tests LANGUAGES CXX)

add_compile_options(-Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined)
if(NOT TARGET ascgen_cpu)
    add_subdirectory(../../../../ascgen/runtime/cpu ascgen_cpu)
endif()

foreach(program numbers one_rank ranks)
    add_executable(${program} ${program}.cpp)
    target_link_libraries(${program} PRIVATE ascgen_cpu)
endforeach()
