"""Decides which of the hosts and cores runs next. Each is a generator, and is known by its clocks."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence

from ascgen.sim.ordering.clocks import Clocks, joined
from ascgen.sim.ordering.schedules import Schedule

UNTIL_STALLED = (
    -1
)  # in `Scheduler.idle`: the core goes on at the latest when no other can


class Stop(Exception):
    """Ends the run. The reason has been reported."""


class Scheduler:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule.restarted()
        self.tasks: dict[Clocks, Iterator[None]] = {}  # those that have not ended
        self.moves = 0  # how often a task has been woken, or has ended
        self.writes = 0  # to GM
        # The cores in a loop that changes nothing, each with the writes that it has allowed for.
        self.idle: dict[Clocks, int] = {}
        self._ready: list[tuple[float, int, Clocks]] = []
        self._order = itertools.count()

    def start(self, task: Clocks, steps: Iterator[None]) -> None:
        self.tasks[task] = steps
        self.wake(task)

    def wake(self, task: Clocks, last: bool = False) -> None:
        agent, priority = task.agent, math.inf
        if not last:
            self.moves += 1
            priority = self.schedule.priority(agent.rank, agent.core, task.launch)
        heapq.heappush(self._ready, (priority, next(self._order), task))

    def wake_if_idle(self, core: Clocks) -> None:
        if self.idle.pop(core, None) is not None:
            self.wake(core)

    def wake_idle(self) -> None:
        """A loop may also read GM by other means than polls, so any write can end it."""
        for core, writes in list(self.idle.items()):
            if writes != self.writes:
                self.wake_if_idle(core)

    def next_task(self) -> Clocks | None:
        if not self._ready:
            self.wake_idle()
        return heapq.heappop(self._ready)[-1] if self._ready else None

    def resume(self, task: Clocks) -> None:
        try:
            next(self.tasks[task])
        except StopIteration:
            del self.tasks[task]
            self.moves += 1


class CoreBarrier:
    """Where the cores of one launch on one rank meet, in asc.sync_cores."""

    def __init__(self, scheduler: Scheduler, cores: Sequence[Clocks]) -> None:
        self._scheduler, self._cores, self._arrived = scheduler, cores, 0

    def arrive(self) -> None:
        self._arrived += 1
        if self._arrived == len(self._cores):
            self._arrived, clock = 0, joined(self._cores)
            for core in self._cores:
                core.gain(clock)
                self._scheduler.wake(core)
