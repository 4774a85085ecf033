"""The bytes at the top of UB that operations use inside.

From the top down: the slots that asc.store sends its values from, then room for reductions and
scalar divisors. An operation that needs more, such as a sort, reaches further down.
"""

from __future__ import annotations

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB

STORE_SLOTS = 16
STORE_SCRATCH = UB.alignment * STORE_SLOTS
# The routines cut `Work` into halves of whole repeats, and gain nothing from a larger one.
_MOST_WORK = 6 * 1024


def work_bytes(arch: Arch) -> int:
    """The size of the routines' `Work`."""
    return min(arch.core.memories[UB] // 32, _MOST_WORK)


def vector_scratch(arch: Arch) -> int:
    """`Work`, and one block for a result."""
    return STORE_SCRATCH + UB.alignment + work_bytes(arch)
