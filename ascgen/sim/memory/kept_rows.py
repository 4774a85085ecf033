"""Large rows of a window, kept by reference.

A token is often sent to several ranks. Its bytes are then kept once, and the windows' pages stay
untouched. That lasts while a window is used as an array of whole rows. Any other use spills them.
"""

from __future__ import annotations

from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.memory.undefined import Holes, Origin

LARGE = 1 << 12  # bytes of a row; a smaller one shares its page with others


class KeptRows:
    """Each row and its holes, by the row's first byte."""

    __slots__ = ("_size", "rows", "holes")

    def __init__(self) -> None:
        self._size = 0
        self.rows: dict[int, bytes] = {}
        self.holes: dict[int, Holes] = {}

    def is_row(self, start: int, stop: int) -> bool:
        """The first access sets the size. So two rows are the same or lie apart."""
        self._size = self._size or max(stop - start, LARGE)
        return stop - start == self._size and not start % self._size

    def spill(self, data: memoryview, undefined: Intervals[Origin]) -> None:
        for start, row in self.rows.items():
            data[start : start + self._size] = row
        for start, holes in self.holes.items():
            undefined.replace(start, start + self._size, holes)
