"""Observes the interpreter, and makes one graph of steps from the launches of all ranks."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.hw.arch import Chip
from ascgen.sim.launch import Launch
from ascgen.trace.core_recorder import CoreRecorder
from ascgen.trace.costs import Costs
from ascgen.trace.emitted import BARE, Emitted
from ascgen.trace.graph import Graph
from ascgen.trace.handoffs import connect
from ascgen.trace.steps import Statement, Step, StepKind, time_steps


class Recording:
    """All ranks make their first launch at time 0, and each later one when the last has ended."""

    def __init__(
        self, launches: Sequence[Launch], chip: Chip, costs: Costs, emitted: Emitted
    ) -> None:
        self.launches, self.ranks = launches, len(launches[0].sizes)
        self.graph = graph = Graph(launches, chip, costs, emitted)
        self._cores: dict[tuple[int, int], dict[int, CoreRecorder]] = {}
        for number, launch in enumerate(launches, 1):
            kernel = launch.code.kernel
            statement = Statement(kernel.loc, f"launch {kernel.name}")
            entry, cores = emitted.entries[kernel.symbol], launch.cores
            for rank in range(self.ranks):
                lane = graph.lane(rank, None, "launch")
                start = Step(lane, statement, StepKind.WORK, (), costs.launch_ns)
                # Only the vector cores have code around the kernel's body.
                own = self._cores[number, rank] = {
                    i: CoreRecorder(graph, i, start, entry if i < cores else BARE)
                    for i in launch.all_cores()
                }
                handoffs = [each.handoffs for each in own.values()]
                connect(handoffs[:cores], handoffs[cores:])

    def observer(self, launch: int, rank: int, core: int) -> CoreRecorder:
        return self._cores[launch, rank][core]

    def estimate(self) -> Step:
        """Times every step, once the interpreter is done. Gives the one that ends last."""
        graph, start = self.graph, self._cores[1, 0][0].start
        origin = Step(start.lane, start.statement, StepKind.SET, ())
        ends = {rank: [origin] for rank in range(self.ranks)}
        for (number, rank), by_core in self._cores.items():
            cores = list(by_core.values())
            for end in ends[rank]:
                cores[0].start.after(end)
            ends[rank] = [core.finish() for core in cores]
            # A core that the chip does not have takes the place of one that has ended.
            surplus = cores[graph.chip.cores : self.launches[number - 1].cores]
            for core, end in zip(surplus, ends[rank], strict=False):
                core.first.after(end)
        time_steps(graph.network.agenda, origin)
        last = [end for each in ends.values() for end in each]
        assert not any(end.missing for end in last), "a step waits for a later one"
        return max(last, key=lambda step: step.end)
