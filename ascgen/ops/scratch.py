"""The bytes at the top of UB that operations use inside.

From the top down: the slots that asc.store sends its values from, then room for reductions and
scalar divisors.
"""

from __future__ import annotations

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB

STORE_SLOTS = 16
STORE_SCRATCH = UB.alignment * STORE_SLOTS


def vector_scratch(arch: Arch) -> int:
    """One block for the result, and ReduceMax's two f32 for each 256 bytes of source."""
    return STORE_SCRATCH + UB.alignment + arch.core.memories[UB] // 256 * 8
