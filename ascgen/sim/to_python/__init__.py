"""Compiles a module to Python functions, which call the units of a core."""
