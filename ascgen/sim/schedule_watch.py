"""Tells whether one run with no report stands for the runs under all other schedules.

In a run with no race, every load gets its bytes from a write that is ordered before it, and every
wait is credited with the earliest write that could end it. So another schedule makes the same
accesses with the same values and the same order between them, and the checks compare only that
order. The causes below are the exceptions: there, a value or a check goes by what ran first.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field

from ascgen.sim.memory.flag_history import Word
from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.access import ADD, Access
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.site import OpSite


class Cause(enum.Enum):
    """Why another schedule may give another result. The values follow "because of"."""

    POLL = "a poll"
    WAIT_VALUE = "the value of a wait"
    FLOAT_ADDS = "the order of atomic adds of floats"
    MIXED_ADDS = "the order of atomic adds of different dtypes"
    # A wait is credited with the adds that have run, and each later one corrects that.
    COUNTER = "a wait for a counter"
    # The writers of two parts do not race, so the word takes its values in the order of the run.
    PART_OF_A_FLAG = "a write to a part of a flag"
    # A wait looks for undefined bytes in what the word holds when the wait ends.
    UNDEFINED_FLAG = "undefined bytes in a flag"
    # A word remembers only its last waits, and a write that comes late is checked against those.
    MANY_WAITS = "a write that many waits may miss"
    # The cache's checks keep only the last store of a statement to a line.
    CACHED_STORE = "a store that may still be in the scalar cache"


@dataclass
class _Flags:
    """A tensor with words that cores wait on. Which words those are is known only at the end."""

    awaited: set[tuple[int, int]] = field(default_factory=set)
    edges: set[int] = field(default_factory=set)  # where writes start and stop
    unusual: Intervals[Cause] = field(default_factory=Intervals)

    def causes(self) -> set[Cause]:
        found = set()
        for start, stop in self.awaited:
            found |= {cause for _, _, cause in self.unusual.get(start, stop)}
            if not self.edges.isdisjoint(range(start + 1, stop)):
                found.add(Cause.PART_OF_A_FLAG)
        return found


class ScheduleWatch:
    """Watches one run."""

    def __init__(self) -> None:
        self._causes: set[Cause] = set()
        self._flags: dict[tuple[str, int], _Flags] = defaultdict(_Flags)

    def cause(self) -> Cause | None:
        """Once the run has ended. None if it stands for all schedules."""
        found = self._causes.union(*(each.causes() for each in self._flags.values()))
        return next((each for each in Cause if each in found), None)

    def note(self, cause: Cause) -> None:
        self._causes.add(cause)

    def note_wait(self, site: OpSite, memory: Memory, word: Word) -> None:
        self._flags[memory.name, memory.rank].awaited.add((word.at, word.stop))
        if site.uses_result:
            self.note(Cause.WAIT_VALUE)

    def note_write(
        self,
        write: Access,
        memory: Memory,
        span: tuple[int, int],
        clocks: Clocks,
        pipe: int,
    ) -> None:
        """For a write to GM, once its undefined bytes are marked."""
        if write.kind is ADD and memory.shadow:
            knows = clocks.knows(pipe)
            for other, _, _ in memory.shadow.writers(*span):
                # One core's adds run in the order of its program, under every schedule.
                if other.agent is not write.agent and not knows(other):
                    self._note_unordered(write, other)
        if not memory.log:
            return
        flags = self._flags[memory.name, memory.rank]
        flags.edges.update(span)
        if write.kind is ADD:
            flags.unusual.put(*span, Cause.COUNTER)
        for start, stop, _ in memory.undefined.get(*span):
            flags.unusual.put(start, stop, Cause.UNDEFINED_FLAG)
        for word in memory.log.overlapping(*span):
            if word.may_have_forgotten(clocks.knows(pipe)):
                self.note(Cause.MANY_WAITS)

    def _note_unordered(self, add: Access, other: Access) -> None:
        """Only integers of one size give the same sum in any order."""
        if other.kind is ADD:
            assert isinstance(add.site, OpSite) and isinstance(other.site, OpSite)
            dtype = add.site.codec.dtype
            if dtype != other.site.codec.dtype:
                self.note(Cause.MIXED_ADDS)
            elif dtype.is_float:
                self.note(Cause.FLOAT_ADDS)
