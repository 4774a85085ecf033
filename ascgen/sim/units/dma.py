"""Copies between any two memories, on the pipe that the op table names."""

from __future__ import annotations

from typing import Any

import numpy as np

from ascgen.sim.memory.memory import POISON, Memory, Place
from ascgen.sim.memory.undefined import Origin, Source
from ascgen.sim.ordering.access import READ, WRITE
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import Unit, need_aligned
from ascgen.sim.units.bulk_copy import copy_at_once
from ascgen.sim.units.rows import RowLayout


class DmaUnit(Unit):
    def store(self, site: OpSite, dst: Place, value: Any) -> None:
        memory, at = dst
        self.clocks.tick += 1
        data = self.definedness.pack(site, memory, at, site.codec, value)
        self._write_gm(site, memory, at, data)

    def _write_gm(self, site: OpSite, memory: Memory, at: int, data: Any) -> None:
        if site.adds:
            dtype = site.codec.dtype.numpy
            old = np.frombuffer(memory.data[at : at + len(data)], dtype)
            data = (old + np.frombuffer(data, dtype)).tobytes()
        self.checker.write(site, site.pipe_index, memory, at, data)

    def copy(self, site: OpSite, target: Place, source: Place, rows: RowLayout) -> None:
        self.clocks.tick += 1
        if not (size := rows.length * site.codec.size):
            return
        (dst, to), (src, at) = target, source
        if budget := self.context.budget:
            budget.charge_rows(rows.count(), rows.length if site.adds else 0)
        checker, pipe = self.checker, site.pipe_index
        padding = -size % site.block
        if rows.axes and copy_at_once(checker, site, target, source, rows):
            return
        starts = rows.starts((to, at)) if rows.axes else ((to, at),)
        for to, at in starts:
            self.definedness.copy(site, dst, to, src, at, size)
            if dst.is_local:
                need_aligned(dst, to)
            if src.is_local:
                need_aligned(src, at)
            if src.data is not dst.data or at != to:
                checker.touch(site, pipe, READ, src, at, at + size)
            if not dst.is_local:
                self._write_gm(site, dst, to, src.data[at : at + size])
                continue
            end = to + size
            checker.touch(site, pipe, WRITE, dst, to, end)
            dst.data[to:end] = src.data[at : at + size]
            if padding:
                checker.touch(site.padding, pipe, WRITE, dst, end, end + padding)
                dst.data[end : end + padding] = POISON * padding
                dst.undefined.put(end, end + padding, Origin(Source.PADDING, site.loc))
