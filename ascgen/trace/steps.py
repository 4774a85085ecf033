"""A run as a graph of steps, each of which starts when those before it have ended."""

from __future__ import annotations

import copy
import enum
import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.ir.diagnostics import Loc
from ascgen.trace.bandwidth import Agenda, Channel


class StepKind(enum.IntEnum):
    SCALAR = 0  # a stretch of scalar statements, named after the most costly
    WORK = 1
    LATENCY = 2  # of the work before it. The pipe goes on meanwhile
    WAIT = 3
    FULL = 4  # S waits for room in a pipe's queue
    SET = 5


@dataclass(frozen=True, eq=False, slots=True)
class Statement:
    """`scalar_ns` is what S spends on it, apart from its accesses."""

    loc: Loc
    name: str
    scalar_ns: float = 0
    publishes: bool = False  # first, the core's stores have to reach its peers


Shares = tuple[tuple[Statement, float], ...]


class LaneKey(NamedTuple):
    """A pipe of a core; or, with no core, a rank's launches or one of its queue pairs."""

    rank: int
    core: int | None
    name: str


@dataclass(eq=False, slots=True)
class Lane:
    """A row of the timeline."""

    key: LaneKey
    steps: list[Step] = field(default_factory=list)


class Step:
    """It lasts `duration`, or longer if it has a `channel` that needs longer to move `load`."""

    __slots__ = (
        "lane statement kind duration channel load size missing followers opens "
        "start end cause ready source shares on_start"
    ).split()

    def __init__(
        self,
        lane: Lane,
        statement: Statement,
        kind: StepKind,
        before: Iterable[Step],
        duration: float = 0,
    ) -> None:
        self.lane, self.statement, self.kind = lane, statement, kind
        self.duration = duration
        self.channel: Channel | None = None
        self.load = self.size = 0  # bytes: as the channel counts them, and as named
        self.followers: list[Step] = []
        self.opens: tuple[Gate, ...] = ()
        self.start = self.end = 0.0
        self.cause: Step | None = None  # the step before it that ended last
        # The steps that bring its own lane to it. The first ends when S has issued it.
        self.ready: Sequence[Step] = ()
        # What a wait waits for, or an RDMA write's post.
        self.source: Step | None = None
        # For a stretch of several scalar statements: what each spends, in their order.
        self.shares: Shares = ()
        # For a transfer: completes it, from what L2 holds at its start.
        self.on_start: Callable[[Step], object] | None = None
        missing = 0
        for step in before:
            step.followers.append(self)
            missing += 1
        self.missing = missing
        lane.steps.append(self)

    def after(self, step: Step) -> None:
        step.followers.append(self)
        self.missing += 1


def by_line(step: Step) -> list[Step]:
    """A timed step as one for each statement that has a share in it, end to end."""
    parts, time = [], step.start
    for statement, ns in step.shares:
        if ns:
            part = copy.copy(step)
            part.statement, part.duration, part.shares = statement, ns, ()
            part.start = time
            part.end = time = min(time + ns, step.end)
            parts.append(part)
    if not parts:
        return [step]
    parts[-1].end = step.end
    return parts


class Gate:
    """Lets a step start once so many of the steps that open it have ended, whichever they are."""

    __slots__ = "count", "held"

    def __init__(self) -> None:
        self.count = 0
        self.held: dict[int, list[Step]] = {}

    def hold(self, step: Step, count: int) -> None:
        self.held.setdefault(count, []).append(step)
        step.missing += 1

    def opened_by(self, opener: Step) -> list[Step]:
        self.count += 1
        released = self.held.pop(self.count, [])
        for step in released:
            step.source = opener
        return released


def time_steps(agenda: Agenda, first: Step) -> None:
    """Gives every step that follows `first` its start, end and cause."""
    heap, numbers = agenda.heap, agenda.numbers
    heap.append((first.duration, next(numbers), first))
    while heap:
        now, number, step = heapq.heappop(heap)
        if type(step) is Channel:
            if number != step.expected:
                continue
            agenda.now = now
            step = step.finish()
            if (end := step.start + step.duration) > now:
                heapq.heappush(heap, (end, next(numbers), step))
                continue
        agenda.now = step.end = now
        followers, step.followers = step.followers, []
        for gate in step.opens:
            followers += gate.opened_by(step)
        for follower in followers:
            follower.missing -= 1
            if not follower.missing:
                follower.start, follower.cause = now, step
                if follower.on_start:
                    follower.on_start(follower)
                    follower.on_start = None
                if follower.channel:
                    follower.channel.start(follower, follower.load)
                else:
                    end = now + follower.duration
                    heapq.heappush(heap, (end, next(numbers), follower))
