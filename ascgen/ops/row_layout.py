"""The rows that an operation works on, as they are at run time."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(slots=True)
class RowLayout:
    """The values of an op's `Rows`. Each axis is a count, and each view's stride in bytes.

    `first` is the byte at which each view starts. `placed` sets it; an observer gets it only if a view is a column.
    """

    length: int
    lengths: Sequence[int]
    axes: Sequence[tuple[int, Sequence[int]]]
    first: Sequence[int] = ()

    def count(self) -> int:
        return math.prod(count for count, _ in self.axes) if self.axes else 1

    def tiles(self) -> list[RowLayout]:
        """What each call of a strided form takes: the innermost axis, for each place on the others."""
        if len(self.axes) < 2:
            return [self]
        outer = RowLayout(self.length, self.lengths, self.axes[:-1])
        return [
            RowLayout(self.length, self.lengths, self.axes[-1:], first)
            for first in outer.starts(self.first)
        ]

    def placed(self, *first: int) -> RowLayout:
        return RowLayout(self.length, self.lengths, self.axes, first)

    def starts(self, first: Sequence[int]) -> list[Sequence[int]]:
        """Where each view starts, for each row."""
        rows = [first]
        for count, strides in self.axes:
            rows = [
                [start + i * step for start, step in zip(row, strides, strict=False)]
                for row in rows
                for i in range(count)
            ]
        return rows


@functools.lru_cache(1024)
def one_row(*lengths: int) -> RowLayout:
    """From the op's length, and then each view's. It is shared, which is quicker than a new one."""
    return RowLayout(lengths[0], lengths[1:], ())
