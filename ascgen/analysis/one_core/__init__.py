"""Follows one core through a kernel, on every path and for all sizes.

`walker` runs the control flow, `evaluator` gives values and regions, and `hazards` applies
the simple statements. They share a `Context`, which also collects the findings.
Its `Tables` hold what is worked out only once, and its `Budget` ends a walk that takes too long.
"""
