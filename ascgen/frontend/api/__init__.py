"""What a kernel file declares with while Python runs it: sizes, types, windows and kernels."""
