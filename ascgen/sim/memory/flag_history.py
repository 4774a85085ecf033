"""The history of the words that cores wait on, and what a wait gains from it.

A wait is credited with the earliest write that could have ended it, not with the one that
happened to. So a flag that is stale, or too weak, shows under every schedule. The later
values that it could have seen are left to `replays`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol, TypeVar

from ascgen.sim.memory.cached_stores import Store
from ascgen.sim.ordering.access import Access, Knows, Use
from ascgen.sim.ordering.clocks import Clocks, Publication, all_of
from ascgen.sim.ordering.readings import Reading
from ascgen.sim.ordering.sparse_clock import EMPTY, Clock, quorum
from ascgen.sim.site import OpSite, Site
from ascgen.sim.tensor import Codec, Tensor
from ascgen.sizes.operators import OPERATORS

PAGE = 2048  # bytes, by which writes are looked up; a multiple of every granule
_REMEMBERED = 4  # waits that have ended on one word, for each core and line
_FOLLOWED = 64  # readings of one word, for each core and line
_NONE: dict[int, Access] = {}  # stays empty

Span = tuple[int, int]  # the first byte, and the one after the last


@dataclass(eq=False, slots=True)
class Write:
    start: int
    stop: int
    old: bytes  # what it overwrote; empty for zeros
    access: Access
    publication: Publication
    is_add: bool
    uses: Sequence[Use] = ()  # for an add, the writer's last uses that it publishes
    store: Store | None = None  # if it went through the scalar cache
    granule: int = 0  # if it arrives in whole granules, and not element by element
    # The waits and polls that have seen each part of it, and the polling loads that have.
    seen_by: dict[Span, dict[int, Access]] = field(default_factory=dict)
    loaded_by: dict[int, list[tuple[Span, Access]]] | None = None  # by page

    def part(self, start: int, stop: int, unit: int = 1) -> Span:
        """Those of its bytes that arrive together with these, which are elements of `unit` bytes."""
        unit = self.granule or unit
        start, stop = start - start % unit, stop + -stop % unit
        # Several times as quick as max and min.
        return (
            start if start > self.start else self.start,
            stop if stop < self.stop else self.stop,
        )

    def undone(self, at: int, codec: Codec, value: int) -> int:
        """What the word `at` held before this write, which left `value` in it."""
        if self.start <= at and at + codec.size <= self.stop:
            return codec.unpack(self.old, at - self.start)[0] if self.old else 0
        start, stop = max(self.start, at), min(self.stop, at + codec.size)
        old = self.old[start - self.start : stop - self.start]
        state = bytearray(codec.pack(value))
        state[start - at : stop - at] = old or bytes(stop - start)
        return int(codec.read(state, 0))

    def part_starts(self, span: Span, unit: int, shift: int) -> list[range]:
        """The first byte of each of its parts within `span`, plus `shift`."""
        (start, stop), step = span, self.granule or unit
        second = start - start % step + step
        return [
            range(start + shift, start + shift + 1),
            range(second + shift, stop + shift, step),
        ]

    def follows(self, other: Write) -> bool:
        """Whether it is ordered after `other`, or the same agent issued it no earlier."""
        own, theirs = self.access, other.access
        is_later = own.agent is theirs.agent and own.tick >= theirs.tick
        return is_later or self.publication.covers(theirs)

    def note_reliance(self) -> None:
        """A read has taken more of it to have arrived than the elements that were checked."""
        site = self.access.site
        if self.granule and isinstance(site, OpSite):
            site.needs_granules |= self.stop - self.start > site.codec.size

    def change(self, word: Word, before: int, after: int) -> Change:
        part = word.at, word.stop
        if self.start != word.at or self.stop != word.stop:
            part = self.part(word.at, word.stop)
        seen_by = self.seen_by.setdefault(part, {})
        return Change(self, before, after, part, seen_by, {} if self.is_add else _NONE)

    def note_load(self, load: Access, start: int, stop: int) -> None:
        """`load` has seen these bytes, which lie in one page."""
        self.loaded_by = self.loaded_by or {}
        sight = self.part(start, stop), load
        self.loaded_by.setdefault(start // PAGE, []).append(sight)

    def seen(self, start: int, stop: int, knows: Knows) -> Iterator[Span]:
        """The parts with any of these bytes that a read has seen which `knows` covers."""
        for (low, high), reads in self.seen_by.items():
            if low < stop and start < high and any(map(knows, reads.values())):
                yield low, high
        if loads := self.loaded_by:
            for page in range(start // PAGE, (stop - 1) // PAGE + 1):
                for (low, high), load in loads.get(page, ()):
                    if low < stop and start < high and knows(load):
                        yield low, high

    def was_seen(self, start: int, stop: int, knows: Knows) -> bool:
        """Whether all these bytes are among those parts."""
        if any(map(knows, self.seen_by.get(self.part(start, stop), {}).values())):
            return True
        for low, high in sorted(self.seen(start, stop, knows)):
            if low <= start:
                start = max(start, high)
        return start >= stop


@dataclass(eq=False, slots=True)
class Change:
    """One write to one word. Whoever knows of a wait in `seen_by` knows of it too."""

    write: Write
    before: int
    after: int
    part: Span  # of the write, which arrives together with this word
    seen_by: dict[int, Access]  # shared by the words of that part
    # The waits whose value has this add in it, although others could have ended them.
    counted_by: dict[int, Access]

    @property
    def step(self) -> int:
        return self.after - self.before

    def applied(self, value: int) -> int:
        """What it makes of `value`, for a reader that has seen only some of the adds."""
        return value + self.step if self.write.is_add else self.after

    def offer(self, reading: Reading) -> None:
        reading.may_see(self.applied(reading.value))
        if self.write.is_add:
            reading.count_add(self.step, self.write.access)

    def is_known(self, knows: Knows) -> bool:
        if knows(self.write.access):
            return True
        if self.seen_by and any(map(knows, self.seen_by.values())):
            return True
        return bool(self.write.loaded_by) and self.write.was_seen(*self.part, knows)


@dataclass(eq=False, slots=True)
class Wait:
    """A wait for `word <op> bound`. The rest is filled in when it ends."""

    op: str
    bound: int
    access: Access
    value: int = 0
    start: int = 0  # a counter's value without the adds in `adds`
    adds: Sequence[Change] = ()
    credit: Clock | None = None  # what it gained from those adds
    known_before: Clock | None = None

    def accepts(self, value: int) -> bool:
        return bool(OPERATORS[self.op].meaning(value, self.bound))

    def _steps(self) -> tuple[list[Change], list[int], int]:
        """The adds that bring the counter nearer, their sizes, and the distance to go."""
        if self.op == "!=":
            useful = [add for add in self.adds if add.step]
            return useful, [1] * len(useful), 1
        useful = [add for add in self.adds if self._nears(add)]
        sizes = [abs(add.step) for add in useful]
        beyond = 1 if self.op in ("<", ">") else 0
        return useful, sizes, abs(self.bound - self.start) + beyond

    def _nears(self, add: Change) -> bool:
        rising = self.op in (">", ">=") or self.bound > self.start
        return add.step > 0 if rising else add.step < 0

    def setbacks(self) -> Iterator[tuple[Change, int]]:
        """Each add that could undo the condition just after it holds, and the value then."""
        for back in self.adds:
            if self.op == "!=" or self._nears(back):
                continue
            value = self.start
            for add in filter(self._nears, self.adds):
                if not add.write.publication.covers(back.write.access):
                    value += add.step
                    if self.accepts(value):
                        if not self.accepts(value + back.step):
                            yield back, value + back.step
                        break

    def indispensable(self) -> list[Change]:
        useful, sizes, distance = self._steps()
        spare = sum(sizes) - distance
        return [add for add, size in zip(useful, sizes, strict=True) if size > spare]

    def counted(self) -> Clock:
        """What is ordered before every set of adds that would end this wait."""
        useful, sizes, distance = self._steps()
        publications = [add.write.publication for add in useful]
        # Either all are needed, or the counter wrapped around.
        if sum(sizes) - min(sizes, default=0) < distance:
            return all_of(publications)
        return quorum([each.joined(EMPTY) for each in publications], sizes, distance)


class _HasAccess(Protocol):
    access: Access


_Read = TypeVar("_Read", bound=_HasAccess)


def unordered(reads: Mapping[Any, Sequence[_Read]], knows: Knows) -> Iterator[_Read]:
    """Those that `knows` does not cover. Each sequence is one core's, in order."""
    for own in reads.values():
        for read in reversed(own):
            if knows(read.access):
                break
            yield read


