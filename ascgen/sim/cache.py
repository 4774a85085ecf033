"""The scalar cache: one for each core, written back in whole lines, and bypassed by DMA.

Values are not cached here. A line may be evicted at any time, so all that is certain is that
it was fetched no earlier than the access that first needed it, and is written back no later
than its flush. Each rule asks how another access is ordered against those two moments.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ascgen.hw import parts
from ascgen.ir.types import CACHE_LINE
from ascgen.sim import memory_reports as report
from ascgen.sim.clocks import LOAD, Access, Knows, Site
from ascgen.sim.intervals import Intervals

if TYPE_CHECKING:
    from ascgen.sim.memory import Memory
    from ascgen.sim.ordering import Pipes

S = int(parts.S)


@dataclass(eq=False, slots=True)
class Line:
    """One stay of a line in one core's cache."""

    start: int
    fetched: Access
    knew: Knows  # when it was fetched
    stores: dict[tuple[int, int], Store] = field(default_factory=dict)
    last: Store | None = None
    flushed: Access | None = None
    # For the advice: what its first store was ordered after, and the writes that follow one.
    knew_at_store: Knows | None = None
    followers: frozenset[Site] = frozenset()

    def stores_in(self, start: int, stop: int) -> list[Store]:
        return [s for (a, b), s in self.stores.items() if a < stop and start < b]


@dataclass(eq=False, slots=True)
class Store:
    line: Line
    access: Access
    start: int
    stop: int
    seen_by: dict[int, Access] = field(default_factory=dict)  # waits and polls
    left: bool = False  # its core went on to wait, or ended, without a flush

    def is_written_back(self, knows: Knows) -> bool:
        flushed = self.line.flushed
        return bool(flushed and knows(flushed)) or any(
            map(knows, self.seen_by.values())
        )

    def awaited(self, core: Pipes, wait: Access, knows: Knows) -> None:
        """A wait or a poll has seen this store. Only a prompt flush makes that certain."""
        if not self.is_written_back(knows):
            if self.left:
                report.unflushed(core, self, wait, self.start, self.stop, True)
            self.seen_by.setdefault(wait[0], wait)


class Stores:
    """The scalar stores of all cores to one tensor."""

    def __init__(self) -> None:
        self.latest: Intervals[Store] = Intervals()
        # For each line, its last dirty stay for each core and statement.
        self._stays: dict[int, dict[tuple[int, Site], Line]] = {}
        self._starts: list[int] = []

    def add(self, store: Store) -> None:
        line = store.line
        if line.last is None:
            if line.start not in self._stays:
                self._stays[line.start] = {}
                insort(self._starts, line.start)
            self._stays[line.start][store.access[0], store.access[2]] = line
        line.last = line.stores[store.start, store.stop] = store
        self.latest.put(store.start, store.stop, store)

    def release(self) -> None:
        """A line and its stores refer to each other."""
        for stays in self._stays.values():
            for line in stays.values():
                line.last = None
                line.stores.clear()

    def read(
        self, core: Pipes, access: Access, start: int, stop: int, pipe: int
    ) -> None:
        for low, high, store in self.latest.get(start, stop):
            if pipe == S and store.access[0] == core.base + S:
                continue
            knows = core.knows(pipe)
            # Without order after the store itself, this is a race.
            if knows(store.access) and not store.is_written_back(knows):
                report.unflushed(core, store, access, low, high)

    def write(
        self, core: Pipes, access: Access, start: int, stop: int, pipe: int
    ) -> None:
        """Checks a write against the write-backs that have run. Later ones look for it."""
        starts = self._starts
        first = bisect_left(starts, start - CACHE_LINE + 1)
        if first == len(starts) or starts[first] >= stop:
            return
        knows = core.knows(pipe)
        self.latest.clear(start, stop)
        for at in starts[first : bisect_left(starts, stop, first)]:
            for line in self._stays[at].values():
                last = line.last
                assert last
                if last.access[0] == access[0] or last.is_written_back(knows):
                    continue
                under = line.stores_in(start, stop)
                if not all(knows(store.access) for store in under):
                    continue  # a race
                if knows(last.access):
                    line.followers |= {access[2]}
                if under or line.flushed:
                    span = max(start, at), min(stop, at + CACHE_LINE)
                    report.undone(core, under[-1] if under else last, access, *span)


class Cache:
    def __init__(self, core: Pipes) -> None:
        self.core = core
        self._lines: dict[tuple[Memory, int], Line] = {}
        self._awaitable: list[Store] = []  # since this core last waited

    def fetch(self, access: Access, at: int) -> Line:
        key = access[3], at - at % CACHE_LINE
        line = self._lines.get(key)
        if line is None:
            line = self._lines[key] = Line(key[1], access, self.core.knows_now())
        return line

    def load(self, access: Access, start: int, stop: int) -> None:
        line, memory = self.fetch(access, start), access[3]
        if line.fetched is access:
            return
        for write, low, high in memory.shadow.writers(start, stop):
            if not _precedes(write, low, high, line.knew) and _precedes(
                write, low, high, self.core.knows(S)
            ):
                report.outdated(self.core, line, write, access, low, high)
        for low, high, store in (
            memory.stores.latest.get(start, stop) if memory.stores else ()
        ):
            if (
                store.access[0] != self.core.base + S
                and not store.is_written_back(line.knew)
                and store.is_written_back(self.core.knows(S))
            ):
                report.outdated(self.core, line, store.access, access, low, high)

    def store(self, access: Access, start: int, stop: int) -> Store:
        line, memory = self.fetch(access, start), access[3]
        if line.last is None and line.fetched is not access:
            line.knew_at_store = self.core.knows_now()
        store = Store(line, access, start, stop)
        memory.stores = memory.stores or Stores()
        memory.stores.add(store)
        if memory.watch:
            self._awaitable.append(store)
        return store

    def flush(self, site: Site, memory: Memory, at: int) -> None:
        if line := self._lines.pop((memory, at - at % CACHE_LINE), None):
            self._write_back(site, memory, line)

    def flush_all(self, site: Site) -> None:
        for (memory, _), line in self._lines.items():
            self._write_back(site, memory, line)
        self._lines.clear()

    def _write_back(self, site: Site, memory: Memory, line: Line) -> None:
        if line.last is None:
            return
        assert memory.shadow
        core = self.core
        # S waits for a flush, as it does for a load: the routine ends in a DataSyncBarrier.
        line.flushed = core.base + LOAD, core.tick, site, memory, core.launch
        end = line.start + CACHE_LINE
        for write, low, high in memory.shadow.writers(line.start, end):
            if write is not line.last.access and not (
                _precedes(write, low, high, line.knew) or line.stores_in(low, high)
            ):
                report.undone(core, line.last, write, low, high)

    def pause(self) -> None:
        """This core is about to wait or end, so a flag that it has not flushed stays behind."""
        for store in self._awaitable:
            if not store.line.flushed:
                store.left = True
                for wait in store.seen_by.values():
                    span = store.start, store.stop
                    report.unflushed(self.core, store, wait, *span, True)
        self._awaitable.clear()


def _precedes(write: Access, start: int, stop: int, knows: Knows) -> bool:
    watch = write[3].watch
    return knows(write) or bool(watch and watch.was_seen(write, start, stop, knows))
