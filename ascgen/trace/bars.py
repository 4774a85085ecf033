"""The steps of a lane as the bars that show them. Times are estimates, in nanoseconds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ascgen.trace.steps import Lane, Statement, Step, StepKind

_BRIEF = 50  # A shorter stretch of scalar work shares a bar with the next.
_NOISE = 1e-3


@dataclass(eq=False, slots=True)
class Bar:
    """A transfer's bar ends when its bytes have arrived, so it may overlap the next ones."""

    start: float
    end: float
    statement: Statement
    kind: StepKind
    steps: list[Step] = field(default_factory=list)  # none for a region or a helper
    size: int = 0
    peer: int | None = None

    @property
    def stalls(self) -> bool:
        return self.kind in (StepKind.WAIT, StepKind.FULL)

    @property
    def name(self) -> str:
        if self.kind is StepKind.FULL:
            return "queue full"
        if self.stalls and self.statement.name.startswith("launch "):
            return "end of the kernel"
        return "scalar" if self.kind is StepKind.SCALAR else self.statement.name


def bars_of(lane: Lane) -> list[Bar]:
    """In the order of their starts. A stall shows only where no work is in progress."""
    bars: list[Bar] = []
    arrived = 0.0  # when all transfers so far have
    for step in lane.steps:
        kind, last = step.kind, bars[-1] if bars else None
        if kind is StepKind.LATENCY:
            assert last
            last.end = step.end
            last.steps.append(step)
            if last.size:
                arrived = max(arrived, step.end)
        elif kind in (StepKind.WAIT, StepKind.FULL):
            ends = [each.end for each in step.ready]
            since = max(arrived, last.end if last else 0, *ends)
            if step.start - since > _NOISE:
                bars.append(Bar(since, step.start, step.statement, kind, [step]))
        elif kind is StepKind.WORK or (kind is StepKind.SCALAR and step.duration):
            if last and last.kind is kind is StepKind.SCALAR and last.end == step.start:
                length = last.end - last.start
                if length < _BRIEF or last.statement is step.statement:
                    last.end = step.end
                    last.steps.append(step)
                    if step.duration > length:
                        last.statement = step.statement
                    continue
            if last and not last.size:  # the next instruction hides a latency
                last.end = min(last.end, step.start)
            ranks = step.channel.ranks if step.channel else ()
            peer = next((rank for rank in ranks if rank != lane.key.rank), None)
            bars.append(
                Bar(step.start, step.end, step.statement, kind, [step], step.size, peer)
            )
    return bars


def busy_time(bars: Iterable[Bar]) -> float:
    """How long any work of a lane is in progress."""
    total = counted = 0.0
    for bar in bars:
        if bar.end > counted and not bar.stalls:
            total += bar.end - max(bar.start, counted)
            counted = bar.end
    return total
