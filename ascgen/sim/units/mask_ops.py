"""The vector operations with a mask or indices. Only the elements that they take have to be defined."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.expr_printer import as_text
from ascgen.ops.mask_ops import is_mask, mask_bytes
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Array
from ascgen.sim.memory.undefined import Origin, Source, Undecided, Undefined
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit
from ascgen.sim.units.rows import Row


class _Marks:
    """Arrays that follow the elements: 0 for a defined one, or else the number of its origin."""

    def __init__(self, loc: Loc) -> None:
        self._loc = loc
        self._origins: list[Origin] = []

    def new(self, origin: Origin) -> int:
        self._origins.append(origin)
        return len(self._origins)

    def origin(self, mark: int) -> Origin:
        return self._origins[mark - 1]

    def read(self, row: Row) -> Array:
        marks = np.zeros(row.length, np.int32)
        for low, high, origin in row.memory.undefined.get(row.start, row.stop):
            first, last = row.elements(low, high)
            marks[first:last] = self.new(origin.read(row.memory, low, high, self._loc))
        return marks

    def write(self, row: Row, marks: Array) -> None:
        row.memory.undefined.clear(row.start, row.stop)
        edges = np.flatnonzero(np.diff(marks, prepend=0, append=0)).tolist()
        for first, last in zip(edges, edges[1:], strict=False):
            if mark := marks[first]:
                row.memory.undefined.put(*row.bytes(first, last), self.origin(mark))


class MaskUnit(Unit):
    def apply(self, site: OpSite, rows: RowLayout, *args: Any) -> Any:
        """For one row. The first view is written, and scalars come after the views."""
        spec, codec, clocks = site.spec, site.codec, self.clocks
        count, marks = rows.length, _Marks(site.loc)
        assert spec.meaning
        clocks.tick += 1
        if budget := self.context.budget:
            budget.charge_rows(1, count)
        views = []
        for index, operand in enumerate(site.operands):
            (memory, at), length = args[index], rows.lengths[index]
            if is_mask(operand):
                length = mask_bytes(operand, length, count, codec.dtype)
            views.append(Row(memory, at, length, site.dtypes[index]))
        if count:
            self.checker.touch_rows(site, views)
        if spec.returns:
            clocks.learn(SCALAR, clocks.done(site.pipe_index))

        dst, *sources = views
        values, holes, mask_holes = [], [], np.zeros(count, np.int32)
        for operand, row in zip(site.operands[1:], sources, strict=True):
            given, unknown = row.values(), marks.read(row)
            if is_mask(operand):
                mask_holes = np.repeat(unknown, 8)[:count]
                given = unknown = np.unpackbits(given, None, count, "little").view(bool)
            elif operand.dtype:
                _check_indices(site.op, given, unknown, sources[0].length, marks)
                unknown = given
            values.append(given)
            holes.append(unknown)
        for scalar in args[len(views) :]:
            mark = 0
            if type(scalar) is Undefined:
                mark, scalar = marks.new(scalar.origin._replace(last_moved=site.loc)), 0
            values.append(np.frombuffer(codec.pack(scalar), codec.dtype.numpy))
            holes.append(np.array([mark], np.int32))

        if is_mask(site.operands[0]):
            bits, spoiled = np.zeros((2, 8 * dst.length), np.int32)
            bits[:count] = spec.meaning(*values, site.op.mode)
            spoiled[:count] = np.maximum(*holes)
            dst.values()[:] = np.packbits(bits, bitorder="little")
            marks.write(dst, spoiled.reshape(-1, 8).max(axis=1))
            return None

        # The operation moves the marks just as it moves the elements.
        result, moved = spec.meaning(*values), spec.meaning(*holes)
        dst.values()[: len(result)] = result
        if not spec.returns:
            marks.write(dst, np.maximum(moved, mask_holes))
            return None
        if mark := mask_holes.max(initial=0):
            marks.write(dst, np.full(count, mark))
            return Undefined(marks.origin(mark))
        not_kept = marks.new(Origin(Source.NOT_KEPT, site.loc))
        rest = np.full(count - len(result), not_kept)
        marks.write(dst, np.concatenate([moved, rest]))
        return len(result)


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
