"""One core's four pipes: what each of them is ordered after, and the accesses that they make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from ascgen.hw import parts
from ascgen.hw.parts import Pipe
from ascgen.sim.clocks import (
    ALWAYS,
    LANES,
    LOAD,
    Access,
    Agent,
    Clock,
    Knows,
    Publication,
    Site,
)
from ascgen.sim.distinct import DistinctBlocks
from ascgen.sim.memory import Memory
from ascgen.sim.shadow import ADD, READ, WRITE
from ascgen.sim.words import Change, Wait, Word, Write

if TYPE_CHECKING:
    from ascgen.sim.cache import Cache
    from ascgen.sim.machine import Machine

S = int(parts.S)


class Stop(Exception):
    """Ends the run. The reason has been reported."""


def event_key(src: Pipe, dst: Pipe, number: int) -> int:
    return (src * 4 + dst) * 8 + number


def _knows(clocks: tuple[int, Sequence[int], Any], access: Access) -> bool:
    """Bound to its clocks as a method, which is fewer objects than a closure."""
    base, own, others = clocks
    lane = access[0] - base
    if 0 <= lane < LANES:
        return access[1] <= own[lane]
    # Agents may have joined since.
    return access[0] < len(others) and access[1] <= others[access[0]]


class Pipes:
    """`own[p]` is pipe p's clock of this core's lanes, and `others` is everyone else's."""

    def __init__(
        self, machine: Machine, agent: Agent, launch: int, clock: Clock
    ) -> None:
        self.machine, self.reports = machine, machine.reports
        self.agent, self.base, self.launch = agent, agent.base, launch
        self.tick = agent.tick
        self.clock, self.others = clock, clock.data
        self.own: list[list[int]] = []
        self.pending: dict[int, tuple[list[int], Site]] = {}
        self.waiting: tuple[Site, Word | None, Wait | None] | None = None
        self.spinning: list[Word] | None = None  # what it polls, while its loop is idle
        self.progress = 0  # grows with whatever a loop's variables and UB do not show
        self.looping = False
        self.distinct = DistinctBlocks()
        self.drain()

    def knows(self, pipe: int) -> Knows:
        return MethodType(_knows, (self.base, self.own[pipe], self.others))

    def knows_now(self) -> Knows:
        """What S knows, unaffected by what it learns later."""
        own = self.own[S][:]
        own[LOAD] = self.tick
        return MethodType(_knows, (self.base, own, self.others))

    # Order within the core

    def drain(self) -> None:
        tick = self.tick
        own = [tick, tick, tick, tick, ALWAYS]
        self.own = [[ALWAYS, *own[1:]], own, own[:], own[:]]

    def barrier(self, pipe: int) -> None:
        self.own[pipe][pipe] = self.tick

    def done(self, pipe: int) -> list[int]:
        """What is complete once `pipe` has finished its work so far."""
        clock = self.own[pipe][:]
        clock[pipe] = self.tick
        return clock

    def _learn(self, pipe: int, clock: Sequence[int]) -> None:
        # What S has waited for holds for everything that it issues afterwards.
        s, v, mte2, mte3, _ = clock
        for own in self.own if pipe == S else (self.own[pipe],):
            if own[0] < s:
                own[0] = s
            if own[1] < v:
                own[1] = v
            if own[2] < mte2:
                own[2] = mte2
            if own[3] < mte3:
                own[3] = mte3

    def order(self, src: int, dst: int) -> None:
        self._learn(dst, self.done(src))

    def set_event(self, site: Site, key: int) -> None:
        if key in self.pending:
            self.reports.set_twice(self, site, self.pending[key][1])
        self.pending[key] = self.done(key >> 5), site

    def wait_event(self, site: Site, key: int) -> None:
        if key not in self.pending:
            self.reports.never_set(self, site)
            raise Stop
        self._learn(key >> 3 & 3, self.pending.pop(key)[0])

    def sync(self, site: Site, key: int) -> None:
        if key in self.pending:
            self.reports.set_twice(self, site, self.pending[key][1])
        self._learn(key >> 3 & 3, self.done(key >> 5))

    def release(self, keys: Sequence[int], owner: str) -> None:
        """`owner` has ended, so none of its events may still be set."""
        for key in keys:
            if key in self.pending:
                self.reports.left_set(self, self.pending.pop(key)[1], owner)

    # Accesses

    def touch(
        self, memory: Memory, start: int, stop: int, kind: int, site: Site, pipe: int
    ) -> Access:
        """Checks and records an access by the operation with the current tick."""
        scalar_load = pipe == S and kind == READ
        access = (
            self.base + (LOAD if scalar_load else pipe),
            self.tick,
            site,
            memory,
            self.launch,
        )
        if memory.shadow is None:
            return access
        if self.distinct.open:
            self.check_distinct(access, kind, start, stop)
        # Nothing can race with a finished load from this core's own UB.
        record = None if scalar_load and memory.in_ub else access
        conflicts = memory.shadow.access(
            start, stop, kind, record, self.base, self.own[pipe], self.others
        )
        if self.machine.has_counters and kind != ADD and not memory.in_ub:
            uses = self.agent.uses[access[0] - self.base]
            uses.append((access[0], self.tick, site, memory.name))
        for conflict in conflicts or ():
            earlier, _, low, high = conflict
            if not (
                memory.watch
                and memory.watch.was_seen(earlier, low, high, self.knows(pipe))
            ):
                self.reports.race(self, access, kind, conflict)
        if memory.stores:
            check = memory.stores.read if kind == READ else memory.stores.write
            check(self, access, start, stop, pipe)
        return access

    def check_distinct(self, access: Access, kind: int, start: int, stop: int) -> None:
        if broken := self.distinct.record(access, kind, start, stop):
            notes = (f"on {self.reports.who(self.agent)}",)
            self.reports.add(replace(broken, notes=notes), self.launch)
            raise Stop

    def write(
        self,
        memory: Memory,
        start: int,
        data: Any,
        site: Site,
        pipe: int,
        add: bool = False,
        cache: Cache | None = None,
    ) -> None:
        """Puts `data` in `memory`. For an atomic add, it is the sum."""
        stop = start + len(data)
        access = self.touch(memory, start, stop, ADD if add else WRITE, site, pipe)
        store = cache.store(access, start, stop) if cache else None
        # Only a loop that may be idle needs to know whether the bytes really change.
        if not self.looping or bytes(memory.data[start:stop]) != bytes(data):
            self.progress += 1
            self.machine.writes += 1
        watch = memory.watch
        if watch is None:
            memory.data[start:stop] = data
            return
        own = self.done(S) if pipe == S else self.own[pipe][:]
        own[LOAD] = self.tick
        self.agent.published.append((self.tick, site))
        publication = Publication(self.clock, self.base, own)
        old = bytes(memory.data[start:stop])
        uses = self.agent.last_uses(own) if add else ()
        write = Write(start, stop, old, access, publication, add, uses, store)
        words = watch.overlapping(start, stop)
        values = [(word, word.value) for word in words] if words else ()
        memory.data[start:stop] = data
        watch.log(write)
        for word, before in values:
            self._changed(word, Change(write, before, word.value), self.knows(pipe))

    # Order between cores

    def gain(self, clock: Clock) -> None:
        """S now knows `clock`, which covers all that it knew before."""
        self.clock, self.others = clock, clock.data
        self._learn(S, self.others[self.base : self.base + LANES].tolist())

    def _changed(self, word: Word, change: Change, knows: Knows) -> None:
        word.append(change)
        for wait in word.ended_waits(knows):
            if not wait.accepts(change.after):
                self.reports.lost_signal(word, wait, change, change.after)
            elif change.write.is_add and wait.adds:
                self._recount(word, wait, change)
        if word.pollers and change.step:
            for poller in word.pollers:
                self.machine.rouse(poller)
            word.pollers.clear()
        parked, word.parked = word.parked, []
        for wait, core in parked:
            if wait.accepts(change.after):
                self.machine.wake(core)
            else:
                word.parked.append((wait, core))

    def _recount(self, word: Word, wait: Wait, late: Change) -> None:
        """A late add could have ended `wait` too. Reports what the wait then fails to order."""
        assert wait.credit is not None and wait.known_before is not None
        lanes, credited = len(wait.credit), wait.credit
        wait.adds.append(late)
        for change, value in wait.setbacks():
            self.reports.lost_signal(word, wait, change, value)
        wait.credit = wait.counted(len(self.clock))[:lanes]
        left = np.maximum(wait.credit, wait.known_before)
        for lane in np.flatnonzero(left < credited):
            if lane // LANES == wait.access[0] // LANES:
                continue
            recent = self.machine.agents[lane // LANES].uses[lane % LANES]
            published = (use for add in wait.adds for use in add.write.uses)
            for use in (*published, *recent):
                if use[0] == lane and left[lane] < use[1] <= credited[lane]:
                    self.reports.late_add(word, wait, late, use)
                    return
