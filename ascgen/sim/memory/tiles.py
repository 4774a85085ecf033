"""What the tiles of a cube core hold.

No statement sees a tile's bytes, so it is kept as a matrix of its logical shape, and not as
fractals. A write replaces the whole matrix, which is never modified, so tiles may share one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.undefined import Origin
from ascgen.sim.site import Site


class Matrix(NamedTuple):
    """An operand of a cube core's operation. Its rows start `pitch` bytes apart, from `at` on."""

    memory: Memory
    at: int
    rows: int
    columns: int
    pitch: int


class Values(NamedTuple):
    """`unknown` is None if all are defined. Else it has 0 for those that are, or a number of `Origins`."""

    array: Array
    unknown: Array | None = None

    def part(self, row: int, column: int, rows: int, columns: int) -> Values:
        at = slice(row, row + rows), slice(column, column + columns)
        if self.unknown is None or not self.unknown[at].any():
            return Values(self.array[at])
        return Values(self.array[at], self.unknown[at])

    def transposed(self) -> Values:
        return Values(self.array.T, None if self.unknown is None else self.unknown.T)

    def padded(self, rows: int, columns: int, origin: int) -> Values:
        """With at least that shape. The new elements are undefined."""
        height, width = self.array.shape
        more = (0, max(rows - height, 0)), (0, max(columns - width, 0))
        unknown = self.unknown
        if unknown is None:
            unknown = np.zeros((height, width), np.int32)
        unknown = np.pad(unknown, more, constant_values=origin)
        return Values(np.pad(self.array, more), unknown)

    def unknown_along(self, axis: int) -> Array | None:
        """For a result that depends on all elements along `axis`."""
        return None if self.unknown is None else self.unknown.max(axis, keepdims=True)


def computed(array: Array, *unknown: Array | None) -> Values:
    """A result, which is undefined where any of `unknown` is, once that is broadcast."""
    merged = None
    for each in unknown:
        if each is not None:
            each = np.broadcast_to(each, array.shape)
            merged = each if merged is None else np.maximum(merged, each)
    return Values(array, merged)


class Contents(NamedTuple):
    """What the last write has left in a tile."""

    values: Values
    site: Site


class Origins:
    """Numbers the origins of one core's undefined elements, from 1."""

    def __init__(self) -> None:
        self._numbers: dict[Origin, int] = {}
        self._origins: list[Origin] = []

    def number(self, origin: Origin) -> int:
        if origin not in self._numbers:
            self._origins.append(origin)
            self._numbers[origin] = len(self._origins)
        return self._numbers[origin]

    def __getitem__(self, number: int) -> Origin:
        return self._origins[number - 1]
