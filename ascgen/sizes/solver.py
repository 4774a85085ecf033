"""Finds a size from a number that is a formula of it, such as `m` from an axis `2 * m + 1`.

The interpreter and all generated hosts find their dims here. A solution is the only value that can
satisfy its equation. It may still not, so they check every shape afterwards.
They also find here how far a dim's default must rise, to make room for a dim that was given.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant, fixed_value, try_evaluate
from ascgen.sizes.nodes import ONE, ZERO, Apply, Const, Dim, Expr, Named, unknowns
from ascgen.sizes.ranges import UNBOUNDED, Bounds, Constraint, DeclaredDim, inequalities

_LENGTH = Dim("length of the axis")


class DimWithDefault(DeclaredDim, Protocol):
    @property
    def multiple_of(self) -> int: ...
    @property
    def default(self) -> Expr | None: ...


class Equation(NamedTuple):
    given: Expr
    formula: Expr


class Solution(NamedTuple):
    """Unless all `conditions` hold, the equation does not tell: `m * h` says nothing if h is 0."""

    value: Expr
    conditions: tuple[Expr, ...] = ()

    def or_else(self, fallback: Expr) -> Expr:
        """The value where the equation tells it, and `fallback` elsewhere."""
        expr = self.value
        for condition in reversed(self.conditions):
            expr = Apply("if", (condition, expr, fallback))
        return expr


def isolate(equation: Equation, size: Expr, bounds: Bounds) -> Equation:
    """`equation` without the sums, differences and positive factors around `size`."""
    given, formula = equation
    if isinstance(formula, Named):
        return isolate(Equation(given, formula.value), size, bounds)
    if not (isinstance(formula, Apply) and formula.op in ("+", "-", "*")):
        return equation
    left, right = formula.args
    on_left, on_right = size in unknowns(left), size in unknowns(right)
    inner, known = (left, right) if on_left else (right, left)
    if on_left == on_right or (formula.op == "*" and bounds.of(known)[0] < 1):
        return equation
    if formula.op == "-" and on_right:
        given = Apply("-", (known, given))
    else:
        given = Apply({"+": "-", "-": "+", "*": "//"}[formula.op], (given, known))
    return isolate(Equation(given, inner), size, bounds)


def solve(equation: Equation, size: Expr, bounds: Bounds) -> Solution | None:
    """`size` in terms of the rest of `equation`, if the formula is linear in it."""
    if size not in unknowns(equation.formula):
        return None
    equation = isolate(equation, size, bounds)
    conditions = [
        *_linear_if(equation.formula, size),
        *_not_zero(_slope(equation.formula, size), bounds),
    ]
    if any(fixed_value(each) is False for each in conditions):
        return None
    open_ones = (each for each in conditions if fixed_value(each) is None)
    return Solution(_along_line(equation, size), tuple(open_ones))


def candidates(
    equations: Iterable[Equation], missing: Collection[Expr]
) -> Iterator[tuple[Expr, Equation]]:
    """Each equation that has just one of `missing`, with that one. Plain sizes come first."""
    for equation in sorted(equations, key=lambda each: each.formula not in missing):
        left = {each for each in unknowns(equation.formula) if each in missing}
        if len(left) == 1 and not any(u in missing for u in unknowns(equation.given)):
            yield left.pop(), equation


def solve_all(
    equations: Sequence[Equation], missing: set[Expr], bounds: Bounds
) -> dict[Expr, Solution]:
    """Those of `missing` that follow from `equations`, each in terms of no missing size."""
    for size, equation in candidates(equations, missing):
        if first := solve(equation, size, bounds):
            rest = [
                Equation(*(_substituted(side, size, first.value) for side in each))
                for each in equations
            ]
            found = solve_all(rest, missing - {size}, bounds)
            for other, (value, conditions) in found.items():
                found[other] = Solution(value, (*first.conditions, *conditions))
            return {size: first} | found
    return {}


def infer(axes: Iterable[tuple[Expr, int]], sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, and the dims that follow from them and from the length of each axis."""
    equations = [Equation(Const(length), formula) for formula, length in axes]
    known = dict(sizes)
    dims = {u for e in equations for u in unknowns(e.formula) if isinstance(u, Dim)}
    while missing := {dim for dim in dims if dim.name not in known}:
        for dim, equation in candidates(equations, missing):
            assert isinstance(dim, Dim)
            if (value := _tried(equation, dim, known)) is not None:
                known[dim.name] = value
                break
        else:
            break
    return known


def default_sources(dims: Sequence[DimWithDefault]) -> dict[Expr, set[Expr]]:
    """By each dim that has a default, the sizes that it comes from, also through other defaults."""
    sources: dict[Expr, set[Expr]] = {}
    for dim in dims:  # a default names only earlier dims
        if dim.default:
            named = set(unknowns(dim.default))
            sources[Dim(dim.name)] = named.union(*(sources.get(u, ()) for u in named))
    return sources


