"""Proves that a kernel stays in bounds for all sizes, and finds the inputs that reach a line.

`walker` runs the kernel on symbols, with `evaluator` and `values`, and gives its `paths`.
`proofs` and `witnesses` put questions about them to the `solver`.
"""
