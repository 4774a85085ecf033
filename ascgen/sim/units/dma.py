"""Copies between any two memories, on the pipe that the op table names."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Array
from ascgen.sim.memory.kept_rows import LARGE
from ascgen.sim.memory.memory import POISON, Memory, Place
from ascgen.sim.memory.undefined import Origin, Source, Undefined
from ascgen.sim.ordering.access import READ, WRITE, Access, AccessKind
from ascgen.sim.site import OpSite, Site
from ascgen.sim.units.access_checker import AccessChecker, Unit, need_aligned

MANY_ROWS = 16  # from here on, a copy is tried in one step


class DmaUnit(Unit):
    # The last large row that it has moved from or to a window, which a next store may share.
    _last_row = b""

    def _read_kept(self, memory: Memory, at: int, size: int) -> bytes | memoryview:
        """Reads from a window that keeps its rows by reference."""
        if isinstance(row := memory.read(at, at + size), bytes):
            self._last_row = row
        return row

    def _interned(self, row: bytes | memoryview) -> bytes:
        """`row` as bytes: the very object of the last row, if the two are equal."""
        # `startswith` compares with a view far quicker than `==` does.
        if len(row) != len(self._last_row) or not self._last_row.startswith(row):
            self._last_row = bytes(row)
        return self._last_row

    def store(self, site: OpSite, dst: Place, value: Any) -> None:
        memory, at = dst
        self.clocks.tick += 1
        data = self.definedness.pack(site, memory, at, site.codec, value)
        if site.adds:
            data = _sum(site, memory, at, data)
        self.checker.write(site, site.pipe_index, memory, at, data)

    def copy(self, site: OpSite, rows: RowLayout, target: Place, source: Place) -> None:
        self.clocks.tick += 1
        if not (size := rows.length * site.codec.size):
            return
        (dst, to), (src, at) = target, source
        if budget := self.context.budget:
            # Moving 16 bytes takes about as long as computing on an element.
            budget.charge_rows(rows.count(), rows.length if site.adds else size // 16)
        checker, pipe = self.checker, site.pipe_index
        if rows.axes and copy_at_once(checker, site, target, source, rows):
            return
        starts = rows.starts((to, at)) if rows.axes else ((to, at),)
        for to, at in starts:
            self.definedness.copy(site, dst, to, src, at, size)
            if dst.is_local and to % dst.space.alignment:
                need_aligned(dst, to)
            if src.is_local:
                if at % src.space.alignment:
                    need_aligned(src, at)
                if src.data is not dst.data or at != to:
                    checker.local.touch(site, pipe, READ, src, at, at + size)
            elif src.shadow:
                checker.touch(site, pipe, READ, src, at, at + size)
            if src.kept:
                data = self._read_kept(src, at, size)
            else:
                data = src.data[at : at + size]
            if not dst.is_local:
                if site.adds:
                    data = _sum(site, dst, to, data)
                elif dst.kept and size >= LARGE:
                    data = self._interned(data)
                checker.write(site, pipe, dst, to, data)
                continue
            end = to + size
            checker.local.touch(site, pipe, WRITE, dst, to, end)
            dst.data[to:end] = data
            if padding := -size % site.block:
                pad(checker, site, dst, end, end + padding)

    def padded_copy(
        self, site: OpSite, rows: RowLayout, target: Place, value: Any, source: Place
    ) -> None:
        """The copy has checked the access to each row's padding, which now gets its value."""
        is_known, size = type(value) is not Undefined, rows.length * site.codec.size
        element = site.codec.pack(value) if is_known else b""
        self.copy(site, rows, target, source)
        if not (count := -size % site.block // site.codec.size):
            return
        dst, filler = target[0], element * count
        for to, _ in rows.starts((target[1], source[1])):
            start, stop = to + size, to + size + count * site.codec.size
            if is_known:
                dst.data[start:stop] = filler
                dst.undefined.clear(start, stop)
            else:
                origin = value.origin._replace(last_moved=site.loc)
                dst.undefined.put(start, stop, origin)


def _sum(site: OpSite, memory: Memory, at: int, data: Any) -> bytes:
    """What an atomic add of `data` leaves."""
    dtype = site.codec.dtype.numpy
    old = np.frombuffer(memory.data[at : at + len(data)], dtype)
    return bytes((old + np.frombuffer(data, dtype)).tobytes())


def pad(
    checker: AccessChecker, site: OpSite, dst: Memory, start: int, stop: int
) -> None:
    """A load fills up the last block of a row with undefined bytes."""
    checker.local.touch(site.padding, site.pipe_index, WRITE, dst, start, stop)
    dst.data[start:stop] = POISON * (stop - start)
    dst.undefined.put(start, stop, Origin(Source.PADDING, site.loc))


def _is_quiet(
    checker: AccessChecker, access: Access, memory: Memory, rows: range
) -> bool:
    """Whether nothing conflicts from the first row to the end of the last, gaps included."""
    shadow, start, stop, clocks = memory.shadow, rows.start, rows.stop, checker.clocks
    pipe = access.component - clocks.base
    if shadow is None:
        return True
    if checker.distinct.covers(memory):
        return False
    if memory.log or memory.stores or start % memory.space.alignment:
        return False
    if memory.is_local:
        return checker.local.is_quiet(
            access.site, pipe, access.kind, memory, start, stop
        )
    # A narrow column of a busy table is cheaper row by row.
    if shadow.cells_in(start, stop) > 4 * len(rows):
        return False
    own = clocks.own[pipe]
    return not shadow.check(access, start, stop, own, clocks.others, record=False)


def record_rows(
    checker: AccessChecker,
    site: OpSite,
    kind: AccessKind,
    memory: Memory,
    rows: range,
    size: int,
) -> bool:
    """Records an access to rows of GM, if it is plain that no row has anything to report."""
    clocks = checker.clocks
    if checker.may_idle or checker.context.has_counters:
        return False
    when = clocks.agent, clocks.base + site.pipe_index, clocks.tick, clocks.launch
    access = Access(*when, kind, site, memory)
    if not (memory.shadow and _is_quiet(checker, access, memory, rows)):
        return False
    memory.shadow.record(access, rows, size)
    return True


def _has_holes(memory: Memory, rows: range, size: int) -> bool:
    for low, high, _ in memory.undefined.get(rows.start, rows.stop):
        into = (low - rows.start) % rows.step
        if into < size or into + high - low > rows.step:
            return True
    return False


def _bytes(memory: Memory, rows: range, size: int) -> Array:
    shape, strides = (len(rows), size), (rows.step, 1)
    return np.ndarray(shape, np.uint8, memory.data, rows.start, strides)


def copy_at_once(
    checker: AccessChecker, site: OpSite, target: Place, source: Place, rows: RowLayout
) -> bool:
    """Copies many rows to or from GM, if it is plain that no row has anything to report.

    If it gives False, it has copied and recorded nothing.
    """
    (dst, to), (src, at), (count, (to_step, at_step)) = target, source, rows.axes[0]
    size, clocks = rows.length * site.codec.size, checker.clocks
    padded = size + -size % site.block
    if count < MANY_ROWS or len(rows.axes) > 1 or to_step < padded or at_step < size:
        return False
    if dst.is_local == src.is_local or site.adds:
        return False
    if checker.may_idle or checker.context.has_counters:
        return False
    dst.spill()
    src.spill()
    targets = range(to, to + (count - 1) * to_step + padded, to_step)
    sources = range(at, at + (count - 1) * at_step + size, at_step)
    when = clocks.agent, clocks.base + site.pipe_index, clocks.tick, clocks.launch
    read, write = Access(*when, READ, site, src), Access(*when, WRITE, site, dst)
    if (
        not _is_quiet(checker, write, dst, targets)
        or not _is_quiet(checker, read, src, sources)
        or _has_holes(src, sources, size)
    ):
        return False

    parts: list[tuple[int, int, Site]] = [(0, size, site)]
    if padded > size:
        parts.append((size, padded, site.padding))
    spans = [(row + a, row + b, each) for row in targets for a, b, each in parts]
    if dst.is_local:
        checker.local.record(site.pipe_index, WRITE, dst, spans)
        if src.shadow:
            src.shadow.record(read, sources, size)
    else:
        loaded = [(row, row + size, site) for row in sources]
        checker.local.record(site.pipe_index, READ, src, loaded)
        assert dst.shadow
        dst.shadow.record(write, targets, size)
    origin = Origin(Source.PADDING, site.loc)
    dst.undefined.overlay(
        [(a, b, None if each is site else origin) for a, b, each in spans]
    )
    data = _bytes(dst, targets, padded)
    data[:, :size], data[:, size:] = _bytes(src, sources, size), ord(POISON)
    if not dst.is_local:
        checker.progress += 1
        checker.context.scheduler.writes += 1
    return True
