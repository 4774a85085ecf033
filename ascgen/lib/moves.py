"""Copies from GM to GM, for which the hardware has no instruction."""

from __future__ import annotations

from typing import Any, Literal

import ascgen as asc

MOVE_BYTES = 16 * 1024  # a DMA reaches its full rate from this size on
MOVE_SLOTS = 2


@asc.func
def move(dst: Any, src: Any, atomic: Literal["add"] | None = None) -> None:
    """Copies src to dst through UB, loading one tile while the one before it is stored.

    Both are views of GM without gaps, of one dtype and size. All pipes are drained on return.
    """
    target, source = dst.reshape(-1), src.reshape(-1)
    # The larger size, so that a mismatch either way is reported.
    count = max(len(target), len(source))
    tile = MOVE_BYTES // dst.dtype.itemsize
    staged = asc.buffer(dst.dtype, MOVE_SLOTS, tile)
    stored = asc.event(asc.MTE3, asc.MTE2, slots=MOVE_SLOTS)
    for each in range(MOVE_SLOTS):
        stored[each].set()

    slot = 0
    for start in range(0, count, tile):
        size = min(tile, count - start)
        stored[slot].wait()
        asc.copy(staged[slot, :size], source[start : start + size])
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(target[start : start + size], staged[slot, :size], atomic=atomic)
        stored[slot].set()
        slot = (slot + 1) % MOVE_SLOTS

    for each in range(MOVE_SLOTS):
        stored[each].wait()
    asc.barrier()