def counted_before(changes: Sequence[Change], knows: Knows) -> int:
    """How many of `changes` a read must see, so as not to give less than an earlier wait gave."""
    for count in range(len(changes), 0, -1):
        if any(map(knows, changes[count - 1].counted_by.values())):
            return count
    return 0


def _is_add(change: Change) -> bool:
    return change.write.is_add


class Word:
    """An integer that cores wait on or poll."""

    __slots__ = (
        "memory",
        "codec",
        "at",
        "stop",
        "changes",
        "waits",
        "parked",
        "pollers",
        "readings",
    )

    def __init__(self, memory: Tensor, at: int, codec: Codec) -> None:
        self.memory, self.codec = memory, codec
        self.at, self.stop = at, at + codec.size
        self.changes: list[Change] = []
        # The last few waits that ended, for each core and line.
        self.waits: dict[tuple[int, Site], tuple[Wait, ...]] = {}
        # The rest is made on first use, as few words need it.
        self.parked: list[tuple[Wait, Clocks]] | None = None
        # The cores that poll it in a loop which only a write can end.
        self.pollers: dict[Clocks, None] | None = None
        self.readings: dict[tuple[int, Site], deque[Reading]] | None = None

    @property
    def value(self) -> int:
        return int(self.codec.unpack(self.memory.data, self.at)[0])

    def __str__(self) -> str:
        return self.memory.describe(self.at, self.stop, element=True)

    def append(self, change: Change) -> None:
        self.changes.append(change)
        if self.readings and change.step:
            for reading in unordered(self.readings, change.write.publication.covers):
                change.offer(reading)

    def split(self, knows: Knows) -> tuple[Change | None, int, list[Change]]:
        """The last plain write that `knows` covers, the value it must see, and the rest."""
        source = oldest = None  # `oldest` is the first change after `source`
        added, pending = 0, []
        for change in reversed(self.changes):
            if not change.is_known(knows):
                pending.append(change)
            elif change.write.is_add:
                added += change.step
            else:
                source = change
                break
            oldest = change
        pending.reverse()
        return source, oldest.before + added if oldest else self.value, pending

    def settle(
        self, wait: Wait, knows: Knows
    ) -> tuple[Change | None, list[Change]] | None:
        """The plain write that `wait` is credited with, and the changes that follow it.

        None if nothing satisfies the wait yet. For a counter, this fills in `wait.adds`.
        """
        source, value, pending = self.split(knows)
        wait.start, taken, counted_from = value, 0, 0
        accepts = OPERATORS[wait.op].meaning
        while not accepts(value, wait.bound):
            if taken == len(pending):
                return None
            change = pending[taken]
            taken += 1
            if change.write.is_add:
                value += change.step
            else:
                value = wait.start = change.after
                source, counted_from = change, taken
        wait.value = value
        if taken > counted_from:
            wait.adds = list(takewhile(_is_add, pending[counted_from:]))
        return source, pending[taken:]

    def ended_waits(self, knows: Knows) -> Iterator[Wait]:
        """The waits that have ended, but are not ordered before a write by `knows`."""
        return unordered(self.waits, knows)

    def may_have_forgotten(self, knows: Knows) -> bool:
        """Whether `ended_waits` may leave out a wait, because it is too long ago."""
        full = (own for own in self.waits.values() if len(own) == _REMEMBERED)
        return not all(knows(own[0].access) for own in full)

    def park(self, wait: Wait, core: Clocks) -> None:
        self.parked = self.parked or []
        self.parked.append((wait, core))

    def follow(self, reading: Reading) -> None:
        key = reading.access.component, reading.access.site
        self.readings = self.readings or {}
        self.readings.setdefault(key, deque(maxlen=_FOLLOWED)).append(reading)

    def remember(self, wait: Wait) -> None:
        key = wait.access.component, wait.access.site
        earlier = self.waits.get(key)
        self.waits[key] = earlier[1 - _REMEMBERED :] + (wait,) if earlier else (wait,)
