"""Python's rules for numbers: its operators by syntax, their promotions, and folding."""

from __future__ import annotations

import ast

from ascgen.ir import nodes as n
from ascgen.ir import scalars
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.sizes.evaluator import fixed_value
from ascgen.sizes.nodes import ZERO, Scalar
from ascgen.sizes.operators import OPERATORS

ARITHMETIC: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.USub: "neg",
    ast.Invert: "~",
}
COMPARISONS: dict[type[ast.AST], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


def convert(expr: n.Expr, kind: Scalar) -> n.Expr:
    """`expr` as Python's `int`, `float` or `bool` would give it."""
    own = type_of(expr)
    if own is kind:
        return expr
    if kind is BOOL:
        return operate("!=", expr, ZERO)
    if own is BOOL and kind is FLOAT:
        expr = convert(expr, INT)
    return _folded(n.Apply(kind.value, (expr,)))


def common_type(*exprs: n.Expr) -> Scalar:
    types = set(map(type_of, exprs))
    return FLOAT if FLOAT in types else INT if INT in types else BOOL


def operate(op: str, *args: n.Expr) -> n.Expr:
    """`op` on `args`, promoted as in Python and folded if they are all constants."""
    kind, takes = common_type(*args), OPERATORS[op].takes
    if kind is BOOL and op in ("&", "|", "^"):
        return convert(operate(op, *(convert(arg, INT) for arg in args)), BOOL)
    if kind is FLOAT and kind not in takes:
        if op in ("//", "%") and None not in map(fixed_value, args):
            return _folded(n.Apply(op, args))
        raise Invalid(f"`{op}` takes integers, not floats", "convert with int(...)")
    kind = kind if kind in takes else takes[0]
    return _folded(scalars.apply(op, *(convert(arg, kind) for arg in args)))


def select(condition: n.Expr, a: n.Expr, b: n.Expr) -> n.Expr:
    kind = common_type(a, b)
    return scalars.apply("if", condition, convert(a, kind), convert(b, kind))


def foldable(value: int | float | bool) -> n.Const:
    """A constant, which may pass 64 bits on the way to one that fits, but not by far."""
    far = isinstance(value, int) and value.bit_length() > 1024
    return scalars.literal(value) if far else n.Const(value)


def _folded(expr: n.Apply) -> n.Expr:
    args = list(map(fixed_value, expr.args))
    if None in args:
        return expr
    try:
        value = OPERATORS[expr.op].meaning(*args)
    except ZeroDivisionError:
        raise Invalid("this divides by zero", code="int-overflow") from None
    except (OverflowError, ValueError):
        raise Invalid("this has no 64-bit value", code="int-overflow") from None
    # Integer arithmetic on named constants keeps the names.
    named = not all(isinstance(arg, n.Const) for arg in expr.args)
    plain = all(type(each) is int and abs(each) < 1 << 63 for each in (value, *args))
    return expr if named and plain else foldable(value)
