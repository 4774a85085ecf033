# The program that test_instructions.py runs.
cmake_minimum_required(VERSION 3.16)
project(one_instruction LANGUAGES CXX)

if(NOT TARGET ascgen_cpu)
    add_subdirectory(../../../../ascgen/runtime/cpu ascgen_cpu)
endif()

add_executable(instructions instructions.cpp)
target_link_libraries(instructions PRIVATE ascgen_cpu)
