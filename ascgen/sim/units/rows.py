"""The rows that an operation works on, as they are at run time."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ascgen.ir.types import DType
from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import Memory


@dataclass(slots=True)
class RowLayout:
    """The values of an op's `Rows`. Each axis is a count, and each view's stride in bytes."""

    length: int
    lengths: Sequence[int]
    axes: Sequence[tuple[int, Sequence[int]]]

    def count(self) -> int:
        return math.prod(count for count, _ in self.axes) if self.axes else 1

    def starts(self, first: Sequence[int]) -> list[Sequence[int]]:
        """Where each view starts, for each row."""
        rows = [first]
        for count, strides in self.axes:
            rows = [
                [start + i * step for start, step in zip(row, strides, strict=True)]
                for row in rows
                for i in range(count)
            ]
        return rows


@functools.lru_cache(1024)
def one_row(*lengths: int) -> RowLayout:
    """From the op's length, and then each view's. It is shared, which is quicker than a new one."""
    return RowLayout(lengths[0], lengths[1:], ())


class Row:
    """One view's part in one instruction."""

    __slots__ = "memory", "start", "stop", "length", "dtype"

    def __init__(self, memory: Memory, start: int, length: int, dtype: DType) -> None:
        self.memory, self.length, self.dtype = memory, length, dtype
        self.start, self.stop = start, start + length * dtype.itemsize

    def values(self) -> Array:
        data = self.memory.data
        return np.frombuffer(data, self.dtype.numpy, self.length, self.start)

    def elements(self, start: int, stop: int) -> tuple[int, int]:
        """The range of elements that these bytes touch."""
        size = self.dtype.itemsize
        return (start - self.start) // size, -((self.start - stop) // size)

    def bytes(self, first: int, last: int) -> tuple[int, int]:
        size = self.dtype.itemsize
        return self.start + first * size, self.start + last * size
