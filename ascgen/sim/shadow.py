"""The last accesses to each interval of a memory, and which of them a new access races with."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from ascgen.sim.clocks import LANES, Access

READ, WRITE, ADD = 0, 1, 2

# (the earlier access, its kind, the first byte that both touch, the end of those bytes)
Conflict = tuple[Access, int, int, int]


class Shadow:
    """Each cell is [reads, write, adds]: the last write, and what came after it.

    A clock that covers an access covers the earlier ones of that lane too, so one read and
    one atomic add for each lane are enough.
    """

    __slots__ = ("starts", "cells")

    def __init__(self) -> None:
        self.starts = [0]
        self.cells: list[list[Any]] = [[None, None, None]]

    def _cut(self, at: int, low: int) -> int:
        """The index of the cell that starts `at`, which is split off if need be."""
        index = bisect_right(self.starts, at, low)
        if self.starts[index - 1] == at:
            return index - 1
        reads, write, adds = self.cells[index - 1]
        self.starts.insert(index, at)
        self.cells.insert(index, [reads and reads.copy(), write, adds and adds.copy()])
        return index

    def writers(self, start: int, stop: int) -> Iterator[tuple[Access, int, int]]:
        """The writes and adds that these bytes now hold, each with its part of them."""
        starts = self.starts
        for index in range(bisect_right(starts, start) - 1, len(starts)):
            if starts[index] >= stop:
                return
            _, write, adds = self.cells[index]
            if write or adds:
                end = starts[index + 1] if index + 1 < len(starts) else stop
                low, high = max(starts[index], start), min(end, stop)
                if write:
                    yield write, low, high
                for each in adds.values() if adds else ():
                    yield each, low, high

    def cells_in(self, start: int, stop: int) -> int:
        return bisect_right(self.starts, stop) - bisect_right(self.starts, start) + 1

    def is_settled(self, start: int, stop: int, base: int, own: Sequence[int]) -> bool:
        """For UB, which one core has and nothing adds to: whether `own` covers these bytes' write.

        It is False, to be quick, for bytes of several cells.
        """
        after = bisect_right(self.starts, start)
        if after < len(self.starts) and self.starts[after] < stop:
            return False
        write = self.cells[after - 1][WRITE]
        return not write or write[1] <= own[write[0] - base]

    def record(self, spans: Sequence[tuple[int, int, Access]], kind: int) -> None:
        """Records reads or writes without a check. They ascend, and do not overlap."""
        first = self._cut(spans[0][0], 0)
        last = self._cut(spans[-1][1], first)
        edges, old = self.starts[first : last + 1], self.cells[first:last]
        cuts = sorted({*edges, *(s[0] for s in spans), *(s[1] for s in spans)})
        starts, cells = [], []
        cell = span = 0
        for at in cuts[:-1]:
            cell += edges[cell + 1] <= at
            span += spans[span][1] <= at
            start, _, access = spans[span]
            reads, write, adds = old[cell]
            if at < start:
                cells.append([reads and reads.copy(), write, adds and adds.copy()])
            elif kind == READ:
                reads = {**(reads or {}), access[0]: access}
                cells.append([reads, write, adds and adds.copy()])
            elif at == start:
                cells.append([None, access, None])
            else:
                continue
            starts.append(at)
        self.starts[first:last], self.cells[first:last] = starts, cells

    def access(
        self,
        start: int,
        stop: int,
        kind: int,
        access: Access | None,
        base: int,
        own: Sequence[int],
        others: Any,
    ) -> list[Conflict] | None:
        """Checks bytes `start` to `stop` against the clocks, and records `access` if given.

        `own` is the clock of the five lanes from `base`, and `others` that of the rest.
        """
        starts, cells = self.starts, self.cells
        first = bisect_right(starts, start) - 1
        if access is None:
            last = bisect_right(starts, stop - 1, first)
        else:
            if starts[first] != start:
                first = self._cut(start, first)
            last = first + 1
            if last == len(starts) or starts[last] != stop:
                last = self._cut(stop, first)
        conflicts: list[Conflict] | None = None
        index = first - 1
        while (index := index + 1) < last:  # most often once, which a range would slow
            reads, write, adds = cell = cells[index]
            rivals: tuple[Access, ...] = (write,) if write else ()
            if reads and kind != READ:
                rivals = *rivals, *reads.values()
            if adds and kind != ADD:
                rivals = *rivals, *adds.values()
            for rival in rivals:
                lane = rival[0] - base
                if rival[1] > (own[lane] if 0 <= lane < LANES else others[rival[0]]):
                    was_read = reads and reads.get(rival[0]) is rival
                    was = WRITE if rival is write else READ if was_read else ADD
                    end = starts[index + 1] if index + 1 < len(starts) else stop
                    conflicts = conflicts or []
                    conflicts.append(
                        (rival, was, max(starts[index], start), min(end, stop))
                    )
            if access and kind != WRITE:
                if cell[kind]:
                    cell[kind][access[0]] = access
                else:
                    cell[kind] = {access[0]: access}
        if access and kind == WRITE:
            if last == first + 1:
                cells[first] = [None, access, None]
            else:
                cells[first:last] = [[None, access, None]]
                del starts[first + 1 : last]
        return conflicts
