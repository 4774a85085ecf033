"""Checks one core's accesses to its local memories.

Only the core's own pipes reach them, and a pipe has waited for all but the last few accesses of
the others. An access that overlaps none of those cannot race, so it is only put in a journal.
The shadow catches up with the journal when it has to judge an access, which most cores never need.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from ascgen.sim.memory.intervals import END
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.shadow import Conflict
from ascgen.sim.ordering.access import READ, WRITE, Access, AccessKind
from ascgen.sim.ordering.clocks import SCALAR, Clocks
from ascgen.sim.site import Site
from ascgen.sim.units.context import Context

IN_FLIGHT = 8  # the accesses of one pipe that are quicker to go through than the shadow
JOURNAL = 1 << 13  # the most accesses that the shadow falls behind by

# The tick, the bytes, the kind, the pipe, and where. A named record would take as long as the check.
_Entry = tuple[int, int, int, AccessKind, int, Site, Memory]
_TICK: Final = 0
_PIPE: Final = 4
_new_latest: Callable[[], deque[_Entry]] = partial(deque, (), IN_FLIGHT + 1)


class LocalChecker:
    def __init__(self, context: Context, clocks: Clocks) -> None:
        self._races, self._clocks = context.races, clocks
        self._journal: list[_Entry] = []  # what the shadows lack
        # The latest accesses of each pipe, oldest first.
        self._reads: dict[int, deque[_Entry]] = defaultdict(_new_latest)
        self._writes: dict[int, deque[_Entry]] = defaultdict(_new_latest)
        # The last access, if it is ordered after those of all other pipes. A pipe that has waited
        # for it is ordered after every access.
        self._last: _Entry | None = None
        # S has waited for every write to the bytes from `low` to `high`, so no load of them can
        # race. A `high` of 0 leaves no such bytes.
        self.low, self.high = 0, END

    def touch(
        self,
        site: Site,
        pipe: int,
        kind: AccessKind,
        memory: Memory,
        start: int,
        stop: int,
    ) -> None:
        """Checks and records an access by the operation with the current tick."""
        clocks, last = self._clocks, self._last
        entry = self._last = clocks.tick, start, stop, kind, pipe, site, memory
        follows_all = last and last[_TICK] <= clocks.own[pipe][last[_PIPE]]
        if follows_all or not self._may_race(entry):
            self._journal.append(entry)
            if len(self._journal) > JOURNAL:
                self._catch_up()
        else:
            self._judge(entry, record=True)
        if kind is READ:
            self._reads[pipe].append(entry)
            return
        self._writes[pipe].append(entry)
        if pipe != SCALAR and start < self.high and self.low < stop:
            self.high = 0

    def store(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """As `touch`, for a store by S. Most follow another, which S never has to wait for."""
        if self._last and self._last[_PIPE] == SCALAR and len(self._journal) < JOURNAL:
            entry = self._clocks.tick, start, stop, WRITE, SCALAR, site, memory
            self._last = entry
            self._journal.append(entry)
            self._writes[SCALAR].append(entry)
        else:
            self.touch(site, SCALAR, WRITE, memory, start, stop)

    def _may_race(self, entry: _Entry) -> bool:
        """Whether it may overlap an access in flight. If not, the shadow need not judge it.

        It also clears `_last`, unless only its own pipe has accesses that it has not waited for.
        """
        _, start, stop, kind, pipe, _, _ = entry
        own, last, self._last = self._clocks.own[pipe], self._last, None
        # Whoever waits for an access has waited for the earlier ones of its pipe too.
        for other, latest in self._writes.items():
            if latest[-1][_TICK] > own[other]:
                last = last if other == pipe else None
                if _meets(latest, own[other], start, stop):
                    return True
        for other, latest in self._reads.items():
            if latest[-1][_TICK] > own[other]:
                last = last if other == pipe else None
                if kind is not READ and _meets(latest, own[other], start, stop):
                    return True
        self._last = last
        return False

    def forget(self) -> None:
        """All pipes have finished their work, so nothing can race with what is in the journal."""
        self._journal.clear()

    def load(self, site: Site, memory: Memory, start: int, stop: int) -> None:
        """Checks a load by S. It has finished when anything else is issued, so it is not recorded."""
        own, low, high = self._clocks.own[SCALAR], 0, END
        for pipe, latest in self._writes.items():
            if latest[-1][_TICK] <= (known := own[pipe]):
                continue
            if _meets(latest, known, start, stop):
                entry = self._clocks.tick, start, stop, READ, SCALAR, site, memory
                self._judge(entry, record=False)
                return
            for tick, first, end, _, _, _, _ in latest:
                if tick > known and end <= start:
                    low = max(low, end)
                elif tick > known:
                    high = min(high, first)
        self.low, self.high = low, high

    def is_quiet(
        self,
        site: Site,
        pipe: int,
        kind: AccessKind,
        memory: Memory,
        start: int,
        stop: int,
    ) -> bool:
        """Whether an access to all these bytes would race with nothing."""
        entry = self._clocks.tick, start, stop, kind, pipe, site, memory
        if not self._may_race(entry):
            return True
        return not self._conflicts(entry, self._access(entry), record=False)

    def record(
        self,
        pipe: int,
        kind: AccessKind,
        memory: Memory,
        spans: Sequence[tuple[int, int, Site]],
    ) -> None:
        """Records accesses to bytes that are quiet. They ascend."""
        tick, (start, _, site), stop = self._clocks.tick, spans[0], spans[-1][1]
        self._journal += [(tick, a, b, kind, pipe, by, memory) for a, b, by in spans]
        latest = self._reads if kind is READ else self._writes
        latest[pipe].append((tick, start, stop, kind, pipe, site, memory))
        self._last, self.high = None, 0
        if len(self._journal) > JOURNAL:
            self._catch_up()

    def _catch_up(self) -> None:
        """Brings the shadows up to date."""
        if not self._journal:
            return
        # Of the accesses that differ only in their ticks, only the last leaves a trace.
        last = {entry[_TICK + 1 :]: entry for entry in self._journal}
        for entry in self._journal:
            _, start, stop, _, _, _, memory = entry
            if last[entry[_TICK + 1 :]] is entry:
                assert memory.shadow
                memory.shadow.add(self._access(entry), start, stop)
        self._journal.clear()

    def _conflicts(
        self, entry: _Entry, access: Access, record: bool
    ) -> Sequence[Conflict]:
        self._catch_up()
        _, start, stop, _, pipe, _, memory = entry
        own, others = self._clocks.own[pipe], self._clocks.others
        assert memory.shadow
        return memory.shadow.check(access, start, stop, own, others, record)

    def _judge(self, entry: _Entry, record: bool) -> None:
        clocks, access = self._clocks, self._access(entry)
        for conflict in self._conflicts(entry, access, record):
            # A polling load may have told the pipe of its own core's access.
            if not clocks.knows(entry[_PIPE])(conflict.access):
                self._races.race(clocks, access, conflict)

    def _access(self, entry: _Entry) -> Access:
        tick, _, _, kind, pipe, site, memory = entry
        agent, is_load = self._clocks.agent, pipe == SCALAR and kind is READ
        component = agent.loads if is_load else agent.base + pipe
        return Access(agent, component, tick, self._clocks.launch, kind, site, memory)


def _meets(latest: deque[_Entry], known: int, start: int, stop: int) -> bool:
    """Whether one of a pipe's accesses after the tick `known` may overlap these bytes."""
    if len(latest) > IN_FLIGHT and latest[0][_TICK] > known:
        return True  # those that have dropped out may be in flight too
    for tick, low, high, _, _, _, _ in reversed(latest):
        if tick <= known:
            break
        if low < stop and start < high:
            return True
    return False
