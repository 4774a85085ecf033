"""The scalar cache: one for each core, written back in whole lines, and bypassed by DMA.

Values are not cached here. A line may be evicted at any time, so all that is certain is that
it was fetched no earlier than the access that first needed it, and is written back no later
than its flush. Each rule asks how another access is ordered against those two moments.
"""

from __future__ import annotations

from collections.abc import Container

from ascgen.sim.memory.cached_stores import Line, Store, Stores
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.access import WRITE, Access, Knows
from ascgen.sim.ordering.clocks import SCALAR, Clocks
from ascgen.sim.reports.scalar_cache import outdated, undone, unflushed
from ascgen.sim.schedule_watch import Cause
from ascgen.sim.site import Site
from ascgen.sim.units.context import Context

# The access that fetched a line, and what S knew then. If S knew of every write to the tensor, the
# last item is their number: the line is fresh for as long as that number stays the same.
_Fetch = tuple[Access, Knows, int | None]


class ScalarCache:
    def __init__(self, context: Context, clocks: Clocks) -> None:
        self._findings, self._clocks = context.findings, clocks
        self._watch = context.watch
        self._line_bytes = clocks.agent.kind.cache_line
        self._fetches: dict[tuple[Memory, int], _Fetch] = {}
        self._dirty: dict[tuple[Memory, int], Line] = {}
        self.awaitable: list[Store] = []  # since this core last waited
        # The flags whose signals and waits need no record here, as the kernel has no plain load
        # or store of them. A flag has its line to itself, so a write-back undoes nothing else,
        # and whoever is ordered after a signal is ordered after its flush.
        self.bypassed: Container[str] = ()

    def check_read(
        self, stores: Stores, read: Access, start: int, stop: int, knows: Knows
    ) -> None:
        """Checks a read against the stores that may still be in a cache."""
        for low, high, store in stores.latest.get(start, stop):
            if read.component == store.access.agent.loads:  # it reads its own cache
                continue
            # Without order after the store itself, this is a race.
            if knows(store.access) and not store.is_written_back(knows):
                unflushed(self._findings, store, read, (low, high))

    def check_write(
        self, stores: Stores, write: Access, start: int, stop: int, knows: Knows
    ) -> None:
        """Checks a write against the write-backs that have run. Later ones look for it."""
        if lines := stores.lines_in(start, stop):
            stores.latest.clear(start, stop)
        for line in lines:
            last = line.last
            assert last
            if self._watch and last.access.agent is not write.agent:
                if not (line.flushed and knows(line.flushed)):
                    self._watch.note(Cause.CACHED_STORE)
            if last.access.component == write.component or last.is_written_back(knows):
                continue
            under = line.stores_in(start, stop)
            if not all(knows(store.access) for store in under):
                continue  # a race
            if knows(last.access):
                line.followers |= {write.site}
            if under or line.flushed:
                span = max(start, line.start), min(stop, line.stop)
                undone(self._findings, under[-1] if under else last, write, *span)

    def fetch(self, access: Access, memory: Memory, at: int) -> _Fetch:
        key = memory, at - at % self._line_bytes
        if not (fetch := self._fetches.get(key)):
            clocks, shadow = self._clocks, memory.shadow
            knows_all = shadow and shadow.covering_clock is clocks.others
            known = shadow.writes if shadow and knows_all else None
            fetch = self._fetches[key] = access, clocks.knows_now(), known
        return fetch

    def load(self, access: Access, memory: Memory, start: int, stop: int) -> None:
        fetched, knew, known = self.fetch(access, memory, start)
        if fetched is access:
            return
        assert memory.shadow
        is_fresh = known == memory.shadow.writes
        for write, low, high in () if is_fresh else memory.shadow.writers(start, stop):
            if not _precedes(memory, write, low, high, knew):
                if _precedes(memory, write, low, high, self._clocks.knows(SCALAR)):
                    outdated(self._findings, fetched, write, access, low, high)
        stores = memory.stores.latest.get(start, stop) if memory.stores else ()
        for low, high, store in stores:
            if (
                store.access.agent is not access.agent
                and not store.is_written_back(knew)
                and store.is_written_back(self._clocks.knows(SCALAR))
            ):
                outdated(self._findings, fetched, store.access, access, low, high)

    def store(self, access: Access, memory: Memory, start: int, stop: int) -> Store:
        first = start - start % self._line_bytes
        if not (line := self._dirty.get((memory, first))):
            fetched, knew, _ = self.fetch(access, memory, start)
            line = Line(first, first + self._line_bytes, fetched, knew)
            self._dirty[memory, first] = line
            if fetched is not access:
                line.knew_at_store = self._clocks.knows_now()
        store = Store(line, access, start, stop)
        memory.stores = memory.stores or Stores(self._line_bytes)
        memory.stores.add(store)
        if memory.log:
            self.awaitable.append(store)
        return store

    def flush(self, site: Site, memory: Memory, at: int) -> None:
        key = memory, at - at % self._line_bytes
        if self._fetches.pop(key, None) and (line := self._dirty.pop(key, None)):
            self._write_back(site, memory, line)

    def flush_all(self, site: Site) -> None:
        for (memory, _), line in self._dirty.items():
            self._write_back(site, memory, line)
        self._fetches.clear()
        self._dirty.clear()

    def _write_back(self, site: Site, memory: Memory, line: Line) -> None:
        assert memory.shadow and line.last
        # S waits for a flush, as it does for a load: the routine ends in a DataSyncBarrier.
        line.flushed = self._clocks.scalar_access(WRITE, site, memory)
        for write, low, high in memory.shadow.writers(line.start, line.stop):
            if write is line.last.access or line.stores_in(low, high):
                continue
            if not _precedes(memory, write, low, high, line.knew):
                undone(self._findings, line.last, write, low, high)

    def saw(self, store: Store, wait: Access) -> None:
        """A wait or a poll has seen any core's `store`. Only a prompt flush makes that certain."""
        if not store.is_written_back(self._clocks.knows(SCALAR)):
            if store.left:
                unflushed(self._findings, store, wait)
            store.seen_by.setdefault(wait.component, wait)

    def pause(self) -> None:
        """This core is about to wait or end, so a flag that it has not flushed stays behind."""
        for store in self.awaitable:
            if not store.line.flushed:
                store.left = True
                if self._watch:
                    self._watch.note(Cause.CACHED_STORE)
                for wait in store.seen_by.values():
                    unflushed(self._findings, store, wait)
        self.awaitable.clear()


def _precedes(
    memory: Memory, write: Access, start: int, stop: int, knows: Knows
) -> bool:
    log = memory.log
    return knows(write) or bool(log and log.was_seen(write, start, stop, knows))
