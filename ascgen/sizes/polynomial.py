"""Symbolic integers: polynomials over unknowns that have bounds."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.ranges import product_range, sum_range, widened

# Each alternative is a set of terms, one of which is a bound, though it is not known which.
Alternatives = Sequence[Sequence["Term"]]
Product = tuple["Atom", ...]  # from the oldest to the newest

_ORDER, _NUMBERS = itertools.count(), itertools.count(step=8)
_ADD, _SUB, _MUL = range(3)
_FROM_RIGHT = 4
_BY_ORDER = operator.attrgetter("order")
_CONSTANTS: dict[int, Term] = {}


@dataclass(eq=False, repr=False)
class Atom:
    """An unknown integer. Equal atoms are one object, made after all that they refer to."""

    kind: str
    args: tuple[Term, ...] = ()
    tag: object = None
    range: Range = ANY
    lows: Alternatives = ()
    highs: Alternatives = ()
    multiple: int = 1  # divides each of its values
    from_data: bool = False  # it depends on more than sizes
    varying: bool = False  # it differs between the cores of a rank

    def __post_init__(self) -> None:
        self.order = next(_ORDER)
        self.terms: dict[object, Term] = {}  # those whose newest atom it is
        self.ranges: dict[object, Range] = {}  # of such terms' parts
        self.term = Term({(self,): 1})


class Term:
    """A sum of products of atoms. Each product has a coefficient, and the empty one is 1.

    Equal terms are one object. A term and the results of its arithmetic are kept by the newest
    atom that they involve, so they go when their analysis does.
    """

    parts: dict[Product, int]
    newest: Atom | None
    constant: int | None
    _order: int
    _range: Range | None
    _number: int
    # By the other operand's number, plus the operator. Tuples would burden the cycle collector.
    _results: dict[int, Term]

    def __new__(cls, parts: dict[Product, int]) -> Term:
        """It may keep `parts`, so nobody may change them."""
        if 0 in parts.values():
            parts = {product: c for product, c in parts.items() if c}
        newest, order = None, -1
        for product in parts:
            if product and product[-1].order > order:
                newest = product[-1]
                order = newest.order
        table: dict[Any, Term] = newest.terms if newest else _CONSTANTS
        key = frozenset(parts.items()) if newest else parts.get((), 0)
        if known := table.get(key):
            return known
        self = super().__new__(cls)
        self.parts, self.newest, self._order = parts, newest, order
        self.constant = None if newest else parts.get((), 0)
        self._range, self._number, self._results = None, next(_NUMBERS), {}
        return table.setdefault(key, self)

    # Most terms are steps of a proof, which never asks for these four.

    @functools.cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(itertools.chain.from_iterable(self.parts)))

    @functools.cached_property
    def from_data(self) -> bool:
        return any([atom.from_data for atom in self.atoms])

    @functools.cached_property
    def varying(self) -> bool:
        return any([atom.varying for atom in self.atoms])

    @functools.cached_property
    def opposite(self) -> Term:
        """Of a truth value, which is 0 or 1."""
        return term(1) - self

    def __add__(self, other: Term | int) -> Term:
        return self._combined(_ADD, other)

    def __sub__(self, other: Term | int) -> Term:
        return self._combined(_SUB, other)

    def __mul__(self, other: Term | int) -> Term:
        return self._combined(_MUL, other)

    def _combined(self, op: int, other: Term | int) -> Term:
        if not isinstance(other, Term):
            other = term(other)
        a, b = self.constant, other.constant
        if b is not None:
            if a is not None:
                return term(a * b if op == _MUL else a + b if op == _ADD else a - b)
            if b == (1 if op == _MUL else 0):
                return self
        if self._order > other._order:
            results, key = self._results, other._number + op
        else:
            results, key = other._results, self._number + op + _FROM_RIGHT
        if known := results.get(key):
            return known
        if op == _MUL:
            parts = _multiplied(self.parts, other.parts)
        else:
            parts, sign = self.parts.copy(), 1 if op == _ADD else -1
            for q, y in other.parts.items():
                parts[q] = parts.get(q, 0) + sign * y
        return results.setdefault(key, Term(parts))

    @property
    def multiple(self) -> int:
        """A number that divides every value of this term; 0 if the term is 0."""
        each = (c * math.prod(a.multiple for a in p) for p, c in self.parts.items())
        return math.gcd(*each)

    @property
    def range(self) -> Range:
        if self._range is None:
            whole: Range = 0, 0
            for part in self.parts.items():
                whole = sum_range(whole, _range_of(part))
            self._range = whole
        return self._range

    def divisible_part(self, divisor: int) -> Term:
        """The products whose coefficients `divisor` divides, divided by it."""
        return Term({p: c // divisor for p, c in self.parts.items() if not c % divisor})

    def replaced(self, change: Callable[[Atom], Term]) -> Term:
        changed = {
            atom: new.parts
            for atom in self.atoms
            if (new := change(atom)) is not atom.term
        }
        if not changed:
            return self
        # Only the result becomes a term, since each term lasts as long as its atoms.
        total: dict[Product, int] = {}
        for product, coefficient in self.parts.items():
            parts = {tuple([a for a in product if a not in changed]): coefficient}
            for atom in product:
                if atom in changed:
                    parts = _multiplied(parts, changed[atom])
            for p, c in parts.items():
                total[p] = total.get(p, 0) + c
        return Term(total)


def _multiplied(a: dict[Product, int], b: dict[Product, int]) -> dict[Product, int]:
    parts: dict[Product, int] = {}
    for q, y in b.items():
        for p, x in a.items():
            product = tuple(sorted(p + q, key=_BY_ORDER)) if p and q else p or q
            parts[product] = parts.get(product, 0) + x * y
    return parts


def _range_of(part: tuple[Product, int]) -> Range:
    product, coefficient = part
    known = product[-1].ranges if product else {}
    if (whole := known.get(part)) is None:
        whole = widened(coefficient, coefficient)
        for atom in product:
            whole = product_range(whole, atom.range)
        known[part] = whole
    return whole


def term(value: int) -> Term:
    return _CONSTANTS.get(value) or Term({(): int(value)})


def common_factor(*terms: Term) -> int:
    """A positive number that divides every value of each term."""
    return math.gcd(*(each.multiple for each in terms)) or 1