def default_floors(
    dims: Sequence[DimWithDefault], constraints: Sequence[Constraint]
) -> dict[str, list[Expr]]:
    """By a dim's name, the least values that the constraints leave it, in terms of its dependants.

    A dependant takes its own default from that dim. If `n` has the default `most`, the default of
    `most` cannot name `n`. Yet with `n <= 2 * most`, it must reach `cdiv(n, 2)` where `n` is given.
    """
    sources = default_sources(dims)
    limits = [each for c in constraints for each in inequalities(c.condition)]
    found: dict[str, list[Expr]] = {}
    for dim in (each for each in dims if each.default):
        size = Dim(dim.name)
        dependants = {each for each in sources if size in sources[each]}
        # Hosts differ in whether these get their defaults before this dim or after it.
        unordered = sources.keys() - {size, *sources[size], *dependants}
        for value, limit, gap in limits:
            named = {*unknowns(value), *unknowns(limit)}
            if not named & dependants or named & unordered:
                continue
            value = algebra.add(value, Const(gap))
            if least := _least(size, value, limit, Bounds(dims, constraints)):
                if dim.multiple_of > 1:
                    least = algebra.apply("align_up", least, Const(dim.multiple_of))
                found.setdefault(dim.name, []).append(least)
    return found


def raised(
    default: Expr, floors: Iterable[Expr], stated: Callable[[Expr], Solution | None]
) -> Expr:
    """`default`, but at least each of `floors` whose sizes the caller has stated.

    `stated` gives a size and when it holds, or None if the host cannot have it yet.
    """
    for floor in floors:
        conditions: list[Expr] = []
        for size in dict.fromkeys(unknowns(floor)):
            if not (known := stated(size)):
                break
            floor = _substituted(floor, size, known.value)
            conditions += known.conditions
        else:
            least = Solution(floor, tuple(conditions)).or_else(ZERO)
            default = Apply("max", (default, least))
    return default


def unless_negative(value: Expr) -> Solution:
    """In C++, a dim that a caller has left out is negative."""
    return Solution(value, (Apply(">=", (value, ZERO)),))


def _least(size: Expr, value: Expr, limit: Expr, bounds: Bounds) -> Expr | None:
    """The least `size` with `value <= limit`, if their difference rises along a line with it."""
    slack = Apply("-", (limit, value))
    is_linear = all(map(fixed_value, _linear_if(slack, size)))
    if not is_linear or bounds.of(slope := _slope(slack, size))[0] < 1:
        return None
    lack = algebra.sub(*(_substituted(each, size, ZERO) for each in (value, limit)))
    return lack if slope == ONE else algebra.apply("cdiv", lack, slope)


def _tried(equation: Equation, dim: Dim, sizes: Mapping[str, int]) -> int | None:
    """With numbers, a value can be tried. So `min(m, 8)`, which is not linear, tells m below 8."""
    length = constant(equation.given)
    if equation.formula == dim or length is None:
        return length
    inverse = _inverse(equation.formula, dim)
    value: int | None = try_evaluate(inverse, {**sizes, _LENGTH.name: length})
    if value is None:
        return None
    below, found, above = (
        try_evaluate(equation.formula, {**sizes, dim.name: value + step})
        for step in (-1, 0, 1)
    )
    return value if found == length and length not in (below, above) else None


@functools.lru_cache(maxsize=256)
def _inverse(formula: Expr, dim: Dim) -> Expr:
    return _along_line(isolate(Equation(_LENGTH, formula), dim, UNBOUNDED), dim)


def _along_line(equation: Equation, size: Expr) -> Expr:
    """Where the line through the formula's values at 0 and 1 has the given value."""
    rise = algebra.sub(equation.given, _substituted(equation.formula, size, ZERO))
    return algebra.div(rise, _slope(equation.formula, size))


def _slope(formula: Expr, size: Expr) -> Expr:
    return algebra.sub(*(_substituted(formula, size, at) for at in (ONE, ZERO)))


def _not_zero(value: Expr, bounds: Bounds) -> list[Expr]:
    low, high = bounds.of(value)
    return [] if low > 0 or high < 0 else [Apply("!=", (value, ZERO))]


def _linear_if(formula: Expr, size: Expr) -> list[Expr]:
    """The conditions on the other sizes under which `formula` is linear in `size`."""
    if isinstance(formula, Named):
        return _linear_if(formula.value, size)
    if not isinstance(formula, Apply) or size not in unknowns(formula):
        return []
    inner = [each for arg in formula.args for each in _linear_if(arg, size)]
    match formula.op, [size in unknowns(arg) for arg in formula.args]:
        case ("+" | "-" | "neg" | "~", _) | ("if", [False, _, _]):
            return inner
        case ("*" | "<<", [True, False]) | ("*", [False, True]):
            return inner
        case "//" | "cdiv" | "align_up" | ">>", [True, False]:
            dividend, divisor = formula.args
            if formula.op == ">>":
                divisor = Apply("<<", (ONE, divisor))
            rest = Apply("%", (_slope(dividend, size), divisor))
            return [*inner, Apply("==", (rest, ZERO))]
    return [Const(False)]


def _substituted(expr: Expr, size: Expr, value: Expr) -> Expr:
    if expr == size:
        return value
    if size not in unknowns(expr):
        return expr
    if isinstance(expr, Named):
        return _substituted(expr.value, size, value)
    assert isinstance(expr, Apply)
    return algebra.apply(expr.op, *(_substituted(a, size, value) for a in expr.args))
