"""A budget for the laps of a core's loops, so that no launch runs for ever."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.walk import contains
from ascgen.sim import loops
from ascgen.sim.clocks import Site
from ascgen.sim.ordering import Stop

if TYPE_CHECKING:
    from ascgen.sim.core import Core

MAX_STEPS = 1 << 24  # of one core in one launch
# The steps that a lap of a while loop counts as, in deciding that it is endless: about their cost.
_WAITING, _WORKING, _COMPUTING = 256, 64, 8
_TRIED = 1 << 12
# So many elements, or adds to a counter, take about as long as a small operation.
_ELEMENTS, _ADDS = 1024, 8


@dataclass
class Budget:
    """The work that all cores together may still do. At none, the run is stopped.

    An operation or a lap costs 1. One that takes the interpreter longer costs `extra` too.
    """

    left: int
    extra: int = 0

    def charge(self, core: Core, laps: int) -> None:
        self._take(laps + core.tick - core.charged)
        core.charged = core.tick

    def charge_rows(self, rows: int, elements: int = 0) -> None:
        """For an operation on that many rows, which computes on `elements` in each."""
        self._take_extra(rows - 1 + rows * elements // _ELEMENTS)

    def charge_adds(self, count: int) -> None:
        """For a wait on a counter, which goes through all of its adds."""
        self._take_extra(count // _ADDS)

    def _take_extra(self, cost: int) -> None:
        self.extra += cost
        self._take(cost)

    def _take(self, cost: int) -> None:
        self.left -= cost
        if self.left < 0:
            raise Stop


def may_leave(loop: n.For) -> bool:
    """Whether `loop` may end before its range does."""
    return contains(loop.body, n.Break, n.Return)


def whole(core: Core, start: int, stop: int, step: int) -> Iterable[int]:
    """A range that is paid for in advance, so a huge one is refused early."""
    if core.machine.budget:
        return lap_by_lap(core, start, stop, step)
    if (laps := -((start - stop) // step)) > 0:
        core.steps += laps
        if core.steps > MAX_STEPS and core.steps > _limit():
            return _refused(range(start, stop, step), core.steps)
    return range(start, stop, step)


def _refused(values: range, steps: int) -> Iterator[int]:
    """The first laps run, since a fault in them says more than the limit does."""
    yield from values[:_TRIED]
    raise _too_many(steps)


def lap_by_lap(core: Core, start: int, stop: int, step: int) -> Iterator[int]:
    budget = core.machine.budget
    for value in range(start, stop, step):
        if budget:
            budget.charge(core, 1)
        core.steps += 1
        if core.steps > MAX_STEPS and core.steps > _limit():
            raise _too_many(core.steps)
        yield value


def charge_while(core: Any, site: Site, count: int, laps: int) -> None:
    """For the last `laps` of a while loop that has run `count` times."""
    core.steps += laps
    if core.steps > MAX_STEPS and core.steps > _limit():
        raise _too_many(core.steps)
    module, loop = core.host.code.program.module, site.stmt
    assert isinstance(loop, n.While)
    if count == _TRIED and loops.never_ends(module, loop):
        raise Invalid(
            f"this loop has run {count} times, and nothing in it can end it",
            "change a variable of its condition, towards its bound",
            "deadlock",
        )
    if budget := core.machine.budget:
        budget.charge(core, laps)
    if count >= MAX_STEPS // _WAITING and count * _weight(module, loop) >= _limit():
        raise Invalid(
            f"this loop has run {count} times, and is taken to be endless",
            "to wait for another core, use asc.wait_until: a plain load may never see its write; "
            "if the loop does end, raise ASCGEN_MAX_STEPS",
            "deadlock",
        )


def _weight(module: n.Module, loop: n.While) -> int:
    if loops.counts_to_a_bound(loop) or not loops.works(module, loop):
        return _COMPUTING
    return _WAITING if loops.waits(module, loop) else _WORKING


def _limit() -> int:
    text = os.environ.get("ASCGEN_MAX_STEPS") or "0"
    if not text.isdecimal():
        raise Invalid(f"ASCGEN_MAX_STEPS is {text!r}, not a whole number")
    return max(int(text), MAX_STEPS)


def _too_many(steps: int) -> Invalid:
    return Invalid(
        f"with this loop, one core runs {steps} laps of loops or more, "
        f"and the interpreter's limit is {_limit()}",
        "check the loop's bounds; if they are right, raise ASCGEN_MAX_STEPS",
        "requirement",
    )
