"""Vector clocks.

Each core, and each rank's host, is an agent that numbers what it issues with ticks. It has
five lanes: its four pipes, and its scalar loads, which are complete as soon as they are issued.
A clock holds, for each lane, the tick up to which that lane's work is known to be complete.

A core's knowledge of its own lanes changes all the time, and is a short list for each pipe.
Its knowledge of others changes only when S waits. That is one array, which is never modified,
so cores and publications share it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ascgen.hw.parts import MTE2, Pipe
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ops.table import effects_of

LANES = 5
LOAD = 4
ALWAYS = 2**31 - 1
HOST, NIC = -1, -2  # in place of a core's number

Clock = np.ndarray[Any, np.dtype[np.int32]]


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A statement, as reports and the running code need it. The host has no pipe.

    A load has a second site, `padding`, for the bytes that it writes after each row.
    """

    loc: Loc
    pipe: Pipe | None = None
    stmt: n.Stmt | None = None
    detail: Any = None
    padding: Site | None = None
    view: n.View | None = None  # the element, for an access by S

    @property
    def is_padding(self) -> bool:
        return self.pipe is MTE2 and self.padding is None

    @property
    def actor(self) -> str:
        """What makes its accesses."""
        if effects_of(self.stmt).posted:
            return "the NIC"
        return "the host" if self.pipe is None else str(self.pipe)


# (lane among all agents', tick, site, memory, launch number)
Access = tuple[int, int, Site, Any, int]
# Whether an access is ordered before some moment.
Knows = Callable[[Access], bool]
# An access with the memory's name, so that a history keeps no tensor alive.
Use = tuple[int, int, Site, str]


@dataclass(eq=False)
class Agent:
    """What outlives a launch of a core. The histories serve reports, and are bounded."""

    rank: int
    core: int
    base: int  # its first lane
    tick: int = 0
    poster: Agent | None = None  # for a queue pair, the core that last used it
    published: deque[tuple[int, Site]] = field(
        default_factory=lambda: deque(maxlen=256)
    )
    uses: list[deque[Use]] = field(
        default_factory=lambda: [deque(maxlen=256) for _ in range(LANES)]
    )

    def last_uses(self, clock: Sequence[int]) -> list[Use]:
        """Each lane's last use of GM that `clock` covers."""
        found = (
            next((use for use in reversed(uses) if use[1] <= tick), None)
            for uses, tick in zip(self.uses, clock, strict=True)
        )
        return [use for use in found if use]


class Publication(NamedTuple):
    """What is ordered before a write: whoever sees that write gains it."""

    others: Clock
    base: int
    own: Sequence[int]

    def covers(self, access: Access) -> bool:
        lane, tick = access[:2]
        if 0 <= lane - self.base < LANES:
            return tick <= self.own[lane - self.base]
        return lane < len(self.others) and bool(tick <= self.others[lane])

    def clock(self, size: int) -> Clock:
        return self._with_own(resized(self.others, size).copy())

    def joined(self, clock: Clock) -> Clock:
        """A new clock, of this and `clock`."""
        return self._with_own(np.maximum(resized(self.others, len(clock)), clock))

    def _with_own(self, whole: Clock) -> Clock:
        lanes = whole.data
        for lane, tick in enumerate(self.own, self.base):
            if lanes[lane] < tick:
                lanes[lane] = tick
        return whole


def resized(clock: Clock, size: int) -> Clock:
    """`clock` with room for agents that joined after it was made."""
    return clock if len(clock) == size else np.pad(clock, (0, size - len(clock)))


def joined(clocks: Sequence[Clock], agents: Sequence[Agent]) -> Clock:
    """A new clock: all of `clocks`, and everything that `agents` have issued."""
    first, *rest = {id(clock): clock for clock in clocks}.values()
    whole = first.copy()
    for clock in rest:
        np.maximum(whole, clock, out=whole)
    for agent in agents:
        whole[agent.base : agent.base + LANES] = agent.tick
    return whole
