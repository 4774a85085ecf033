"""Keeps a core's loops from running for ever: it counts iterations, and notices an idle loop."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from ascgen.ir.diagnostics import Invalid
from ascgen.sim.memory.local import LocalMemories
from ascgen.sim.site import WhileLoop
from ascgen.sim.units.access_checker import Unit
from ascgen.sim.units.events import EventUnit
from ascgen.sim.units.polling import PollingUnit
from ascgen.sim.units.waits import WaitUnit

MAX_STEPS = 1 << 24  # of one core in one launch
ITERATIONS_PER_TURN = 1 << 10
# The steps that an iteration of a while loop counts as, in deciding that it is endless.
WAITING, WORKING, COMPUTING = 256, 64, 8
_TRIED = 1 << 12
_MAX_STATES = 1 << 14

# The states that one run of a loop has been in, each with the tick and the machine's writes.
States = dict[object, tuple[int, int]]


class LoopUnit(Unit):
    def __init__(
        self,
        waits: WaitUnit,
        polling: PollingUnit,
        events: EventUnit,
        local: LocalMemories,
    ) -> None:
        super().__init__(waits.checker)
        self._waits, self._events, self._local = waits, events, local
        self._polling = polling
        self._steps = 0  # the iterations of all loops
        self._charged = self.clocks.tick  # up to here, a budget has been charged
        self._moves_seen = -1

    def whole_range(self, start: int, stop: int, step: int) -> Iterable[int]:
        """A range that is counted in advance, so a huge one is refused early."""
        if self.context.budget:
            return self.lazy_range(start, stop, step)
        if (count := -((start - stop) // step)) > 0:
            self._steps += count
            if self._steps > MAX_STEPS and self._steps > _limit():
                return _refused(range(start, stop, step), self._steps)
        return range(start, stop, step)

    def lazy_range(self, start: int, stop: int, step: int) -> Iterator[int]:
        """For a loop that may end before its range does."""
        budget = self.context.budget
        for value in range(start, stop, step):
            if budget or self._steps >= MAX_STEPS:
                self._count(1)
            else:
                self._steps += 1
            yield value

    def _count(self, iterations: int) -> None:
        if budget := self.context.budget:
            budget.charge(iterations + self.clocks.tick - self._charged)
            self._charged = self.clocks.tick
        self._steps += iterations
        if self._steps > MAX_STEPS and self._steps > _limit():
            raise _too_many(self._steps)

    def check_while(
        self, loop: WhileLoop, count: int, states: States, variables: tuple[Any, ...]
    ) -> Generator[None]:
        """Called in each iteration of a loop that polls, and once in a turn of any other.

        `variables` are those that the loop both changes and depends on.
        """
        scheduler, checker = self.context.scheduler, self.checker
        ends_turn = not count % ITERATIONS_PER_TURN
        if ends_turn:
            self._check_endless(loop, count)
        checker.may_idle = True
        if len(states) > _MAX_STATES:
            states.clear()
        state: object = checker.progress, repr(variables), tuple(self._events.pending)
        if loop.writes_local and state in states:  # only then, since it is slow
            state = state, self._local.contents_hash()
        if state in states:
            tick, writes = states[state]
            states.clear()
            loads = self._polling.since(tick)
            if any(load.is_outdated() for load in loads):
                yield from self._polling.catch_up(loads)
            else:
                self._polling.watch(loads)
                yield from self._waits.idle(loop.loc, tick, writes, loads)
            return
        states[state] = self.clocks.tick, scheduler.writes
        # Give way only while others get somewhere, or a thousand endless loops would take turns.
        if ends_turn and self._moves_seen != scheduler.moves:
            self._moves_seen = scheduler.moves
            scheduler.wake(self.clocks, last=True)
            yield

    def _check_endless(self, loop: WhileLoop, count: int) -> None:
        if count == _TRIED and loop.never_ends:
            raise Invalid(
                f"this loop has run {count} times, and nothing in it can end it",
                "change a variable of its condition, towards its bound",
                "deadlock",
            )
        self._count(ITERATIONS_PER_TURN)
        if count * loop.weight >= MAX_STEPS and count * loop.weight >= _limit():
            raise Invalid(
                f"this loop has run {count} times, and is taken to be endless",
                "to wait for another core, use asc.wait_until: a plain load may never see its write; "
                "if the loop does end, raise ASCGEN_MAX_STEPS",
                "deadlock",
            )


def _refused(values: range, steps: int) -> Iterator[int]:
    """The first iterations run, since a fault in them says more than the limit does."""
    yield from values[:_TRIED]
    raise _too_many(steps)


def _limit() -> int:
    text = os.environ.get("ASCGEN_MAX_STEPS") or "0"
    if not text.isdecimal():
        raise Invalid(f"ASCGEN_MAX_STEPS is {text!r}, not a whole number")
    return max(int(text), MAX_STEPS)


def _too_many(steps: int) -> Invalid:
    return Invalid(
        f"with this loop, one core runs {steps} iterations of loops or more, "
        f"and the interpreter's limit is {_limit()}",
        "check the loop's bounds; if they are right, raise ASCGEN_MAX_STEPS",
        "requirement",
    )
