"""Large rows of a window, kept by reference.

A token is often sent to several ranks. Its bytes are then kept once, and the windows' pages stay
untouched. That lasts while a window is used as an array of whole rows. Any other use spills them.
"""

from __future__ import annotations

LARGE = 1 << 12  # bytes of a row; a smaller one shares its page with others


class KeptRows:
    """Its rows stand for those bytes of `data`."""

    __slots__ = ("_data", "_size", "rows")

    def __init__(self, data: memoryview) -> None:
        self._data, self._size = data, 0
        self.rows: dict[int, bytes] = {}  # by their first bytes

    def is_row(self, start: int, stop: int) -> bool:
        """The first access sets the size. So two rows are the same or lie apart."""
        self._size = self._size or max(stop - start, LARGE)
        return stop - start == self._size and not start % self._size

    def spill(self) -> None:
        for start, row in self.rows.items():
            self._data[start : start + self._size] = row
