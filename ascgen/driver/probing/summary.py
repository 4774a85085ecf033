"""What is neither proved of a kernel's bounds, tiles and hand-offs nor shown, as lines of the summary."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from ascgen.ir.diagnostics import Loc, listing

_MAX_LINES = 8  # that are listed for one reason


class Gap(enum.Enum):
    """Why the bounds of a line are not proved."""

    DATA = "data chooses them"
    DATA_AND_GAVE_UP = "data chooses them, and the solver gave up"
    TOO_LARGE = "they may fail at sizes that are too large to run"
    NOT_SHOWN = "the solver cannot rule out a fault"
    GAVE_UP = "the solver gave up"
    TOO_LONG = "the kernel is too long, with its helpers written out"
    OVERFLOW = (
        "an integer overflows or is divided by zero"  # given only if there is no other
    )


@dataclass
class Summary:
    is_complete: bool = False  # an error ends the work before the gaps are known
    gaps: dict[Gap, set[Loc]] = field(default_factory=dict)
    unproved_shapes: Collection[Loc] = ()
    has_handoffs: bool = False
    unpaired: dict[str, None] = field(default_factory=dict)  # hand-offs with no proof
    # Hand-offs whose counter only a launch that is too large could fill.
    untried: dict[str, None] = field(default_factory=dict)
    # The reasons for trying no boundary sizes.
    chosen_address: Loc | None = None
    shares_window: bool = False
    # The launches that used up their budget.
    stopped: list[str] = field(default_factory=list)
    discounted: dict[str, Loc] = field(default_factory=dict)  # reports, by their codes

    @property
    def in_bounds(self) -> bool:
        return self.is_complete and not self.gaps

    @property
    def claims(self) -> list[str]:
        """What it adds to the sentence of the static checks."""
        pair_up = self.has_handoffs and not self.unpaired
        claims = ["hand-offs have as many waits as sets"] if pair_up else []
        return claims + ["accesses are in bounds"] * self.in_bounds

    def note(self, gap: Gap, loc: Loc) -> None:
        self.gaps.setdefault(gap, set()).add(loc)

    def lines(self, name: str, place: Callable[[Loc], str]) -> Iterator[str]:
        reasons = [
            f"at {_places(self.gaps[gap], place)} ({gap.value})"
            for gap in Gap
            if gap in self.gaps
        ]
        if lines := self.gaps.get(Gap.OVERFLOW):
            exception = f"{Gap.OVERFLOW.value} at {_places(lines, place)}"
            yield f"{name}: in bounds for all sizes, unless {exception}"
        elif reasons:
            yield f"{name}: bounds not proved {'; '.join(reasons)}"
        if self.unproved_shapes:
            where = _places(self.unproved_shapes, place)
            yield f"{name}: not proved that tiles have the shape of their last write at {where}"
        if self.unpaired:
            yield f"{name}: not proved that there are as many waits as sets of {listing(list(self.unpaired))}"
        if self.untried:
            names = listing(list(self.untried))
            yield f"{name}: not proved that the counts of {names} stay within their limit: a launch with that many sets is too large to try"
        if self.shares_window:
            yield f"{name}: no boundary sizes, because another kernel shares its window"
        elif self.chosen_address:
            where = place(self.chosen_address)
            yield f"{name}: no boundary sizes, because data chooses an address at {where}"
        if self.discounted:
            found = [f"{code} at {place(loc)}" for code, loc in self.discounted.items()]
            yield f"{name}: not reported, because generated data may be the cause: {listing(found)}"
        for launch in self.stopped:
            yield f"not fully checked, because it reached the limit of work: {launch}"


def _places(locs: Collection[Loc], place: Callable[[Loc], str]) -> str:
    """Names each file once, as in `a.py:3, 7 and b.py:2`."""
    ordered = sorted(locs, key=lambda loc: (loc.file, loc.line))
    words = []
    for _, (first, *others) in itertools.groupby(
        ordered[:_MAX_LINES], lambda loc: loc.file
    ):
        words += [place(first), *(str(loc.line) for loc in others)]
    if len(ordered) > _MAX_LINES:
        words.append(f"{len(ordered) - _MAX_LINES} more")
    return listing(words)
