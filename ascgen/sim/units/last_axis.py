"""The operations along the last axis. NumPy takes all their rows at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.ops.gather_range import check_lengths
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Use
from ascgen.sim.memory.memory import Place
from ascgen.sim.memory.undefined import Origin, Undefined
from ascgen.sim.ordering.access import READ
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit, need_aligned
from ascgen.sim.units.rows import Row
from ascgen.sim.units.tiles import Tile, operands_in_place, tiles_of, touch_tiles
from ascgen.sim.units.vector import split_operands

# For each row with undefined elements: the first element that they spoil, and their origin.
_Spoiled = dict[int, tuple[int, Origin]]


class LastAxisUnit(Unit):
    def apply(self, site: OpSite, rows: RowLayout, *operands: Any) -> None:
        """The written views come first, and scalars last.

        The op's `meaning` gets what is read, and then the length of a row that is written.
        It gives an array for each written view.
        """
        self.clocks.tick += 1
        spec, length = site.spec, rows.lengths[0]
        memories, first, scalars, unknown = split_operands(site, operands)
        check_lengths(site.op, site.form.longest_rows, rows.lengths)
        if not (length and rows.count()):
            return
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length)
        assert site.meaning
        written = sum(operand.use is Use.WRITE for operand in site.operands)
        in_place = []
        if spec.effects.in_place:
            in_place = operands_in_place(site, rows, memories, first)
        for tiles in tiles_of(site, rows, memories, first):
            touch_tiles(self.checker.local, site, tiles, in_place)
            spoiled: _Spoiled = {}
            for origin in unknown:
                spoiled = dict.fromkeys(range(tiles[0].count), (0, origin))
            for operand, tile in zip(site.operands, tiles, strict=True):
                if operand.use is Use.READ and tile.length and tile.has_holes():
                    spoiled |= self._spoiled(site, tile, operand.whole_row)
            read = [tile.values() for tile in tiles[written:]]
            results = site.meaning(*read, *(value for _, value in scalars), length)
            for tile, result in zip(
                tiles[:written], results if written > 1 else [results], strict=True
            ):
                tile.values()[:] = result
                tile.mark_defined()
                for row, (start, origin) in spoiled.items():
                    tile.memory.undefined.put(
                        *tile.row(row).bytes(start, length), origin
                    )

    def _spoiled(self, site: OpSite, tile: Tile, whole_row: bool) -> _Spoiled:
        """Unless `whole_row`, an element of a result depends only on those up to its own."""
        spoiled = {}
        for index in range(tile.count):
            row = tile.row(index)
            holes = row.memory.undefined.get(row.start, row.stop)
            for low, high, origin in self.definedness.read(site, row.memory, holes)[:1]:
                spoiled[index] = 0 if whole_row else row.elements(low, high)[0], origin
        return spoiled

    def reduce(self, site: OpSite, rows: RowLayout, source: Place) -> Any:
        """Gives S the op's `meaning` of one row."""
        clocks, pipe = self.clocks, site.pipe_index
        clocks.tick += 1
        if budget := self.context.budget:
            budget.charge_rows(1, rows.length)
        src = Row(*source, rows.length, site.dtypes[0])
        if src.length:
            need_aligned(src.memory, src.start)
            self.checker.local.touch(site, pipe, READ, src.memory, src.start, src.stop)
        clocks.learn(SCALAR, clocks.done(pipe))
        if src.length and (holes := src.memory.undefined.get(src.start, src.stop)):
            for _, _, origin in self.definedness.read(site, src.memory, holes):
                return Undefined(origin)
        assert site.meaning
        result = site.meaning(src.values())
        return np.float32(result) if src.dtype.is_float else int(result)
