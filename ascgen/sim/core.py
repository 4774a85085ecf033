"""One core in one launch: the operations that the compiled kernel calls."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.scalars import evaluate
from ascgen.ir.types import BLOCK, DType, Pipe
from ascgen.ops.table import OPS
from ascgen.sim import faults
from ascgen.sim.clocks import Agent, Site
from ascgen.sim.memory import POISON, Codec, Memory, poisoned
from ascgen.sim.ordering import Pipes
from ascgen.sim.shadow import READ, WRITE, Shadow

if TYPE_CHECKING:
    from ascgen.sim.host import Host

S, V, MTE2, MTE3 = map(int, Pipe)
MAX_LAPS = 1 << 21  # of one while loop
_PADDING = bytes([POISON]) * BLOCK

Place = tuple[Memory, int]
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


class Core(Pipes):
    def __init__(self, host: Host, agent: Agent) -> None:
        super().__init__(host.machine, agent, host.launch, host.clock)
        self.host, self.sizes = host, host.sizes
        self.tensors, self.epochs = host.tensors, host.epochs
        self.core, self.rank = agent.core, agent.rank
        self.server = self.rank // self.sizes["ranks_per_server"]
        self._buffers: dict[Site, Memory] = {}
        self._moves_seen = -1

    def run(self) -> Iterator[None]:
        code = self.host.code
        self._ub, self._shadow = poisoned(code.ub_bytes), Shadow()
        try:
            yield from code.function(self, *self.host.arguments) or ()
            self.release(list(self.pending), "the kernel")
        except Ended:
            pass
        del self._ub, self._shadow, self._buffers
        self.agent.tick = self.tick
        self.host.core_ended()

    def buffer(self, site: Site) -> Memory:
        if site not in self._buffers:
            assert isinstance(site.stmt, n.Buffer)
            kind = site.stmt.ref.type
            shape = [evaluate(size, self.sizes) for size in kind.shape]
            strides = [evaluate(stride, self.sizes) for stride in kind.strides]
            name, start = site.stmt.ref.name, site.stmt.offset or 0
            self._buffers[site] = Memory(
                name,
                kind.dtype,
                shape,
                strides,
                self.rank,
                self._ub,
                self._shadow,
                start,
                True,
            )
        return self._buffers[site]

    def peer(self, memory: Memory, rank: int) -> Memory:
        if not 0 <= rank < len(memory.peers):
            raise Invalid(
                f"there is no rank {rank}: the ranks are 0 to {len(memory.peers) - 1}",
                code="out-of-bounds",
            )
        if rank // self.sizes["ranks_per_server"] != self.server:
            raise Invalid(
                f"rank {self.rank} cannot reach {memory.name} of rank {rank}, on another server",
                "only the ranks of one server can address each other's memory",
                "unreachable-peer",
            )
        return memory.peers[rank]

    # Pipe S

    def load(self, site: Site, memory: Memory, at: int, codec: Codec) -> Any:
        if memory.shadow:
            self.tick += 1
            self.touch(memory, at, at + codec.size, READ, site, S)
        return codec.read(memory.data, at)

    def load_u64(self, site: Site, memory: Memory, at: int, codec: Codec) -> int:
        return faults.signed(self.load(site, memory, at, codec))

    def scalar_store(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.tick += 1
        self.write(memory, at, codec.pack(value), site, S)

    signal = scalar_store

    def flush(self, site: Site, *element: object) -> None:
        """The scalar cache is not modelled, so a scalar store is in GM at once."""

    def sync_cores(self, site: Site) -> Iterator[None]:
        self.agent.tick = self.tick
        self.waiting = site, None, None
        self.host.arrive(self)
        yield

    def fail(self, site: Site, values: Sequence[Any]) -> None:
        self.reports.requirement(self, site, values)
        raise Ended

    def lap(self, count: int) -> Generator[None]:
        """Called every so often by a while loop, so that an endless one is reported."""
        if count >= MAX_LAPS:
            raise Invalid(
                f"this loop has run {count} times, and is taken to be endless",
                "to wait for another core, use asc.wait_until: a plain load may never see its write",
                "deadlock",
            )
        # Give way only while others get somewhere, or a thousand endless loops would take turns.
        if self._moves_seen != self.machine.moves:
            self._moves_seen = self.machine.moves
            self.machine.wake(self, last=True)
            yield

    # Pipes MTE2 and MTE3

    def store(
        self, site: Site, memory: Memory, at: int, codec: Codec, value: Any
    ) -> None:
        self.tick += 1
        self._write_out(site, memory, at, codec.pack(value), codec.dtype)

    def _write_out(
        self, site: Site, memory: Memory, at: int, data: Any, dtype: DType
    ) -> None:
        assert isinstance(site.stmt, n.Op)
        if site.stmt.mode:
            old = np.frombuffer(memory.data[at : at + len(data)], dtype.numpy)
            data = (old + np.frombuffer(data, dtype.numpy)).tobytes()
        self.write(memory, at, data, site, MTE3, bool(site.stmt.mode))

    def _aligned(self, memory: Memory, at: int) -> None:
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
            if pipe == MTE2:
                self._aligned(dst, to)
                self.touch(src, at, at + size, READ, site, MTE2)
                self.touch(dst, to, to + size, WRITE, site, MTE2)
                if rest := -size % BLOCK:
                    end = to + size
                    self.touch(dst, end, end + rest, WRITE, site.padding or site, MTE2)
                    dst.data[end : end + rest] = _PADDING[:rest]
            elif pipe == MTE3:
                self._aligned(src, at)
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
            self._aligned(memories[0], to)
            for memory, at, size in zip(memories[1:], sources, sizes[1:], strict=True):
                self._aligned(memory, at)
                if (at, size) != (to, sizes[0]):
                    self.touch(memory, at, at + size, READ, site, V)
            self.touch(memories[0], to, to + sizes[0], WRITE, site, V)

    def elementwise(
        self,
        site: Site,
        count: int,
        axes: Axes,
        places: Sequence[Place],
        scalars: Sequence[bytes],
    ) -> None:
        self.tick += 1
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
        extra: list[Any] = [np.frombuffer(data, dtypes[0].numpy) for data in scalars]
        if spec.converts:
            extra += dtypes[0], op.mode
        for row in rows:
            dst, *sources = (
                np.frombuffer(ub, dtype.numpy, count, at)
                for dtype, at in zip(dtypes, row, strict=True)
            )
            dst[:] = spec.meaning(*sources, *extra)

    def reduce(self, site: Site, count: int, memory: Memory, at: int) -> Any:
        assert isinstance(site.stmt, n.Op)
        meaning, dtype = OPS[site.stmt.name].meaning, site.detail[0]
        assert meaning
        self.tick += 1
        if count:
            self._aligned(memory, at)
            self.touch(memory, at, at + count * dtype.itemsize, READ, site, V)
        self.order(V, S)
        return np.float32(meaning(np.frombuffer(self._ub, dtype.numpy, count, at)))
