"""What holds at one point on a set of paths: values, set events, and accesses still in flight."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.symbols import Trail
from ascgen.hw.chips import VECTOR_CORE
from ascgen.hw.parts import Pipe, S
from ascgen.sizes.polynomial import Term

READ, WRITE, ADD = "read", "write", "add"
_PIPES = (1 << len(VECTOR_CORE.pipes)) - 1


class Access:
    """`carried` is the outermost loop around it that has turned since. Equal accesses are one object."""

    __slots__ = ("region", "kind", "pipe", "trail", "carried")
    region: Region
    kind: str
    pipe: Pipe
    trail: Trail
    carried: Trail

    def __new__(
        cls, region: Region, kind: str, pipe: Pipe, trail: Trail, carried: Trail = ()
    ) -> Access:
        self: Access | None = region.accesses.get(key := (kind, pipe, trail, carried))
        if self is None:
            self = region.accesses[key] = super().__new__(cls)
            self.region = region
            self.kind, self.pipe, self.trail, self.carried = key
        return self


class EventSlots(NamedTuple):
    """Slot i is the event `(key, first + i)`."""

    src: Pipe
    dst: Pipe
    key: object
    first: int
    slots: int


# Each access has a mask: the pipes that are ordered after it, and above those bits, the events that
# would order their waiter after it. An access that every pipe is ordered after is dropped.
# A write in a block of asc.distinct also has the bit of its tensor, until that block ends.
Flight = frozenset[tuple[Access, int]]


def weakest(flight: Iterable[tuple[Access, int]]) -> Flight:
    """Without an entry that has the same access as another, but more order."""
    entries = frozenset(flight)
    if len(one_each := dict(entries)) == len(entries):
        return entries
    masks: dict[Access, list[int]] = {}
    for access, mask in entries - one_each.items():
        masks.setdefault(access, [one_each[access]]).append(mask)
    return entries - {
        (access, mask)
        for access, found in masks.items()
        for mask in found
        for other in found
        if other != mask and not other & ~mask
    }


class State:
    """A hazard on any path is a hazard, so paths join by union."""

    __slots__ = (
        "names",
        "flight",
        "pending",
        "choices",
        "truths",
        "diverged",
        "uneven",
        "waited",
        "distinct",
    )

    def __init__(self) -> None:
        self.names: dict[str, Term | Region | EventSlots] = {}
        self.flight: Flight = frozenset()
        self.pending: dict[int, Trail] = {}  # where each event's bit was set
        self.choices: dict[tuple[Term, int], int] = {}  # term % m; m = 0: itself
        self.truths: dict[Term, bool] = {}
        self.diverged = False  # the cores of a rank may not all be here
        # The names whose value may differ between the cores, even if it is a constant on these paths.
        self.uneven: frozenset[str] = frozenset()
        self.waited = False  # on a word, since the last sync_cores
        # The open blocks of asc.distinct: the bit of a tensor, and how many blocks of it are outside.
        self.distinct: frozenset[tuple[int, int]] = frozenset()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and all(
            getattr(self, s) == getattr(other, s) for s in self.__slots__
        )

    def copy(self) -> State:
        new = State.__new__(State)
        new.names, new.pending = self.names.copy(), self.pending.copy()
        new.choices, new.truths = self.choices.copy(), self.truths.copy()
        new.flight, new.diverged, new.uneven = self.flight, self.diverged, self.uneven
        new.waited, new.distinct = self.waited, self.distinct
        return new

    def mark(self, name: str, uneven: bool) -> None:
        if (uneven or self.diverged) != (name in self.uneven):
            self.uneven ^= {name}

    def unordered(self, pipe: Pipe, without: int = 0) -> list[Access]:
        """The accesses that `pipe` is not ordered after, and that have no bit of `without`."""
        bits = 1 << pipe | without
        return [access for access, mask in self.flight if not mask & bits]

    def issue(self, access: Access, bits: int) -> None:
        # S runs in order, and no other pipe does.
        self.flight |= {(access, bits | (access.pipe is S))}

    def is_distinct(self, bit: int) -> bool:
        return (bit, 0) in self.distinct

    def declare_distinct(self, bit: int, starts: bool) -> None:
        """Starts or ends a block of asc.distinct. Only the outermost one of a tensor counts."""
        depth = sum(each == bit for each, _ in self.distinct)
        if not starts:
            self.distinct -= {(bit, depth - 1)}
        if not self.is_distinct(bit):
            self._clear(bit)
        if starts:
            self.distinct |= {(bit, depth)}

    def _clear(self, bit: int) -> None:
        self.flight = frozenset([(access, mask & ~bit) for access, mask in self.flight])

    def _mark(self, src: Pipe | None, after: int, bits: int) -> bool:
        """Adds `bits` to the accesses of `src` and those with a bit of `after`, and tells whether that is news."""
        news = [
            (access, mask)
            for access, mask in self.flight
            if (access.pipe is src or mask & after) and bits & ~mask
        ]
        if news:
            marked = [(a, m | bits) for a, m in news if ~(m | bits) & _PIPES]
            self.flight = self.flight.difference(news).union(marked)
        return bool(news)

    def order(self, src: Pipe, dst: Pipe) -> bool:
        return self._mark(src, 1 << src, _bits(dst))

    def drain(self) -> bool:
        news, self.flight = bool(self.flight), frozenset()
        return news

    def set(self, src: Pipe, bit: int, trail: Trail) -> None:
        self.pending[bit] = trail
        self._mark(src, 1 << src, bit)

    def wait(self, dst: Pipe, bit: int) -> bool:
        self.pending.pop(bit, None)
        news = self._mark(None, bit, _bits(dst))
        self._clear(bit)
        return news

    def absorb(self, other: State) -> State:
        """The paths of both, whose events and choices are the same. The names stay `self`'s."""
        both = self.copy()
        both.flight = weakest(self.flight | other.flight)
        both.truths = {k: v for k, v in self.truths.items() if other.truths.get(k) is v}
        both.diverged |= other.diverged
        both.uneven |= other.uneven
        both.waited |= other.waited
        both.distinct &= other.distinct
        return both


def _bits(pipe: Pipe) -> int:
    """What S has waited for holds for every pipe."""
    return _PIPES if pipe is S else 1 << pipe
