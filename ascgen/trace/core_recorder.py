"""One core in one launch: the steps that each of its statements adds to its pipes."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from ascgen.hw.instructions import INSTRUCTIONS
from ascgen.ir import nodes as n
from ascgen.ops.issuing import Issue, Order, ScalarAccesses
from ascgen.ops.mask_ops import is_mask
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import STORE_SLOTS
from ascgen.ops.spec import Use
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.snapshots import Sample
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.sim.site import OpSite, Site
from ascgen.sizes.operators import align_up
from ascgen.trace.graph import Graph
from ascgen.trace.steps import Lane, LaneKey, Statement, Step, StepKind


class CoreRecorder:
    """The interpreter's `CoreObserver`. `start` is the step of its launch."""

    def __init__(self, graph: Graph, rank: int, core: int, start: Step) -> None:
        self._graph, self._rank, self._core, self.start = graph, rank, core, start
        self._costs, self._cycle, kind = graph.costs, graph.cycle, graph.chip.arch.core
        self._line_bytes = kind.cache_line
        self._max_lines = kind.cache_bytes // kind.cache_line
        self._lanes = [Lane(LaneKey(rank, core, pipe.name)) for pipe in kind.pipes]
        self.first = Step(self._lanes[S], start.statement, StepKind.SCALAR, [start])
        # For each pipe, what its next step follows.
        self._last = [self.first for _ in kind.pipes]
        # A pipe's last work for each latency. All its other work ends earlier.
        self._flying: list[dict[float, Step]] = [{} for _ in kind.pipes]
        depth = math.ceil(self._costs.queue_depth)
        self._queues = [deque[Step]((), depth) for _ in kind.pipes]
        self._events: dict[int, Step] = {}
        self._statement = start.statement
        self._spent: dict[Statement, float] = {}  # by S, since its last step
        self._loaded: set[Place] = set()  # by this statement
        # The scalar cache, oldest line first. A dirty line has the step of its write-back.
        self._lines: dict[tuple[Memory, int], Step | None] = {}
        self._stores = self._syncs = self._calls = 0
        self._open: list[tuple[str, Statement, Step]] = []

    # Pipe S

    def statement(self, site: Site) -> None:
        statement = self._statement = self._graph.statements[site]
        self._spent[statement] = self._spent.get(statement, 0) + statement.scalar_ns
        self._loaded.clear()

    def _spend(self, ns: float) -> None:
        self._spent[self._statement] = self._spent.get(self._statement, 0) + ns

    def _now(self) -> Step:
        """The step that ends where S is."""
        if spent := self._spent:
            main, ns = max(spent, key=spent.__getitem__), sum(spent.values())
            before = (self._last[S],)
            self._last[S] = Step(self._lanes[S], main, StepKind.SCALAR, before, ns)
            spent.clear()
        return self._last[S]

    def _occupy(self, ns: float) -> Step:
        self._last[S] = self._step(S, StepKind.WORK, (self._now(),), ns)
        return self._last[S]

    def _latency(self, memory: Memory) -> float:
        if memory.rank == self._rank:
            return self._costs.dma_ns
        return self._costs.dma_ns + self._costs.link_ns

    def load(self, memory: Memory, at: int) -> None:
        # The interpreter may evaluate an index several times, and compiled code once.
        if (memory, at) not in self._loaded:
            self._loaded.add((memory, at))
            self._access(memory, at)

    def _line(self, memory: Memory, at: int) -> tuple[Memory, int]:
        return memory, at // self._line_bytes

    def _access(self, memory: Memory, at: int) -> None:
        self._spend(self._costs.access_cycles * self._cycle)
        if not memory.is_local and (line := self._line(memory, at)) not in self._lines:
            if len(self._lines) >= self._max_lines:
                self._drop(next(iter(self._lines)))
            self._lines[line] = None
            self._spend(self._latency(memory))

    def store(self, place: Place, size: int) -> None:
        memory, at = place
        self._access(memory, at)
        if not memory.is_local:
            line = self._line(memory, at)
            arrival = self._lines[line] or self._step(S, StepKind.SET, ())
            self._lines[line] = arrival
            self._graph.flags.written(memory, at, size, arrival)

    def _drop(self, line: tuple[Memory, int]) -> None:
        if arrival := self._lines.pop(line, None):
            memory, _ = line
            arrival.after(self._occupy(self._latency(memory)))

    def _flush(self, element: Place | None = None) -> None:
        for line in [self._line(*element)] if element else list(self._lines):
            self._drop(line)

    def _read_word(self, word: Place, size: int, seen: int) -> None:
        """A wait or a poll, which gave the value `seen`."""
        memory, at = word
        self._flush(word)
        self._graph.flags.hold(self._wait(S, ()), memory, at, size, seen)
        self._lines[self._line(memory, at)] = None
        self._occupy(self._latency(memory))

    # Order

    def _step(
        self, pipe: int, kind: StepKind, before: Sequence[Step], ns: float = 0
    ) -> Step:
        return Step(self._lanes[pipe], self._statement, kind, before, ns)

    def _issue(self, pipe: int) -> tuple[Step, ...]:
        """The steps that the next instruction of `pipe` follows."""
        if pipe == S:
            return (self._now(),)
        queue = self._queues[pipe]
        if len(queue) == queue.maxlen:
            self._wait(S, (queue[0],)).kind = StepKind.FULL
        return self._now(), self._last[pipe]

    def _wait(self, pipe: int, awaited: Sequence[Step]) -> Step:
        ready = self._issue(pipe)
        step = self._last[pipe] = self._step(pipe, StepKind.WAIT, (*ready, *awaited))
        step.ready = ready
        self._queues[pipe].append(step)
        return step

    def _set(self, pipe: int) -> Step:
        before = (*self._issue(pipe), *self._flying[pipe].values())
        ns = self._costs.event_cycles * self._cycle
        return self._step(pipe, StepKind.SET, before, ns)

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
        return self._wait(S, self._last[1:] + flying)

    def _sync_cores(self) -> None:
        self._syncs += 1
        meeting = self._graph.meeting(self.start, self._statement, self._syncs)
        meeting.after(self.drain())
        self._wait(S, (meeting,))

    def finish(self) -> Step:
        """Ends the launch, and adds its steps to those of the earlier ones."""
        self._statement = self.first.statement
        while self._open:  # a failed requirement ends a core anywhere
            self._close()
        self._flush()
        last = self.drain()
        for lane in self._lanes:
            self._graph.lane(*lane.key).steps += lane.steps
        return last

    # Operations

    def operation(
        self, site: OpSite, views: Sequence[Place], rows: RowLayout | None, result: Any
    ) -> None:
        effects, size = site.spec.effects, site.codec.size
        if rows is None and site.pipe_index != S:
            self._store_element(site, views[0])
        elif effects.meets_cores:
            self._sync_cores()
        elif effects.posted:
            self._post(views[0], size * rows.length if rows else size)
        elif effects.blocks and not effects.copies:
            self._read_word(views[0], size, result)
        elif effects.signals:
            self.store(views[0], size)
            self._flush(views[0])
        elif rows is None:
            if any(operand.use is Use.WATCH for operand in site.spec.operands):
                self._flush(*views)
        elif not (rows.length and rows.count()) and not site.spec.returns:
            return
        elif effects.copies and not all(memory.is_local for memory, _ in views):
            if effects.polls:
                self._await_writes(site.pipe_index, views[1][0], result)
            self._copy(site, views, rows)
        else:
            self._compute(site, rows)

    def _work(self, pipe: int, ns: float, latency: float) -> tuple[Step, Step]:
        """The step in which `pipe` works, and the one whose end completes that work."""
        ready = self._issue(pipe)
        work = self._last[pipe] = self._step(pipe, StepKind.WORK, ready, ns)
        work.ready = ready
        self._queues[pipe].append(work)
        arrival = self._step(pipe, StepKind.LATENCY, (work,), latency)
        self._flying[pipe][latency] = arrival
        return work, arrival

    def _compute(self, site: OpSite, rows: RowLayout) -> None:
        assert site.form.issues
        pipe, operands = site.pipe_index, zip(site.operands, site.dtypes, strict=True)
        widest = max(t.itemsize for each, t in operands if not is_mask(each))
        for step in site.form.issues(rows, widest):
            match step:
                case Issue():
                    self._instructions(pipe, step)
                case ScalarAccesses(times):
                    self._spend(times * self._costs.access_cycles * self._cycle)
                case Order.BARRIER:
                    self.barrier(pipe)
                case Order.TO_SCALAR:
                    self.sync(pipe, S)
                case Order.FROM_SCALAR:
                    self.sync(S, pipe)

    def _instructions(self, pipe: int, issue: Issue) -> None:
        if issue.repeats and issue.times:
            timing = INSTRUCTIONS[issue.instruction]
            cycles = (
                issue.repeats * timing.per_repeat + issue.counted * timing.count_mode
            )
            self._spend(issue.times * self._costs.scalar_cycles * self._cycle)
            self._work(
                pipe, issue.times * cycles * self._cycle, timing.startup * self._cycle
            )

    def _await_writes(self, pipe: int, memory: Memory, seen: Sequence[Sample]) -> None:
        """A polling load starts after the writes that it saw."""
        if seen:
            wait = self._wait(pipe, ())
            for sample in seen:
                self._graph.flags.hold(wait, memory, *sample)

    def _copy(self, site: OpSite, views: Sequence[Place], rows: RowLayout) -> None:
        (dst, to), (src, at) = views
        starts, size = rows.starts((to, at)), rows.length * site.codec.size
        if dst.is_local:
            self._transfer(site, src, [at for _, at in starts], size, writes=False)
        else:
            self._transfer(site, dst, [to for to, _ in starts], size, writes=True)

    def _transfer(
        self, site: OpSite, memory: Memory, starts: list[int], size: int, writes: bool
    ) -> None:
        """Rows of `size` bytes, between this core and a `memory` in GM."""
        graph, granule = self._graph, self._graph.chip.arch.gm_granule
        work, arrival = self._work(site.pipe_index, 0, self._latency(memory))
        src, dst = (self._rank, memory.rank) if writes else (memory.rank, self._rank)
        work.channel = graph.network.copy(src, dst, memory.rank)
        work.size = size * len(starts)
        for start in starts:
            work.load += align_up(start % granule + size, granule)
            if writes:
                graph.flags.written(memory, start, size, arrival, site.adds)

    def _store_element(self, site: OpSite, dst: Place) -> None:
        """As the emitted code does it: through slots of local memory that are used in turn."""
        memory, at = dst
        if self._stores and not self._stores % STORE_SLOTS:
            self.sync(site.pipe_index, S)
        self._stores += 1
        self._spend(self._costs.access_cycles * self._cycle)
        self.sync(S, site.pipe_index)
        self._transfer(site, memory, [at], site.codec.size, writes=True)

    def _post(self, dst: Place, size: int) -> None:
        if size:
            (memory, at), post = dst, self._occupy(self._costs.rdma_post_ns)
            arrival = self._graph.rdma(post, memory.rank, size)
            self._graph.flags.written(memory, at, size, arrival)

    # Profile regions, and the kernel's own calls of helpers

    def enter(self, site: Site) -> None:
        if isinstance(site.stmt, n.Profile):
            self._open.append(("region", self._statement, self._now()))
            return
        if not self._calls:
            self._open.append(("helper", self._statement, self._now()))
        self._calls += 1

    def leave(self, site: Site) -> None:
        if isinstance(site.stmt, n.Call):
            self._calls -= 1
        if isinstance(site.stmt, n.Profile) or not self._calls:
            self._close()

    def _close(self) -> None:
        name, statement, first = self._open.pop()
        depth = [other for other, _, _ in self._open].count(name)
        key = LaneKey(self._rank, self._core, f"{name} {depth + 1}" if depth else name)
        self._graph.spans.append((key, statement, first, self._now()))
