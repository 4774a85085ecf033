"""Symbolic integers: polynomials over atoms that have bounds, and proofs that one is not negative."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

Range = tuple[float, float]  # both ends are integers or infinite
ANY: Range = (-math.inf, math.inf)
# Each alternative is a set of terms, one of which is a bound, though it is not known which.
Alternatives = Sequence[Sequence["Term"]]

# The origin of a value that the kernel is given, but that says nothing about which rows are distinct.
GIVEN = "given"

_ORDER = itertools.count()
_DEPTH = 8


@dataclass(eq=False)
class Atom:
    """An unknown integer. Equal atoms are one object, made after all that they refer to."""

    kind: str
    args: tuple[Term, ...] = ()
    tag: object = None
    range: Range = ANY
    lows: Alternatives = ()
    highs: Alternatives = ()
    multiple: int = 1
    origins: frozenset[object] = frozenset()  # the data that it depends on
    varying: bool = False  # between the cores of a rank
    order: int = field(default_factory=lambda: next(_ORDER))


class Term:
    """A sum of products of atoms. Each product has a coefficient, and the empty one is 1."""

    __slots__ = ("parts", "_hash", "_range")

    def __init__(self, parts: dict[tuple[Atom, ...], int]) -> None:
        self.parts = {product: c for product, c in parts.items() if c}
        self._hash = hash(frozenset(self.parts.items()))
        self._range: Range | None = None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Term)
            and self._hash == other._hash
            and self.parts == other.parts
        )

    def __add__(self, other: Term | int) -> Term:
        parts = dict(self.parts)
        for product, c in term(other).parts.items():
            parts[product] = parts.get(product, 0) + c
        return Term(parts)

    def __sub__(self, other: Term | int) -> Term:
        return self + other * -1

    def __mul__(self, other: Term | int) -> Term:
        if isinstance(other, int):
            return Term({product: c * other for product, c in self.parts.items()})
        parts: dict[tuple[Atom, ...], int] = {}
        for (p, x), (q, y) in itertools.product(
            self.parts.items(), other.parts.items()
        ):
            product = tuple(sorted(p + q, key=lambda atom: atom.order))
            parts[product] = parts.get(product, 0) + x * y
        return Term(parts)

    @property
    def constant(self) -> int | None:
        return None if any(self.parts) else self.parts.get((), 0)

    @property
    def atoms(self) -> Iterator[Atom]:
        return itertools.chain.from_iterable(self.parts)

    @property
    def origins(self) -> frozenset[object]:
        return frozenset().union(*(atom.origins for atom in self.atoms))

    @property
    def data(self) -> frozenset[object]:
        return self.origins - {GIVEN}

    @property
    def varying(self) -> bool:
        return any(atom.varying for atom in self.atoms)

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
        if all(new.parts == {(atom,): 1} for atom, new in changed.items()):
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
    return Term({(value,): 1} if isinstance(value, Atom) else {(): value})


def total(terms: Iterable[Term]) -> Term:
    return sum(terms, term(0))


class Prover:
    """Replaces the newest atom by one of its bounds, until plain ranges settle the matter."""

    def __init__(self) -> None:
        self._known: dict[Term, bool] = {}

    def at_most(self, a: Term, b: Term) -> bool:
        return self.not_negative(b - a)

    def not_negative(self, value: Term, depth: int = 0) -> bool:
        if value not in self._known:
            low, high = value.range
            if low >= 0 or high < 0 or depth == _DEPTH:
                return low >= 0
            self._known[value] = self._by_bounds(value, depth + 1)
        return self._known[value]

    def _by_bounds(self, value: Term, depth: int) -> bool:
        atom = max(value.atoms, key=lambda each: each.order)
        if any(product.count(atom) > 1 for product in value.parts):
            return False
        factor = Term({p[:-1]: c for p, c in value.parts.items() if atom in p})
        rest = value - factor * term(atom)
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
