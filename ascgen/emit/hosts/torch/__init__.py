"""Kernels as a Python package of PyTorch operators."""
