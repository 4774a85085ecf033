"""The largest value of a product of sizes that depend on each other, such as `(8192 // h) * h`.

Interval arithmetic takes each factor at its own largest, which can be hundreds of times too much.
Here algebra gives a first bound, by cancelling factors. Then a search splits the ranges of the dims
until it finds a launch that reaches the bound. The result is an upper bound wherever the search stops.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ascgen.sizes.evaluator import constant, try_evaluate
from ascgen.sizes.nodes import Apply, Builtin, Const, Dim, Expr, Named, Range, unknowns
from ascgen.sizes.operators import align_up
from ascgen.sizes.ranges import Bounds, inequalities

_MAX_REWRITES, _MAX_SPLITS = 300, 1000
_LARGEST_DIM = (1 << 63) - 1
Factors = tuple[Expr, ...]
Size = Dim | Builtin


class Span(NamedTuple):
    """The values of a dim: the multiples of `step` from `low` to `high`."""

    size: Size
    low: int
    high: float
    step: int


class Largest(NamedTuple):
    """No launch goes above `value`, which may be infinite. If one reaches it, `at` has its sizes."""

    value: float
    at: Mapping[str, int] | None = None


@functools.lru_cache(256)
def largest_product(
    factors: Factors, spans: tuple[Span, ...], conditions: tuple[Expr, ...]
) -> Largest:
    """Over the values in `spans` for which `conditions` hold and no factor is negative."""
    factors, conditions = tuple(map(_plain, factors)), tuple(map(_plain, conditions))
    limits = [(a, b) for each in conditions for a, b, _ in inequalities(each)]
    used = {size for each in factors + conditions for size in unknowns(each)}
    spans = tuple(
        s._replace(low=align_up(s.low, s.step)) for s in spans if s.size in used
    )
    if (bound := _Algebra(_bounds(spans), limits).bound(factors, ())) is None:
        return Largest(math.inf)
    cap = math.floor(bound)
    order = itertools.count()  # of boxes with one bound, the newest is split first
    boxes: list[tuple[float, int, tuple[Span, ...], Largest]] = []

    def add(box: tuple[Span, ...]) -> None:
        if found := _in_box(factors, box, conditions, limits):
            heapq.heappush(boxes, (-min(found.value, cap), -next(order), box, found))

    add(tuple(each._replace(high=min(each.high, _LARGEST_DIM)) for each in spans))
    for _ in range(_MAX_SPLITS):
        if not boxes or boxes[0][-1].at is not None:
            break
        for half in _halves(heapq.heappop(boxes)[2]):
            add(half)
    return Largest(-boxes[0][0], boxes[0][-1].at) if boxes else Largest(0)


def known_multiple(expr: Expr, steps: Mapping[str, int]) -> int:
    """A number that divides every value of `expr`, if each dim is a multiple of its step."""
    match expr:
        case Const(value):
            return abs(int(value))
        case Named(_, value):
            return known_multiple(value, steps)
        case Dim(name):
            return steps[name]
        case Apply("*", args):
            return math.prod(known_multiple(each, steps) for each in args)
        case Apply("+" | "-" | "min" | "max", args):
            return math.gcd(*(known_multiple(each, steps) for each in args))
        case Apply("align_up", (_, multiple)):
            return known_multiple(multiple, steps)
        case Apply("//" | "cdiv", (a, b)) if (divisor := constant(b) or 0) > 0:
            whole, rest = divmod(known_multiple(a, steps), divisor)
            return 1 if rest else whole
    return 1


def _plain(expr: Expr) -> Expr:
    """Without names and shifts, so that equal factors look equal."""
    if (number := constant(expr)) is not None:
        return Const(number)
    match expr:
        case Named(_, value):
            return _plain(value)
        case Apply("<<" | ">>" as op, (a, b)) if constant(b) in range(63):
            power = Const(1 << (constant(b) or 0))
            return Apply("*" if op == "<<" else "//", (_plain(a), power))
        case Apply(op, args):
            return Apply(op, tuple(map(_plain, args)))
    return expr


# The search


def _bounds(box: Iterable[Span]) -> Bounds:
    bounds = Bounds((), ())
    bounds.known.update({each.size: (each.low, each.high) for each in box})
    return bounds


def _in_box(
    factors: Factors,
    box: Sequence[Span],
    conditions: Sequence[Expr],
    limits: Sequence[tuple[Expr, Expr]],
) -> Largest | None:
    """None if no launch has its sizes in `box`."""
    if any(each.low > each.high for each in box):
        return None
    if all(each.low + each.step > each.high for each in box):
        sizes = {each.size.name: each.low for each in box}
        values = [try_evaluate(each, sizes) for each in factors]
        if any(try_evaluate(each, sizes) is False for each in conditions):
            return None
        is_valid = all(each is not None and each >= 0 for each in values)
        return Largest(math.prod(values), sizes) if is_valid else None
    bounds = _bounds(box)
    if any(bounds.of(a)[0] > bounds.of(b)[1] for a, b in limits):
        return None
    tops = [max(bounds.of(each)[1], 0) for each in factors]
    return Largest(math.prod(tops) if all(tops) else 0)


def _halves(box: tuple[Span, ...]) -> Iterator[tuple[Span, ...]]:
    """Splits the dim whose ends are the most times apart, since the bound's error grows with that."""
    open_spans = (each for each in box if each.low + each.step <= each.high)
    span = max(open_spans, key=lambda each: each.high / max(each.low, 1))
    middle = (span.low + int(span.high)) // 2
    middle -= middle % span.step
    for half in span._replace(high=middle), span._replace(low=middle + span.step):
        yield tuple(half if each is span else each for each in box)


