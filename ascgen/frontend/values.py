"""What a Python expression in a kernel can stand for, and Python's rules for numbers."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir import scalars
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.scalars import BOOL, FLOAT, INT, OPERATORS, ZERO, type_of
from ascgen.ir.types import Scalar


@dataclass(frozen=True)
class Static:
    """A Python object that exists only while the kernel is compiled."""

    value: Any


Value = n.Expr | n.View | n.EventRef | Static | tuple["Value", ...]
NONE = Static(None)

_ADVICE: dict[type[ast.AST] | tuple[type[ast.AST], ...], tuple[str, str]] = {
    ast.Assert: ("assert", 'write asc.require(condition, "message")'),
    ast.Raise: ("raise", 'write asc.require(condition, "message")'),
    ast.Try: ("try", "test the condition with if, or with asc.require"),
    ast.With: ("with", "only asc.profile can stand in one"),
    ast.Delete: (
        "del",
        "leave it out; a helper's buffers are released when it returns",
    ),
    ast.Match: ("match", "write if and elif"),
    ast.NamedExpr: (":=", "assign on a line of its own"),
    ast.JoinedStr: ("an f-string", "only the message of asc.require can be one"),
    ast.Starred: ("*", "name each value"),
    ast.MatMult: ("@", "multiply with asc.mul and add up with asc.reduce_sum"),
    (ast.Global, ast.Nonlocal): ("a variable outside", "keep state in an asc.window"),
    (ast.Import, ast.ImportFrom): ("import", "import at the top of the file"),
    (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef): (
        "a nested definition",
        "write a helper outside the kernel, and mark it @asc.func",
    ),
    (ast.List, ast.Dict, ast.Set): (
        "a list, dict or set",
        "keep run-time values in an asc.buffer, and constants in a tuple",
    ),
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): (
        "a comprehension",
        "write a for loop over range(...)",
    ),
    (ast.Yield, ast.YieldFrom, ast.Await): ("yield or await", "return the value"),
}


def unsupported(node: ast.AST) -> Invalid:
    matches = (advice for kinds, advice in _ADVICE.items() if isinstance(node, kinds))
    what, instead = next(matches, ("this", "use assignments, if, for, while and calls"))
    return Invalid(f"a kernel cannot use {what}", instead, "syntax")


def describe(value: Value) -> str:
    if isinstance(value, Static):
        plain = value.value is None or isinstance(value.value, str)
        return repr(value.value) if plain else f"a Python {type(value.value).__name__}"
    if isinstance(value, tuple):
        return "a tuple"
    if isinstance(value, n.EventRef):
        return "an event"
    return "a view" if isinstance(value, n.View) else f"a scalar {type_of(value).value}"


def known(value: Value) -> Static | None:
    """`value` as a Python object, if it is the same in every launch."""
    if isinstance(value, Static):
        return value
    if isinstance(value, tuple):
        items = [item for item in map(known, value) if item]
        return (
            Static(tuple(i.value for i in items)) if len(items) == len(value) else None
        )
    if not isinstance(value, n.Expr):
        return None
    try:
        return Static(scalars.evaluate(value, {}))
    except (KeyError, ArithmeticError, ValueError):
        return None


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
        if op in ("//", "%") and all(map(known, args)):
            return _folded(n.Apply(op, args))
        raise Invalid(f"`{op}` takes integers, not floats", "convert with int(...)")
    kind = kind if kind in takes else takes[0]
    return _folded(scalars.apply(op, *(convert(arg, kind) for arg in args)))


def select(condition: n.Expr, a: n.Expr, b: n.Expr) -> n.Expr:
    kind = common_type(a, b)
    return scalars.apply("if", condition, convert(a, kind), convert(b, kind))


def _folded(expr: n.Apply) -> n.Expr:
    args = [arg.value for arg in map(known, expr.args) if arg]
    if len(args) < len(expr.args):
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
    return expr if named and plain else n.Const(value)
