"""What holds at one point on a set of paths: values, set events, and accesses still in flight."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.sizes.polynomial import Term

READ, WRITE, ADD = "read", "write", "add"


@dataclass(eq=False, slots=True)
class Access:
    """Accesses are compared all the time, and for speed by identity."""

    region: Region
    kind: str
    pipe: Pipe
    trail: Trail
    aligned: bool = False  # each row starts on a block of its local memory
    pads: bool = False  # it also writes the rest of each row's last block
    carried: Trail = ()  # the outermost loop around it that has iterated since

    def interned(self) -> Access:
        """The one object for all accesses with these fields."""
        key = self.kind, self.pipe, self.trail, self.aligned, self.pads, self.carried
        known: Access = self.region.accesses.setdefault(key, self)
        return known


class EventSlots(NamedTuple):
    """Hardware events with consecutive ids."""

    src: Pipe
    dst: Pipe
    first: int
    slots: int = 1
    declaration: int | None = None  # tells apart the events that have no ids yet

    @staticmethod
    def declared(event: n.Event) -> EventSlots:
        kind, declaration = event.type, id(event) if event.id is None else None
        return EventSlots(kind.src, kind.dst, event.id or 0, kind.slots, declaration)

    def slot(self, index: int) -> EventSlots:
        return EventSlots(self.src, self.dst, self.first + index, 1, self.declaration)


Value = Term | Region | EventSlots  # of a name
# Each access has a mask: the pipes that are ordered after it, and above those bits, the events that
# would order their waiter after it. An access that every pipe is ordered after is dropped.
# A write in a block of asc.distinct also has the bit of its tensor, until that block ends.
InFlight = frozenset[tuple[Access, int]]
# For a term and a modulus, the remainder on these paths. With modulus 0, the term's value.
Choices = dict[tuple[Term, int], int]


def weakest(in_flight: Iterable[tuple[Access, int]]) -> InFlight:
    """Without an entry that has the same access as another, but more order."""
    entries = frozenset(in_flight)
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


@dataclass(slots=True)
class State:
    """A hazard on any path is a hazard, so paths join by union."""

    all_pipes: int  # the mask of the core's pipes
    names: dict[str, Value] = field(default_factory=dict)
    pending: dict[int, Trail] = field(default_factory=dict)  # where each event was set
    choices: Choices = field(default_factory=dict)
    truths: dict[Term, bool] = field(default_factory=dict)
    in_flight: InFlight = frozenset()
    diverged: bool = False  # the cores of a rank may not all be here
    # The names whose value may differ between the cores, even if it is a constant on these paths.
    varying: frozenset[str] = frozenset()
    waited: bool = False  # on a word, since the last sync_cores
    # The open blocks of asc.distinct: the bit of a tensor, and how many blocks of it are outside.
    distinct: frozenset[tuple[int, int]] = frozenset()

    def copy(self) -> State:
        new = State(self.all_pipes, self.names.copy(), self.pending.copy())
        new.choices, new.truths = self.choices.copy(), self.truths.copy()
        new.in_flight, new.waited = self.in_flight, self.waited
        new.diverged, new.varying = self.diverged, self.varying
        new.distinct = self.distinct
        return new

    def joined(self, other: State) -> State:
        """The paths of both, whose events and choices are the same. The names stay `self`'s."""
        both = self.copy()
        both.in_flight = weakest(self.in_flight | other.in_flight)
        both.truths = {k: v for k, v in self.truths.items() if other.truths.get(k) is v}
        both.diverged |= other.diverged
        both.varying |= other.varying
        both.waited |= other.waited
        both.distinct &= other.distinct
        return both

    def note_varying(self, name: str, varies: bool) -> None:
        """`name` is assigned. Where the cores have diverged, it varies whatever its value."""
        if (varies or self.diverged) != (name in self.varying):
            self.varying ^= {name}

    def unordered(self, pipe: Pipe, without: int = 0) -> list[Access]:
        """The accesses that `pipe` is not ordered after, and that have no bit of `without`."""
        bits = 1 << pipe | without
        return [access for access, mask in self.in_flight if not mask & bits]

    def issue(self, access: Access, bits: int) -> None:
        if access.pipe is S:  # S runs in order, and no other pipe does
            bits |= 1 << S
        self.in_flight |= {(access, bits)}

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

    def order(self, src: Pipe, dst: Pipe) -> bool:
        """Like `drain` and `wait`, it tells whether it has ordered anything."""
        return self._mark(src, 1 << src, self._following(dst))

    def drain(self) -> bool:
        any_left, self.in_flight = bool(self.in_flight), frozenset()
        return any_left

    def set(self, src: Pipe, bit: int, trail: Trail) -> None:
        self.pending[bit] = trail
        self._mark(src, 1 << src, bit)

    def wait(self, dst: Pipe, bit: int) -> bool:
        self.pending.pop(bit, None)
        changed = self._mark(None, bit, self._following(dst))
        self._clear(bit)
        return changed

    def _following(self, pipe: Pipe) -> int:
        """What S has waited for holds for every pipe."""
        return self.all_pipes if pipe is S else 1 << pipe

    def _clear(self, bit: int) -> None:
        self.in_flight = frozenset([(a, mask & ~bit) for a, mask in self.in_flight])

    def _mark(self, src: Pipe | None, after: int, bits: int) -> bool:
        """Adds `bits` to the accesses of `src` and to those with a bit of `after`."""
        changed = [
            (access, mask)
            for access, mask in self.in_flight
            if (access.pipe is src or mask & after) and bits & ~mask
        ]
        if changed:
            marked = [(a, m | bits) for a, m in changed if ~(m | bits) & self.all_pipes]
            self.in_flight = self.in_flight.difference(changed).union(marked)
        return bool(changed)
