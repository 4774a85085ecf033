"""The pipes of one core in one launch, as chains of steps with queues and events between them."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence

from ascgen.sim.ordering.access import kind_of
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.trace.graph import Graph
from ascgen.trace.steps import Lane, LaneKey, Statement, Step, StepKind

# Equal instructions that wait in a queue share a step, in groups of so many.
_GROUP = 8


class Pipes:
    """New steps belong to `statement`. `start` is the step of the launch."""

    def __init__(self, graph: Graph, rank: int, core: int, start: Step) -> None:
        self._graph, self.statement = graph, start.statement
        pipes = kind_of(graph.chip.arch, core).pipes
        self._lanes = [Lane(LaneKey(rank, core, pipe.name)) for pipe in pipes]
        self.first = self.step(S, StepKind.SCALAR, [start])
        # For each pipe, what its next step follows.
        self._last = [self.first for _ in pipes]
        # A pipe's last arrival for each latency. All its other work ends earlier.
        self._flying: list[dict[float, Step]] = [{} for _ in pipes]
        # The start-up that a pipe has paid since its last barrier or event.
        self._started = [0.0 for _ in pipes]
        self._depth = math.ceil(graph.costs.queue_depth)
        self._queues = [deque[Step]((), self._depth) for _ in pipes]
        # The last step that S has seen leave each queue.
        self._left: list[Step | None] = [None for _ in pipes]
        self.spent: dict[Statement, float] = {}  # by S, since its last step
        self._event_ns = graph.costs.event_cycles * graph.cycle

    def step(
        self, pipe: int, kind: StepKind, before: Sequence[Step], ns: float = 0
    ) -> Step:
        return Step(self._lanes[pipe], self.statement, kind, before, ns)

    # Pipe S

    def spend(self, ns: float) -> None:
        self.spent[self.statement] = self.spent.get(self.statement, 0) + ns

    def now(self) -> Step:
        """The step that ends where S is."""
        if spent := self.spent:
            main, ns = max(spent, key=spent.__getitem__), sum(spent.values())
            step = Step(self._lanes[S], main, StepKind.SCALAR, (self._last[S],), ns)
            if ns > spent[main]:
                shares = tuple(spent.items())
                step.shares = self._graph.shares.setdefault(shares, shares)
            self._last[S] = step
            spent.clear()
        return self._last[S]

    def occupy(self, ns: float) -> Step:
        self._last[S] = self.step(S, StepKind.WORK, (self.now(),), ns)
        return self._last[S]

    # Work

    def _issue(self, pipe: int) -> tuple[Step, ...]:
        """The steps that the next instruction of `pipe` follows."""
        if pipe == S:
            return (self.now(),)
        queue = self._queues[pipe]
        if len(queue) == self._depth and queue[0] is not self._left[pipe]:
            self._left[pipe] = queue[0]
            self.wait(S, (queue[0],)).kind = StepKind.FULL
        return self.now(), self._last[pipe]

    def _work(self, pipe: int, ready: tuple[Step, ...], count: int) -> Step:
        work = self._last[pipe] = self.step(pipe, StepKind.WORK, ready)
        work.ready = ready
        self._queues[pipe].extend([work] * min(count, self._depth))
        return work

    def instructions(
        self, pipe: int, times: int, issue_ns: float
    ) -> Iterator[tuple[int, Step]]:
        """Steps with no duration yet, each with the number of instructions that it stands for.

        A few steps end when so many single instructions would. The last instruction has its own
        step, since it can start only when S has issued them all, and the queue has room for it.
        """
        self.spend(issue_ns)
        if times > 1:
            issued, _ = self._issue(pipe)
            first = self._work(pipe, (issued, self._last[pipe]), 1)
            yield 1, first
            early = max(times - self._depth - 1, 0)
            groups, rest = divmod(times - early - 2, _GROUP)
            for count in filter(None, (early, *[_GROUP] * groups, rest)):
                yield count, self._work(pipe, (issued, self._last[pipe]), count)
            self.spend((times - early - 1) * issue_ns)
            if early:  # the queue is full until the first has ended
                self.wait(S, (first,)).kind = StepKind.FULL
                self.spend(early * issue_ns)
        yield 1, self._work(pipe, self._issue(pipe), 1)

    def burst(self, pipe: int, times: int, issue_ns: float) -> Step:
        """One step, with no duration yet, for instructions that take longer to run than to issue."""
        self.spend(issue_ns)
        work = self._work(pipe, self._issue(pipe), times)
        self.spend((times - 1) * issue_ns)
        return work

    def start_up(self, pipe: int, ns: float) -> float:
        """What is left to pay of a start-up, in this run of instructions."""
        left = max(ns - self._started[pipe], 0)
        self._started[pipe] += left
        return left

    def arrival(self, pipe: int, work: Step, latency: float) -> Step:
        """The step whose end completes `work`. The pipe goes on meanwhile."""
        arrival = self.step(pipe, StepKind.LATENCY, (work,), latency)
        self._flying[pipe][latency] = arrival
        return arrival

    # Order

    def wait(self, pipe: int, awaited: Sequence[Step]) -> Step:
        ready = self._issue(pipe)
        step = self._last[pipe] = self.step(pipe, StepKind.WAIT, (*ready, *awaited))
        step.ready, self._started[pipe] = ready, 0
        self._queues[pipe].append(step)
        return step

    def set(self, pipe: int) -> Step:
        before = (*self._issue(pipe), *self._flying[pipe].values())
        self._started[pipe] = 0
        return self.step(pipe, StepKind.SET, before, self._event_ns)

    def sync(self, src: int, dst: int) -> None:
        source = self.set(src)
        self.wait(dst, (source,)).source = source

    def barrier(self, pipe: int) -> None:
        self.wait(pipe, list(self._flying[pipe].values()))

    def drain(self) -> Step:
        flying = [step for each in self._flying for step in each.values()]
        self._started = [0.0 for _ in self._started]
        return self.wait(S, self._last[1:] + flying)

    def finish(self) -> None:
        """Adds the steps to those of the earlier launches."""
        for lane in self._lanes:
            self._graph.lane(*lane.key).steps += lane.steps
