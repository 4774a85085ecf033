"""One core in one launch: the steps that each of its statements adds to its pipes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ascgen.hw.parts import MTE3
from ascgen.ir import nodes as n
from ascgen.ops import issuing
from ascgen.ops.issuing import Issue, Order
from ascgen.ops.mask_ops import is_mask
from ascgen.ops.peer_actions import Action, Actions
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Use
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.snapshots import Sample
from ascgen.sim.memory.tiles import Matrix
from ascgen.sim.ordering.access import kind_of
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.sim.site import OpSite, Site
from ascgen.trace.copies import Copies
from ascgen.trace.emitted import Entry
from ascgen.trace.graph import Graph
from ascgen.trace.handoffs import Handoffs
from ascgen.trace.pipes import Pipes
from ascgen.trace.scalar_accesses import ScalarAccesses
from ascgen.trace.statement_costs import LOOP_OPERATORS
from ascgen.trace.steps import LaneKey, Statement, Step, StepKind
from ascgen.trace.tile_operations import TileOperations

# Count mode is switched on and off around the count, and the mask is then set again.
_COUNT_MODE_SETTERS = 4


def _merged(steps: issuing.Steps) -> issuing.Steps:
    """With one `Issue` for equal ones that follow each other, so that the graph stays small."""
    for step, equal in itertools.groupby(steps):
        if isinstance(step, Issue):
            yield step._replace(times=step.times * sum(1 for _ in equal))
        else:
            yield from equal


class CoreRecorder:
    """The interpreter's `CoreObserver`. `start` is the step of its launch."""

    def __init__(self, graph: Graph, core: int, start: Step, entry: Entry) -> None:
        rank = start.lane.key.rank
        self._graph, self._rank, self._core, self.start = graph, rank, core, start
        self._costs, self._cycle, self._entry = graph.costs, graph.cycle, entry
        self._pipes = pipes = Pipes(graph, rank, core, start)
        kind, costs = kind_of(graph.chip.arch, core), graph.costs
        is_vector, self._statements = (
            kind is graph.chip.arch.core,
            graph.statements[kind],
        )
        rates = costs.l1_bytes_per_cycle, costs.fix_bytes_per_cycle
        if is_vector:
            rates = costs.core_bytes_per_cycle, costs.store_bytes_per_cycle
        self._scalar = ScalarAccesses(graph, pipes, rank, kind)
        self._copies = Copies(graph, pipes, rank, rates)
        self._tiles = TileOperations(graph, pipes, self._copies)
        self.handoffs = Handoffs(pipes, costs.handoff_ns)
        self._store_pipe = graph.chip.arch.core.pipes.index(MTE3)
        self._events: dict[int, Step] = {}
        self._loaded: set[Place] = set()  # by this statement
        self._syncs = self._calls = 0
        self._open: list[tuple[str, Statement, Step]] = []
        self.first = pipes.first
        self._set_up()

    def _set_up(self) -> None:
        if self._core == 0:
            self._act(self._graph.emitted.actions.enter)
        if self._entry.joins_ranks:
            self._act(self._graph.emitted.actions.join)
        # `CountLaunch` updates the core's own line, and reads that of core 0.
        reads = (Action.READ,) * (2 if self._core else 1)
        self._act((*reads, Action.WRITE) * self._entry.counters)

    def finish(self) -> Step:
        """Ends the launch, and gives its last step."""
        self._pipes.statement = self.first.statement
        while self._open:  # a failed requirement ends a core anywhere
            self._close()
        if self._entry.publishes:
            self._publish()
        if self._core == 0:
            self._act(self._graph.emitted.actions.leave)
        self._scalar.flush()
        last = self._pipes.drain()
        self._pipes.finish()
        return last

    # Statements

    def statement(self, site: Site) -> None:
        statement = self._pipes.statement = self._statements[site]
        if statement.publishes:
            self._publish()
        self._pipes.spend(statement.scalar_ns)
        self._loaded.clear()

    def load(self, memory: Memory, at: int) -> None:
        # The interpreter may evaluate an index several times, and compiled code once.
        if (memory, at) not in self._loaded:
            self._loaded.add((memory, at))
            self._scalar.access(memory, at)

    def store(self, place: Place, size: int) -> None:
        self._scalar.store(place, size)

    def sync(self, src: int, dst: int) -> None:
        self._pipes.sync(src, dst)

    def barrier(self, pipe: int) -> None:
        self._pipes.barrier(pipe)

    def drain(self) -> Step:
        return self._pipes.drain()

    def set_event(self, key: int, src: int) -> None:
        self._events[key] = self._pipes.set(src)

    def wait_event(self, key: int, dst: int) -> None:
        source = self._events.pop(key)
        self._pipes.wait(dst, (source,)).source = source

    def set_handoff(self, flag: int, pipe: int) -> None:
        self.handoffs.set(flag, pipe)

    def wait_handoff(self, flag: int) -> None:
        self.handoffs.wait(flag)

    # Operations

    def tile_operation(self, site: OpSite, views: Sequence[Matrix]) -> None:
        self._tiles.record(site, views)

    def operation(
        self, site: OpSite, views: Sequence[Place], rows: RowLayout | None, result: Any
    ) -> None:
        effects, size = site.spec.effects, site.codec.size
        actions = self._graph.emitted.actions
        if rows is None and site.pipe_index != S:
            self._copies.store_element(site.pipe_index, views[0], size, site.adds)
        elif effects.meets_cores:
            self._sync_cores()
        elif effects.posted and effects.signals:
            sent, queue = self._graph.rdma_signals, (self._rank, views[0][0].rank)
            sent[queue] += 1
            self._act(actions.nth_rdma_signal(sent[queue]), views[0], size)
        elif effects.posted:
            if size := size * rows.length if rows else size:
                self._act(actions.rdma_put, views[0], size)
        elif effects.blocks and not effects.copies:
            self._scalar.read_word(views[0], size, result)
        elif effects.signals:
            self._act(actions.signal, views[0], size)
        elif rows is None:
            if any(operand.use is Use.WATCH for operand in site.spec.operands):
                self._scalar.flush(*views)
                self._act((Action.BARRIER,))
        elif not (rows.lengths[0] and rows.count()) and not site.spec.returns:
            return
        elif effects.copies and not all(memory.is_local for memory, _ in views):
            if effects.polls:
                self._await_writes(site.pipe_index, views[1][0], result)
            self._copies.copy(site, views, rows)
        else:
            self._compute(site, rows)

    def _sync_cores(self) -> None:
        self._syncs += 1
        meeting = self._graph.meeting(self.start, self._pipes.statement, self._syncs)
        meeting.after(self._pipes.drain())
        self._pipes.wait(S, (meeting,))

    def _await_writes(self, pipe: int, memory: Memory, seen: Sequence[Sample]) -> None:
        """A polling load starts after the writes that it saw."""
        if seen:
            wait = self._pipes.wait(pipe, ())
            for sample in seen:
                self._graph.flags.hold(wait, memory, *sample)

    def _compute(self, site: OpSite, rows: RowLayout) -> None:
        assert site.form.issues
        pipe, operands = site.pipe_index, zip(site.operands, site.dtypes, strict=True)
        widest = max(t.itemsize for each, t in operands if not is_mask(each))
        pipes = self._pipes
        # The emitter loops over all axes but the last.
        in_loop = any(count > 1 for count, _ in rows.axes[:-1])
        for step in _merged(site.form.issues(rows, widest)):
            if isinstance(step, Order):
                pipes.spend(self._costs.scalar_cycles * self._cycle)
            match step:
                case Issue():
                    self._instructions(pipe, step, in_loop or step.times > 1)
                case issuing.ScalarAccesses(times):
                    pipes.spend(times * self._scalar.access_ns)
                case Order.BARRIER:
                    pipes.barrier(pipe)
                case Order.TO_SCALAR:
                    pipes.sync(pipe, S)
                case Order.FROM_SCALAR:
                    pipes.sync(S, pipe)

    def _instructions(self, pipe: int, issue: Issue, in_loop: bool) -> None:
        if not (issue.repeats and issue.times):
            return
        costs, timing = self._costs, issue.timing(self._graph.chip.arch)
        cycles = timing.busy(issue.repeats, issue.itemsize, issue.counted)
        setters = _COUNT_MODE_SETTERS if issue.counted else 1
        scalar = costs.issue_cycles + setters * costs.mask_cycles
        if in_loop:
            scalar += LOOP_OPERATORS * costs.scalar_cycles
        pipes, cycle = self._pipes, self._cycle
        for count, work in pipes.instructions(pipe, issue.times, scalar * cycle):
            start_up = pipes.start_up(pipe, timing.startup * cycle)
            work.duration = start_up + count * cycles * cycle

    # The routines of a transport

    def _publish(self) -> None:
        self._act((Action.DRAIN_STORES, Action.BARRIER))

    def _act(
        self, actions: Actions, target: Place | None = None, size: int = 0
    ) -> None:
        pipes, costs, arrival = self._pipes, self._costs, None
        for action in actions:
            match action:
                case Action.READ:
                    pipes.spend(costs.l2_ns)
                case Action.WRITE:
                    pipes.spend(costs.write_ns)
                case Action.BARRIER:
                    pipes.spend(costs.ddr_barrier_ns)
                case Action.DRAIN_STORES:
                    self._copies.drain_stores(self._store_pipe)
                case Action.FLUSH if target:
                    self._scalar.flush(target)
                case Action.STORE if target:
                    self._scalar.store(target, size)
                case Action.STORE_BY_DMA if target:
                    self._copies.store_element(self._store_pipe, target, size, False)
                case Action.POST if target:
                    post = pipes.occupy(costs.rdma_post_ns + costs.write_ns)
                    arrival = self._graph.rdma(post, target, size)
                case Action.AWAIT if arrival:
                    lane, statement = arrival.lane, arrival.statement
                    ack = Step(lane, statement, StepKind.SET, [arrival], costs.rdma_ns)
                    pipes.wait(S, (ack,)).source = ack

    # Profile regions, and the kernel's own calls of helpers

    def enter(self, site: Site) -> None:
        if isinstance(site.stmt, n.Profile):
            self._open.append(("region", self._pipes.statement, self._pipes.now()))
            return
        if not self._calls:
            self._open.append(("helper", self._pipes.statement, self._pipes.now()))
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
        self._graph.spans.append((key, statement, first, self._pipes.now()))
