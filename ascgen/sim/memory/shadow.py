"""The last accesses to each interval of a memory, and which of them a new access races with."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from ascgen.sim.memory.intervals import END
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
POSTPONED = 1 << 12  # the most reads that wait to be recorded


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
    """Cell `i` has the bytes from `starts[i]` to `starts[i + 1]`.

    Only a write or an add can race with a read, so reads are put in the cells when one comes.
    """

    __slots__ = (
        "starts",
        "cells",
        "writes",
        "covering_clock",
        "_reads",
        "_latest",
        "_clock",
        "_due",
    )

    def __init__(self) -> None:
        self.starts = [0, END]
        self.cells = [_UNTOUCHED]
        # The reads that the cells lack: the bytes of a first row, and each row's offset from it.
        self._reads: list[tuple[Access, int, int, Sequence[int]]] = []
        self.writes = 0  # the number of writes and adds so far
        self._latest: dict[int, int] = {}  # the tick of each component's last one
        # A clock that covers them all, so that no read with it can race.
        self.covering_clock: Any = None
        # The last read's clock, and after how many more of its reads it is tested for that.
        self._clock: Any = None
        self._due = 0

    def _note_write(self, access: Access) -> None:
        if self._reads:
            self._catch_up()
        self._latest[access.component] = access.tick
        self.writes += 1
        self.covering_clock = None

    def _catch_up(self) -> None:
        starts = self.starts
        for access, low, high, shifts in self._reads:
            for shift in shifts:
                start, stop = low + shift, high + shift
                first = bisect_right(starts, start) - 1
                last = bisect_left(starts, stop, first)
                self._enter(access, start, stop, first, last)
        self._reads.clear()

    def _note_read(
        self, access: Access, start: int, stop: int, shifts: Sequence[int] = (0,)
    ) -> None:
        self._reads.append((access, start, stop, shifts))
        if len(self._reads) > POSTPONED:
            self._catch_up()

    def _test_for_covering(self, clock: Any) -> None:
        """After a barrier, a rank's cores make many reads with one clock, which pay for this test."""
        if clock is not self._clock:
            self._clock, self._due = clock, len(self._latest) // 4 + 1
            return
        self._due -= 1
        latest = self._latest.items()
        if not self._due and all(tick <= clock[by] for by, tick in latest):
            self.covering_clock = clock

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
        if access.kind is READ:
            self._note_read(access, start, stop)
            return
        self._note_write(access)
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

    def record(self, access: Access, lows: range, size: int) -> None:
        """Records a read or a write of rows of `size` bytes, without a check. They do not overlap."""
        if access.kind is READ:
            shifts = range(0, lows.stop - lows.start, lows.step)
            self._note_read(access, lows.start, lows.start + size, shifts)
            return
        self._note_write(access)
        highs = range(lows.start + size, lows.stop + size, lows.step)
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
            if at < lows[span]:
                cells.append(_copy(old[index]))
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

        `own` is the clock of its agent's components, and `others` that of the rest. For those of
        its agent, `others` is not ahead of `own`.
        """
        if (kind := access.kind) is READ:
            if record:
                self._note_read(access, start, stop)
            if others is self.covering_clock:
                return ()
            self._test_for_covering(others)
            record = False
        elif record:
            self._note_write(access)
        elif self._reads:
            self._catch_up()
        starts, cells = self.starts, self.cells
        last = bisect_right(starts, start)
        first, end = last - 1, starts[last]
        if cells[first] is _UNTOUCHED and stop <= end and record and kind is WRITE:
            # The first access to these bytes has no rival, and no cell needs a copy.
            cell = access, None, None
            if starts[first] == start:
                cells[first] = cell
                if stop < end:
                    starts.insert(last, stop)
                    cells.insert(last, _UNTOUCHED)
            elif stop < end:
                starts[last:last], cells[last:last] = (start, stop), (cell, _UNTOUCHED)
            else:
                starts.insert(last, start)
                cells.insert(last, cell)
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
