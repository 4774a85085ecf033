"""One core in one launch. The compiled kernel gets it as `c`, and calls its units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ascgen.hw.parts import VECTORS_PER_CUBE, S
from ascgen.ir.diagnostics import Invalid
from ascgen.sim.launch import Launch
from ascgen.sim.memory.local import LocalMemories
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.ordering.handoffs import CoreGroup
from ascgen.sim.ordering.scheduler import CoreBarrier
from ascgen.sim.site import Site
from ascgen.sim.units.access_checker import AccessChecker
from ascgen.sim.units.context import Context
from ascgen.sim.units.cube import CubeUnit
from ascgen.sim.units.dma import DmaUnit
from ascgen.sim.units.events import EventUnit
from ascgen.sim.units.handoffs import HandoffUnit
from ascgen.sim.units.last_axis import LastAxisUnit
from ascgen.sim.units.loops import LoopUnit
from ascgen.sim.units.mask_ops import MaskUnit
from ascgen.sim.units.nic import NicUnit, QueuePairs
from ascgen.sim.units.polling import PollingUnit
from ascgen.sim.units.printing import shown
from ascgen.sim.units.scalar import ScalarUnit
from ascgen.sim.units.vector import VectorUnit
from ascgen.sim.units.waits import WaitUnit


class RankLaunch:
    """One launch on one rank: what its host and its cores share."""

    def __init__(self, launch: Launch, host: Clocks, queues: QueuePairs) -> None:
        rank, self.queues = host.agent.rank, queues
        self.launch, self.code, self.host = launch, launch.code, host
        self.sizes, self.inputs = launch.sizes[rank], launch.inputs[rank]
        self.derived = launch.code.program.derived_sizes.values(self.sizes)
        self.arguments: list[Any] = []
        self.tensors: dict[object, Memory] = {}  # the windows and workspaces
        self.epochs: dict[str | None, int] = {}
        self.running = len(launch.all_cores())
        self.requirement_failed = False


class _RequirementFailed(Exception):
    """Ends this core alone."""


class Core:
    def __init__(
        self,
        context: Context,
        clocks: Clocks,
        shared: RankLaunch,
        barrier: CoreBarrier,
        group: CoreGroup | None,
    ) -> None:
        self._context, self.clocks, self.shared = context, clocks, shared
        agent = clocks.agent
        self.core, self.rank = agent.core, agent.rank
        if agent.kind is not context.arch.core:  # it counts as its first vector core
            self.core = agent.index * VECTORS_PER_CUBE
        self._function, sizes = shared.code.bodies[agent.kind]
        size, ranks = shared.sizes["ranks_per_server"], shared.sizes["ranks"]
        self.server = self.rank // size
        # The ranks whose memory it can address.
        self.peers = range(self.server * size, min((self.server + 1) * size, ranks))
        checker = AccessChecker(context, clocks)
        checker.cache.bypassed = shared.code.uncached
        self.distinct = checker.distinct
        self.local = LocalMemories(sizes, shared.launch.layout, self.rank)
        self.scalar = ScalarUnit(checker)
        self.waits = WaitUnit(checker, barrier)
        self.events = EventUnit(checker)
        self.polling = PollingUnit(self.waits)
        self.loops = LoopUnit(self.waits, self.polling, self.events, self.local)
        self.vector = VectorUnit(checker)
        self.masks = MaskUnit(checker)
        self.last_axis = LastAxisUnit(checker)
        self.dma = DmaUnit(checker)
        self.nic = NicUnit(checker, shared.queues)
        if group:
            self.cube = CubeUnit(checker)
        self.handoffs = group and HandoffUnit(self.waits, group)

    def run(self) -> Iterator[None]:
        shared = self.shared
        try:
            yield from self._function(self, *shared.arguments) or ()
            self.events.release(list(self.events.pending), "the kernel")
        except _RequirementFailed:
            shared.requirement_failed = True
        self.scalar.cache.pause()
        self.scalar.flush(Site(shared.code.kernel.loc, S))
        self.local.release()
        if self.handoffs:
            self.cube.release()
            self.handoffs.leave()
        self.clocks.agent.tick = self.clocks.tick
        shared.running -= 1
        if not shared.running:
            self._context.scheduler.wake(shared.host)

    def unreachable(self, memory: Memory, rank: int) -> NoReturn:
        memory.on(rank)  # there may be no such rank at all
        raise Invalid(
            f"rank {self.rank} cannot reach {memory.name} of rank {rank}, on another server",
            "only the ranks of one server can address each other's memory; use asc.rdma_put",
            "unreachable-peer",
        )

    def fail(self, site: Site, parts: Sequence[Any]) -> None:
        self._context.findings.requirement(self.clocks, site, parts)
        raise _RequirementFailed

    def print(self, parts: Sequence[Any]) -> None:
        if self._context.prints:
            rank = f"rank {self.rank} " if self.shared.sizes["ranks"] > 1 else ""
            print(f"[{rank}{self.clocks.agent.name}] {''.join(map(shown, parts))}")
