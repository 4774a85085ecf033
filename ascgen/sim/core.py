"""One core in one launch: its life, its buffers, and pipe S."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ops.chips import CYCLES_PER_MICROSECOND
from ascgen.ops.moves import DETERMINISTIC
from ascgen.sim import faults
from ascgen.sim.clocks import Agent, Site
from ascgen.sim.intervals import Intervals
from ascgen.sim.memory import Codec, Memory, poisoned
from ascgen.sim.shadow import READ, WRITE, Shadow
from ascgen.sim.transfers import Transfers
from ascgen.sim.undefined import Origin, Source, Undefined, decided

if TYPE_CHECKING:
    from ascgen.sim.host import Host


class Ended(Exception):
    """A requirement failed, which ends this core alone."""


class Core(Transfers):
    def __init__(self, host: Host, agent: Agent) -> None:
        super().__init__(host.machine, agent, host.launch, host.clock)
        self.host, self.sizes = host, host.sizes
        self.tensors, self.epochs = host.tensors, host.epochs
        self.derived = host.derived
        self.core, self.rank = agent.core, agent.rank
        self.server = self.rank // self.sizes["ranks_per_server"]
        self._buffers: dict[Site, Memory] = {}
        self._undefined = Intervals()
        self._timings: dict[Site, int] = {}  # how often each line has read the time
        self._time = 0
        self.charged = self.tick  # up to here, a budget has been charged

    def run(self) -> Iterator[None]:
        code = self.host.code
        self._ub, self._shadow = poisoned(code.ub_bytes), Shadow()
        try:
            yield from code.function(self, *self.host.arguments) or ()
            self.release(list(self.pending), "the kernel")
        except Ended:
            self.host.requirement_failed = True
        self.cache.pause()
        self.flush(Site(code.kernel.loc, S))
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

    def load(self, site: Site, memory: Memory, at: int, codec: Codec) -> Any:
        if memory.shadow:
            self.tick += 1
            stop = at + codec.size
            if not memory.in_ub:
                self.cache.load(self.touch(memory, at, stop, READ, site, S), at, stop)
            elif not memory.shadow.is_settled(at, stop, self.base, self.own[S]):
                self.touch(memory, at, stop, READ, site, S)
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
        now = self.tick * CYCLES_PER_MICROSECOND
        if (times := self.machine.times) is not None:
            self._timings[site] = count = self._timings.get(site, 0) + 1
            key = site, self.rank, self.core, self.launch, count
            now = self._time = max(times.setdefault(key, now), self._time)
        return now

    def comm_flags(self, site: Site) -> int:
        """The switch is on unless its variable turns it off, so both branches can be checked."""
        on = os.environ.get("LCCL_DETERMINISTIC", "1") in ("1", "true")
        return DETERMINISTIC * on
