"""A DMA of many rows at once, for when it is plain that no row has anything to report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascgen.hw.parts import MTE2
from ascgen.ir.types import BLOCK
from ascgen.sim.clocks import Site
from ascgen.sim.memory import POISON, Memory
from ascgen.sim.ordering import Pipes
from ascgen.sim.shadow import READ, WRITE
from ascgen.sim.undefined import Origin, Source

MANY_ROWS = 16


def _is_quiet(core: Pipes, memory: Memory, rows: range, kind: int, pipe: int) -> bool:
    """Whether nothing conflicts from the first row to the end of the last, gaps included."""
    shadow, start, stop = memory.shadow, rows.start, rows.stop
    if shadow is None:
        return True
    if core.distinct.covers(memory):
        return False
    if memory.watch or memory.stores or (memory.in_ub and start % BLOCK):
        return False
    # A narrow column of a busy table is cheaper row by row.
    if shadow.cells_in(start, stop) > 4 * len(rows):
        return False
    own = core.own[pipe]
    return not shadow.access(start, stop, kind, None, core.base, own, core.others)


def _has_holes(memory: Memory, rows: range, size: int) -> bool:
    for low, high, _ in memory.undefined.get(rows.start, rows.stop):
        into = (low - rows.start) % rows.step
        if into < size or into + high - low > rows.step:
            return True
    return False


def _bytes(memory: Memory, rows: range, size: int) -> np.ndarray[Any, Any]:
    shape, strides = (len(rows), size), (rows.step, 1)
    return np.ndarray(shape, np.uint8, memory.data, rows.start, strides)


def copy_rows(
    core: Pipes,
    site: Site,
    size: int,
    axis: tuple[int, Sequence[int]],
    dst: Memory,
    to: int,
    src: Memory,
    at: int,
) -> bool:
    """Does what copying row by row would. If it gives False, it has done nothing."""
    count, (to_step, at_step) = axis
    pipe = int(site.pipe or 0)
    padded = size + (-size % BLOCK if site.pipe is MTE2 else 0)
    if count < MANY_ROWS or to_step < padded or at_step < size:
        return False
    if core.looping or core.machine.has_counters:
        return False
    targets = range(to, to + (count - 1) * to_step + padded, to_step)
    sources = range(at, at + (count - 1) * at_step + size, at_step)
    if (
        not _is_quiet(core, dst, targets, WRITE, pipe)
        or not _is_quiet(core, src, sources, READ, pipe)
        or _has_holes(src, sources, size)
    ):
        return False

    lane, tick = core.base + pipe, core.tick
    if src.shadow:
        read = lane, tick, site, src, core.launch
        src.shadow.record([(row, row + size, read) for row in sources], READ)
    write = lane, tick, site, dst, core.launch
    parts = [(0, size, write)]
    if padded > size:
        parts.append((size, padded, (lane, tick, site.padding or site, *write[3:])))
    spans = [(row + a, row + b, each) for row in targets for a, b, each in parts]
    assert dst.shadow
    dst.shadow.record(spans, WRITE)
    padding = Origin(Source.PADDING, site.loc)
    dst.undefined.overlay(
        [(a, b, None if each is write else padding) for a, b, each in spans]
    )
    rows = _bytes(dst, targets, padded)
    rows[:, :size], rows[:, size:] = _bytes(src, sources, size), POISON
    if not dst.in_ub:
        core.progress += 1
        core.machine.writes += 1
    return True
