"""One core in one launch: the operations that the compiled kernel calls."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import BLOCK, DType, Pipe
from ascgen.ops.chips import CYCLES_PER_MICROSECOND, DETERMINISTIC
from ascgen.ops.table import OPS
from ascgen.sim import faults, memory_reports
from ascgen.sim.clocks import Agent, Site
from ascgen.sim.fabric import QueuePair
from ascgen.sim.intervals import Intervals
from ascgen.sim.memory import POISON, Codec, Memory, codec, poisoned
from ascgen.sim.shadow import READ, WRITE, Shadow
from ascgen.sim.strided import copy_rows
from ascgen.sim.undefined import Origin, Source, Undefined, decided
from ascgen.sim.waiting import Waiter

if TYPE_CHECKING:
    from ascgen.sim.host import Host

S, V, MTE2, MTE3 = map(int, Pipe)
_PADDING = bytes([POISON]) * BLOCK

Place = tuple[Memory, int]
Holes = Sequence[tuple[int, int, Origin]]  # undefined bytes
# For each axis, a count and each operand's stride in bytes.
Axes = Sequence[tuple[int, Sequence[int]]]


class Ended(Exception):
    """A requirement failed, which ends this core alone."""


def _starts(first: Sequence[int], axes: Axes) -> list[Sequence[int]]:
    """Where each operand starts, for each row."""
    rows = [first]
    for count, strides in axes:
        rows = [
            [start + i * stride for start, stride in zip(row, strides, strict=True)]
            for row in rows
            for i in range(count)
        ]
    return rows


def _adds(site: Site) -> bool:
    return isinstance(site.stmt, n.Op) and site.stmt.mode == "add"


class Core(Waiter):
    def __init__(self, host: Host, agent: Agent) -> None:
        super().__init__(host.machine, agent, host.launch, host.clock)
        self.host, self.sizes = host, host.sizes
        self.tensors, self.epochs = host.tensors, host.epochs
        self.derived = host.derived
        self.core, self.rank = agent.core, agent.rank
        self.server = self.rank // self.sizes["ranks_per_server"]
        self._buffers: dict[Site, Memory] = {}
        self._undefined: Intervals[Origin] = Intervals()  # in UB

    def run(self) -> Iterator[None]:
        code = self.host.code
        self._ub, self._shadow = poisoned(code.ub_bytes), Shadow()
        try:
            yield from code.function(self, *self.host.arguments) or ()
            self.release(list(self.pending), "the kernel")
        except Ended:
            pass
        self.cache.pause()
        self.flush(Site(code.kernel.loc, Pipe.S))
        for memory in self._buffers.values():
            memory.release()
        del self._ub, self._shadow, self._buffers
        self.agent.tick = self.tick
        self.host.core_ended()

    def buffer(self, site: Site) -> Memory:
        assert isinstance(site.stmt, n.Buffer)
        start = site.stmt.offset or 0
        origin = Origin(Source.BUFFER, site.loc)
        self._undefined.put(start, start + site.stmt.size, origin)
        if site not in self._buffers:
            shape, strides, _ = self.host.current.layout(site.stmt.ref, self.rank)
            self._buffers[site] = Memory(
                site.stmt.ref.name,
                site.stmt.ref.type.dtype,
                shape,
                strides,
                self.rank,
                self._ub,
                self._shadow,
                start,
                True,
                self._undefined,
            )
        return self._buffers[site]

    def peer(self, memory: Memory, rank: int) -> Memory:
        theirs = memory.on(rank)
        if rank // self.sizes["ranks_per_server"] != self.server:
            raise Invalid(
                f"rank {self.rank} cannot reach {memory.name} of rank {rank}, on another server",
                "only the ranks of one server can address each other's memory; use asc.rdma_put",
                "unreachable-peer",
            )
        return theirs

    # Undefined bytes

    def _taken(self, site: Site, memory: Memory, holes: Holes) -> Holes:
        """The holes that a read passes on. Those of an unwritten output end here."""
        taken = []
        for start, stop, origin in holes:
            origin = origin.read(memory, start, stop, site.loc)
            if origin.source is Source.OUTPUT:
                message = "this reads the output {}, which nothing has written"
                label = f"read here, by {site.pipe}"
                memory_reports.uninitialized(
                    self, origin, site.loc, message, label, self.launch
                )
            else:
                taken.append((start, stop, origin))
        return taken

    def _adding(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """A sum is undefined where the old value was."""
        for low, high, origin in memory.undefined.get(start, stop):
            origin = origin.read(memory, low, high, site.loc)
            if origin.source is Source.OUTPUT:
                message = "this adds to the output {}, which nothing has written"
                memory_reports.uninitialized(
                    self, origin, site.loc, message, "added to here", self.launch
                )
                memory.undefined.clear(low, high)
            else:
                memory.undefined.put(low, high, origin)

    def _carry_undefined(
        self,
        site: Site,
        dst: Memory,
        to: int,
        src: Memory,
        at: int,
        size: int,
        add: bool = False,
    ) -> None:
        holes = src.undefined.get(at, at + size)
        if add:
            self._adding(site, dst, to, to + size)
        else:
            dst.undefined.clear(to, to + size)
        for low, high, origin in holes and self._taken(site, src, holes):
            dst.undefined.put(low + to - at, high + to - at, origin)

    def _pack(
        self,
        site: Site,
        memory: Memory,
        at: int,
        codec: Codec,
        value: Any,
        add: bool = False,
    ) -> bytes:
        """The bytes of an element that is about to be written, whose definedness is noted."""
        stop = at + codec.size
        if add:
            self._adding(site, memory, at, stop)
        else:
            memory.undefined.clear(at, stop)
        if type(value) is not Undefined:
            return codec.pack(value)
        memory.undefined.put(at, stop, value.origin._replace(last_moved=site.loc))
        return _PADDING[: codec.size]

    # Pipe S

    def load(self, site: Site, memory: Memory, at: int, codec: Codec) -> Any:
        if memory.shadow:
            self.tick += 1
            stop = at + codec.size
            access = self.touch(memory, at, stop, READ, site, S)
            if not memory.in_ub:
                self.cache.load(access, at, stop)
            holes = memory.undefined.get(at, stop)
            if holes and (holes := self._taken(site, memory, holes)):
                return Undefined(holes[0][2])
        return codec.read(memory.data, at)

    def load_u64(self, site: Site, memory: Memory, at: int, codec: Codec) -> int:
        return faults.signed(self.load(site, memory, at, codec))

    def scalar_store(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.tick += 1
        data = self._pack(site, memory, at, codec, value)
        if memory.in_ub:
            self.touch(memory, at, at + codec.size, WRITE, site, S)
            memory.data[at : at + codec.size] = data
        else:
            self.write(memory, at, data, site, S, cache=self.cache)

    def signal(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.scalar_store(site, memory, at, codec, decided(value, "this signal"))
        # With the tick of the store, so that whoever sees the one knows of the other.
        self.cache.flush(site, memory, at)

    def flush(
        self, site: Site, memory: Memory | None = None, at: int = 0, _: object = None
    ) -> None:
        self.tick += 1
        if memory:
            self.cache.flush(site, memory, at)
        else:
            self.cache.flush_all(site)

    def sync_cores(self, site: Site) -> Iterator[None]:
        self.cache.pause()
        self.progress += 1
        self.agent.tick = self.tick
        self.waiting = site, None, None
        self.host.arrive(self)
        yield

    def fail(self, site: Site, values: Sequence[Any]) -> None:
        self.reports.requirement(self, site, values)
        raise Ended

    def cycles(self, site: Site) -> int:
        """No time passes here: the counter gains a microsecond with each operation."""
        self.tick += 1
        self.progress += 1
        return self.tick * CYCLES_PER_MICROSECOND

    def comm_flags(self, site: Site) -> int:
        """The switch is on unless its variable turns it off, so both branches can be checked."""
        on = os.environ.get("LCCL_DETERMINISTIC", "1") in ("1", "true")
        return DETERMINISTIC * on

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
            self._carry_undefined(site, dst, to, src, at, size)
            queue.post(self, site, dst, to, src.data[at : at + size], (src, at))

    def rdma_signal(
        self, site: Site, rank: int, dst: Memory, to: int, codec: Codec, value: Any
    ) -> None:
        queue, dst = self._queue(dst, rank)
        data = self._pack(site, dst, to, codec, decided(value, "this signal"))
        queue.post(self, site, dst, to, data)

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

    def aligned(self, memory: Memory, at: int) -> None:
        if at % BLOCK:
            raise Invalid(
                f"{memory.describe(at, at + 1, element=True)} lies {at % BLOCK} bytes into "
                f"a {BLOCK}-byte block of UB, and an operand must start on one",
                "slice at a multiple of 32 bytes, or give each piece a row of its own",
                "misaligned",
            )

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
        if len(axes) == 1 and pipe != V and not add:
            if copy_rows(self, site, size, axes[0], dst, to, src, at):
                return
        rows = _starts((to, at), axes) if axes else ((to, at),)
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
                    dst.data[end : end + rest] = _PADDING[:rest]
                    dst.undefined.put(end, end + rest, Origin(Source.PADDING, site.loc))
            elif pipe == MTE3:
                self.aligned(src, at)
                self.touch(src, at, at + size, READ, site, MTE3)
                self._write_out(site, dst, to, src.data[at : at + size], site.detail[0])
                continue
            dst.data[to : to + size] = src.data[at : at + size]

    # Pipe V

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
        rows = _starts(first, axes)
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
            dst[:] = spec.meaning(*[dst] * spec.accumulates, *sources, *extra)
            self._spread(site, count, memories, row, unknown, spec.accumulates)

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
        if count:
            self.aligned(memory, at)
            self.touch(memory, at, at + count * dtype.itemsize, READ, site, V)
        self.order(V, S)
        if holes := count and self._undefined.get(at, at + count * dtype.itemsize):
            return Undefined(self._taken(site, memory, holes)[0][2])
        return np.float32(meaning(np.frombuffer(self._ub, dtype.numpy, count, at)))
