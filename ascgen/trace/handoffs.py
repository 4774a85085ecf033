"""The hand-offs of one core: its nth wait for a flag follows the nth set by each partner."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.sim.ordering.clocks import SCALAR as S
from ascgen.trace.pipes import Pipes
from ascgen.trace.steps import Gate, Step


class Handoffs:
    def __init__(self, pipes: Pipes, latency: float) -> None:
        self._pipes, self._latency = pipes, latency
        self.partners: Sequence[Handoffs] = ()  # its cube core, or its vector cores
        self._sets: dict[int, list[Step]] = defaultdict(list)
        self._waits: Counter[int] = Counter()

    def set(self, flag: int, pipe: int) -> None:
        step = self._pipes.set(pipe)
        step.duration = self._latency
        self._sets[flag].append(step)

    def wait(self, flag: int) -> None:
        """Its arrow comes from the set that arrives last."""
        gate = Gate()
        for partner in self.partners:
            partner._sets[flag][self._waits[flag]].opens += (gate,)
        self._waits[flag] += 1
        gate.hold(self._pipes.wait(S, ()), len(self.partners))


def connect(vectors: Sequence[Handoffs], cubes: Sequence[Handoffs]) -> None:
    for index, cube in enumerate(cubes):
        first = index * VECTORS_PER_CUBE
        cube.partners = vectors[first : first + VECTORS_PER_CUBE]
        for vector in cube.partners:
            vector.partners = (cube,)
