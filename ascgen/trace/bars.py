"""The steps of a lane as the bars that show them. Times are estimates, in nanoseconds."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.trace.steps import Lane, Statement, Step, StepKind, by_line

_BRIEF = 50  # A shorter stretch of scalar work shares a bar with the next.
_NOISE = 1e-3


class Parts(NamedTuple):
    """A transfer's time from issue to arrival. Its bar is the last two parts."""

    posting: float  # S posts an RDMA write
    queued: float
    moving: float
    latency: float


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
    def acknowledges(self) -> bool:
        """Whether it is a peer's reply to an RDMA write. No other set has a bar."""
        return self.kind is StepKind.SET and self.end > self.start

    @property
    def name(self) -> str:
        if self.kind is StepKind.FULL:
            return "queue full"
        if self.acknowledges:
            return "acknowledgement"
        if self.stalls and self.statement.name.startswith("launch "):
            return "end of the kernel"
        return "scalar" if self.kind is StepKind.SCALAR else self.statement.name

    @property
    def parts(self) -> Parts | None:
        if not self.size:
            return None
        work = self.steps[0]
        post = work.source
        posting = post.end - post.start if post else 0
        queued = work.start - (post or work.ready[0]).end
        return Parts(posting, queued, work.end - work.start, self.end - work.end)


def _add_scalar(bars: list[Bar], step: Step) -> None:
    for part in by_line(step) if step.duration > _BRIEF else (step,):
        last = bars[-1] if bars else None
        if last and last.kind is StepKind.SCALAR and last.end == part.start:
            length = last.end - last.start
            if length < _BRIEF or last.statement is part.statement:
                last.end = part.end
                if last.steps[-1] is not step:
                    last.steps.append(step)
                if part.duration > length:
                    last.statement = part.statement
                continue
        bars.append(Bar(part.start, part.end, part.statement, step.kind, [step]))


def bars_of(lane: Lane) -> list[Bar]:
    """In the order of their starts. A stall shows only where no work is in progress."""
    bars: list[Bar] = []
    arrived = 0.0  # when all transfers so far have
    for step in lane.steps:
        kind = step.kind
        if kind is StepKind.LATENCY:
            bars[-1].end, arrived = step.end, max(arrived, step.end)
            bars[-1].steps.append(step)
        elif kind in (StepKind.WAIT, StepKind.FULL):
            ends = [each.end for each in step.ready]
            since = max(arrived, bars[-1].end if bars else 0, *ends)
            if step.start - since > _NOISE:
                bars.append(Bar(since, step.start, step.statement, kind, [step]))
        elif kind is StepKind.SCALAR:
            if step.duration:
                _add_scalar(bars, step)
        elif kind is StepKind.WORK or (lane.key.core is None and step.duration):
            ranks = step.channel.ranks if step.channel else ()
            peer = next((rank for rank in ranks if rank != lane.key.rank), None)
            bars.append(
                Bar(step.start, step.end, step.statement, kind, [step], step.size, peer)
            )
    if lane.key.core is None:  # an acknowledgement may start after a later write
        bars.sort(key=lambda bar: bar.start)
    return bars


def busy_time(bars: Iterable[Bar]) -> float:
    """How long any work of a lane is in progress."""
    total = counted = 0.0
    for bar in bars:
        if bar.end > counted and not bar.stalls:
            total += bar.end - max(bar.start, counted)
            counted = bar.end
    return total


def tracks_of(bars: Iterable[Bar]) -> Iterator[int]:
    """For each bar of a lane, the lowest track on which it overlaps no earlier one."""
    free: list[int] = []
    taken: list[tuple[float, int]] = []
    for bar in bars:
        while taken and taken[0][0] <= bar.start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        track = heapq.heappop(free) if free else len(taken)
        heapq.heappush(taken, (bar.end, track))
        yield track
