"""One rank's L2 cache. It is asked in the order of estimated time, not in the interpreter's."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ascgen.sim.memory.memory import Memory, zeroed

# The vendor's data_copy example counts one miss for each 128 bytes that it loads.
LINE = 128

Array = np.ndarray[Any, Any]
Starts = int | Array  # of one row, or of several


class Lines:
    """For each line of a tensor: the cache's `filled` when it came in. It is dirty if both agree."""

    __slots__ = "loaded", "written"

    def __init__(self, size: int) -> None:
        count = size // LINE + 1
        self.loaded = np.frombuffer(zeroed(4 * count), np.uint32)
        self.written = np.frombuffer(zeroed(4 * count), np.uint32)


def _covered(starts: Starts, size: int) -> slice | Array:
    if isinstance(starts, int):
        return slice(starts // LINE, (starts + size - 1) // LINE + 1)
    firsts, lasts = starts[:, None] // LINE, (starts[:, None] + size - 1) // LINE
    lines = firsts + np.arange(size // LINE + 2)
    lines = lines[lines <= lasts]
    return lines if (lines[1:] > lines[:-1]).all() else np.unique(lines)


class Outcome(NamedTuple):
    """In bytes, of whole lines."""

    covered: int
    fetched: int  # from HBM
    written_back: int  # to make room


class L2:
    """First in, first out: a line stays until `capacity` other lines have come in.

    A write only makes lines dirty. The access that evicts them pays for their way to HBM.
    """

    def __init__(self, size: float) -> None:
        self._capacity = int(size // LINE)
        self._filled = 0  # lines so far
        self._dirty = deque[tuple[int, int]]()  # at what `_filled`, and how many lines
        self._tensors: dict[Memory, Lines] = {}

    def lines(self, memory: Memory) -> Lines:
        if memory not in self._tensors:
            self._tensors[memory] = Lines(len(memory.data))
        return self._tensors[memory]

    def access(self, lines: Lines, starts: Starts, size: int, writes: bool) -> Outcome:
        """For rows of `size` bytes."""
        covered = _covered(starts, size)
        stamps = lines.loaded[covered]
        absent = stamps <= max(self._filled - self._capacity, 0)
        if missed := int(np.count_nonzero(absent)):
            self._filled += missed
            stamps[absent] = self._filled
            lines.loaded[covered] = stamps
        if writes and (clean := np.count_nonzero(lines.written[covered] != stamps)):
            lines.written[covered] = stamps
            self._dirty.append((self._filled, int(clean)))
        evicted = 0
        while self._dirty and self._dirty[0][0] <= self._filled - self._capacity:
            evicted += self._dirty.popleft()[1]
        return Outcome(
            len(stamps) * LINE, 0 if writes else missed * LINE, evicted * LINE
        )
