"""The lines of scalar caches that hold parts of a tensor, and the stores to them."""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass, field

from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.ordering.access import Access, Agent, Knows
from ascgen.sim.site import Site


@dataclass(eq=False, slots=True)
class Line:
    """One stay of a line in one core's cache, from its first store on."""

    start: int
    stop: int
    fetched: Access
    knew: Knows  # when it was fetched
    stores: dict[tuple[int, int], Store] = field(default_factory=dict)
    last: Store | None = None
    flushed: Access | None = None
    # For the advice: what its first store was ordered after, and the writes that follow one.
    knew_at_store: Knows | None = None
    followers: frozenset[Site] = frozenset()

    def release(self) -> None:
        """Breaks the cycles with its stores, so that they need no cycle collector."""
        self.last = None
        self.stores.clear()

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
        if self.line.flushed and knows(self.line.flushed):
            return True
        return any(map(knows, self.seen_by.values()))


class Stores:
    """The scalar stores of all cores to one tensor."""

    def __init__(self, line_bytes: int) -> None:
        self._line_bytes = line_bytes
        self.latest: Intervals[Store] = Intervals()
        # For each line, its last dirty stay for each core and statement.
        self._stays: dict[int, dict[tuple[Agent, Site], Line]] = {}
        self._starts: list[int] = []

    def add(self, store: Store) -> None:
        line = store.line
        if line.last is None:
            if line.start not in self._stays:
                self._stays[line.start] = {}
                insort(self._starts, line.start)
            stays = self._stays[line.start]
            key = store.access.agent, store.access.site
            # An earlier stay is flushed, and nothing looks it up again.
            if earlier := stays.get(key):
                earlier.release()
            stays[key] = line
        line.last = line.stores[store.start, store.stop] = store
        self.latest.put(store.start, store.stop, store)

    def release(self) -> None:
        for stays in self._stays.values():
            for line in stays.values():
                line.release()

    def lines_in(self, start: int, stop: int) -> list[Line]:
        """The dirty stays of the lines that overlap these bytes."""
        starts = self._starts
        first = bisect_left(starts, start - self._line_bytes + 1)
        if first == len(starts) or starts[first] >= stop:
            return []
        near = starts[first : bisect_left(starts, stop, first)]
        return [line for at in near for line in self._stays[at].values()]
