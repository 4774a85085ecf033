"""The types of scalar expressions."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import INT_MAX, INT_MIN
from ascgen.sizes.nodes import BUILTIN_SIZES, Scalar
from ascgen.sizes.operators import OPERATORS, OPPOSITE

INT, FLOAT, BOOL = Scalar.INT, Scalar.FLOAT, Scalar.BOOL


_OF_LITERAL = {bool: BOOL, int: INT, float: FLOAT}


def type_of(expr: n.Expr) -> Scalar:
    # The most common kinds are tested without a pattern, which takes far longer.
    if type(expr) is n.Const:
        return _OF_LITERAL[type(expr.value)]
    if type(expr) is n.Var:
        return expr.type
    if type(expr) is n.Apply:
        return OPERATORS[expr.op].gives or type_of(expr.args[-1])
    match expr:
        case n.Named(_, value):
            return type_of(value)
        case n.Given() | n.OnCore():
            return BOOL
        case n.Load(view):
            while not isinstance(view, (n.Ref, n.Reinterpret)):
                view = view.base
            return (view.type if isinstance(view, n.Ref) else view).dtype.loaded
    return INT


def apply(op: str, *args: n.Expr) -> n.Apply:
    """`op` on `args`, which must have the right types already."""
    spec = OPERATORS[op]
    if len(args) != spec.arity:
        raise Invalid(f"{op} takes {spec.arity} operands, not {len(args)}")
    types = [type_of(arg) for arg in args]
    if op == "if" and types.pop(0) is not BOOL:
        raise Invalid("a condition must be a bool")
    if len(set(types)) > 1 or types[0] not in spec.takes:
        given = " and ".join(kind.value for kind in types)
        raise Invalid(f"`{op}` does not take {given}")
    return n.Apply(op, args)


def literal(value: int | float | bool) -> n.Const:
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        shown = value if value.bit_length() < 200 else "this number"
        raise Invalid(f"{shown} does not fit a 64-bit integer", code="int-overflow")
    return n.Const(value)


def is_size(expr: n.Expr) -> bool:
    """Whether the host knows `expr` before the launch."""
    match expr:
        case n.Const() | n.Named() | n.Dim():
            return True
        case n.Apply(_, args):
            return all(is_size(arg) and type_of(arg) is not FLOAT for arg in args)
    return expr in BUILTIN_SIZES


def negation(condition: n.Expr) -> n.Expr:
    match condition:
        case n.Const(value):
            return n.Const(not value)
        case n.Apply("not", (inner,)):
            return inner
        # With a NaN, a comparison and its opposite are both false.
        case n.Apply(op, args) if op in OPPOSITE and type_of(args[0]) is not FLOAT:
            return n.Apply(OPPOSITE[op], args)
    return n.Apply("not", (condition,))