# The algebra


class _Algebra:
    """Bounds a quotient of two products. It rewrites one factor at a time, to one that is no smaller."""

    def __init__(self, bounds: Bounds, limits: Sequence[tuple[Expr, Expr]]) -> None:
        self._bounds, self._limits, self._left = bounds, limits, _MAX_REWRITES

    def bound(self, above: Factors, below: Factors, used: int = 0) -> Fraction | None:
        """None if it finds none. Each of `below` is a divisor of the launch, so it is not 0.

        The limits before index `used` are not tried again.
        """
        above, below = self._cancelled(above, below)
        found = [self._by_ranges(above, below)]
        if all(self._range(each)[0] >= 0 for each in above):
            for bound in self._rewritten(above, below, used):
                found.append(bound)
                self._left -= 1
                if self._left <= 0:
                    break
        return min((each for each in found if each is not None), default=None)

    def _range(self, expr: Expr) -> Range:
        return self._bounds.of(expr)

    def _factors(self, exprs: Iterable[Expr]) -> Iterator[Expr]:
        for expr in exprs:
            is_product = isinstance(expr, Apply) and expr.op == "*"
            args = expr.args if isinstance(expr, Apply) and is_product else ()
            if args and all(self._range(each)[0] >= 0 for each in args):
                yield from self._factors(args)
            else:
                yield expr

    def _cancelled(self, above: Factors, below: Factors) -> tuple[Factors, Factors]:
        kept, rest = list(self._factors(above)), []
        for each in self._factors(below):
            if each in kept:
                kept.remove(each)
            else:
                rest.append(each)
        return tuple(kept), tuple(rest)

    def _by_ranges(self, above: Factors, below: Factors) -> Fraction | None:
        tops = [max(self._range(each)[1], 0) for each in above]
        if any(map(math.isinf, tops)):
            return None
        least = math.prod(max(int(self._range(each)[0]), 1) for each in below)
        return Fraction(math.prod(map(int, tops)), least)

    def _rewritten(
        self, above: Factors, below: Factors, used: int
    ) -> Iterator[Fraction | None]:
        if self._left <= 0:
            return
        for index, factor in enumerate(above):
            others = above[:index] + above[index + 1 :]
            for combine, parts in self._ways(factor):
                bounds = [self.bound(others + a, below + b, used) for a, b in parts]
                known = [each for each in bounds if each is not None]
                if len(known) == len(bounds):
                    yield max(known) if combine == "max" else sum(known, Fraction())
        for index, (low, high) in enumerate(self._limits[used:], used):
            # A constant factor of the limited product need not be among those of `above`.
            rest, lacking = self._cancelled(above, (low,))
            if len(rest) < len(above) and all((constant(c) or 0) > 0 for c in lacking):
                yield self.bound((*rest, high), below + lacking, index + 1)

    def _ways(self, factor: Expr) -> list[tuple[str, list[tuple[Factors, Factors]]]]:
        """Each way says that `factor` is at most the sum, or the largest, of some quotients."""
        if not isinstance(factor, Apply) or len(factor.args) != 2:
            return []
        a, b = factor.args
        if not any(unknowns(factor)) or min(self._range(a)[0], self._range(b)[0]) < 0:
            return []
        first, second, quotient = ((a,), ()), ((b,), ()), ((a,), (b,))
        ways: dict[str, list[tuple[str, list[tuple[Factors, Factors]]]]] = {
            "//": [("sum", [quotient])],
            "cdiv": [("sum", [quotient, ((), ())])],
            "align_up": [("sum", [first, second])],
            "+": [("sum", [first, second])],
            "-": [("sum", [first])],
            "min": [("sum", [first]), ("sum", [second])],
            "max": [("max", [first, second])],
        }
        return ways.get(factor.op, [])
