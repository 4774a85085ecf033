"""The launches of all ranks as one graph of steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ascgen.hw.arch import Chip
from ascgen.sim.launch import Launch
from ascgen.trace.bandwidth import Channel, Network
from ascgen.trace.core import Core
from ascgen.trace.costs import Costs
from ascgen.trace.flags import Flags
from ascgen.trace.steps import Kind, Lane, Statement, Step

LaneKey = tuple[int, int | None, str]


@dataclass
class _QueuePair:
    lane: Lane
    channel: Channel
    last: tuple[Step, ...] = ()


class Recording:
    """All ranks make their first launch at time 0, and each later one when the last has ended."""

    def __init__(self, launches: Sequence[Launch], chip: Chip, costs: Costs) -> None:
        self.launches, self.chip, self.costs = launches, chip, costs
        self.cycle = 1000 / chip.mhz
        self.ranks = len(launches[0].sizes)
        mesh = max(each.sizes[0]["ranks_per_server"] for each in launches)
        self.core_rate = costs.core_bytes_per_cycle / self.cycle
        self.network = Network(costs, self.core_rate, self.ranks, min(mesh, self.ranks))
        self.flags = Flags({name for each in launches for name in each.code.awaited})
        self.lanes: dict[LaneKey, Lane] = {}
        self.spans: list[tuple[LaneKey, Statement, Step, Step]] = []
        self._meetings: dict[tuple[Step, int], Step] = {}
        self._queue_pairs: dict[tuple[int, int], _QueuePair] = {}
        self._starts: dict[Step, Step] = {}  # a core's first step, and its launch's
        self._cores: dict[tuple[int, int], list[Core]] = {}
        for number, launch in enumerate(launches, 1):
            kernel = launch.code.kernel
            statement = Statement(kernel.loc, f"launch {kernel.name}")
            for rank in range(self.ranks):
                lane = self.lane(rank, None, "launch")
                start = Step(lane, statement, Kind.WORK, (), costs.launch_ns)
                cores = [Core(self, rank, core, start) for core in range(launch.cores)]
                self._cores[number, rank] = cores
                self._starts |= {core.first: start for core in cores}

    def core(self, running: Any) -> Core:
        """The record of one of the interpreter's cores."""
        return self._cores[running.launch, running.rank][int(running.core)]

    def lane(self, rank: int, core: int | None, name: str) -> Lane:
        return self.lanes.setdefault((rank, core, name), Lane(rank, core, name))

    def meeting(self, first: Step, statement: Statement, count: int) -> Step:
        """The `count`th sync_cores of the launch in which a core began with `first`."""
        start = self._starts[first]
        if (start, count) not in self._meetings:
            lane = self.lane(start.lane.rank, None, "sync_cores")
            ns = self.costs.sync_cores_ns
            self._meetings[start, count] = Step(lane, statement, Kind.WORK, (), ns)
        return self._meetings[start, count]

    def rdma(self, post: Step, peer: int, size: int) -> Step:
        """Queues a write, and gives the step of its arrival."""
        rank = post.lane.rank
        if (rank, peer) not in self._queue_pairs:
            lane = self.lane(rank, None, f"RDMA to rank {peer}")
            channel = self.network.queue_pair(rank, peer)
            self._queue_pairs[rank, peer] = _QueuePair(lane, channel)
        pair = self._queue_pairs[rank, peer]
        work = Step(pair.lane, post.statement, Kind.WORK, (post, *pair.last))
        work.channel, work.load, work.size = pair.channel, size, size
        work.source, pair.last = post, (work,)
        return Step(pair.lane, post.statement, Kind.LATENCY, [work], self.costs.rdma_ns)

    def estimate(self) -> Step:
        """Times every step, once the interpreter is done. Gives the one that ends last."""
        statement = self._cores[1, 0][0].first.statement
        origin = Step(self.lane(0, None, "launch"), statement, Kind.SET, ())
        ends = {rank: [origin] for rank in range(self.ranks)}
        for (_, rank), cores in self._cores.items():
            for end in ends[rank]:
                self._starts[cores[0].first].after(end)
            ends[rank] = [core.finish() for core in cores]
            # A core that the chip does not have takes the place of one that has ended.
            for core, end in zip(cores[self.chip.cores :], ends[rank], strict=False):
                core.first.after(end)
        self.network.agenda.run(origin)
        last = [end for each in ends.values() for end in each]
        assert not any(end.missing for end in last), "a step waits for a later one"
        return max(last, key=lambda step: step.end)
