"""The range of an integer expression, from the dims' bounds and the constraints."""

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
    @property
    def name(self) -> str: ...
    @property
    def min(self) -> int: ...
    @property
    def max(self) -> int | None: ...


class Constraint(Protocol):
    @property
    def condition(self) -> Expr: ...


def upper_limits(condition: Expr) -> Iterator[tuple[Expr, Expr, int]]:
    """Each `(size, limit, gap)` for which `condition` says `size <= limit - gap`."""
    if isinstance(condition, Apply) and condition.op == "and":
        for part in condition.args:
            yield from upper_limits(part)
    elif isinstance(condition, Apply) and condition.op in MIRRORED:
        a, b = condition.args
        for size, op, limit in (a, condition.op, b), (b, MIRRORED[condition.op], a):
            if op in ("<", "<=", "==") and isinstance(size, (Dim, Builtin)):
                yield size, limit, int(op == "<")


class Bounds:
    """Interval arithmetic. `known` holds the range of each name that has one."""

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
        if expr in self.known:
            return self.known[expr]
        match expr:
            case Const(value):
                return value, value
            case Named(_, value):
                return self.of(value)
            case Apply("int", _):
                return ANY
            case Apply("if", (_, a, b)):
                (p, q), (r, s) = self.of(a), self.of(b)
                return min(p, r), max(q, s)
            case Apply(op, (a,)):
                low, high = self.of(a)
                if op == "abs":
                    return 0, max(-low, high)
                return (-high, -low) if op == "neg" else ANY
            case Apply(op, (a, b)):
                low, high = _binary(op, self.of(a), self.of(b))
                return (
                    -math.inf if low < -_FAR else min(low, _FAR),
                    math.inf if high > _FAR else max(high, -_FAR),
                )
        return expr.limits


def _binary(op: str, a: Range, b: Range) -> Range:
    (p, q), (r, s) = a, b
    if op == "+":
        return p + r, q + s
    if op == "-":
        return p - s, q - r
    if op == "*":
        corners = [x * y if x and y else 0 for x in a for y in b]
        return min(corners), max(corners)
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return pick(p, r), pick(q, s)
    if op == "%" and r >= 0:
        return 0, s - 1
    if op == "&" and max(p, r) >= 0:
        return 0, q if p >= 0 else s
    if min(p, r) < 0:
        return ANY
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
