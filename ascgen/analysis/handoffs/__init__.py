"""Proves that each slot of a hand-off has as many waits as sets, for all sizes.

`walker` counts them on each of the three cores, `sums` adds the counts up over a loop, and `balance`
gives the totals to the solver.
"""
