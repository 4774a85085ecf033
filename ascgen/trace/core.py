"""One core in one launch: the steps that each of its statements adds to its pipes."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ascgen.hw.chips import VECTOR_CORE
from ascgen.ir.types import CACHE_LINE
from ascgen.ops.chips import GM_GRANULE, SCALAR_CACHE_BYTES, STORE_SLOTS
from ascgen.sim.memory import Memory
from ascgen.trace.steps import Kind, Lane, Statement, Step

if TYPE_CHECKING:
    from ascgen.trace.recording import Recording

S, V, MTE2, MTE3 = map(int, VECTOR_CORE.pipes)

Axes = Sequence[tuple[int, int]]  # for each, a count of rows and their stride in bytes


def _row_starts(first: int, axes: Axes) -> list[int]:
    starts = [first]
    for count, stride in axes:
        starts = [start + i * stride for start in starts for i in range(count)]
    return starts


def _granules(start: int, size: int) -> int:
    """The bytes that GM serves for a row."""
    return -(-(start % GM_GRANULE + size) // GM_GRANULE) * GM_GRANULE


class Core:
    """The interpreter calls `scalar` before a statement, and the others after it has run."""

    def __init__(self, recording: Recording, rank: int, core: int, start: Step) -> None:
        self._recording, self._rank, self._core = recording, rank, core
        self._costs, self._cycle = recording.costs, recording.cycle
        self._lanes = [Lane(rank, core, pipe.name) for pipe in VECTOR_CORE.pipes]
        self.first = Step(self._lanes[S], start.statement, Kind.SCALAR, [start])
        self._last = [self.first] * len(
            VECTOR_CORE.pipes
        )  # what a pipe's next step follows
        # A pipe's last work for each latency. All its other work ends earlier.
        self._flying: list[dict[float, Step]] = [{} for _ in VECTOR_CORE.pipes]
        depth = math.ceil(self._costs.queue_depth)
        self._queues: list[deque[Step]] = [
            deque(maxlen=depth) for _ in VECTOR_CORE.pipes
        ]
        self._events: dict[int, Step] = {}
        self._statement = start.statement
        self._spent: dict[Statement, float] = {}  # by S, since its last step
        self._loaded: set[tuple[Memory, int]] = set()  # by this statement
        # The scalar cache, oldest line first. A dirty line has the step of its write-back.
        self._lines: dict[tuple[Memory, int], Step | None] = {}
        self._stores = self._syncs = 0
        self._open: list[tuple[str, Statement, Step]] = []

    # Pipe S

    def scalar(self, statement: Statement) -> None:
        self._statement = statement
        self._spent[statement] = self._spent.get(statement, 0) + statement.scalar_ns
        self._loaded.clear()

    def _spend(self, ns: float) -> None:
        self._spent[self._statement] = self._spent.get(self._statement, 0) + ns

    def _now(self) -> Step:
        """The step that ends where S is."""
        if spent := self._spent:
            dearest = max(spent, key=spent.__getitem__)
            self._last[S] = Step(
                self._lanes[S],
                dearest,
                Kind.SCALAR,
                (self._last[S],),
                sum(spent.values()),
            )
            spent.clear()
        return self._last[S]

    def _occupy(self, ns: float) -> Step:
        self._last[S] = self._step(S, Kind.WORK, (self._now(),), ns)
        return self._last[S]

    def _latency(self, memory: Memory) -> float:
        remote = memory.rank != self._rank
        return self._costs.dma_ns + self._costs.link_ns * remote

    def load(self, memory: Memory, at: int) -> None:
        # The interpreter may evaluate an index several times, and compiled code once.
        if (memory, at) not in self._loaded:
            self._loaded.add((memory, at))
            self._access(memory, at)

    def _access(self, memory: Memory, at: int) -> None:
        self._spend(self._costs.access_cycles * self._cycle)
        if not memory.in_ub and (memory, at // CACHE_LINE) not in self._lines:
            if len(self._lines) >= SCALAR_CACHE_BYTES // CACHE_LINE:
                self._drop(next(iter(self._lines)))
            self._lines[memory, at // CACHE_LINE] = None
            self._spend(self._latency(memory))

    def scalar_store(self, memory: Memory, at: int, size: int) -> None:
        self._access(memory, at)
        if not memory.in_ub:
            line = memory, at // CACHE_LINE
            arrival = self._lines[line] or self._step(S, Kind.SET, ())
            self._lines[line] = arrival
            self._recording.flags.written(memory, at, size, arrival)

    def _drop(self, line: tuple[Memory, int]) -> None:
        if arrival := self._lines.pop(line, None):
            arrival.after(self._occupy(self._latency(line[0])))

    def flush(self, memory: Memory | None = None, at: int = 0, size: int = 0) -> None:
        for line in [(memory, at // CACHE_LINE)] if memory else list(self._lines):
            self._drop(line)

    def signal(self, memory: Memory, at: int, size: int) -> None:
        self.scalar_store(memory, at, size)
        self.flush(memory, at)

    def look(self, memory: Memory, at: int, size: int, seen: int) -> None:
        """A wait or a poll, which gave the value `seen`."""
        self.flush(memory, at)
        self._recording.flags.hold(self._wait(S, ()), memory, at, size, seen)
        self._lines[memory, at // CACHE_LINE] = None
        self._occupy(self._latency(memory))

    # Order

    def _step(
        self, pipe: int, kind: Kind, before: Sequence[Step], ns: float = 0
    ) -> Step:
        return Step(self._lanes[pipe], self._statement, kind, before, ns)

    def _issue(self, pipe: int) -> tuple[Step, ...]:
        """The steps that the next instruction of `pipe` follows."""
        if pipe == S:
            return (self._now(),)
        queue = self._queues[pipe]
        if len(queue) == queue.maxlen:
            self._wait(S, (queue[0],)).kind = Kind.FULL
        return self._now(), self._last[pipe]

    def _wait(self, pipe: int, awaited: Sequence[Step]) -> Step:
        ready = self._issue(pipe)
        step = self._last[pipe] = self._step(pipe, Kind.WAIT, (*ready, *awaited))
        step.ready = ready
        self._queues[pipe].append(step)
        return step

    def _set(self, pipe: int) -> Step:
        before = (*self._issue(pipe), *self._flying[pipe].values())
        return self._step(
            pipe, Kind.SET, before, self._costs.event_cycles * self._cycle
        )

    def set_event(self, key: int, src: int) -> None:
        self._events[key] = self._set(src)

    def wait_event(self, key: int, dst: int) -> None:
        source = self._events.pop(key)
        self._wait(dst, (source,)).source = source

    def sync(self, src: int, dst: int) -> None:
        source = self._set(src)
        self._wait(dst, (source,)).source = source

    def barrier(self, pipe: int) -> None:
        self._wait(pipe, list(self._flying[pipe].values()))

    def drain(self) -> Step:
        flying = [step for each in self._flying for step in each.values()]
        return self._wait(S, self._last[V:] + flying)

    def sync_cores(self) -> None:
        self._syncs += 1
        meeting = self._recording.meeting(self.first, self._statement, self._syncs)
        meeting.after(self.drain())
        self._wait(S, (meeting,))

    def finish(self) -> Step:
        """Ends the launch, and adds its steps to those of the earlier ones."""
        self._statement = self.first.statement
        while self._open:  # a failed requirement ends a core anywhere
            self.leave()
        self.flush()
        last = self.drain()
        for lane in self._lanes:
            self._recording.lane(lane.rank, lane.core, lane.name).steps += lane.steps
        return last

    # Pipes V, MTE2 and MTE3

    def _work(self, pipe: int, ns: float, latency: float) -> tuple[Step, Step]:
        """The step in which `pipe` works, and the one whose end completes that work."""
        work = self._last[pipe] = self._step(pipe, Kind.WORK, self._issue(pipe), ns)
        self._queues[pipe].append(work)
        arrival = self._step(pipe, Kind.LATENCY, (work,), latency)
        self._flying[pipe][latency] = arrival
        return work, arrival

    def vector(self, rows: int, count: int, per_cycle: float) -> None:
        if rows and count:
            self._spend((rows - 1) * self._costs.scalar_cycles * self._cycle)
            cycles = rows * math.ceil(count / per_cycle)
            latency = self._costs.vector_cycles * self._cycle
            self._work(V, cycles * self._cycle, latency)

    def reduce(self, rows: int, count: int, per_cycle: float) -> None:
        """A vector operation whose result S waits for."""
        self.barrier(V)
        self.vector(rows, count, per_cycle)
        self.sync(V, S)

    def copy(
        self, pipe: int, adds: bool, memory: Memory, at: int, size: int, axes: Axes
    ) -> None:
        """Rows of `size` bytes, between UB and `memory`."""
        starts = _row_starts(at, axes)
        if not (size and starts):
            return
        work, arrival = self._work(pipe, 0, self._latency(memory))
        src, dst = (self._rank, memory.rank)[:: 1 if pipe == MTE3 else -1]
        work.channel = self._recording.network.copy(src, dst, memory.rank)
        work.size = size * len(starts)
        for start in starts:
            work.load += _granules(start, size)
            if pipe == MTE3:
                self._recording.flags.written(memory, start, size, arrival, adds)

    def store(self, adds: bool, memory: Memory, at: int, size: int) -> None:
        """As the emitted code does it: through slots of UB that are used in turn."""
        if self._stores and not self._stores % STORE_SLOTS:
            self.sync(MTE3, S)
        self._stores += 1
        self._spend(self._costs.access_cycles * self._cycle)
        self.sync(S, MTE3)
        self.copy(MTE3, adds, memory, at, size, ())

    def rdma(self, peer: int, own: Memory, at: int, size: int) -> None:
        if size:
            post = self._occupy(self._costs.rdma_post_ns)
            arrival = self._recording.rdma(post, peer, size)
            self._recording.flags.written(own.peers[peer], at, size, arrival)

    # Profile regions, and calls of helpers

    def enter(self, lane: str) -> None:
        self._open.append((lane, self._statement, self._now()))

    def leave(self) -> None:
        name, statement, first = self._open.pop()
        depth = sum(each[0] == name for each in self._open)
        lane = self._rank, self._core, f"{name} {depth + 1}" if depth else name
        self._recording.spans.append((lane, statement, first, self._now()))
