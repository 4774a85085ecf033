"""Proofs that a polynomial is not negative, from the bounds of its atoms."""

from __future__ import annotations

import math

from ascgen.sizes.polynomial import Atom, Product, Term, term
from ascgen.sizes.samples import Sample

_MAX_DEPTH, _SAMPLES = 8, 2


class Prover:
    """Replaces the newest atom by one of its bounds, until plain ranges settle the matter."""

    def __init__(self) -> None:
        self._known: dict[Term, bool] = {}
        self._samples = [Sample(seed) for seed in range(_SAMPLES)]

    def at_most(self, a: Term, b: Term) -> bool:
        return self.not_negative(b - a)

    def not_zero(self, value: Term) -> bool:
        return self.not_negative(value - 1) or self.not_negative(value * -1 - 1)

    def not_negative(self, value: Term, depth: int = 0) -> bool:
        if value not in self._known:
            low, high = value.range
            if low >= 0 or high < 0 or depth == _MAX_DEPTH:
                return low >= 0
            # A search that fails tries every bound of every atom, so an example is far cheaper.
            is_refuted = any(each.is_negative(value) for each in self._samples)
            self._known[value] = not is_refuted and self._by_bounds(value, depth + 1)
        return self._known[value]

    def _by_bounds(self, value: Term, depth: int) -> bool:
        atom = value.newest
        if not atom:
            return False
        # The value is `rest + factor * atom`. The newest atom is the last of any product.
        factors: dict[Product, int] = {}
        others: dict[Product, int] = {}
        for product, c in value.parts.items():
            if not product or product[-1] is not atom:
                others[product] = c
            elif atom in product[:-1]:
                return False
            else:
                factors[product[:-1]] = c
        factor, rest = Term(factors), Term(others)
        if self._by_dividend(rest, factor, atom, depth):
            return True
        if self.not_negative(factor, depth):
            bounds, end = atom.lows, atom.range[0]
        elif self.not_negative(factor * -1, depth):
            bounds, end = atom.highs, atom.range[1]
        else:
            return False
        plain = [] if math.isinf(end) else [[term(int(end))]]
        return any(
            all(self.not_negative(rest + factor * bound, depth) for bound in each)
            for each in (*bounds, *plain)
        )

    def _by_dividend(self, rest: Term, factor: Term, atom: Atom, depth: int) -> bool:
        """A quotient times its constant divisor is less than one divisor from the dividend."""
        if atom.kind not in ("//", "cdiv"):
            return False
        dividend, divisor = atom.args[0], atom.args[1].constant or 0
        if divisor <= 0 or any(c % divisor for c in factor.parts.values()):
            return False
        times = factor.divisible_part(divisor)
        low = dividend - (divisor - 1) if atom.kind == "//" else dividend
        return any(
            self.not_negative(times * sign, depth)
            and self.not_negative(rest + times * bound, depth)
            for sign, bound in ((1, low), (-1, low + (divisor - 1)))
        )
