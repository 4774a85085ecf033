"""The value of an expression whose sizes are known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ascgen.sizes.nodes import Apply, Builtin, Const, Dim, Expr, Named
from ascgen.sizes.operators import OPERATORS


def evaluate(expr: Expr, sizes: Mapping[str, int]) -> Any:
    """The value of a size or a constraint. Raises KeyError if it needs anything else."""
    # Each launch comes here thousands of times, and a match statement is three times as slow.
    while type(expr) is Named:
        expr = expr.value
    if type(expr) is Const:
        return expr.value
    if type(expr) is Dim or type(expr) is Builtin:
        return sizes[expr.name]
    if type(expr) is not Apply:
        raise KeyError(expr)
    op, args = expr.op, expr.args
    first = evaluate(args[0], sizes)
    if op == "if":
        return evaluate(args[1 if first else 2], sizes)
    if op in ("and", "or"):
        return evaluate(args[1], sizes) if first == (op == "and") else first
    if len(args) == 1:
        return OPERATORS[op].meaning(first)
    return OPERATORS[op].meaning(first, evaluate(args[1], sizes))


def fixed_value(expr: Expr) -> Any:
    """The value of `expr` if it has only one, or else None."""
    try:
        return evaluate(expr, {})
    except (KeyError, ArithmeticError, ValueError):
        return None


def constant(expr: Expr) -> int | None:
    """The value of an integer expression, if it has only one."""
    value = fixed_value(expr)
    return value if type(value) is int else None
