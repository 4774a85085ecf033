"""IR to Ascend C, host code and CMake, through the templates."""
