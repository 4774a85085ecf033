"""The value of an expression whose sizes are known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ascgen.sizes.nodes import Apply, Builtin, Const, Dim, Expr, Named
from ascgen.sizes.operators import OPERATORS


def evaluate(expr: Expr, sizes: Mapping[str, int], in_64_bits: bool = False) -> Any:
    """The value of a size or a constraint. Raises KeyError if it needs anything else.

    With `in_64_bits`, it raises OverflowError for a step that a core may fail to compute.
    """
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
    first = evaluate(args[0], sizes, in_64_bits)
    if op == "if":
        return evaluate(args[1 if first else 2], sizes, in_64_bits)
    if op in ("and", "or"):
        return evaluate(args[1], sizes, in_64_bits) if first == (op == "and") else first
    operands = [first]
    if len(args) == 2:
        operands.append(evaluate(args[1], sizes, in_64_bits))
    value = OPERATORS[op].meaning(*operands)
    if in_64_bits and (abs(value) >= 1 << 63 or (op == ">>" and operands[1] > 63)):
        raise OverflowError
    return value


def try_evaluate(expr: Expr, sizes: Mapping[str, int], in_64_bits: bool = False) -> Any:
    """As `evaluate`, but None where a size is missing or an operator has no value."""
    try:
        return evaluate(expr, sizes, in_64_bits)
    except (KeyError, ArithmeticError, ValueError):
        return None


def fixed_value(expr: Expr) -> Any:
    """The value of `expr` if it has only one, or else None."""
    return try_evaluate(expr, {})


def constant(expr: Expr) -> int | None:
    """The value of an integer expression, if it has only one."""
    value = try_evaluate(expr, {})
    return value if type(value) is int else None
