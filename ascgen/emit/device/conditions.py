"""Leaves out the constant parts of conditions. An expression has no effects, so none is lost."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.scalars import is_size
from ascgen.ir.walk import remembered
from ascgen.sizes.evaluator import fixed_value


def known_truth(condition: n.Expr) -> bool | None:
    condition = simplified(condition)
    # A condition on floats is left to the core, which rounds to f32.
    value = fixed_value(condition)
    return value if value is not None and is_size(condition) else None


def simplified(expr: n.Expr) -> n.Expr:
    """`expr`, or the operand that decides it."""
    return _simplified(expr) if isinstance(expr, n.Apply) else expr


@remembered
def _simplified(expr: n.Apply) -> n.Expr:
    if expr.op == "if" and (holds := known_truth(expr.args[0])) is not None:
        return simplified(expr.args[1 if holds else 2])
    if expr.op == "not" and (holds := known_truth(expr.args[0])) is not None:
        return n.Const(not holds)
    if expr.op in ("and", "or"):
        for operand, other in expr.args, expr.args[::-1]:
            if (holds := known_truth(operand)) is not None:
                decides = holds == (expr.op == "or")
                return n.Const(holds) if decides else simplified(other)
    return expr
