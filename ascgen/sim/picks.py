"""Runs the operations with a mask or indices. Only what is picked has to be defined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ascgen.hw import parts
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import DType
from ascgen.ops.mask_ops import is_mask, mask_bytes
from ascgen.ops.table import OPS
from ascgen.sim.clocks import Site
from ascgen.sim.memory import Memory, codec
from ascgen.sim.shadow import READ, WRITE
from ascgen.sim.undefined import Origin, Source, Undecided, Undefined

if TYPE_CHECKING:
    from ascgen.sim.core import Core

Array = np.ndarray[Any, Any]
S, V = int(parts.S), int(parts.V)


class _Row(NamedTuple):
    memory: Memory
    at: int
    length: int
    dtype: DType

    @property
    def stop(self) -> int:
        return self.at + self.length * self.dtype.itemsize

    @property
    def values(self) -> Array:
        return np.frombuffer(self.memory.data, self.dtype.numpy, self.length, self.at)


class _Marks:
    """Arrays that follow the elements: 0 for a defined one, or else the number of its origin."""

    def __init__(self, site: Site) -> None:
        self.loc = site.loc
        self._origins: list[Origin] = []

    def new(self, origin: Origin) -> int:
        self._origins.append(origin)
        return len(self._origins)

    def origin(self, mark: int) -> Origin:
        return self._origins[mark - 1]

    def read(self, row: _Row) -> Array:
        marks, size = np.zeros(row.length, np.int32), row.dtype.itemsize
        for low, high, origin in row.memory.undefined.get(row.at, row.stop):
            mark = self.new(origin.read(row.memory, low, high, self.loc))
            marks[(low - row.at) // size : -((row.at - high) // size)] = mark
        return marks

    def write(self, row: _Row, marks: Array) -> None:
        undefined, size = row.memory.undefined, row.dtype.itemsize
        undefined.clear(row.at, row.stop)
        edges = np.flatnonzero(np.diff(marks, prepend=0, append=0)).tolist()
        for first, last in zip(edges, edges[1:], strict=False):
            if mark := marks[first]:
                span = row.at + first * size, row.at + last * size
                undefined.put(*span, self.origin(mark))


def pick(
    core: Core,
    site: Site,
    count: int,
    places: Sequence[tuple[Memory, int, int]],
    scalars: Sequence[Any],
) -> Any:
    """Each of `places` is a view's memory, start and length. The first one is written."""
    op, marks = site.stmt, _Marks(site)
    assert isinstance(op, n.Op)
    spec = OPS[op.name]
    assert spec.meaning
    core.tick += 1
    if budget := core.machine.budget:
        budget.charge_rows(1, count)
    rows = [_Row(*place, t) for place, t in zip(places, site.detail, strict=True)]
    operands = spec.operands[: len(rows)]  # a scalar can only come last
    dtype = next(r.dtype for r, o in zip(rows, operands, strict=True) if not o.dtype)
    for index, operand in enumerate(operands):
        if is_mask(operand):
            needed = mask_bytes(operand, rows[index].length, count, dtype)
            rows[index] = rows[index]._replace(length=needed)
    if count:
        _access(core, site, rows, spec.effects.in_place)
    if spec.returns:
        core.order(V, S)

    dst, *sources = rows
    values, holes, mask_holes = [], [], np.zeros(count, np.int32)
    for operand, row in zip(operands[1:], sources, strict=True):
        given, unknown = row.values, marks.read(row)
        if is_mask(operand):
            mask_holes = np.repeat(unknown, 8)[:count]
            given = unknown = np.unpackbits(given, None, count, "little").view(bool)
        elif operand.dtype:
            _check_indices(op, given, unknown, sources[0].length, marks)
            unknown = given
        values.append(given)
        holes.append(unknown)
    for scalar in scalars:
        mark = 0
        if type(scalar) is Undefined:
            mark = marks.new(scalar.origin._replace(last_moved=site.loc))
        values.append(
            np.frombuffer(codec(dtype).pack(0 if mark else scalar), dtype.numpy)
        )
        holes.append(np.array([mark], np.int32))

    if is_mask(operands[0]):
        bits, spoiled = np.zeros((2, 8 * dst.length), np.int32)
        bits[:count], spoiled[:count] = spec.meaning(*values, op.mode), np.maximum(
            *holes
        )
        dst.values[:] = np.packbits(bits, bitorder="little")
        marks.write(dst, spoiled.reshape(-1, 8).max(axis=1))
        return None

    # The operation moves the marks just as it moves the elements.
    result, moved = spec.meaning(*values), spec.meaning(*holes)
    dst.values[: len(result)] = result
    if not spec.returns:
        marks.write(dst, np.maximum(moved, mask_holes))
        return None
    if mark := mask_holes.max(initial=0):
        marks.write(dst, np.full(count, mark))
        return Undefined(marks.origin(mark))
    rest = np.full(count - len(result), marks.new(Origin(Source.UNPICKED, site.loc)))
    marks.write(dst, np.concatenate([moved, rest]))
    return len(result)


def _access(core: Core, site: Site, rows: Sequence[_Row], in_place: bool) -> None:
    dst = rows[0]
    for row in rows:
        core.aligned(row.memory, row.at)
    for row in rows[1:]:
        if row.length and not (in_place and (row.at, row.stop) == (dst.at, dst.stop)):
            core.touch(row.memory, row.at, row.stop, READ, site, V)
    core.touch(dst.memory, dst.at, dst.stop, WRITE, site, V)


def _check_indices(
    op: n.Op, indices: Array, unknown: Array, length: int, marks: _Marks
) -> None:
    if mark := unknown.max(initial=0):
        raise Undecided(marks.origin(mark), f"an address in asc.{op.name}")
    if len(wrong := np.flatnonzero((indices < 0) | (indices >= length))):
        src, table = map(as_text, op.args[1:])
        raise Invalid(
            f"element {wrong[0]} of {table} is {indices[wrong[0]]}, "
            f"which is outside {src}, of length {length}",
            code="out-of-bounds",
        )
