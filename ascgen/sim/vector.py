"""A core's pipe V."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascgen.hw import parts
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.types import BLOCK
from ascgen.ops.table import OPS
from ascgen.sim.clocks import Site
from ascgen.sim.definedness import Definedness
from ascgen.sim.intervals import Intervals
from ascgen.sim.memory import Memory, codec
from ascgen.sim.shadow import READ, WRITE
from ascgen.sim.undefined import Origin, Undefined

S, V = int(parts.S), int(parts.V)

Place = tuple[Memory, int]
# For each axis, a count and each operand's stride in bytes.
Axes = Sequence[tuple[int, Sequence[int]]]


def row_starts(first: Sequence[int], axes: Axes) -> list[Sequence[int]]:
    """Where each operand starts, for each row."""
    rows = [first]
    for count, strides in axes:
        rows = [
            [start + i * stride for start, stride in zip(row, strides, strict=True)]
            for row in rows
            for i in range(count)
        ]
    return rows


class VectorUnit(Definedness):
    _undefined: Intervals[Origin]  # in UB

    def aligned(self, memory: Memory, at: int) -> None:
        if at % BLOCK:
            raise Invalid(
                f"{memory.describe(at, at + 1, element=True)} lies {counted(at % BLOCK, 'byte')} into "
                f"a {BLOCK}-byte block of UB, and an operand must start on one",
                "slice at a multiple of 32 bytes, or give each piece a row of its own",
                "misaligned",
            )

    def _vector_accesses(
        self,
        site: Site,
        rows: Sequence[Sequence[int]],
        memories: Sequence[Memory],
        sizes: Sequence[int],
    ) -> None:
        """The first operand is written. Another must be the very same bytes, or apart."""
        for to, *sources in rows:
            self.aligned(memories[0], to)
            for memory, at, size in zip(memories[1:], sources, sizes[1:], strict=True):
                self.aligned(memory, at)
                if (at, size) != (to, sizes[0]):
                    self.touch(memory, at, at + size, READ, site, V)
            self.touch(memories[0], to, to + sizes[0], WRITE, site, V)

    def elementwise(
        self,
        site: Site,
        count: int,
        axes: Axes,
        places: Sequence[Place],
        scalars: Sequence[Any],
    ) -> None:
        self.tick += 1
        pack = codec(site.detail[-1]).pack
        unknown = [each.origin for each in scalars if type(each) is Undefined]
        packed = [pack(0 if unknown else each) for each in scalars]
        if not count:
            return
        op, dtypes = site.stmt, site.detail
        assert isinstance(op, n.Op)
        spec, ub = OPS[op.name], self._ub
        assert spec.meaning
        memories, first = zip(*places, strict=True)
        rows = row_starts(first, axes)
        if budget := self.machine.budget:
            budget.charge_rows(len(rows), count)
        self._vector_accesses(
            site, rows, memories, [count * t.itemsize for t in dtypes]
        )
        extra: list[Any] = [np.frombuffer(data, dtypes[-1].numpy) for data in packed]
        if spec.converts:
            extra += dtypes[0], op.mode
        for row in rows:
            dst, *sources = (
                np.frombuffer(ub, dtype.numpy, count, at)
                for dtype, at in zip(dtypes, row, strict=True)
            )
            dst[:] = spec.meaning(*[dst] * spec.effects.accumulates, *sources, *extra)
            self._spread(site, count, memories, row, unknown, spec.effects.accumulates)

    def _spread(
        self,
        site: Site,
        count: int,
        memories: Sequence[Memory],
        row: Sequence[int],
        scalars: Sequence[Origin],
        reads_dst: bool,
    ) -> None:
        """An element of the result is undefined if any byte of one of its operands is."""
        undefined, dtypes = self._undefined, site.detail
        spans = [(0, count, each._replace(last_moved=site.loc)) for each in scalars]
        for index in range(not reads_dst, len(row)):
            at, size = row[index], dtypes[index].itemsize
            if holes := undefined.get(at, at + count * size):
                spans += [
                    ((low - at) // size, -((at - high) // size), origin)
                    for low, high, origin in self._taken(site, memories[index], holes)
                ]
        to, size = row[0], dtypes[0].itemsize
        undefined.clear(to, to + count * size)
        for first, last, origin in spans:
            undefined.put(to + first * size, to + last * size, origin)

    def reduce(self, site: Site, count: int, memory: Memory, at: int) -> Any:
        assert isinstance(site.stmt, n.Op)
        meaning, dtype = OPS[site.stmt.name].meaning, site.detail[0]
        assert meaning
        self.tick += 1
        if budget := self.machine.budget:
            budget.charge_rows(1, count)
        if count:
            self.aligned(memory, at)
            self.touch(memory, at, at + count * dtype.itemsize, READ, site, V)
        self.order(V, S)
        if holes := count and self._undefined.get(at, at + count * dtype.itemsize):
            return Undefined(self._taken(site, memory, holes)[0][2])
        return np.float32(meaning(np.frombuffer(self._ub, dtype.numpy, count, at)))
