"""Integer arithmetic on expressions, tidy enough that offsets read well in the C++."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable

from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, ZERO, Apply, Const, Expr, Named

# A sum of products. Each product is a set of (factor, power), with its coefficient.
_Polynomial = dict[frozenset[tuple[Expr, int]], int]


def add(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(a.value + b.value)
    if a == ZERO or b == ZERO:
        return b if a == ZERO else a
    return Apply("+", (a, b))


def sub(a: Expr, b: Expr) -> Expr:
    """`a - b`, without the terms that cancel: `(i + size) - i` is `size`."""
    if b == ZERO:
        return a
    terms = _terms(a)
    rest = []
    for term in _terms(b):
        if term in terms:
            terms.remove(term)
        else:
            rest.append(term)
    a, b = (functools.reduce(add, side, ZERO) for side in (terms, rest))
    if b == ZERO:
        return a
    whole = Apply("-", (a, b))
    # `(i + 1) * TILE - i * TILE` is `TILE`.
    left = _polynomial(whole, keep_names=True)
    if len(left) > 1:
        return whole
    factors, coefficient = next(iter(left.items()), (frozenset(), 0))
    if len(factors) > 1 or any(power > 1 for _, power in factors):
        return whole
    return product([*(factor for factor, _ in factors), Const(coefficient)])


def mul(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(a.value * b.value)
    if ZERO in (a, b):
        return ZERO
    if ONE in (a, b):
        return b if a == ONE else a
    if isinstance(b, Apply) and b.op == "*":
        return mul(mul(a, b.args[0]), b.args[1])
    return Apply("*", (a, b))


def div(a: Expr, b: Expr) -> Expr:
    """`a // b`."""
    if b == ONE:
        return a
    x, y = constant(a), constant(b)
    if x is not None and y:
        return Const(x // y)
    if isinstance(a, Apply) and a.op == "*" and y:
        factor = constant(a.args[1])
        if factor is not None and factor % y == 0:
            return mul(a.args[0], Const(factor // y))
    return Apply("//", (a, b))


def product(factors: Iterable[Expr]) -> Expr:
    return functools.reduce(mul, factors, ONE)


def difference(a: Expr, b: Expr) -> int | None:
    """`a - b`, if that is the same number for all values of the names in them."""
    if a == b:
        return 0
    left = _polynomial(Apply("-", (a, b)))
    return left.get(frozenset(), 0) if set(left) <= {frozenset()} else None


def same(a: Expr, b: Expr) -> bool:
    return difference(a, b) == 0


def residue(expr: Expr, modulus: int) -> int | None:
    """`expr % modulus`, if that is the same for all values of the names in it."""
    terms = _polynomial(expr)
    rest = terms.pop(frozenset(), 0)
    return None if any(c % modulus for c in terms.values()) else rest % modulus


def _terms(expr: Expr) -> list[Expr]:
    if isinstance(expr, Apply) and expr.op == "+":
        return _terms(expr.args[0]) + _terms(expr.args[1])
    return [expr]


def _polynomial(expr: Expr, keep_names: bool = False) -> _Polynomial:
    result: Counter[frozenset[tuple[Expr, int]]] = Counter()
    match expr:
        case Named(_, value) if not keep_names:
            return _polynomial(value)
        case Apply("+" | "-" as op, (a, b)):
            result.update(_polynomial(a, keep_names))
            combine = result.update if op == "+" else result.subtract
            combine(_polynomial(b, keep_names))
        case Apply("*", (a, b)):
            right = _polynomial(b, keep_names)
            for p, x in _polynomial(a, keep_names).items():
                for q, y in right.items():
                    powers = Counter(dict(p)) + Counter(dict(q))
                    result[frozenset(powers.items())] += x * y
        case _:
            number = None if isinstance(expr, Named) else constant(expr)
            if number is None:
                return {frozenset([(expr, 1)]): 1}
            result[frozenset()] = number
    return {factors: c for factors, c in result.items() if c}
