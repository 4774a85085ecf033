"""The operations that compute on rows of local memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.ops.row_layout import RowLayout
from ascgen.sim.memory.memory import Place
from ascgen.sim.memory.undefined import Origin, Undefined
from ascgen.sim.ordering.access import READ
from ascgen.sim.ordering.clocks import SCALAR
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit, need_aligned
from ascgen.sim.units.rows import Row


class VectorUnit(Unit):
    def map_rows(self, site: OpSite, rows: RowLayout, *operands: Any) -> None:
        """Each row of the first operand becomes the op's `meaning` of that row of the others."""
        self.clocks.tick += 1
        spec, codec = site.spec, site.codec
        memories, first, scalars, unknown = [], [], [], []
        for position, operand in enumerate(operands):
            if type(operand) is tuple:
                memories.append(operand[0])
                first.append(operand[1])
                continue
            if type(operand) is Undefined:
                unknown.append(operand.origin._replace(last_moved=site.loc))
                operand = 0
            value = np.frombuffer(codec.pack(operand), codec.dtype.numpy)
            scalars.append((position, value))
        if not rows.lengths[0]:
            return
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length)
        assert spec.meaning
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
            values[0][:] = spec.meaning(*values[first_read:], *extra)
            self._spread(site, views, first_read, unknown)

    def _spread(
        self, site: OpSite, rows: list[Row], first_read: int, scalars: list[Origin]
    ) -> None:
        """An element of the first row is undefined if any byte of that element of a source is.

        A scalar, a `whole_row` or a source with another length counts for all elements.
        """
        dst = rows[0]
        spans = [(dst.start, dst.stop, each) for each in scalars] if scalars else []
        for index in range(first_read, len(rows)):
            src = rows[index]
            if src.length and (holes := src.memory.undefined.get(src.start, src.stop)):
                for low, high, origin in self.definedness.read(site, src.memory, holes):
                    if src.length == dst.length and not site.operands[index].whole_row:
                        spans.append((*dst.bytes(*src.elements(low, high)), origin))
                    else:
                        spans.append((dst.start, dst.stop, origin))
        dst.memory.undefined.clear(dst.start, dst.stop)
        for span in spans:
            dst.memory.undefined.put(*span)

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
        assert site.spec.meaning
        return np.float32(site.spec.meaning(src.values()))
