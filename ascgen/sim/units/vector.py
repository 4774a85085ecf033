"""The operations that compute on rows of local memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.undefined import Origin, Undefined
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit
from ascgen.sim.units.rows import Row
from ascgen.sim.units.tiles import operands_in_place, tiles_of, touch_tiles


def split_operands(
    site: OpSite, operands: Sequence[Any]
) -> tuple[list[Memory], list[int], list[tuple[int, Array]], list[Origin]]:
    """The views' memories and first bytes, the scalars with their places, and why any is undefined."""
    memories, first, scalars, unknown = [], [], [], []
    for position, operand in enumerate(operands):
        if type(operand) is tuple:
            memories.append(operand[0])
            first.append(operand[1])
            continue
        if type(operand) is Undefined:
            unknown.append(operand.origin._replace(last_moved=site.loc))
            operand = 0
        value = np.frombuffer(site.codec.pack(operand), site.codec.dtype.numpy)
        scalars.append((position, value))
    return memories, first, scalars, unknown


class VectorUnit(Unit):
    def map_rows(self, site: OpSite, rows: RowLayout, *operands: Any) -> None:
        """Each row of the first operand becomes the op's `meaning` of that row of the others."""
        self.clocks.tick += 1
        spec = site.spec
        memories, first, scalars, unknown = split_operands(site, operands)
        if not rows.lengths[0]:
            return
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length)
        assert site.meaning
        extra = (site.dtypes[0], site.op.mode) if spec.converts else ()
        first_read = 0 if spec.effects.accumulates else 1
        lengths, dtypes = rows.lengths, site.dtypes
        for starts in rows.starts(first) if rows.axes else (first,):
            views, values = [], []
            for index, memory in enumerate(memories):
                view = Row(memory, starts[index], lengths[index], dtypes[index])
                views.append(view)
                values.append(view.values())
            self.checker.touch_rows(site, views)
            for position, value in scalars:
                values.insert(position, value)
            values[0][:] = site.meaning(*values[first_read:], *extra)
            self._spread(site, views, first_read, unknown)

    def map_tiles(self, site: OpSite, rows: RowLayout, *operands: Any) -> None:
        """As `map_rows`, for an element-wise op. It takes the innermost axis of rows at once."""
        self.clocks.tick += 1
        spec = site.spec
        memories, first, scalars, unknown = split_operands(site, operands)
        if not (rows.length and rows.count()):
            return
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length)
        extra = (site.dtypes[0], site.op.mode) if spec.converts else ()
        first_read = 0 if spec.effects.accumulates else 1
        in_place = operands_in_place(site, rows, memories, first)
        for tiles in tiles_of(site, rows, memories, first):
            touch_tiles(self.checker.local, site, tiles, in_place)
            values = [tile.values() for tile in tiles]
            for position, value in scalars:
                values.insert(position, value)
            if site.meaning:
                values[0][:] = site.meaning(*values[first_read:], *extra)
            else:  # a copy
                values[0][:] = values[1]
            if unknown or any(tile.has_holes() for tile in tiles[first_read:]):
                for row in range(tiles[0].count):
                    views = [tile.row(row) for tile in tiles]
                    self._spread(site, views, first_read, unknown)
            else:
                tiles[0].mark_defined()

    def _spread(
        self, site: OpSite, rows: list[Row], first_read: int, scalars: list[Origin]
    ) -> None:
        """An element of the first row is undefined if any byte of that element of a source is.

        A scalar, a `whole_row` or a source with another length counts for all elements.
        A copy moves just the undefined bytes.
        """
        dst = rows[0]
        spans = [(dst.start, dst.stop, each) for each in scalars] if scalars else []
        for index in range(first_read, len(rows)):
            src = rows[index]
            if src.length and (holes := src.memory.undefined.get(src.start, src.stop)):
                for low, high, origin in self.definedness.read(site, src.memory, holes):
                    if src.length != dst.length or site.operands[index].whole_row:
                        spans.append((dst.start, dst.stop, origin))
                    elif site.spec.effects.copies:
                        shift = dst.start - src.start
                        spans.append((low + shift, high + shift, origin))
                    else:
                        spans.append((*dst.bytes(*src.elements(low, high)), origin))
        dst.memory.undefined.clear(dst.start, dst.stop)
        for span in spans:
            dst.memory.undefined.put(*span)
