"""Counts over the iterations of a loop: in closed form, or else as an unknown that equal sums share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from ascgen.analysis.bounds.formulas import (
    Formula,
    Junction,
    Test,
    atoms_in,
    conjuncts,
    meaning,
)
from ascgen.analysis.bounds.values import Values, exact_quotient, unknown
from ascgen.sizes.nodes import ANY
from ascgen.sizes.polynomial import Term, term


class Count(NamedTuple):
    """If all `conditions` hold, a core uses a slot so many `times`. One kind sets it, and the other waits."""

    handoff: str
    slot: int
    conditions: tuple[Formula, ...]
    times: Term


class Arithmetic(Values):
    """It takes whole multiples out of a division, so `(2 * i + 1) % 2` no longer depends on `i`."""

    def __init__(self) -> None:
        super().__init__()
        self._shared: dict[Hashable, Term] = {}
        self._junctions: dict[Hashable, Junction] = {}

    def apply(self, op: str, *args: Term) -> Term:
        if op == "&" and (mask := args[1].constant) and not mask & (mask + 1):
            return self.apply("%", args[0], term(mask + 1)) if mask > 0 else args[0]
        if op not in ("//", "%") or args[1].range[0] < 1:
            return super().apply(op, *args)
        (a, b), whole = args, term(0)
        for product, factor in a.parts.items():
            if b.constant and not product:
                whole += factor // b.constant
            elif (part := exact_quotient(Term({product: factor}), b)) is not None:
                whole += part
        rest = a - whole * b
        if b.constant and 0 <= rest.range[0] and rest.range[1] < b.constant:
            return whole if op == "//" else rest
        result = super().apply(op, rest, b)
        return whole + result if op == "//" else result

    def choose(self, condition: Formula, a: Term, b: Term) -> Term:
        return super().choose(self.interned(condition), a, b)

    def interned(self, formula: Formula) -> Formula:
        """Equal formulas are one object."""
        if not isinstance(formula, Junction):
            return formula
        parts = list(map(self.interned, formula.parts))
        junction = Junction(formula.op, parts)
        return self._junctions.setdefault((formula.op, *parts), junction)

    def shared(self, key: Hashable, sources: Iterable[Term]) -> Term:
        """The unknown whose value `key` decides."""
        if key not in self._shared:
            self._shared[key] = unknown(ANY, sources)
        return self._shared[key]

    def floor(self, value: Term, divisor: Term) -> Term:
        """The number in `divisor` comes last, so loops with a step and with twice that share an atom."""
        number = divisor.multiple
        return self.apply(
            "//", self.apply("//", value, divisor.divisible_part(number)), term(number)
        )

    def trips(self, distance: Term, step: Term) -> Term:
        """The length of `range(0, distance, step)`, whose step is positive."""
        return self.apply("max", self.floor(distance - 1, step) + 1, term(0))

    def summed(
        self, count: Count, index: Term, trips: Term, outer: Sequence[Term]
    ) -> Count:
        """`count` over `index in range(trips)`. `outer` has the indices of the loops around that."""
        low, high, steady, others = term(0), trips, [], []
        for condition in map(self.interned, conjuncts(count.conditions)):
            if not depends(condition, index):
                steady.append(condition)
            elif not (bounds := self._bounds(condition, index)):
                others.append(condition)
            else:
                low = self.apply("max", low, bounds[0] or low)
                high = self.apply("min", high, bounds[1] or high)
        if others or depends(count.times, index):
            key = "sum", index, low, high, frozenset(others), count.times
            times = self.shared(key, outer)
        else:
            times = self.apply("*", self.apply("max", high - low, term(0)), count.times)
        return count._replace(conditions=tuple(steady), times=times)

    def _bounds(
        self, condition: Formula, index: Term
    ) -> tuple[Term | None, Term | None] | None:
        """Where the run of indices starts and stops for which `condition` holds, if it is a run."""
        if not isinstance(condition, Test) or condition.relation == "distinct":
            return None
        [atom], value = index.atoms, condition.value
        rest = Term({p: c for p, c in value.parts.items() if atom not in p})
        slope = exact_quotient(value - rest, index)
        if slope is None or depends(rest, index) or depends(slope, index):
            return None
        rises = slope.range[0] > 0
        if not (rises or slope.range[1] < 0):
            return None
        slope, edge = (slope, rest * -1) if rises else (slope * -1, rest)
        start, stop = self.floor(edge - 1, slope) + 1, self.floor(edge, slope) + 1
        if condition.relation == "=":
            return start, stop
        return (start, None) if rises else (None, stop)


def depends(value: Term | Formula, on: Term) -> bool:
    return on.atoms[0] in atoms_in([value], lambda atom: meaning(atom).sources)
