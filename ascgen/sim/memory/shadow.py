"""The last accesses to each interval of a memory, and which of them a new access races with."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ascgen.sim.ordering.access import ADD, READ, WRITE, Access
from ascgen.sim.ordering.clocks import SCALAR, Clocks


class Conflict(NamedTuple):
    """An earlier access, and the bytes that a later one touches too."""

    access: Access
    start: int
    stop: int


@dataclass(eq=False, slots=True)
class Cell:
    """The last write of an interval, and what came after it.

    A clock that covers an access covers the earlier ones of that component too, so one read and
    one atomic add for each component are enough.
    """

    write: Access | None = None
    reads: dict[int, Access] | None = None
    adds: dict[int, Access] | None = None

    def copy(self) -> Cell:
        reads, adds = self.reads, self.adds
        return Cell(self.write, reads and reads.copy(), adds and adds.copy())


class Shadow:
    __slots__ = ("starts", "cells")

    def __init__(self) -> None:
        self.starts = [0]
        self.cells = [Cell()]

    def _cut(self, at: int, low: int) -> int:
        """The index of the cell that starts `at`, which is split off if need be."""
        index = bisect_right(self.starts, at, low)
        if self.starts[index - 1] == at:
            return index - 1
        self.starts.insert(index, at)
        self.cells.insert(index, self.cells[index - 1].copy())
        return index

    def _clipped(self, index: int, start: int, stop: int) -> tuple[int, int]:
        """The part of these bytes that lies in cell `index`."""
        starts = self.starts
        end = starts[index + 1] if index + 1 < len(starts) else stop
        return max(starts[index], start), min(end, stop)

    def writers(self, start: int, stop: int) -> Iterator[tuple[Access, int, int]]:
        """The writes and adds that these bytes hold, each with its part of them."""
        for index in range(bisect_right(self.starts, start) - 1, len(self.starts)):
            if self.starts[index] >= stop:
                return
            cell = self.cells[index]
            if cell.write or cell.adds:
                low, high = self._clipped(index, start, stop)
                if cell.write:
                    yield cell.write, low, high
                for add in cell.adds.values() if cell.adds else ():
                    yield add, low, high

    def holds(self, write: Access, start: int, stop: int) -> bool:
        """Whether any of these bytes still has `write` among its writers."""
        return any(each is write for each, _, _ in self.writers(start, stop))

    def cells_in(self, start: int, stop: int) -> int:
        return bisect_right(self.starts, stop) - bisect_right(self.starts, start) + 1

    def is_settled(self, start: int, stop: int, core: Clocks) -> bool:
        """For a local memory, which nothing adds to: whether S has waited for these bytes' write.

        It is False, to be quick, for bytes of several cells.
        """
        after = bisect_right(self.starts, start)
        if after < len(self.starts) and self.starts[after] < stop:
            return False
        write = self.cells[after - 1].write
        return not write or write.tick <= core.own[SCALAR][write.component - core.base]

    def record(self, spans: Sequence[tuple[int, int, Access]]) -> None:
        """Records reads or writes without a check. They ascend, and do not overlap."""
        lows, highs, accesses = zip(*spans, strict=True)
        first = self._cut(lows[0], 0)
        last = self._cut(highs[-1], first)
        edges, old = self.starts[first : last + 1], self.cells[first:last]
        starts, cells = [], []
        index = span = 0
        for at in sorted({*edges, *lows, *highs})[:-1]:
            if edges[index + 1] <= at:
                index += 1
            if highs[span] <= at:
                span += 1
            access, cell = accesses[span], old[index]
            if at < lows[span]:
                cells.append(cell.copy())
            elif access.kind is READ:
                reads = {**(cell.reads or {}), access.component: access}
                cells.append(Cell(cell.write, reads, cell.adds and cell.adds.copy()))
            elif at == lows[span]:
                cells.append(Cell(access))
            else:
                continue
            starts.append(at)
        self.starts[first:last], self.cells[first:last] = starts, cells

    def check(
        self,
        access: Access,
        start: int,
        stop: int,
        own: Sequence[int],
        others: Any,
        record: bool,
    ) -> list[Conflict]:
        """What `access` to these bytes races with. If `record`, later ones meet it too.

        `own` is the clock of its agent's components, and `others` that of the rest.
        """
        starts, cells, agent, kind = self.starts, self.cells, access.agent, access.kind
        first = bisect_right(starts, start) - 1
        if record:
            if starts[first] != start:
                first = self._cut(start, first)
            last = first + 1
            if last == len(starts) or starts[last] != stop:
                last = self._cut(stop, first)
        else:
            last = bisect_right(starts, stop - 1, first)
        conflicts = []
        index = first - 1
        while (index := index + 1) < last:  # most often once, which a range would slow
            cell = cells[index]
            rivals: tuple[Access, ...] = (cell.write,) if cell.write else ()
            if cell.reads and kind is not READ:
                rivals = *rivals, *cell.reads.values()
            if cell.adds and kind is not ADD:
                rivals = *rivals, *cell.adds.values()
            for rival in rivals:
                if rival.agent is agent:
                    known = own[rival.component - agent.base]
                else:
                    known = others[rival.component]
                if rival.tick > known:
                    low, high = self._clipped(index, start, stop)
                    conflicts.append(Conflict(rival, low, high))
            if record and kind is READ:
                cell.reads = cell.reads or {}
                cell.reads[access.component] = access
            elif record and kind is ADD:
                cell.adds = cell.adds or {}
                cell.adds[access.component] = access
        if record and kind is WRITE:
            cell.write, cell.reads, cell.adds = access, None, None
            if last > first + 1:
                del cells[first : last - 1], starts[first + 1 : last]
        return conflicts
