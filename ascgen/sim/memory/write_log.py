"""The log of writes to a tensor that cores wait on. A word's history is made from it on demand."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from ascgen.sim.memory.flag_history import PAGE, Word, Write
from ascgen.sim.memory.polled_rows import PolledRows
from ascgen.sim.memory.shadow import Shadow
from ascgen.sim.ordering.access import Access, Knows
from ascgen.sim.ordering.clocks import Clocks, Publication
from ascgen.sim.ordering.sparse_clock import Clock
from ascgen.sim.site import Site
from ascgen.sim.tensor import Codec, Tensor

_SPARE = 8


class _Dropped(NamedTuple):
    """What remains of a write that has left the log, although a peer may not know of it."""

    start: int
    stop: int
    publication: Publication


class WriteLog:
    def __init__(self, memory: Tensor) -> None:
        self.memory = memory
        self._words: list[Word] = []
        self._starts: list[int] = []  # of those, ascending
        # No access spans two flags, so each can have a page of its own.
        has_gaps = memory.spacing > memory.dtype.itemsize
        self._page = memory.spacing if has_gaps else PAGE
        self._pages: dict[int, list[Write]] = defaultdict(list)
        # By page, the last for each first byte and each writer's component.
        self._dropped: dict[int, dict[tuple[int, int], _Dropped]] = defaultdict(dict)
        # The writes that a wait or a poll has seen. They stay at least while the shadow has them.
        self.seen: dict[Access, Write] = {}
        self._room = _SPARE  # for those, before the others are dropped
        # The last few polling loads of each core and line, and those of the loops that are idle.
        self.loads: dict[tuple[int, Site], deque[PolledRows]] = {}
        self.idle: dict[Clocks, list[PolledRows]] = {}

    def page(self, at: int) -> Sequence[Write]:
        """The writes to the page that holds byte `at`, oldest first."""
        return self._pages.get(at // self._page, ())

    def word(self, at: int, codec: Codec) -> Word:
        starts = self._starts
        index = bisect_left(starts, at)
        while index < len(starts) and starts[index] == at:
            if self._words[index].codec is codec:
                return self._words[index]
            index += 1
        word = Word(self.memory, at, codec)
        starts.insert(index, at)
        self._words.insert(index, word)
        after, end = codec.unpack(self.memory.data, at)[0], word.stop
        for write in reversed(self._pages.get(at // self._page, ())):
            if write.start < end and at < write.stop:
                before = write.undone(at, codec, after)
                word.changes.append(write.change(word, before, after))
                after = before
        word.changes.reverse()
        return word

    def overlapping(self, start: int, stop: int) -> Sequence[Word]:
        starts = self._starts
        first = bisect_left(starts, start - 7)
        if first == len(starts) or starts[first] >= stop:
            return ()
        near = self._words[first : bisect_left(starts, stop, first)]
        return [word for word in near if word.stop > start]

    def add(self, write: Write) -> None:
        if write.old == bytes(len(write.old)):
            write.old = b""
        page = write.start // self._page
        self._pages[page].append(write)
        while (page := page + 1) * self._page < write.stop:
            self._pages[page].append(write)

    def was_seen(self, access: Access, start: int, stop: int, knows: Knows) -> bool:
        """Whether, for all these bytes, a wait or a poll that `knows` knows of has seen `access`."""
        write = self.seen.get(access)
        if write is None or not write.was_seen(start, stop, knows):
            return False
        for word in self.overlapping(start, stop) if write.granule else ():
            if word.at <= start:
                start = max(start, word.stop)
        if start < stop:
            write.note_reliance()
        return True

    def dropped(self, start: int, stop: int) -> list[Publication]:
        """What a peer gains from the dropped writes to these bytes, which lie in one page."""
        if not (writes := self._dropped.get(start // self._page)):
            return []
        near = (each for each in writes.values() if each.start < stop)
        return [each.publication for each in near if start < each.stop]

    def forget(self, floor: Clock, shadow: Shadow | None, for_peers: bool) -> None:
        """Drops the writes that `floor` covers. All waits from now on are ordered after those.

        If `for_peers`, the waits of other ranks may not be, so it keeps the order that they gain.
        """

        def covered(write: Write) -> bool:
            return write.access.tick <= floor[write.access.component]

        for page, writes in list(self._pages.items()):
            kept: list[Write] = []
            for write in writes:
                # The history is rebuilt backwards, so it must have no holes.
                if not covered(write) or any(
                    other.start < write.stop and write.start < other.stop
                    for other in kept
                ):
                    kept.append(write)
                elif for_peers:
                    rest = _Dropped(write.start, write.stop, write.publication)
                    self._dropped[page][write.start, write.access.component] = rest
            if kept:
                self._pages[page] = kept
            else:
                del self._pages[page]
        if shadow and len(self.seen) > self._room:
            self.seen = {
                access: write
                for access, write in self.seen.items()
                if not covered(write) or shadow.holds(access, write.start, write.stop)
            }
            self._room = 2 * len(self.seen) + _SPARE
        for word in self._words:
            unknown = (i for i, c in enumerate(word.changes) if not covered(c.write))
            del word.changes[: next(unknown, len(word.changes))]
