# The program that test_cube_cores.py runs.
cmake_minimum_required(VERSION 3.16)
project(cube_program LANGUAGES CXX)

if(NOT TARGET ascgen_cpu)
    add_subdirectory(../../../../ascgen/runtime/cpu ascgen_cpu)
endif()
add_executable(cube cube.cpp)
target_link_libraries(cube PRIVATE ascgen_cpu)
