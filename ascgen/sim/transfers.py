"""A core's DMA pipes, and its posts to the NIC."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ascgen.hw.chips import VECTOR_CORE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import BLOCK, DType
from ascgen.sim.clocks import Site
from ascgen.sim.definedness import PADDING
from ascgen.sim.fabric import QueuePair
from ascgen.sim.memory import Codec, Memory
from ascgen.sim.shadow import READ, WRITE
from ascgen.sim.strided import copy_rows
from ascgen.sim.undefined import Origin, Source, decided
from ascgen.sim.vector import Axes, VectorUnit, row_starts

_, V, MTE2, MTE3 = map(int, VECTOR_CORE.pipes)


def _adds(site: Site) -> bool:
    return isinstance(site.stmt, n.Op) and site.stmt.mode == "add"


class Transfers(VectorUnit):
    rank: int

    # The NIC

    def _queue(self, memory: Memory, rank: int) -> tuple[QueuePair, Memory]:
        theirs = memory.on(rank)
        if rank == self.rank:
            raise Invalid(
                f"rank {rank} has no queue pair to itself",
                "copy to this rank's own window through an asc.buffer",
                "unreachable-peer",
            )
        self.tick += 1
        self.progress += 1
        return self.machine.queue(self.rank, rank), theirs

    def rdma_put(
        self,
        site: Site,
        rank: int,
        dst: Memory,
        to: int,
        src: Memory,
        at: int,
        size: int,
    ) -> None:
        queue, dst = self._queue(dst, rank)
        if size:
            self._check_post(site, READ, src, at, size)
            self._check_post(site, WRITE, dst, to, size)
            self._carry_undefined(site, dst, to, src, at, size)
            queue.post(self, site, dst, to, src.data[at : at + size], (src, at))

    def rdma_signal(
        self, site: Site, rank: int, dst: Memory, to: int, codec: Codec, value: Any
    ) -> None:
        queue, dst = self._queue(dst, rank)
        data = self._pack(site, dst, to, codec, decided(value, "this signal"))
        self._check_post(site, WRITE, dst, to, len(data))
        queue.post(self, site, dst, to, data)

    def _check_post(
        self, site: Site, kind: int, memory: Memory, at: int, size: int
    ) -> None:
        """For asc.distinct, what the NIC does is the work of the core that posts it."""
        access = self.base, self.tick, site, memory, self.launch
        self.check_distinct(access, kind, at, at + size)

    # Pipes MTE2 and MTE3

    def store(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.tick += 1
        data = self._pack(site, memory, at, codec, value, _adds(site))
        self._write_out(site, memory, at, data, codec.dtype)

    def _write_out(
        self, site: Site, memory: Memory, at: int, data: Any, dtype: DType
    ) -> None:
        if add := _adds(site):
            old = np.frombuffer(memory.data[at : at + len(data)], dtype.numpy)
            data = (old + np.frombuffer(data, dtype.numpy)).tobytes()
        self.write(memory, at, data, site, MTE3, add)

    def copy(
        self,
        site: Site,
        size: int,
        axes: Axes,
        dst: Memory,
        to: int,
        src: Memory,
        at: int,
    ) -> None:
        """Rows of `size` bytes."""
        self.tick += 1
        pipe = int(site.pipe or 0)
        if not size:
            return
        add = _adds(site)
        if budget := self.machine.budget:
            added = size // dst.dtype.itemsize if add else 0
            budget.charge_rows(math.prod(count for count, _ in axes), added)
        if len(axes) == 1 and pipe != V and not add:
            if copy_rows(self, site, size, axes[0], dst, to, src, at):
                return
        rows = row_starts((to, at), axes) if axes else ((to, at),)
        if pipe == V:
            if size % 2:
                raise Invalid(
                    f"a copy within UB moves pairs of bytes, and this one has {size} bytes",
                    "copy an even number of 8-bit elements",
                    "misaligned",
                )
            self._vector_accesses(site, rows, [dst, src], [size, size])
        for to, at in rows:
            self._carry_undefined(site, dst, to, src, at, size, add)
            if pipe == MTE2:
                self.aligned(dst, to)
                self.touch(src, at, at + size, READ, site, MTE2)
                self.touch(dst, to, to + size, WRITE, site, MTE2)
                if rest := -size % BLOCK:
                    end = to + size
                    self.touch(dst, end, end + rest, WRITE, site.padding or site, MTE2)
                    dst.data[end : end + rest] = PADDING[:rest]
                    dst.undefined.put(end, end + rest, Origin(Source.PADDING, site.loc))
            elif pipe == MTE3:
                self.aligned(src, at)
                self.touch(src, at, at + size, READ, site, MTE3)
                self._write_out(site, dst, to, src.data[at : at + size], site.detail[0])
                continue
            dst.data[to : to + size] = src.data[at : at + size]
