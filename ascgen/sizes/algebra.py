"""Integer arithmetic on expressions, tidy enough that offsets read well in the C++."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import cast

from ascgen.sizes.evaluator import constant, fixed_value
from ascgen.sizes.nodes import ONE, ZERO, Apply, Const, Expr, Named
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term, term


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
    kept, rest = _summands(a), []
    for each in _summands(b):
        if each in kept:
            kept.remove(each)
        else:
            rest.append(each)
    a, b = (functools.reduce(add, side, ZERO) for side in (kept, rest))
    if b == ZERO:
        return a
    whole = Apply("-", (a, b))
    # `(i + 1) * TILE - i * TILE` is `TILE`.
    parts = _polynomial(whole, {}, keep_names=True).parts
    factors, coefficient = next(iter(parts.items()), ((), 0))
    if len(parts) > 1 or len(factors) > 1:
        return whole
    return product([*(cast(Expr, atom.tag) for atom in factors), Const(coefficient)])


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


def apply(op: str, *args: Expr) -> Expr:
    """Any operator, with the constants folded."""
    whole = Apply(op, args)
    if (value := fixed_value(whole)) is not None:
        return Const(value)
    if op in ("//", "cdiv", "align_up", "<<", ">>") and args[0] == ZERO:
        return ZERO
    tidy = {"+": add, "-": sub, "*": mul, "//": div}.get(op)
    return tidy(*args) if tidy else whole


def product(factors: Iterable[Expr]) -> Expr:
    return functools.reduce(mul, factors, ONE)


def difference(a: Expr, b: Expr) -> int | None:
    """`a - b`, if that is the same number for all values of the names in them."""
    if a == b:
        return 0
    return _polynomial(Apply("-", (a, b)), {}).constant


def same(a: Expr, b: Expr) -> bool:
    return difference(a, b) == 0


def residue(expr: Expr, modulus: int) -> int | None:
    """`expr % modulus`, if that is the same for all values of the names in it."""
    whole = _polynomial(expr, {})
    rest = whole.parts.get((), 0)
    return None if (whole - rest).multiple % modulus else rest % modulus


def _summands(expr: Expr) -> list[Expr]:
    if isinstance(expr, Apply) and expr.op == "+":
        return _summands(expr.args[0]) + _summands(expr.args[1])
    return [expr]


def _polynomial(expr: Expr, atoms: dict[Expr, Atom], keep_names: bool = False) -> Term:
    """`atoms` gains one for each part of `expr` that is no sum, difference, product or number."""
    match expr:
        case Named(_, value) if not keep_names:
            return _polynomial(value, atoms)
        case Apply("+" | "-" | "*" as op, args):
            operands = (_polynomial(arg, atoms, keep_names) for arg in args)
            return cast(Term, OPERATORS[op].meaning(*operands))
    if not isinstance(expr, Named) and (number := constant(expr)) is not None:
        return term(number)
    if expr not in atoms:
        atoms[expr] = Atom("expression", tag=expr)
    return atoms[expr].term
