"""What pipe S of one core pays for its loads and stores, through its cache if they go to GM."""

from __future__ import annotations

from ascgen.hw.arch import CoreKind
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.trace.graph import Graph
from ascgen.trace.pipes import Pipes
from ascgen.trace.steps import Step, StepKind

_Line = tuple[Memory, int]


class ScalarAccesses:
    def __init__(self, graph: Graph, pipes: Pipes, rank: int, kind: CoreKind) -> None:
        self._graph, self._pipes, self._rank = graph, pipes, rank
        self._costs = graph.costs
        self.access_ns = graph.costs.access_cycles * graph.cycle
        self._line_bytes = kind.cache_line
        self._max_lines = kind.cache_bytes // kind.cache_line
        # Oldest first. A dirty line has the step of its write-back.
        self._lines: dict[_Line, Step | None] = {}

    def _line(self, memory: Memory, at: int) -> _Line:
        return memory, at // self._line_bytes

    def _read_ns(self, memory: Memory, in_l2: bool) -> float:
        if memory.rank != self._rank:
            link_ns = self._graph.network.latency(self._rank, memory.rank)
            return self._costs.dma_ns + link_ns
        return self._costs.l2_ns if in_l2 else self._costs.dma_ns

    def access(self, memory: Memory, at: int) -> None:
        ns = self.access_ns
        if not memory.is_local and (line := self._line(memory, at)) not in self._lines:
            if len(self._lines) >= self._max_lines:
                self._drop(next(iter(self._lines)))
            self._lines[line] = None
            # What S reads in a window has usually just been written, so L2 has it.
            ns += self._read_ns(memory, in_l2=bool(memory.peers))
        self._pipes.spend(ns)

    def store(self, place: Place, size: int) -> None:
        memory, at = place
        self.access(memory, at)
        if not memory.is_local:
            line = self._line(memory, at)
            arrival = self._lines[line] or self._pipes.step(S, StepKind.SET, ())
            self._lines[line] = arrival
            self._graph.flags.written(memory, at, size, arrival)

    def _drop(self, line: _Line) -> None:
        if arrival := self._lines.pop(line, None):
            memory, _ = line
            link_ns = self._graph.network.latency(self._rank, memory.rank)
            arrival.after(self._pipes.occupy(self._costs.write_ns + link_ns))

    def flush(self, element: Place | None = None) -> None:
        for line in [self._line(*element)] if element else list(self._lines):
            self._drop(line)

    def read_word(self, word: Place, size: int, seen: int) -> None:
        """A wait or a poll, which gave the value `seen`."""
        memory, at = word
        self.flush(word)
        self._graph.flags.hold(self._pipes.wait(S, ()), memory, at, size, seen)
        self._lines[self._line(memory, at)] = None
        self._pipes.occupy(self._read_ns(memory, in_l2=True))
