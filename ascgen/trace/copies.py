"""The copies of one core between its local memory and GM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import STORE_SLOTS
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.tiles import Matrix
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.sim.site import OpSite
from ascgen.sizes.operators import align_up, cdiv
from ascgen.trace.graph import Graph
from ascgen.trace.l2 import Array, Lines, Outcome, Starts
from ascgen.trace.pipes import Pipes
from ascgen.trace.statement_costs import LOOP_OPERATORS
from ascgen.trace.steps import Step

_MAX_TILE_PITCH = 65535  # elements; beyond that, a tile is loaded row by row


@dataclass(slots=True)
class _Rows:
    """Those of one copy, which ask their rank's L2 once it is known when the copy starts."""

    copies: Copies
    rank: int
    lines: Lines
    starts: Starts
    size: int  # of each
    writes: bool
    arrival: Step

    def __call__(self, work: Step) -> None:
        l2 = self.copies.graph.l2[self.rank]
        outcome = l2.access(self.lines, self.starts, self.size, self.writes)
        if self.rank == work.lane.key.rank:
            self.copies.settle(work, self, outcome)


class Copies:
    """`rates` are the core's bytes per cycle, of its loads and of its stores."""

    def __init__(
        self, graph: Graph, pipes: Pipes, rank: int, rates: tuple[float, float]
    ) -> None:
        self.graph, self._pipes, self._rank = graph, pipes, rank
        self._load_rate, self._store_rate = (each / graph.cycle for each in rates)
        self._costs, self._arch = graph.costs, graph.chip.arch
        self._issue_ns = graph.costs.issue_cycles * graph.cycle
        self._stores = 0  # slots in use, for single elements
        self._last_load: tuple[Step, Step] | None = None  # with its arrival

    def copy(self, site: OpSite, views: Sequence[Place], rows: RowLayout) -> None:
        writes = not views[0][0].is_local
        side, size = int(not writes), rows.length * site.codec.size
        memory, at = views[side]
        if not size:
            return
        if rows.count() == 1:
            self._one_row(site.pipe_index, (memory, at), size, writes, site.adds)
            return
        starts = np.array([at])
        for count, strides in rows.axes:
            starts = (starts[:, None] + strides[side] * np.arange(count)).ravel()
        # As in the emitted code: an instruction takes rows of the last axis, and loops do the rest.
        inner, most = rows.axes[-1][0], self._arch.max_copy_rows
        self._rows(site, memory, starts, size, writes, inner, most)

    def matrix(self, site: OpSite, matrix: Matrix, writes: bool) -> None:
        """A cube core's load of a tile, or its store."""
        memory, at, count, columns, pitch = matrix
        starts, size = at + pitch * np.arange(count), columns * site.codec.size
        by_rows = not writes and pitch > _MAX_TILE_PITCH * site.codec.size
        self._rows(site, memory, starts, size, writes, count, 1 if by_rows else count)

    def _rows(
        self,
        site: OpSite,
        memory: Memory,
        starts: Array,
        size: int,
        writes: bool,
        inner: int,
        most: int,
    ) -> None:
        """The rows come in groups of `inner`. An instruction takes up to `most` of one group."""
        each = cdiv(inner, most)
        calls, issue_ns = each * len(starts) // inner, self._issue_ns
        if calls > 1:
            issue_ns += LOOP_OPERATORS * self._costs.scalar_cycles * self.graph.cycle
        done = first = 0
        for count, work in self._pipes.instructions(site.pipe_index, calls, issue_ns):
            done += count
            last = done // each * inner + done % each * most
            own, first = starts[first:last], last
            work.duration = count * self._costs.copy_cycles * self.graph.cycle
            self._move(site.pipe_index, work, memory, own, size, writes, site.adds)

    def store_element(self, pipe: int, dst: Place, size: int, adds: bool) -> None:
        """As the emitted code does it: through slots of local memory that are used in turn."""
        if self._stores == STORE_SLOTS:
            self.drain_stores(pipe)
        self._stores += 1
        self._pipes.spend(self._costs.access_cycles * self.graph.cycle)
        self._pipes.sync(S, pipe)
        self._one_row(pipe, dst, size, True, adds)

    def drain_stores(self, pipe: int) -> None:
        self._pipes.sync(pipe, S)
        self._stores = 0

    def _one_row(
        self, pipe: int, place: Place, size: int, writes: bool, adds: bool
    ) -> None:
        for _, work in self._pipes.instructions(pipe, 1, self._issue_ns):
            work.duration = self._costs.copy_cycles * self.graph.cycle
            self._move(pipe, work, place[0], int(place[1]), size, writes, adds)

    def _move(
        self,
        pipe: int,
        work: Step,
        memory: Memory,
        starts: Starts,
        size: int,
        writes: bool,
        adds: bool,
    ) -> None:
        """Makes `work` the transfer of rows of `size` bytes."""
        graph, costs, owner = self.graph, self._costs, memory.rank
        count = 1 if isinstance(starts, int) else len(starts)
        rate = self._store_rate if writes else self._load_rate
        graph.pipe_rates[work.lane.key], work.size = rate, count * size
        work.duration = max(work.duration, work.size / rate, count * costs.l2_row_ns)
        granule = self._arch.gm_granule
        work.load = granule * _straddling(starts, size, granule)
        latency = costs.write_ns if writes else costs.dma_ns
        if owner == self._rank:
            work.channel = graph.network.hbm[owner]
        else:
            src, dst = (self._rank, owner) if writes else (owner, self._rank)
            work.channel = graph.network.link(src, dst, owner)
            work.load += count * align_up(size, granule)
            latency += graph.network.latency(src, dst)
        arrival = self._pipes.arrival(pipe, work, latency)
        if writes or owner == self._rank:
            lines = graph.l2[owner].lines(memory)
            work.on_start = _Rows(self, owner, lines, starts, size, writes, arrival)
        if writes and memory.name in graph.flags.awaited:
            for start in [starts] if isinstance(starts, int) else starts.tolist():
                graph.flags.written(memory, start, size, arrival, adds)

    def settle(self, work: Step, rows: _Rows, outcome: Outcome) -> None:
        """Completes a copy within the rank, from what it found in L2."""
        costs, (covered, missed, written_back) = self._costs, outcome
        work.load += missed + written_back or covered
        if not (missed or written_back):
            work.channel = self.graph.network.l2[self._rank]
        if rows.writes:
            return
        count = work.size // rows.size
        work.duration = max(work.duration, count * costs.row_ns * missed / covered)
        latency = costs.dma_ns if missed else costs.l2_ns
        if self._last_load:  # loads arrive in order, so a hit does not overtake a miss
            earlier, arrival = self._last_load
            left = work.start + work.duration
            latency = max(latency, earlier.end + arrival.duration - left)
        rows.arrival.duration, self._last_load = latency, (work, rows.arrival)


def _straddling(starts: Starts, size: int, granule: int) -> int:
    """The rows that touch one granule more than their size needs."""
    spare = -size % granule
    if isinstance(starts, int):
        return int(starts % granule > spare)
    return int(np.count_nonzero(starts % granule > spare))
