"""Proves that intervals do not all meet, where a `%`, `//` or `^` hides which one is the lower.

It assumes that they meet, and works out what follows, until something follows that cannot be.
For example, if `(rank + i) % n` equals `(rank + j) % n`, then `i - j` is a multiple of `n`.
It is also less than `n` from 0, so it is 0. But `i` and `j` are of different iterations.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascgen.analysis.symbols import Symbols
from ascgen.sizes.polynomial import Atom, Product, Term, term

_HIDING = "%", "//", "^"
_MAX_GAPS = 24  # that one proof follows
_ZERO, _ONE = term(0), term(1)


class Gap(NamedTuple):
    """The claim that `-below < value < above`. By default, that `value` is 0."""

    value: Term
    below: Term = _ONE
    above: Term = _ONE


def hides_order(value: Term) -> bool:
    return any(atom.kind in _HIDING for atom in value.atoms)


def contradict(symbols: Symbols, gaps: list[Gap]) -> bool:
    """Whether they cannot all hold. Bounds alone rule out none of them."""
    rules, todo = _Rules(symbols), list(gaps)
    for gap in todo:
        for new in rules.consequences(gap):
            value, below, above = new
            if symbols.at_most(above, value) or symbols.at_most(value, below * -1):
                return True
            if hides_order(value) and new not in todo and len(todo) < _MAX_GAPS:
                todo.append(new)
    return False


class _Rules:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        # By a divisor: the terms that it divides, and those that are nearer to 0 than it is.
        self._multiples: dict[Term, list[Term]] = defaultdict(list)
        self._small: dict[Term, list[Term]] = defaultdict(list)

    def consequences(self, gap: Gap) -> Iterator[Gap]:
        yield from self._by_digits(gap)
        if gap != Gap(value := gap.value):
            return
        yield from _by_xor(value)
        for divisor in _divisors(value, "%"):
            yield from self._by_remainders(value, divisor)
        for divisor in _divisors(value, "//"):
            self._small[divisor] += _dividends(value, divisor)
        for divisor in _divisors(value, "%", "//"):
            yield from self._small_multiples(divisor)

    def _by_digits(self, gap: Gap) -> Iterator[Gap]:
        """In `weight * high + low`, `high` is 0 if `low` cannot make up for one `weight`."""
        at_most = self._symbols.at_most
        for weight in _weights(gap.value):
            high, low = _divided(gap.value, weight)
            if at_most(gap.above, low + weight) and at_most(gap.below + low, weight):
                yield Gap(high)
                yield gap._replace(value=low)

    def _by_remainders(self, zero: Term, divisor: Term) -> Iterator[Gap]:
        """A remainder differs from its dividend by a multiple of the divisor."""
        _, multiple = _divided(_unwrapped(zero, divisor), divisor)
        options = [(multiple, divisor)]
        if (number := divisor.constant) and multiple.parts:
            # Coefficients were reduced to remainders, which made 7 * i of -i.
            nearest = {p: _nearest(c, number) for p, c in multiple.parts.items()}
            for each in multiple, Term(nearest):
                factor = math.gcd(*each.parts.values())
                smaller = term(number // math.gcd(number, factor))
                options.append((each.divisible_part(factor), smaller))
        for value, modulus in dict.fromkeys(options):
            if self._is_small(value, modulus):
                yield Gap(value)
                return
            self._multiples[modulus].append(value)

    def _is_small(self, value: Term, limit: Term) -> bool:
        """Whether `-limit < value < limit`."""
        at_most = self._symbols.at_most
        if (pair := _difference(value, "//")) and all(a.range[0] >= 0 for a in pair):
            if all(at_most(a.args[0] + 1, limit * a.args[1]) for a in pair):
                return True
        return at_most(value + 1, limit) and at_most(_ONE - value, limit)

    def _small_multiples(self, divisor: Term) -> Iterator[Gap]:
        """Numbers with the same quotient and the same remainder are equal, as in t[i // n, i % n]."""
        for small in self._small[divisor]:
            for multiple in self._multiples[divisor]:
                either = small - multiple, small + multiple
                if any(_divided(each, divisor)[1] is _ZERO for each in either):
                    yield Gap(small)


def _by_xor(zero: Term) -> Iterator[Gap]:
    """If `a ^ b` is `a ^ c` then `b` is `c`, and if it is `a` then `b` is 0."""
    if pair := _difference(zero, "^"):
        for a, b in pair[0].args, pair[0].args[::-1]:
            for c, d in pair[1].args, pair[1].args[::-1]:
                if a is c:
                    yield Gap(b - d)
    for atom in zero.atoms:
        for a, b in (atom.args, atom.args[::-1]) if atom.kind == "^" else ():
            if zero in (atom.term - a, a - atom.term):
                yield Gap(b)


def _difference(value: Term, kind: str) -> tuple[Atom, Atom] | None:
    """The two atoms of that kind, if `value` is one less the other."""
    if len(value.atoms) == 2 and all(atom.kind == kind for atom in value.atoms):
        a, b = value.atoms
        if value in (a.term - b.term, b.term - a.term):
            return a, b
    return None


def _divisors(value: Term, *kinds: str) -> Iterable[Term]:
    return dict.fromkeys(atom.args[1] for atom in value.atoms if atom.kind in kinds)


def _weights(value: Term) -> Iterable[Term]:
    """What the atoms that hide an order are multiplied by, unless that is 1."""
    weights = (
        Term({product[:index] + product[index + 1 :]: abs(coefficient)})
        for product, coefficient in value.parts.items()
        for index, atom in enumerate(product)
        if atom.kind in _HIDING
    )
    return dict.fromkeys(each for each in weights if each is not _ONE)


def _divided(value: Term, divisor: Term) -> tuple[Term, Term]:
    """`high` and `low`, such that `value` is `divisor * high + low`."""
    if len(divisor.parts) != 1:
        return _ZERO, value
    [(atoms, number)] = divisor.parts.items()
    parts: dict[Product, int] = {}
    for product, coefficient in value.parts.items():
        left = list(product)
        for atom in atoms:
            if atom in left:
                left.remove(atom)
        if len(left) + len(atoms) == len(product) and not coefficient % number:
            parts[tuple(left)] = coefficient // number
    return (high := Term(parts)), value - divisor * high


def _unwrapped(value: Term, divisor: Term) -> Term:
    """`value` with the dividend in place of each remainder by `divisor`."""

    def dividend(atom: Atom) -> Term:
        is_remainder = atom.kind == "%" and atom.args[1] is divisor
        return _unwrapped(atom.args[0], divisor) if is_remainder else atom.term

    return value.replaced(dividend)


def _dividends(zero: Term, divisor: Term) -> list[Term]:
    """`zero * divisor` with the dividends in place of its quotients, if that is sure to be small.

    Each differs by its remainder. So one may be added, and one subtracted.
    """
    result, signs = zero * divisor, []
    for atom in zero.atoms:
        if atom.kind == "//" and atom.args[1] is divisor:
            signs.append(sign := zero.parts.get((atom,), 0))
            result += (atom.args[0] - atom.term * divisor) * sign
    return [result] if sorted(signs) in ([-1], [1], [-1, 1]) else []


def _nearest(number: int, modulus: int) -> int:
    """The number nearest to 0 with the same remainder. It keeps its sign in a tie."""
    size = abs(number) % abs(modulus)
    size -= abs(modulus) if 2 * size > abs(modulus) else 0
    return size if number > 0 else -size
