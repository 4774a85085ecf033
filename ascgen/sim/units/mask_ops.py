"""The vector operations with a mask or indices. Only the elements that they take have to be defined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.expr_printer import as_text
from ascgen.ops.gather_range import check_lengths
from ascgen.ops.mask_ops import is_mask, mask_bytes
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import Place
from ascgen.sim.memory.undefined import Origin, Source, Undecided, Undefined
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit
from ascgen.sim.units.rows import Row
from ascgen.sim.units.tiles import operands_in_place, tiles_of, touch_tiles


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
        if not (self._origins and len(marks)):
            return
        changes = (marks[1:] != marks[:-1]).nonzero()[0] + 1
        edges = [0, *changes.tolist(), len(marks)]
        for first, last in zip(edges, edges[1:], strict=False):
            if mark := marks[first]:
                row.memory.undefined.put(*row.bytes(first, last), self.origin(mark))


class MaskUnit(Unit):
    def apply(self, site: OpSite, rows: RowLayout, *args: Any) -> Any:
        """The first view is written."""
        self.clocks.tick += 1
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length)
        check_lengths(site.op, site.form.longest_rows, rows.lengths)
        lengths = [
            (
                mask_bytes(each, length, rows.length, site.codec.dtype)
                if is_mask(each)
                else length
            )
            for each, length in zip(site.operands, rows.lengths, strict=True)
        ]
        places: list[Place] = [arg for arg in args if type(arg) is tuple]
        if not (rows.axes or site.columns):
            parts = zip(places, lengths, site.dtypes, strict=True)
            views = [Row(*place, length, dtype) for place, length, dtype in parts]
            if rows.length:
                self.checker.touch_rows(site, views)
            if site.spec.returns:
                self.clocks.learn(SCALAR, self.clocks.done(site.pipe_index))
            return self._on_row(site, rows.length, views, args, "")
        if rows.length and rows.count():
            self._on_tiles(site, RowLayout(rows.length, lengths, rows.axes), args)
        return None

    def _on_tiles(self, site: OpSite, rows: RowLayout, args: Sequence[Any]) -> None:
        memories, first = zip(*(arg for arg in args if type(arg) is tuple), strict=True)
        in_place = [0]
        if site.spec.effects.in_place:
            in_place += operands_in_place(site, rows, memories, first)
        done = 0
        for tiles in tiles_of(site, rows, memories, first):
            touch_tiles(self.checker.local, site, tiles, in_place)
            for row in range(tiles[0].count):
                views = [tile.row(row) for tile in tiles]
                self._on_row(site, rows.length, views, args, f" of row {done + row}")
            done += tiles[0].count

    def _on_row(
        self,
        site: OpSite,
        count: int,
        views: Sequence[Row],
        args: Sequence[Any],
        which: str,
    ) -> Any:
        """`views` has a row for each of `args` that is no scalar. `which` names it in a report."""
        spec, codec, marks = site.spec, site.codec, _Marks(site.loc)
        assert site.meaning
        dst, sources = views[0], iter(views[1:])
        values, holes, mask_holes = [], [], np.zeros(count, np.int32)
        for operand, arg in zip(spec.operands[1:], args[1:], strict=True):
            if type(arg) is not tuple:
                mark = 0
                if type(arg) is Undefined:
                    mark, arg = marks.new(arg.origin._replace(last_moved=site.loc)), 0
                values.append(np.frombuffer(codec.pack(arg), codec.dtype.numpy))
                holes.append(np.array([mark], np.int32))
                continue
            row = next(sources)
            given, unknown = row.values(), marks.read(row)
            if is_mask(operand):
                mask_holes = np.repeat(unknown, 8)[:count]
                given = unknown = np.unpackbits(given, None, count, "little").view(bool)
            elif operand.dtype:
                if mark := unknown.max(initial=0):
                    raise Undecided(
                        marks.origin(mark), f"an address in asc.{spec.name}"
                    )
                _check_indices(site.op, given, views[1].length, which)
                unknown = given
            values.append(given)
            holes.append(unknown)

        if is_mask(site.operands[0]):
            bits, spoiled = np.zeros((2, 8 * dst.length), np.int32)
            bits[:count] = site.meaning(*values, site.op.mode)
            spoiled[:count] = np.maximum(*holes)
            dst.values()[:] = np.packbits(bits, bitorder="little")
            marks.write(dst, spoiled.reshape(-1, 8).max(axis=1))
            return None

        # The operation moves the marks just as it moves the elements.
        result, moved = site.meaning(*values), site.meaning(*holes)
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


def _check_indices(op: n.Op, indices: Array, length: int, which: str) -> None:
    if len(wrong := np.flatnonzero((indices < 0) | (indices >= length))):
        src, table = map(as_text, op.args[1:])
        raise Invalid(
            f"element {wrong[0]}{which} of {table} is {indices[wrong[0]]}, "
            f"which is outside {src}, of length {length}",
            code="out-of-bounds",
        )
