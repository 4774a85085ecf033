"""What holds at one point on a set of paths: values, set events, and accesses still in flight."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascgen.analysis.regions import Region
from ascgen.analysis.symbols import Trail
from ascgen.analysis.terms import Term
from ascgen.ir.types import Pipe

READ, WRITE, ADD = "read", "write", "add"
_PIPES = (1 << len(Pipe)) - 1


class Access(NamedTuple):
    """`carried` is the outermost loop around it that has turned since."""

    region: Region
    kind: str
    pipe: Pipe
    trail: Trail
    carried: Trail = ()


class EventSlots(NamedTuple):
    """Slot i is the event `(key, first + i)`."""

    src: Pipe
    dst: Pipe
    key: object
    first: int
    slots: int


def weakest(flight: Iterable[tuple[Access, int]]) -> frozenset[tuple[Access, int]]:
    """Without an entry that has the same access as another, but more order."""
    entries = frozenset(flight)
    if len(dict(entries)) == len(entries):
        return entries
    masks: dict[Access, set[int]] = {}
    for access, mask in entries:
        masks.setdefault(access, set()).add(mask)
    return frozenset(
        (access, mask)
        for access, found in masks.items()
        for mask in found
        if len(found) == 1
        or not any(other != mask and not other & ~mask for other in found)
    )


@dataclass
class State:
    """Each access in `flight` has a mask: the pipes that are ordered after it, and above
    those bits, the events that would order their waiter after it. An access that every pipe is
    ordered after is dropped. A hazard on any path is a hazard, so paths join by union.
    """

    names: dict[str, Term | Region | EventSlots] = field(default_factory=dict)
    flight: frozenset[tuple[Access, int]] = frozenset()
    pending: dict[int, Trail] = field(
        default_factory=dict
    )  # where each event's bit was set
    choices: dict[tuple[Term, int], int] = field(
        default_factory=dict
    )  # term % m; m = 0: itself
    truths: dict[Term, bool] = field(default_factory=dict)
    diverged: bool = False  # the cores of a rank may not all be here
    # The names whose value may differ between the cores, even if it is a constant on these paths.
    uneven: frozenset[str] = frozenset()

    def copy(self) -> State:
        return State(
            dict(self.names),
            self.flight,
            dict(self.pending),
            dict(self.choices),
            dict(self.truths),
            self.diverged,
            self.uneven,
        )

    def mark(self, name: str, uneven: bool) -> None:
        if uneven or self.diverged:
            self.uneven |= {name}
        elif name in self.uneven:
            self.uneven -= {name}

    def unordered(self, pipe: Pipe) -> Iterator[Access]:
        return (access for access, mask in self.flight if not mask & 1 << pipe)

    def issue(self, access: Access) -> None:
        # S runs in order, and no other pipe does.
        self.flight |= {(access, int(access.pipe is Pipe.S))}

    def _learn(self, dst: Pipe | None, covers: Callable[[Access, int], object]) -> bool:
        """Orders `dst` after what `covers` picks, and tells whether that is news."""
        bits = _PIPES if dst in (None, Pipe.S) else 1 << int(dst or 0)
        before = self.flight
        marked = ((a, mask | bits if covers(a, mask) else mask) for a, mask in before)
        self.flight = frozenset(each for each in marked if each[1] & _PIPES != _PIPES)
        return self.flight != before

    def order(self, src: Pipe, dst: Pipe) -> bool:
        return self._learn(
            dst, lambda access, mask: access.pipe is src or mask & 1 << src
        )

    def drain(self) -> bool:
        return self._learn(None, lambda access, mask: True)

    def set(self, src: Pipe, bit: int, trail: Trail) -> None:
        self.pending[bit] = trail
        self.flight = frozenset(
            (access, mask | bit if access.pipe is src or mask & 1 << src else mask)
            for access, mask in self.flight
        )

    def wait(self, dst: Pipe, bit: int) -> bool:
        self.pending.pop(bit, None)
        news = self._learn(dst, lambda access, mask: mask & bit)
        self.flight = frozenset((access, mask & ~bit) for access, mask in self.flight)
        return news

    def absorb(self, other: State) -> State:
        """The paths of both, whose events and choices are the same. The names stay `self`'s."""
        truths = {k: v for k, v in self.truths.items() if other.truths.get(k) is v}
        diverged = self.diverged or other.diverged
        return replace(
            self.copy(),
            flight=weakest(self.flight | other.flight),
            truths=truths,
            diverged=diverged,
            uneven=self.uneven | other.uneven,
        )
