"""Runs compiled kernels: their cases and launches, on any target."""
