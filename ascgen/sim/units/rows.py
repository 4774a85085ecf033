"""One row of an operand, in its memory."""

from __future__ import annotations

import numpy as np

from ascgen.ir.types import DType
from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import Memory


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
