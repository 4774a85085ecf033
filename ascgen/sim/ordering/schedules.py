"""Which of the cores that can move goes first, and which writes a poll sees.

Only `random.Random(seed).random` is used, whose sequence Python promises to keep.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from ascgen.ir import nodes as n
from ascgen.ir.walk import find
from ascgen.ops.table import is_poll
from ascgen.sim.ordering.access import Agent

# From a rank, a core and a launch number. The lowest goes first, and equals go in the order of waking.
Priority = Callable[[int, int, int], float]
# How many of a word's outstanding writes a poll sees. From the count of this core's polls in
# this launch, the number of the poll's line among those with one, and the number outstanding.
Delivery = Callable[[int, int, int], int]

_PLAIN = 4  # the seeds below this are enough without polls
_FAMILIES = 4  # the seeds above it take these in turn


@dataclass(frozen=True)
class Schedule:
    seed: int
    what: str
    priority: Priority = lambda rank, core, launch: launch
    deliver: Delivery = lambda poll, line, count: count
    polls_last: bool = False  # a poll lets every other core go first
    is_random: bool = False

    @property
    def name(self) -> str:
        return f"{self.what}, seed {self.seed}"

    def restarted(self) -> Schedule:
        """Each run draws the same random numbers."""
        return _random(self.seed) if self.is_random else self


def leading(agent: Agent) -> Schedule:
    """One core goes first, then the rest of its rank. It serves replays, and has no seed of its own."""
    rank, core = agent.rank, agent.core
    what = f"{agent.name} of rank {rank} runs ahead"
    return Schedule(0, what, lambda r, c, _: 2 if r != rank else int(c != core))


def _delayed(seed: int, what: str, prompt: Callable[[int, int], bool]) -> Schedule:
    """Writers run ahead, but only a poll that is `prompt` sees more than it must."""

    def deliver(poll: int, line: int, count: int) -> int:
        return count if prompt(poll, line) else 0

    return Schedule(seed, what, deliver=deliver, polls_last=True)


def _random(seed: int) -> Schedule:
    order, draw = random.Random(2 * seed).random, random.Random(2 * seed + 1).random

    def deliver(poll: int, line: int, count: int) -> int:
        """None, some and all are about equally likely."""
        return max(0, min(count, int((3 * draw() - 1) * (count + 1))))

    return Schedule(seed, "random order", lambda *_: order(), deliver, is_random=True)


def schedule(seed: int) -> Schedule:
    """The schedule that `seed`, which is not negative, always stands for."""
    if seed < 0:
        raise ValueError(f"a seed cannot be negative, as {seed} is")
    if seed == 0:
        return Schedule(seed, "in step")
    if seed == 1:
        return Schedule(seed, "rank 0 runs ahead", lambda rank, core, _: rank)
    if seed == 2:
        what = "rank 0 and core 0 lag"
        return Schedule(seed, what, lambda rank, core, _: -(rank << 20) - core)
    if seed == 3:
        return _random(seed)
    if seed == _PLAIN:
        return _delayed(seed, "late delivery", lambda poll, line: False)
    index, family = divmod(seed - _PLAIN - 1, _FAMILIES)
    if family == 0:
        what = "one poll statement sees writes early"
        return _delayed(seed, what, lambda poll, line: line == index)
    if family == 1:
        what = f"delivery between polls {index + 1} and {index + 2}"
        return _delayed(seed, what, lambda poll, line: poll > index + 1)
    if family == 2:
        return _random(seed)
    chosen, sign = index // 2 + 1, 1 if index % 2 else -1
    what = f"rank {chosen} {'lags' if sign > 0 else 'runs ahead'}"
    return Schedule(seed, what, lambda rank, core, _: sign if rank == chosen else 0)


def poll_lines(module: n.Module) -> dict[object, int]:
    """Numbers the lines that poll."""
    lines = dict.fromkeys(op.loc for op in find(module.functions, n.Op) if is_poll(op))
    return {loc: number for number, loc in enumerate(lines)}


def seeds(module: n.Module) -> range:
    """The seeds worth trying. Without polls, order decides and the schedule hardly matters."""
    lines = len(poll_lines(module))
    return range(_PLAIN + 1 + _FAMILIES * max(lines, 4) if lines else _PLAIN)


SCHEDULES = tuple(map(schedule, range(_PLAIN)))
IN_STEP = SCHEDULES[0]
