"""The log of writes to a tensor that cores wait on. A word's history is made from it on demand."""

from __future__ import annotations

from bisect import bisect_left, insort

from ascgen.sim.memory.flag_history import Change, Word, Write
from ascgen.sim.ordering.access import Access, Knows
from ascgen.sim.ordering.clocks import Clock
from ascgen.sim.tensor import Codec, Tensor

_PAGE = 2048


class WriteLog:
    def __init__(self, memory: Tensor) -> None:
        self.memory = memory
        self._words: dict[tuple[int, Codec], Word] = {}
        self.forgotten: Clock | None = None  # covers every write that has left the log
        self._index: list[tuple[int, int, Word]] = []
        self._pages: dict[int, list[Write]] = {}

    def word(self, at: int, codec: Codec) -> Word:
        if word := self._words.get((at, codec)):
            return word
        word = self._words[at, codec] = Word(self.memory, at, codec)
        insort(self._index, (at, len(self._words), word))
        state = bytearray(self.memory.data[at : at + codec.size])
        history, end, before = [], word.stop, codec.read(state, 0)
        for write in reversed(self._pages.get(at // _PAGE, ())):
            if write.start < end and at < write.stop:
                start, stop = max(write.start, at), min(write.stop, end)
                old = write.old[start - write.start : stop - write.start]
                state[start - at : stop - at] = old or bytes(stop - start)
                after, before = before, codec.read(state, 0)
                history.append(Change(write, before, after))
        for change in reversed(history):
            word.append(change)
        return word

    def overlapping(self, start: int, stop: int) -> list[Word]:
        index = self._index
        if not index:
            return []
        near = index[bisect_left(index, (start - 7,)) : bisect_left(index, (stop,))]
        return [word for _, _, word in near if word.stop > start]

    def add(self, write: Write) -> None:
        if write.old.count(0) == len(write.old):
            write.old = b""
        for page in range(write.start // _PAGE, (write.stop - 1) // _PAGE + 1):
            self._pages.setdefault(page, []).append(write)

    def was_seen(self, access: Access, start: int, stop: int, knows: Knows) -> bool:
        """Whether, for all these bytes, a wait that `knows` knows of has seen `access`."""
        for word in self.overlapping(start, stop):
            if word.at <= start and word.was_seen(access, knows):
                start = max(start, word.stop)
        return start >= stop

    def forget(self, floor: Clock) -> None:
        """Drops the writes that every wait from now on is ordered after."""
        self.forgotten, known = floor, floor.data

        def covered(write: Write) -> bool:
            return bool(write.access.tick <= known[write.access.component])

        for page, writes in list(self._pages.items()):
            kept: list[Write] = []
            for write in writes:
                # The history is rebuilt backwards, so it must have no holes.
                if not covered(write) or any(
                    other.start < write.stop and write.start < other.stop
                    for other in kept
                ):
                    kept.append(write)
            if kept:
                self._pages[page] = kept
            else:
                del self._pages[page]
        for word in self._words.values():
            unknown = (i for i, c in enumerate(word.changes) if not covered(c.write))
            del word.changes[: next(unknown, len(word.changes))]
