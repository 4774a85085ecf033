"""Kernels that exist only to be timed."""
