"""What holds at one point on a set of paths: values, set events, and accesses still in flight."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ascgen.analysis.one_core.accesses import Access, Accesses, AccessSet
from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.sizes.polynomial import Term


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
# The accesses that have each mask: the pipes that are ordered after them, and above those bits, the
# events that would order their waiter after them. An access that every pipe is ordered after is dropped.
# A write in a block of asc.distinct also has the bit of its tensor, until that block ends.
# States share these dicts, so none is ever changed.
InFlight = dict[int, AccessSet]
# For a term and a modulus, the remainder on these paths. With modulus 0, the term's value.
Choices = dict[tuple[Term, int], int]
Shape = tuple[Term, Term]  # the rows and the columns of a tile


def weakest(in_flight: InFlight) -> InFlight:
    """Without an access where it also has a mask with less order."""
    seen = twice = 0
    for members in in_flight.values():
        twice |= seen & members
        seen |= members
    if not twice:
        return in_flight
    shared = [each for each in in_flight.items() if each[1] & twice]
    kept = in_flight.copy()
    for mask, members in shared:
        for weaker, others in shared:
            if weaker & mask == weaker != mask:
                members &= ~others
        if members:
            kept[mask] = members
        else:
            del kept[mask]
    return kept


@dataclass(slots=True)
class State:
    """A hazard on any path is a hazard, so paths join by union."""

    accesses: Accesses
    all_pipes: int  # the mask of the core's pipes
    names: dict[str, Value] = field(default_factory=dict)  # in the order of declaration
    pending: dict[int, Trail] = field(default_factory=dict)  # where each event was set
    choices: Choices = field(default_factory=dict)
    truths: dict[Term, bool] = field(default_factory=dict)
    in_flight: InFlight = field(default_factory=dict)
    diverged: bool = False  # the cores of a rank may not all be here
    # The names whose value may differ between the cores, even if it is a constant on these paths.
    varying: frozenset[str] = frozenset()
    waited: bool = False  # on a word, since the last sync_cores
    # The open blocks of asc.distinct: the bit of a tensor, and how many blocks of it are outside.
    distinct: frozenset[tuple[int, int]] = frozenset()
    # The shape at which a tile of L0 was last written, on all these paths. It is shared too.
    shapes: dict[Region, Shape] = field(default_factory=dict)

    def copy(self) -> State:
        return State(
            self.accesses,
            self.all_pipes,
            self.names.copy(),
            self.pending.copy(),
            self.choices.copy(),
            self.truths.copy(),
            self.in_flight,
            self.diverged,
            self.varying,
            self.waited,
            self.distinct,
            self.shapes,
        )

    def joined(self, other: State) -> State:
        """The paths of both, whose events and choices are the same. The names stay `self`'s."""
        both, in_flight = self.copy(), self.in_flight.copy()
        if other.in_flight != in_flight:
            for mask, members in other.in_flight.items():
                in_flight[mask] = in_flight.get(mask, 0) | members
        both.in_flight = weakest(in_flight)
        if other.truths != self.truths:
            both.truths = {
                k: v for k, v in self.truths.items() if other.truths.get(k) is v
            }
        if other.shapes != self.shapes:
            both.shapes = dict(self.shapes.items() & other.shapes.items())
        both.diverged |= other.diverged
        both.varying |= other.varying
        both.waited |= other.waited
        both.distinct &= other.distinct
        return both

    def key(self, exact: bool) -> object:
        """The same for equal states at one statement. Unless `exact`, truths and accesses may differ."""
        flags = self.diverged, self.varying, self.waited, self.distinct
        parts: list[Mapping[Any, Any]] = [self.pending, self.choices]
        if exact:
            parts += self.truths, self.in_flight, self.shapes
        sets = [frozenset(each.items()) for each in parts]
        return *flags, *sets, *self.names.values()

    def keep_names(self, count: int) -> None:
        """A block ends, before which there were `count` names."""
        for _ in range(len(self.names) - count):
            self.names.popitem()

    def drop_names(self, names: frozenset[str]) -> None:
        for name in names:
            del self.names[name]
        self.varying -= names

    def note_varying(self, name: str, varies: bool) -> None:
        """`name` is assigned. Where the cores have diverged, it varies whatever its value."""
        if (varies or self.diverged) != (name in self.varying):
            self.varying ^= {name}

    def unordered(self, pipe: Pipe, without: int = 0) -> AccessSet:
        """The accesses that `pipe` is not ordered after, and that have no bit of `without`."""
        bits, found = 1 << pipe | without, 0
        for mask, members in self.in_flight.items():
            if not mask & bits:
                found |= members
        return found

    def issue(self, access: Access, mask: int) -> None:
        if access.pipe is S:  # S runs in order, and no other pipe does
            mask |= 1 << S
        members = self.in_flight.get(mask, 0) | 1 << access.number
        self.in_flight = {**self.in_flight, mask: members}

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
        any_left, self.in_flight = bool(self.in_flight), {}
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
        cleared: InFlight = {}
        for mask, members in self.in_flight.items():
            mask &= ~bit
            cleared[mask] = cleared.get(mask, 0) | members
        self.in_flight = cleared

    def _mark(self, src: Pipe | None, after: int, bits: int) -> bool:
        """Adds `bits` to the accesses of `src` and to those with a bit of `after`."""
        marked: InFlight = {}
        own, changed = self.accesses.of_pipe[src], False
        for mask, members in self.in_flight.items():
            more = mask | bits
            if more != mask and (moved := members if mask & after else members & own):
                changed, members = True, members ^ moved
                if ~more & self.all_pipes:
                    marked[more] = marked.get(more, 0) | moved
            if members:
                marked[mask] = marked.get(mask, 0) | members
        self.in_flight = marked
        return changed
