"""The last accesses to each interval of a memory, and which of them a new access races with."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from ascgen.sim.ordering.access import ADD, READ, WRITE, Access


class Conflict(NamedTuple):
    """An earlier access, and the bytes that a later one touches too."""

    access: Access
    start: int
    stop: int


# The last write of an interval, and the reads and the atomic adds after it, by component. A clock
# that covers an access covers the earlier ones of that component too, so one for each is enough.
# Cells may share a dict with one entry, so only a longer one is ever modified.
Accesses = dict[int, Access]
Cell = tuple[Access | None, Accesses | None, Accesses | None]
_UNTOUCHED: Cell = None, None, None
END = 1 << 63  # beyond every byte


def _copy(cell: Cell) -> Cell:
    write, reads, adds = cell
    if reads and len(reads) > 1 or adds and len(adds) > 1:
        return write, reads and reads.copy(), adds and adds.copy()
    return cell


def _with(accesses: Accesses, more: Accesses) -> Accesses:
    if len(accesses) == 1:
        return accesses | more
    accesses |= more
    return accesses


class Shadow:
    """Cell `i` has the bytes from `starts[i]` to `starts[i + 1]`."""

    __slots__ = ("starts", "cells")

    def __init__(self) -> None:
        self.starts = [0, END]
        self.cells = [_UNTOUCHED]

    def _cut(self, at: int, low: int) -> int:
        """The index of the cell that starts `at`, which is split off if need be."""
        index = bisect_right(self.starts, at, low)
        if self.starts[index - 1] == at:
            return index - 1
        self.starts.insert(index, at)
        self.cells.insert(index, _copy(self.cells[index - 1]))
        return index

    def writers(self, start: int, stop: int) -> list[tuple[Access, int, int]]:
        """The writes and adds that these bytes hold, each with its part of them."""
        starts, found = self.starts, []
        index = bisect_right(starts, start)
        while start < stop:
            write, _, adds = self.cells[index - 1]
            end = starts[index] if starts[index] < stop else stop
            if write:
                found.append((write, start, end))
            for add in adds.values() if adds else ():
                found.append((add, start, end))
            start, index = end, index + 1
        return found

    def holds(self, write: Access, start: int, stop: int) -> bool:
        """Whether any of these bytes still has `write` among its writers."""
        return any(each is write for each, _, _ in self.writers(start, stop))

    def cells_in(self, start: int, stop: int) -> int:
        return bisect_right(self.starts, stop) - bisect_right(self.starts, start) + 1

    def add(self, access: Access, start: int, stop: int) -> None:
        """Records an access without a check."""
        first = bisect_right(self.starts, start) - 1
        self._enter(access, start, stop, first, bisect_left(self.starts, stop, first))

    def _enter(
        self, access: Access, start: int, stop: int, first: int, last: int
    ) -> None:
        """The bytes lie in the cells from `first` up to `last`."""
        starts, cells = self.starts, self.cells
        if starts[last] != stop:
            starts.insert(last, stop)
            cells.insert(last, _copy(cells[last - 1]))
        if starts[first] != start:
            first, last = first + 1, last + 1
            starts.insert(first, start)
            cells.insert(first, _copy(cells[first - 1]))
        if access.kind is WRITE:
            cells[first] = access, None, None
            if last > first + 1:
                del starts[first + 1 : last], cells[first + 1 : last]
            return
        alone = {access.component: access}
        while first < last:
            write, reads, adds = cells[first]
            if access.kind is READ:
                cells[first] = write, _with(reads, alone) if reads else alone, adds
            else:
                cells[first] = write, reads, _with(adds, alone) if adds else alone
            first += 1

    def record(self, spans: Sequence[tuple[int, int, Access]]) -> None:
        """Records reads or writes without a check. They ascend, and do not overlap."""
        lows, highs, accesses = zip(*spans, strict=True)
        first = self._cut(lows[0], 0)
        last = self._cut(highs[-1], first)
        edges, old = self.starts[first : last + 1], self.cells[first:last]
        starts, cells = [], list[Cell]()
        index = span = 0
        for at in sorted({*edges, *lows, *highs})[:-1]:
            if edges[index + 1] <= at:
                index += 1
            if highs[span] <= at:
                span += 1
            access, cell = accesses[span], old[index]
            if at < lows[span]:
                cells.append(_copy(cell))
            elif access.kind is READ:
                # A cell that stays whole needs no copy, which would grow with its readers.
                is_whole = at == edges[index] and edges[index + 1] <= highs[span]
                write, reads, adds = cell if is_whole else _copy(cell)
                alone = {access.component: access}
                cells.append((write, _with(reads, alone) if reads else alone, adds))
            elif at == lows[span]:
                cells.append((access, None, None))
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
    ) -> Sequence[Conflict]:
        """What `access` to these bytes races with. If `record`, later ones meet it too.

        `own` is the clock of its agent's components, and `others` that of the rest.
        """
        starts, cells, kind = self.starts, self.cells, access.kind
        last = bisect_right(starts, start)
        first, end = last - 1, starts[last]
        if cells[first] is _UNTOUCHED and stop <= end and record and kind is WRITE:
            # The first access to these bytes has no rival, and no cell needs a copy.
            if stop < end:
                starts.insert(last, stop)
                cells.insert(last, _UNTOUCHED)
            if starts[first] == start:
                cells[first] = access, None, None
            else:
                starts.insert(last, start)
                cells.insert(last, (access, None, None))
            return ()
        if end < stop:
            last = bisect_left(starts, stop, last)
        agent, index, conflicts = access.agent, first, []
        component, known = -1, 0  # of the last rival, which the next one often shares
        while index < last:  # most often once, which a range would slow
            write, reads, adds = cells[index]
            rivals: tuple[Access, ...] = (write,) if write else ()
            if reads and kind is not READ:
                rivals = *rivals, *reads.values()
            if adds and kind is not ADD:
                rivals = *rivals, *adds.values()
            for rival in rivals:
                if rival.component != component:
                    component, is_own = rival.component, rival.agent is agent
                    known = own[component - agent.base] if is_own else others[component]
                if rival.tick > known:
                    low, high = max(starts[index], start), min(starts[index + 1], stop)
                    conflicts.append(Conflict(rival, low, high))
            index += 1
        if record:
            self._enter(access, start, stop, first, last)
        return conflicts
