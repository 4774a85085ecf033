"""Which of the cores that can move goes first."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

# From a rank, a core and a launch number. The lowest goes first, and equals take turns.
Priority = Callable[[int, int, int], float]


@dataclass(frozen=True)
class Schedule:
    name: str
    start: Callable[[], Priority]


def _random(seed: int) -> Schedule:
    def start() -> Priority:
        draw = random.Random(seed).random
        return lambda rank, core, launch: draw()

    return Schedule(f"random order, seed {seed}", start)


IN_STEP = Schedule("in step", lambda: lambda rank, core, launch: launch)
SCHEDULES = (
    IN_STEP,
    Schedule("rank 0 runs ahead", lambda: lambda rank, core, launch: rank),
    Schedule(
        "rank 0 and core 0 lag", lambda: lambda rank, core, launch: -(rank << 16) - core
    ),
    _random(1),
)
