"""A cube core's loads and stores of a matrix in GM. They touch its rows, and nothing between."""

from __future__ import annotations

import itertools

import numpy as np

from ascgen.ir.types import DType
from ascgen.ops.spec import Array
from ascgen.sim.memory.memory import POISON
from ascgen.sim.memory.tiles import Matrix, Origins, Values
from ascgen.sim.ordering.access import READ, WRITE, AccessKind
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import AccessChecker, Unit
from ascgen.sim.units.dma import record_rows
from ascgen.sim.units.rows import Row
from ascgen.sim.units.tiles import Tile


def _rows_of(matrix: Matrix, dtype: DType) -> Tile:
    memory, at, rows, columns, pitch = matrix
    return Tile(memory, at, rows, columns, pitch, dtype)


class GlobalMatrices(Unit):
    def __init__(self, checker: AccessChecker, origins: Origins) -> None:
        super().__init__(checker)
        self._origins = origins

    def _recorded(self, site: OpSite, kind: AccessKind, rows: Tile) -> bool:
        """Records all rows at once, if it is plain that none has anything to report."""
        runs = range(rows.start, rows.stop, max(rows.pitch, rows.size))
        return record_rows(self.checker, site, kind, rows.memory, runs, rows.size)

    def read(self, site: OpSite, matrix: Matrix, dtype: DType) -> Values:
        memory, rows = matrix.memory, _rows_of(matrix, dtype)
        memory.spill()
        if memory.shadow and not self._recorded(site, READ, rows):
            for at in rows.starts:
                stop = at + rows.size
                self.checker.touch(site, site.pipe_index, READ, memory, at, stop)
        unknown = self._unknown(site, rows) if rows.has_holes() else None
        return Values(rows.values().copy(), unknown)

    def _unknown(self, site: OpSite, rows: Tile) -> Array:
        unknown, memory = np.zeros((rows.count, rows.length), np.int32), rows.memory
        for index, row in enumerate(map(rows.row, range(rows.count))):
            holes = memory.undefined.get(row.start, row.stop)
            for low, high, origin in self.definedness.read(site, memory, holes):
                first, last = row.elements(low, high)
                unknown[index, first:last] = self._origins.number(origin)
        return unknown

    def write(self, site: OpSite, matrix: Matrix, values: Values) -> None:
        memory, rows = matrix.memory, _rows_of(matrix, site.codec.dtype)
        checker, array = self.checker, values.array
        memory.spill()
        if values.unknown is not None:
            poison = np.frombuffer(POISON * array.itemsize, array.dtype)
            array = np.where(values.unknown, poison, array)
        if not site.adds:
            rows.mark_defined()
        if not site.adds and values.unknown is None:
            if self._recorded(site, WRITE, rows):
                rows.values()[:] = array
                checker.progress += 1
                self.context.scheduler.writes += 1
                return
        for index, row in enumerate(map(rows.row, range(rows.count))):
            new = array[index]
            if site.adds:
                self.definedness.add_to(site, memory, row.start, row.stop)
                new = row.values() + new
            if values.unknown is not None:
                self._mark(site, row, values.unknown[index])
            checker.write(site, site.pipe_index, memory, row.start, new.tobytes())

    def _mark(self, site: OpSite, row: Row, unknown: Array) -> None:
        edges = [0, *(np.flatnonzero(np.diff(unknown)) + 1).tolist(), len(unknown)]
        for first, last in itertools.pairwise(edges):
            if number := int(unknown[first]):
                origin = self._origins[number]._replace(last_moved=site.loc)
                row.memory.undefined.put(*row.bytes(first, last), origin)
