"""Follows one core through a kernel, for all sizes: its values, its accesses and their order."""
