"""Interval arithmetic: the range of each operator, and of an expression of bounded sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Protocol

from ascgen.sizes.nodes import (
    ANY,
    BUILTIN_SIZES,
    Apply,
    Builtin,
    Const,
    Dim,
    Expr,
    Named,
    Range,
)
from ascgen.sizes.operators import MIRRORED

_FAR = 1 << 256  # a larger end is widened, so that it can still meet an infinite one


class DeclaredDim(Protocol):
    """What `Bounds` reads of a dim's declaration."""

    @property
    def name(self) -> str: ...
    @property
    def min(self) -> int: ...
    @property
    def max(self) -> int | None: ...


class Constraint(Protocol):
    @property
    def condition(self) -> Expr: ...


def inequalities(condition: Expr) -> Iterator[tuple[Expr, Expr, int]]:
    """Each `(value, limit, gap)` for which `condition` says `value <= limit - gap`."""
    if isinstance(condition, Apply) and condition.op == "and":
        for part in condition.args:
            yield from inequalities(part)
    elif isinstance(condition, Apply) and condition.op in MIRRORED:
        a, b = condition.args
        for value, op, limit in (a, condition.op, b), (b, MIRRORED[condition.op], a):
            if op in ("<", "<=", "=="):
                yield value, limit, int(op == "<")


def upper_limits(condition: Expr) -> Iterator[tuple[Expr, Expr, int]]:
    """The inequalities that limit a single dim or built-in."""
    return (e for e in inequalities(condition) if isinstance(e[0], (Dim, Builtin)))


class Bounds:
    """The ranges of expressions. `known` holds the range of each name that has one."""

    def __init__(
        self, dims: Iterable[DeclaredDim], constraints: Iterable[Constraint]
    ) -> None:
        self.known: dict[Expr, Range] = {b: (1, math.inf) for b in BUILTIN_SIZES}
        for dim in dims:
            top = math.inf if dim.max is None else dim.max
            self.known[Dim(dim.name)] = dim.min, top
        limits = [limit for c in constraints for limit in upper_limits(c.condition)]
        for _ in limits:  # enough rounds for a chain of them, in any order
            for size, limit, gap in limits:
                low, high = self.of(size)
                self.known[size] = low, min(high, self.of(limit)[1] - gap)

    def of(self, expr: Expr) -> Range:
        match expr:
            case Const(value):
                return value, value
            case _ if expr in self.known:
                return self.known[expr]
            case Named(_, value):
                return self.of(value)
            case Apply(op, args):
                return operator_range(op, *map(self.of, args))
        return expr.limits


UNBOUNDED = Bounds((), ())  # for dims whose bounds have not been checked yet


def operator_range(op: str, *operands: Range) -> Range:
    """The range of `op` on integers in these ranges, wherever it has a value."""
    match op, operands:
        case "if", (_, (p, q), (r, s)):
            return min(p, r), max(q, s)
        case "abs", [(low, high)]:
            return 0, max(-low, high)
        case "neg", [(low, high)]:
            return -high, -low
        case "~", [(low, high)]:
            return -high - 1, -low - 1
        case _, (a, b):
            return widened(*_binary(op, a, b))
    return ANY


def sum_range(a: Range, b: Range) -> Range:
    return a[0] + b[0], a[1] + b[1]


def product_range(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return widened(min(corners), max(corners))


def widened(low: float, high: float) -> Range:
    if -_FAR <= low <= high <= _FAR:
        return low, high
    return (
        -math.inf if low < -_FAR else min(low, _FAR),
        math.inf if high > _FAR else max(high, -_FAR),
    )


def _binary(op: str, a: Range, b: Range) -> Range:
    (p, q), (r, s) = a, b
    if op in ("+", "-"):
        return sum_range(a, b if op == "+" else (-s, -r))
    if op == "*":
        return product_range(a, b)
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return pick(p, r), pick(q, s)
    if op == "%" and r >= 0:
        return 0, max(s - 1, 0)
    if op == "&" and max(p, r) >= 0:
        return 0, q if p >= 0 else s
    if min(p, r) < 0:
        return _signed(op, a, b)
    r = max(r, 1) if op in ("//", "cdiv", "align_up") else r  # 0 is an error there
    if op == "//":
        return (0 if math.isinf(s) else p // max(s, 1)), q if math.isinf(q) else q // r
    if op == "cdiv":
        return min(p, 1), q if math.isinf(q) else -(-q // r)
    if op == "align_up":
        return p, -(-q // r) * r if r == s and not math.isinf(q) else q + s - 1
    if op == "<<":
        return p, q * 2**s if s < 64 else math.inf
    if op == ">>":
        return 0, q if math.isinf(q) else q // 2 ** min(r, 64)
    return (0, q + s) if op in ("|", "^") else ANY


def _signed(op: str, a: Range, b: Range) -> Range:
    """The range of `op`, where an operand may be negative."""
    (p, q), (r, s) = a, b
    if op == "%":
        return r + 1, max(s - 1, 0)
    if op == ">>" or (op in ("//", "cdiv") and r >= 0):
        return min(p, 0), max(q, 0)
    if op in ("//", "cdiv"):
        return -max(-p, q), max(-p, q)
    if op == "align_up" and r >= 0:
        return p, q + max(s - 1, 0)
    top = max(-p, q + 1, -r, s + 1)
    if op in ("&", "|", "^") and not math.isinf(top):
        # The bits from here on are copies of the sign, in the result too.
        sign = 1 << (int(top) - 1).bit_length()
        return -sign, sign - 1
    return ANY
