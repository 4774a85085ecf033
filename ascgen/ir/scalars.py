"""Scalar operators: their types, and their values where the operands are known."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import INT_MAX, INT_MIN, Scalar, align_up

INT, FLOAT, BOOL = Scalar.INT, Scalar.FLOAT, Scalar.BOOL

CORE, CORES = n.Builtin("core"), n.Builtin("cores")
RANK, RANKS = n.Builtin("rank"), n.Builtin("ranks")
SERVER, RANKS_PER_SERVER = n.Builtin("server"), n.Builtin("ranks_per_server")
BUILTINS = {b.name: b for b in (CORE, CORES, RANK, RANKS, SERVER, RANKS_PER_SERVER)}
BUILTIN_SIZES = (CORES, RANKS, RANKS_PER_SERVER)

ZERO: n.Expr = n.Const(0)
ONE: n.Expr = n.Const(1)


@dataclass(frozen=True)
class Operator:
    """All operands have one type, out of `takes`. With no `gives`, so has the result."""

    arity: int
    takes: tuple[Scalar, ...]
    meaning: Callable[..., Any]
    gives: Scalar | None = None


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def _shift_left(a: int, b: int) -> int:
    if b > 63:
        raise OverflowError
    return a << b


_NUMBERS = (INT, FLOAT)
OPERATORS = {
    "+": Operator(2, _NUMBERS, operator.add),
    "-": Operator(2, _NUMBERS, operator.sub),
    "*": Operator(2, _NUMBERS, operator.mul),
    "/": Operator(2, (FLOAT,), operator.truediv),
    "//": Operator(2, (INT,), operator.floordiv),
    "%": Operator(2, (INT,), operator.mod),
    "<<": Operator(2, (INT,), _shift_left),
    ">>": Operator(2, (INT,), operator.rshift),
    "&": Operator(2, (INT,), operator.and_),
    "|": Operator(2, (INT,), operator.or_),
    "^": Operator(2, (INT,), operator.xor),
    "<": Operator(2, _NUMBERS, operator.lt, BOOL),
    "<=": Operator(2, _NUMBERS, operator.le, BOOL),
    ">": Operator(2, _NUMBERS, operator.gt, BOOL),
    ">=": Operator(2, _NUMBERS, operator.ge, BOOL),
    "==": Operator(2, (INT, FLOAT, BOOL), operator.eq, BOOL),
    "!=": Operator(2, (INT, FLOAT, BOOL), operator.ne, BOOL),
    "and": Operator(2, (BOOL,), lambda a, b: a and b),
    "or": Operator(2, (BOOL,), lambda a, b: a or b),
    "not": Operator(1, (BOOL,), operator.not_),
    "neg": Operator(1, _NUMBERS, operator.neg),
    "~": Operator(1, (INT,), operator.invert),
    "abs": Operator(1, _NUMBERS, abs),
    "sqrt": Operator(1, (FLOAT,), lambda a: math.sqrt(a) if a >= 0 else math.nan),
    "min": Operator(2, _NUMBERS, min),
    "max": Operator(2, _NUMBERS, max),
    "cdiv": Operator(2, (INT,), cdiv),
    "align_up": Operator(2, (INT,), align_up),
    "int": Operator(1, (FLOAT, BOOL), int, INT),
    "float": Operator(1, (INT,), float, FLOAT),
    # The first operand is the condition.
    "if": Operator(3, (INT, FLOAT, BOOL), lambda c, a, b: a if c else b),
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def type_of(expr: n.Expr) -> Scalar:
    match expr:
        case n.Const(value):
            return {bool: BOOL, int: INT, float: FLOAT}[type(value)]
        case n.Named(_, value):
            return type_of(value)
        case n.Var(_, kind):
            return kind
        case n.Given():
            return BOOL
        case n.Apply(op, args):
            return OPERATORS[op].gives or type_of(args[-1])
        case n.Load(view):
            while not isinstance(view, (n.Ref, n.Reinterpret)):
                view = view.base
            return (view.type if isinstance(view, n.Ref) else view).dtype.scalar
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


def evaluate(expr: n.Expr, sizes: Mapping[str, int]) -> Any:
    """The value of a size or a constraint. Raises KeyError if it needs anything else."""
    # Each launch comes here thousands of times, and a match statement is three times as slow.
    while type(expr) is n.Named:
        expr = expr.value
    if type(expr) is n.Const:
        return expr.value
    if type(expr) is n.Dim or type(expr) is n.Builtin:
        return sizes[expr.name]
    if type(expr) is not n.Apply:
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


def fixed_value(expr: n.Expr) -> Any:
    """The value of `expr` if it has only one, or else None."""
    try:
        return evaluate(expr, {})
    except (KeyError, ArithmeticError, ValueError):
        return None


def constant(expr: n.Expr) -> int | None:
    """The value of an integer expression, if it has only one."""
    value = fixed_value(expr)
    return value if type(value) is int else None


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
