"""The names of the DSL, and the lowering of Python functions to IR."""
