"""Symbolic integers: polynomials over atoms that have bounds, and proofs that one is not negative."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Range = tuple[float, float]  # both ends are integers or infinite
ANY: Range = (-math.inf, math.inf)
# Each alternative is a set of terms, one of which is a bound, though it is not known which.
Alternatives = Sequence[Sequence["Term"]]

_ORDER = itertools.count()
_DEPTH = 8


Product = tuple["Atom", ...]


class Atom:
    """An unknown integer. Equal atoms are one object, made after all that they refer to.

    `from_data` is whether it depends on more than sizes, and `varying` whether it differs between the
    cores of a rank.
    """

    def __init__(
        self,
        kind: str,
        args: tuple[Term, ...] = (),
        tag: object = None,
        range: Range = ANY,
        lows: Alternatives = (),
        highs: Alternatives = (),
        multiple: int = 1,
        from_data: bool = False,
        varying: bool = False,
    ) -> None:
        self.kind, self.args, self.tag = kind, args, tag
        self.range, self.lows, self.highs = range, lows, highs
        self.multiple, self.from_data, self.varying = multiple, from_data, varying
        self.order = next(_ORDER)
        self.terms: dict[object, Term] = {}  # those whose newest atom it is
        self.term = Term({(self,): 1})


_CONSTANTS: dict[int, Term] = {}
_BY_ORDER = operator.attrgetter("order")


class Term:
    """A sum of products of atoms. Each product has a coefficient, and the empty one is 1.

    Equal terms are one object. A term and the results of its arithmetic are kept by the newest
    atom that they involve, so they go when their analysis does.
    """

    parts: dict[Product, int]
    atoms: tuple[Atom, ...]
    constant: int | None
    from_data: bool
    varying: bool
    _order: int
    _range: Range | None
    _results: dict[object, Term]

    def __new__(cls, parts: dict[Product, int]) -> Term:
        parts = {product: c for product, c in parts.items() if c}
        atoms = tuple(dict.fromkeys(itertools.chain.from_iterable(parts)))
        newest = max(atoms, key=_BY_ORDER, default=None)
        table: dict[Any, Term] = newest.terms if newest else _CONSTANTS
        key = frozenset(parts.items()) if newest else parts.get((), 0)
        if known := table.get(key):
            return known
        self = super().__new__(cls)
        self.parts, self.atoms = parts, atoms
        self.constant = None if newest else parts.get((), 0)
        self.from_data = any([atom.from_data for atom in atoms])
        self.varying = any([atom.varying for atom in atoms])
        self._order = newest.order if newest else -1
        self._range, self._results = None, {}
        return table.setdefault(key, self)

    def __add__(self, other: Term | int) -> Term:
        return self._with(term(other), 1)

    def __sub__(self, other: Term | int) -> Term:
        return self._with(term(other), -1)

    def __mul__(self, other: Term | int) -> Term:
        return self._with(term(other), 0)

    def _with(self, other: Term, sign: int) -> Term:
        """`self + sign * other`; or the product, if `sign` is 0."""
        if self.constant is not None and other.constant is not None:
            a, b = self.constant, other.constant
            return term(a + sign * b if sign else a * b)
        results = self._results if self._order > other._order else other._results
        if known := results.get(key := (self, other, sign)):
            return known
        parts = dict(self.parts) if sign else {}
        for q, y in other.parts.items():
            if sign:
                parts[q] = parts.get(q, 0) + sign * y
                continue
            for p, x in self.parts.items():
                product = tuple(sorted(p + q, key=_BY_ORDER))
                parts[product] = parts.get(product, 0) + x * y
        return results.setdefault(key, Term(parts))

    @property
    def multiple(self) -> int:
        """A number that divides every value of this term; 0 if the term is 0."""
        each = (c * math.prod(a.multiple for a in p) for p, c in self.parts.items())
        return math.gcd(*each)

    @property
    def range(self) -> Range:
        if self._range is None:
            self._range = self._ends()
        return self._range

    def _ends(self) -> Range:
        low, high = 0.0, 0.0
        for product, c in self.parts.items():
            ends: Range = (c, c)
            for atom in product:
                corners = [
                    _widened(x * y) if x and y else 0 for x in ends for y in atom.range
                ]
                ends = min(corners), max(corners)
            low, high = _exact_sum(low, ends[0]), _exact_sum(high, ends[1])
        return low, high

    def replaced(self, change: Callable[[Atom], Term]) -> Term:
        changed = {atom: change(atom) for atom in self.atoms}
        if all(new is atom.term for atom, new in changed.items()):
            return self
        products = (
            math.prod(map(changed.__getitem__, p), start=term(c))
            for p, c in self.parts.items()
        )
        return total(products)


def _widened(end: float) -> float:
    """`end`, or infinity if it is too large to meet a float."""
    return end if abs(end) < 1 << 400 else math.inf if end > 0 else -math.inf


def _exact_sum(a: float, b: float) -> float:
    """Past 2**53, a float would round."""
    return a + b if math.isinf(a) or math.isinf(b) else int(a) + int(b)


def term(value: Term | Atom | int) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Atom):
        return value.term
    return _CONSTANTS.get(value) or Term({(): int(value)})


def total(terms: Iterable[Term]) -> Term:
    return sum(terms, term(0))


class Prover:
    """Replaces the newest atom by one of its bounds, until plain ranges settle the matter."""

    def __init__(self) -> None:
        self._known: dict[Term, bool] = {}

    def at_most(self, a: Term, b: Term) -> bool:
        return self.not_negative(b - a)

    def not_zero(self, value: Term) -> bool:
        return self.not_negative(value - 1) or self.not_negative(value * -1 - 1)

    def not_negative(self, value: Term, depth: int = 0) -> bool:
        if value not in self._known:
            low, high = value.range
            if low >= 0 or high < 0 or depth == _DEPTH:
                return low >= 0
            self._known[value] = self._by_bounds(value, depth + 1)
        return self._known[value]

    def _by_bounds(self, value: Term, depth: int) -> bool:
        atom = max(value.atoms, key=_BY_ORDER)
        if any(product.count(atom) > 1 for product in value.parts):
            return False
        factor = Term({p[:-1]: c for p, c in value.parts.items() if atom in p})
        rest = value - factor * term(atom)
        if self._by_dividend(rest, factor, atom, depth):
            return True
        for sign, bounds, end in (1, atom.lows, atom.range[0]), (
            -1,
            atom.highs,
            atom.range[1],
        ):
            if self.not_negative(factor * sign, depth):
                plain = [] if math.isinf(end) else [[term(int(end))]]
                return any(
                    all(
                        self.not_negative(rest + factor * bound, depth)
                        for bound in each
                    )
                    for each in (*bounds, *plain)
                )
        return False

    def _by_dividend(self, rest: Term, factor: Term, atom: Atom, depth: int) -> bool:
        """A quotient times its constant divisor is less than one divisor from the dividend."""
        divisor = atom.args[1].constant if atom.kind in ("//", "cdiv") else None
        if (
            not divisor
            or divisor < 0
            or any(c % divisor for c in factor.parts.values())
        ):
            return False
        times = Term({p: c // divisor for p, c in factor.parts.items()})
        low = atom.args[0] - (divisor - 1) * (atom.kind == "//")
        return any(
            self.not_negative(times * sign, depth)
            and self.not_negative(rest + times * bound, depth)
            for sign, bound in ((1, low), (-1, low + (divisor - 1)))
        )
