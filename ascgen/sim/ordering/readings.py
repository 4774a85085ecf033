"""The waits and polls that could have given a later value, and the values that a replay gives them."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.sim.ordering.access import Access, Agent
from ascgen.sim.site import Site

MAX_VALUES = 16  # of one reading; beyond them, only the last is tried
LAST = -1


class ReadKey(NamedTuple):
    """One execution of a wait or a poll, in terms that another run of the launches shares."""

    site: Site
    rank: int
    core: int
    launch: int
    word: tuple[str, int, int]  # the tensor, its rank and the first byte
    value: int  # what it gives in an ordinary run
    repeat: int  # how often all of that has come before


class Swap(NamedTuple):
    """In a replay, `read` saw a later value. The two agents are named as in reports."""

    read: ReadKey
    effect: str  # as in "give 2 in place of 1"
    word: str
    reader: str
    writer: str
    write: Access


class Delay(NamedTuple):
    """A polling load sees old contents at one of its bytes for as long as it can.

    Each core, launch and source starts elsewhere in `choices`, so that one replay tries many.
    """

    site: Site
    choices: Sequence[int]
    turn: int = 0
    # The rest of that write stays old too, and the writes that follow it.
    with_rest: bool = False

    def byte(self, load: Access, source: int) -> int:
        place = load.agent.rank, load.agent.core, load.launch, load.memory.rank, source
        start = zlib.crc32(repr(place).encode())
        return self.choices[(start + self.turn) % len(self.choices)]


class OldPart(NamedTuple):
    """Under a `Delay`, a load saw `words` as they were before `write`."""

    load: Access
    words: str
    reader: str
    write: Access


@dataclass(eq=False)
class Readings:
    """What one run records, and what it is told to do.

    A goal of k makes a read give the kth later value of its word. LAST gives the last one.
    """

    polls: bool = False  # whether polls count, besides the waits whose value is used
    goals: dict[ReadKey, int] = field(default_factory=dict)
    delay: Delay | None = None
    old_parts: dict[object, OldPart] = field(default_factory=dict)
    contested: dict[ReadKey, Reading] = field(default_factory=dict)
    swaps: list[Swap] = field(default_factory=list)
    operations: int = 0  # of the run


@dataclass(eq=False, slots=True)
class Reading:
    """Follows a word after a read, through the writes that are not ordered after that read."""

    readings: Readings
    read: ReadKey
    access: Access
    value: int
    later: set[int] = field(default_factory=set)
    # For each size of add, the core that made one.
    adders: dict[int, Agent] = field(default_factory=dict)
    # For a polling load: a byte of each part of a write that it need not see.
    arrived: list[range] = field(default_factory=list)

    def count_add(self, step: int, add: Access) -> None:
        self.adders.setdefault(step, add.agent)

    def may_see(self, value: int) -> None:
        self.value = value
        if value != self.read.value and len(self.later) < MAX_VALUES:
            self.later.add(value)
            self.readings.contested[self.read] = self
