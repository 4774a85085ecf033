"""Where launches run: in the interpreter under some schedule, or as compiled code."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ascgen.base.garbage import seldom_collected
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.emit.options import DEFAULT_OPTIONS, EmitOptions
from ascgen.hw.arch import Chip
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.schedules import IN_STEP, Schedule, schedule, seeds
from ascgen.sim.replays import Found as Found
from ascgen.sim.schedule_watch import ScheduleWatch
from ascgen.sim.units.context import Budget


class Target(Protocol):
    chip: Chip
    label: str  # for the reports; empty for the usual one
    finds_hazards: bool
    may_find: frozenset[str]  # or else, the hazards of which it finds some

    def run(self, launches: Sequence[Launch], collect: Collect) -> tuple[Found, bool]:
        """The reports, and whether the run was cut short."""


@dataclass
class Interpreter:
    chip: Chip
    schedule: Schedule
    label: str = ""
    finds_hazards: bool = True
    prints: bool = True
    replays_polls: bool = False
    readings: Readings | None = None  # for the next run
    budget: Budget | None = None  # of all its runs
    may_find: frozenset[str] = frozenset()
    watches: bool = False  # whether it finds out if a run stands for all schedules
    watch: ScheduleWatch | None = None  # what it found in the last run

    # A machine frees itself on return, and a collection just before that would search it in vain.
    @seldom_collected(500_000)
    def run(self, launches: Sequence[Launch], collect: Collect) -> tuple[Found, bool]:
        machine = Machine(self.chip.arch, len(launches[0].sizes), self.schedule)
        machine.context.prints, machine.context.readings = self.prints, self.readings
        machine.context.watch = self.watch = ScheduleWatch() if self.watches else None
        budget = machine.context.budget = self.budget
        before = budget.left + budget.extra if budget else 0
        found = machine.run(launches, collect, last=True)
        if budget:  # a run is charged only where it loops
            budget.left = min(budget.left, before - budget.extra - machine.operations)
        return found, machine.halted


def target(
    compiled: Compiled,
    on: str,
    chip: Chip,
    options: EmitOptions = DEFAULT_OPTIONS,
    threads: bool = False,
    poisons_partial: bool = True,
) -> Target:
    if on == "sim":
        return Interpreter(chip, IN_STEP)
    if not sys.platform.startswith("linux"):
        raise UsageError(f"--on {on} needs Linux")
    from ascgen.driver.running.native_run import Native

    return Native(compiled, on, chip, options, threads, poisons_partial)


def scheduled(compiled: Compiled, chip: Chip, seed: int | None) -> list[Target]:
    """The interpreter under the schedule `seed`, or else under all that suit the file."""
    if seed is not None and seed < 0:
        raise UsageError("--seed must be 0 or more")
    chosen = map(schedule, seeds(compiled.module) if seed is None else [seed])
    return [
        Interpreter(
            chip, each, _label(each), prints=not i, replays_polls=not i, watches=not i
        )
        for i, each in enumerate(chosen)
    ]


def _label(chosen: Schedule) -> str:
    if not chosen.seed:
        return ""
    return f"schedule: {chosen.name}; replay with ascgen check --seed {chosen.seed}"
