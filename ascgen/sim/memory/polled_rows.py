"""One run of a polling load, as the writes that come after it meet it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ascgen.ir.types import DType
from ascgen.sim.memory.flag_history import Span, Write
from ascgen.sim.ordering.access import Access
from ascgen.sim.ordering.readings import Reading
from ascgen.sim.tensor import Tensor

_SHOWN = 8  # elements


@dataclass(eq=False, slots=True)
class PolledRows:
    access: Access  # which its pipe completes
    issue: Access  # which S has completed at once
    starts: Sequence[int]  # of its rows, ascending
    size: int  # of a row
    dtype: DType
    data: bytes = b""  # what it saw
    # The writes that have changed its source since, and are not ordered after it.
    later: list[Write] = field(default_factory=list)
    reading: Reading | None = None

    @property
    def memory(self) -> Tensor:
        return self.access.memory

    @property
    def hull(self) -> Span:
        return self.starts[0], self.starts[-1] + self.size

    def overlap(self, start: int, stop: int) -> Span | None:
        """The first of its bytes that are among these."""
        index = bisect_right(self.starts, start - self.size)
        if index == len(self.starts) or (row := self.starts[index]) >= stop:
            return None
        return max(row, start), min(row + self.size, stop)

    def offer(self, write: Write) -> None:
        self.later.append(write)
        if reading := self.reading:  # for a load, the writes stand for the values
            reading.may_see(reading.read.value + len(self.later))
            first = bisect_right(self.starts, write.start - self.size)
            for row in range(first, bisect_left(self.starts, write.stop)):
                at = self.starts[row]
                span = max(at, write.start), min(at + self.size, write.stop)
                shift = row * self.size - at
                reading.arrived += write.part_starts(span, self.dtype.itemsize, shift)

    def is_outdated(self) -> bool:
        data = self.memory.data
        return self.data != b"".join(data[at : at + self.size] for at in self.starts)

    def __str__(self) -> str:
        name = self.memory.describe(*self.hull, element=True)
        if self.memory.rank != self.access.agent.rank:
            name += f" of rank {self.memory.rank}"
        values = np.frombuffer(self.data, self.dtype.numpy)
        shown = [str(each) for each in values[:_SHOWN]]
        more = ["..."] if len(values) > _SHOWN else []
        return f"{name} (which holds {', '.join(shown + more)})"
