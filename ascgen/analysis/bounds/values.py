"""The scalar operators on symbols. Integers have no limit here, and a truth value is 0 or 1."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction

import numpy as np

from ascgen.analysis.bounds.formulas import (
    FloatHint,
    Formula,
    Meaning,
    all_of,
    any_of,
    at_most,
    equal,
    implies,
    less,
    meaning,
    negated,
    within,
)
from ascgen.ir.types import INT_MAX, INT_MIN
from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term, term

INTEGER, REAL = "Int", "Real"  # the kinds of atom, which are the solver's sorts
INT64: Range = INT_MIN, INT_MAX
_MAX_PRODUCTS, _MAX_DEGREE = 64, 4  # a larger product gets names for its factors
_EXACT_BITS = 7  # `a & b` of two unknowns is exact for operands of so many bits
_INFINITY = 10**39  # it rounds to that in f32
_ON_REALS = {
    **{op: f"({op} {{1}} {{2}})" for op in "+-*/"},
    "neg": "(- {1})",
    "abs": "(abs {1})",
    "min": "(ite (< {1} {2}) {1} {2})",
    "max": "(ite (< {1} {2}) {2} {1})",
    "if": "(ite (= {1} 1) {2} {3})",
    "float": "(to_real {1})",
    "int": "(ite (< {1} 0) (- (to_int (- {1}))) (to_int {1}))",
    **{op: f"(ite ({op} {{1}} {{2}}) 1 0)" for op in ("<", "<=", ">", ">=")},
    "==": "(ite (= {1} {2}) 1 0)",
    "!=": "(ite (= {1} {2}) 0 1)",
}


def unknown(
    limits: Range = INT64,
    sources: Iterable[Term | Formula] = (),
    kind: str = INTEGER,
    from_data: bool = False,
) -> Term:
    """A new atom. An empty range is widened, because no fact may rule out a run."""
    low, high = limits if kind == INTEGER else ANY
    tag = Meaning(list(sources))
    return Atom(kind, (), tag, (low, max(low, high)), from_data=from_data).term


def about(symbol: Term) -> Meaning:
    return meaning(symbol.atoms[0])


def is_real(value: Term) -> bool:
    return any(atom.kind == REAL for atom in value.atoms)


def hull(values: Iterable[Term]) -> Range:
    lows, highs = zip(*(value.range for value in values), strict=True)
    return min(lows), max(highs)


def compare(op: str, a: Term, b: Term) -> Formula:
    if op in ("==", "!="):
        return equal(a, b) if op == "==" else negated(equal(a, b))
    a, b = (a, b) if op[0] == "<" else (b, a)
    return at_most(a, b) if "=" in op else less(a, b)


class Values:
    """One operator on the same operands gives the same atom."""

    def __init__(self) -> None:
        self._made: dict[object, Term] = {}

    def _atom(
        self,
        op: str,
        args: tuple[Term | Formula, ...],
        limits: Range,
        facts: Callable[[Term], list[Formula]],
    ) -> Term:
        if (op, args) not in self._made:
            self._made[op, args] = result = unknown(limits, args)
            about(result).facts = facts(result)
        return self._made[op, args]

    def choose(self, condition: Formula, a: Term, b: Term) -> Term:
        if isinstance(condition, bool) or a is b:
            return a if condition else b
        return self._either(condition, a, b, hull([a, b]))

    def _either(self, condition: Formula, a: Term, b: Term, limits: Range) -> Term:
        def facts(result: Term) -> list[Formula]:
            first = all_of(condition, equal(result, a))
            return [any_of(first, all_of(negated(condition), equal(result, b)))]

        return self._atom("if", (condition, a, b), limits, facts)

    def apply(self, op: str, *args: Term) -> Term:
        """Where `op` has no value, as in a division by zero, the result is arbitrary."""
        a, b = args[0], args[-1]
        match op:
            case "+" | "-":
                return a + b if op == "+" else a - b
            case "*":
                return self._product(a, b)
            case "neg" | "~":
                return a * -1 if op == "neg" else a * -1 - 1
            case "abs":
                return self.apply("max", a, a * -1)
            case "min" | "max":
                first = at_most(a, b) if op == "min" else at_most(b, a)
                if isinstance(first, bool):
                    return a if first else b
                low, high = map(OPERATORS[op].meaning, a.range, b.range)
                return self._either(first, a, b, (low, high))
            case "//":
                return self._quotient(a, b)
            case "%":
                return self._remainder(a, b)
            case "cdiv":
                return self._quotient(a * -1, b) * -1
            case "align_up":
                return self._product(self.apply("cdiv", a, b), b)
            case "<<" | ">>":
                return self.apply("*" if op == "<<" else "//", a, self._power(b))
            case "&":
                return self._common_bits(a, b)
        assert op in ("|", "^")
        return a + b - self._common_bits(a, b) * (1 if op == "|" else 2)

    def _product(self, a: Term, b: Term) -> Term:
        degree = sum(max(map(len, each.parts), default=0) for each in (a, b))
        if degree > _MAX_DEGREE or len(a.parts) * len(b.parts) > _MAX_PRODUCTS:
            a, b = self._named(a), self._named(b)
        result = a * b
        if any(abs(c) >> 256 for c in result.parts.values()):
            return unknown(ANY, (a, b))
        return result

    def _named(self, value: Term) -> Term:
        if value.constant is not None:
            return value
        return self._atom("", (value,), value.range, lambda new: [equal(new, value)])

    def _quotient(self, a: Term, b: Term) -> Term:
        if a.constant is not None and b.constant:
            return term(a.constant // b.constant)
        if (exact := exact_quotient(a, b)) is not None:
            return exact
        largest = max(map(abs, a.range))
        limits: Range = -largest, largest
        if b.range[0] > 0 and all(map(math.isfinite, (largest, b.range[1]))):
            corners = [x // y for x in a.range for y in b.range]
            limits = min(corners), max(corners)

        def facts(quotient: Term) -> list[Formula]:
            rest = a - quotient * b
            positive = [within(0, rest, b - 1)]
            if b.constant is None:
                # These follow, but only by reasoning about products.
                positive += [
                    implies(within(b * k, a, b * (k + 1) - 1), equal(quotient, k))
                    for k in (-1, 0, 1)
                ]
                positive.append(implies(at_most(0, a), within(0, quotient, a)))
                positive.append(implies(less(a, 0), within(a, quotient, -1)))
            return [
                implies(less(0, b), all_of(*positive)),
                implies(less(b, 0), within(b + 1, rest, 0)),
            ]

        return self._atom("//", (a, b), limits, facts)

    def _remainder(self, a: Term, b: Term) -> Term:
        rest = a - self._quotient(a, b) * b
        if rest.constant is not None:
            return rest
        limits = min(b.range[0] + 1, 0), max(b.range[1] - 1, 0)
        return self._atom(
            "%", (a, b), limits, lambda new: [any_of(equal(b, 0), equal(new, rest))]
        )

    def _power(self, count: Term) -> Term:
        """2 to the power of `count`."""
        if count.constant is not None and 0 <= count.constant < 64:
            return term(1 << count.constant)
        low, high = (int(min(max(end, 0), 63)) for end in count.range)

        def facts(power: Term) -> list[Formula]:
            counts = range(low, high + 1)
            return [implies(equal(count, k), equal(power, 1 << k)) for k in counts]

        return self._atom("2 **", (count,), (1 << low, 1 << high), facts)

    def _common_bits(self, a: Term, b: Term) -> Term:
        if a.constant is not None:
            a, b = b, a
        if b.constant is not None:
            return self._masked(a, b.constant)

        def facts(common: Term) -> list[Formula]:
            both = term(0)
            for bit in range(_EXACT_BITS):
                is_set = negated(equal(self._masked(b, 1 << bit), 0))
                both += self.choose(is_set, self._masked(a, 1 << bit), term(0))
            small = all_of(*(within(0, x, (1 << _EXACT_BITS) - 1) for x in (a, b)))
            bounded = [implies(at_most(0, x), within(0, common, x)) for x in (a, b)]
            return [*bounded, implies(small, equal(common, both))]

        low, high = hull([a, b])
        limits = (0 if low >= 0 else 2 * low), max(high, 0)
        return self._atom("&", (a, b), limits, facts)

    def _masked(self, value: Term, mask: int) -> Term:
        """Each run of ones in `mask` takes the difference of two remainders."""
        if mask < 0:
            return value - self._masked(value, ~mask)
        result, edges = term(0), mask ^ mask << 1
        for bit in range(edges.bit_length()):
            if edges >> bit & 1:
                below = self._remainder(value, term(1 << bit))
                result = result - below if mask >> bit & 1 else result + below
        return result

    def real(self, value: float) -> Term:
        if (key := ("real", repr(value))) not in self._made:
            self._made[key] = result = unknown(kind=REAL)
            with np.errstate(all="ignore"):
                rounded = float(np.float32(value))
            if not math.isnan(rounded):
                size = Fraction(min(abs(rounded), _INFINITY))
                text = f"(/ {size.numerator}.0 {size.denominator}.0)"
                text = f"(- {text})" if rounded < 0 else text
                about(result).hints.append(FloatHint(f"(= {{}} {text})", (result,)))
        return self._made[key]

    def on_floats(self, op: str, args: tuple[Term, ...], limits: Range | None) -> Term:
        """An operator that takes or gives a float. No proof rests on its value.

        `limits` are those of its result, unless that is a float.
        """
        if (key := ("float", op, args)) not in self._made:
            kind = INTEGER if limits else REAL
            self._made[key] = result = unknown(limits or ANY, args, kind)
            text = "(and (>= {0} 0) (= (* {0} {0}) {1}))"
            if op != "sqrt":
                text = f"(= {{0}} {_ON_REALS[op]})"
            about(result).hints.append(FloatHint(text, (result, *args)))
        return self._made[key]


def exact_quotient(a: Term, b: Term) -> Term | None:
    """If `b` is one product, which each product of `a` contains."""
    if len(b.parts) != 1:
        return None
    [(factors, divisor)] = b.parts.items()
    parts = {}
    for product, coefficient in a.parts.items():
        left = list(product)
        for factor in factors:
            if factor not in left:
                return None
            left.remove(factor)
        if coefficient % divisor:
            return None
        parts[tuple(left)] = coefficient // divisor
    return Term(parts)
