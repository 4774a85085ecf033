"""What the views show of a timed recording. Times are estimates, in nanoseconds."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ascgen.base.garbage import seldom_collected
from ascgen.hw.arch import CoreKind
from ascgen.hw.parts import VECTORS_PER_CUBE, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import statements
from ascgen.sim.ordering.access import PER_KIND, core_name, kind_of
from ascgen.trace.bars import Bar, bars_of, busy_time
from ascgen.trace.recording import Recording
from ascgen.trace.steps import LaneKey, Step, StepKind, by_line


class Buffer(NamedTuple):
    function: str
    name: str
    offset: int
    size: int
    loc: Loc


class Bound(NamedTuple):
    """No order of the same transfers could take less than `time`, because of `port`."""

    time: float
    size: int
    port: str


class Stall(NamedTuple):
    loc: Loc
    pipe: str
    time: float  # for each of `cores`, on average
    cores: int


def _critical_path(last: Step) -> list[Step]:
    """Steps that follow each other with no gap, from start to end."""
    path = []
    step: Step | None = last
    while step:
        path += [part for part in by_line(step)[::-1] if part.end > part.start]
        step = step.cause
    return path[::-1]


class Timeline:
    def __init__(self, recording: Recording) -> None:
        self.chip, self.costs = recording.graph.chip, recording.graph.costs
        self.ranks, self.launches = recording.ranks, recording.launches
        self._graph, self.transport = recording.graph, recording.graph.emitted.transport
        self.kinds = list(self._graph.statements)  # of the cores that were launched
        last = recording.estimate()
        self.time = last.end
        self.path = _critical_path(last)

    @functools.cached_property
    @seldom_collected(1_000_000)
    def lanes(self) -> dict[LaneKey, list[Bar]]:
        lanes = {key: bars_of(lane) for key, lane in self._graph.lanes.items()}
        for key, statement, first, final in self._graph.spans:
            bar = Bar(first.end, final.end, statement, StepKind.WORK)
            lanes.setdefault(key, []).append(bar)
        return {key: lanes[key] for key in sorted(lanes, key=self._lane_order)}

    def _lane_order(self, key: LaneKey) -> tuple[int, float, int, int, str]:
        """A cube core comes before its vector cores.

        Within a core: its profile regions, its helpers, and then its pipes.
        """
        rank, core, name = key
        place: float = -1 if core is None else core
        if self.kind_name(key):
            place = place % PER_KIND * VECTORS_PER_CUBE - 0.5
        pipes = [pipe.name for pipe in self._kind(key).pipes]
        position = -2 if name.startswith("region") else -1
        if name in pipes:
            position = pipes.index(name)
        return rank, place, position, len(name), name

    def _kind(self, key: LaneKey) -> CoreKind:
        return kind_of(self.chip.arch, key.core or 0)

    def kind_name(self, key: LaneKey) -> str:
        """Empty for a vector core, which is just called a core."""
        kind = self._kind(key)
        return "" if kind is self.chip.arch.core else kind.name

    def core_name(self, key: LaneKey) -> str:
        return "" if key.core is None else core_name(self._kind(key), key.core)

    def _pipe_name(self, key: LaneKey) -> str:
        """As in the tables: `MTE2`, or `cube MTE2`."""
        return f"{self.kind_name(key)} {key.name}".lstrip()

    def _steps(self) -> Iterator[Step]:
        lanes = self._graph.lanes.values()
        return itertools.chain.from_iterable(lane.steps for lane in lanes)

    def arrows(self) -> Iterator[tuple[Step, Step]]:
        """From a set, a write or a post to the step that waits for it."""
        return ((step.source, step) for step in self._steps() if step.source)

    def busy(self) -> dict[str, list[float]]:
        """For each pipe, the share of the time that it works on each core."""
        shares: dict[str, list[float]] = {
            f"{kind.name} {pipe}" if index else pipe.name: []
            for index, kind in enumerate(self.kinds)
            for pipe in kind.pipes
        }
        for key, bars in self.lanes.items():
            if (name := self._pipe_name(key)) in shares:
                work = busy_time(bars)
                shares[name].append(work / self.time if work else 0)
        return shares

    def stalls(self) -> list[Stall]:
        """The longest first, by their sum over all cores."""
        times: dict[tuple[Loc, str], dict[LaneKey, float]] = defaultdict(dict)
        for key, bars in self.lanes.items():
            for bar in bars:
                if bar.stalls:
                    lanes = times[bar.statement.loc, self._pipe_name(key)]
                    lanes[key] = lanes.get(key, 0) + bar.end - bar.start
        found = [
            Stall(loc, pipe, sum(lanes.values()) / len(lanes), len(lanes))
            for (loc, pipe), lanes in times.items()
        ]
        return sorted(found, key=lambda stall: -stall.time * stall.cores)

    def path_lines(self) -> list[tuple[Loc, str, float]]:
        """The time that each line and pipe has on the critical path, the longest first."""
        times: dict[tuple[Loc, str], float] = defaultdict(float)
        for step in self.path:
            key = step.lane.key
            pipe = self._pipe_name(key._replace(name=key.name.split()[0]))
            times[step.statement.loc, pipe] += step.end - step.start
        found = [(loc, pipe, time) for (loc, pipe), time in times.items()]
        return sorted(found, key=lambda each: -each[2])

    def traffic(self) -> Counter[tuple[int, int, bool]]:
        """The bytes that copies and RDMA move, by source, destination and whether by RDMA."""
        sizes: Counter[tuple[int, int, bool]] = Counter()
        for step in self._steps():
            if step.channel:
                sizes[(*step.channel.ranks, step.lane.key.core is None)] += step.size
        return sizes

    def bound(self) -> Bound | None:
        sizes: Counter[tuple[str, float]] = Counter()
        for lane in self._graph.lanes.values():
            moves = [step for step in lane.steps if step.channel]
            rank, core, pipe = lane.key
            if core is not None and moves:
                name = f"{pipe} of {self.core_name(lane.key)} of rank {rank}"
                rate = self._graph.pipe_rates[lane.key]
                sizes[name, rate] = sum(step.size for step in moves)
            for step in moves:
                assert step.channel
                # The HBMs at a link's ends do not slow it, so they are no bound.
                for port in step.channel.ports:
                    sizes[port.name, port.rate] += min(step.size, step.load)
        bounds = [
            Bound(size / rate, size, name) for (name, rate), size in sizes.items()
        ]
        return max(bounds, key=lambda bound: bound.time, default=None)

    def memories(self) -> dict[Space, int]:
        """The local memories of the cores that were launched, with their sizes."""
        return {m: size for kind in self.kinds for m, size in kind.memories.items()}

    def buffers(self, memory: Space) -> list[Buffer]:
        found = {
            Buffer(function.name, s.ref.name, s.offset or 0, s.size, s.loc): None
            for launch in self.launches
            for function in launch.code.usage.functions
            for s in statements(function.body)
            if isinstance(s, n.Buffer) and s.ref.type.space is memory
        }
        return list(found)
