"""The steps of all ranks and launches, and the hardware that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ascgen.hw.arch import Chip
from ascgen.ir.core_kinds import for_kind
from ascgen.sim.launch import Launch
from ascgen.sim.memory.memory import Place
from ascgen.trace.bandwidth import Channel, Network
from ascgen.trace.costs import Costs
from ascgen.trace.emitted import Emitted
from ascgen.trace.flags import Flags
from ascgen.trace.l2 import L2
from ascgen.trace.statement_costs import Statements
from ascgen.trace.steps import Lane, LaneKey, Shares, Statement, Step, StepKind


@dataclass
class _QueuePair:
    lane: Lane
    channel: Channel
    last: tuple[Step, ...] = ()


class Graph:
    def __init__(
        self, launches: Sequence[Launch], chip: Chip, costs: Costs, emitted: Emitted
    ) -> None:
        self.chip, self.costs, self.emitted = chip, costs, emitted
        self.cycle, ranks = 1000 / chip.mhz, len(launches[0].sizes)
        self.pipe_rates: dict[LaneKey, float] = {}  # of each pipe that has copied
        self.rdma_signals = Counter[tuple[int, int]]()  # from one rank to another
        self.network = Network(costs, chip.family, ranks)
        self.l2 = [L2(costs.l2_mib * 2**20) for _ in range(ranks)]
        self.flags = Flags({name for each in launches for name in each.code.awaited})
        module = launches[0].code.program.module
        self.statements = {  # for each kind of core that is launched
            kind: Statements(for_kind(module, kind), costs, self.cycle, emitted)
            for kind in chip.arch.kinds
            if any(kind in each.code.bodies for each in launches)
        }
        self.shares: dict[Shares, Shares] = {}  # so that equal ones are kept once
        self.lanes: dict[LaneKey, Lane] = {}
        self.spans: list[tuple[LaneKey, Statement, Step, Step]] = []
        self._meetings: dict[tuple[Step, int], Step] = {}
        self._queue_pairs: dict[tuple[int, int], _QueuePair] = {}

    def lane(self, rank: int, core: int | None, name: str) -> Lane:
        key = LaneKey(rank, core, name)
        return self.lanes.setdefault(key, Lane(key))

    def meeting(self, start: Step, statement: Statement, count: int) -> Step:
        """The `count`th sync_cores of the launch that began with `start`."""
        if (start, count) not in self._meetings:
            lane = self.lane(start.lane.key.rank, None, "sync_cores")
            ns = self.costs.sync_cores_ns
            self._meetings[start, count] = Step(lane, statement, StepKind.WORK, (), ns)
        return self._meetings[start, count]

    def rdma(self, post: Step, dst: Place, size: int) -> Step:
        """Queues a write, and gives the step of its arrival."""
        (memory, at), statement = dst, post.statement
        rank, peer = post.lane.key.rank, memory.rank
        if (rank, peer) not in self._queue_pairs:
            lane = self.lane(rank, None, f"RDMA to rank {peer}")
            channel = self.network.queue_pair(rank, peer)
            self._queue_pairs[rank, peer] = _QueuePair(lane, channel)
        pair = self._queue_pairs[rank, peer]
        work = Step(pair.lane, statement, StepKind.WORK, (post, *pair.last))
        work.channel, work.load, work.size = pair.channel, size, size
        work.source, pair.last = post, (work,)
        l2 = self.l2[peer]
        lines = l2.lines(memory)
        work.on_start = lambda _: l2.access(lines, int(at), size, writes=True)
        ns = self.costs.rdma_ns
        arrival = Step(pair.lane, statement, StepKind.LATENCY, [work], ns)
        self.flags.written(memory, at, size, arrival)
        return arrival
