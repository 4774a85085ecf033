"""Lowers scalar arithmetic: Python's operators, and the few functions that a kernel may call."""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

from ascgen.frontend.api import sizes
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import from_python, operands, run_python
from ascgen.frontend.lower.unsupported import (
    on_views,
    operator_on_views,
    uncallable,
    unsupported,
)
from ascgen.frontend.lower.values import RecordView, Value, as_scalar, known
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import ARITHMETIC, convert, operate
from ascgen.ir.scalars import BOOL, FLOAT, INT
from ascgen.ir.views import view_type
from ascgen.sizes.nodes import ONE

_FOLDS = {min: "min", max: "max", sizes.smallest: "min", sizes.largest: "max"}
_OPERATORS = {abs: "abs", sizes.cdiv: "cdiv", sizes.align_up: "align_up"}
_CONVERSIONS = {int: INT, float: FLOAT, bool: BOOL}
_CALLABLE = (*_FOLDS, *_OPERATORS, *_CONVERSIONS, len)
_COUNTING = math.factorial, math.comb, math.perm  # not even Ctrl-C ends these


def binary(ctx: Context, op: ast.operator, a: Value, b: Value) -> Value:
    has_view = isinstance(a, n.View) or isinstance(b, n.View)
    if isinstance(op, ast.Pow):
        if has_view:
            raise operator_on_views("**")
        x, y = (known(ctx.inline_sizes(as_scalar(each))) for each in (a, b))
        if not (x and y) or abs(y.value) > 1024:
            hint = "multiply, or shift with <<"
            raise Invalid("** needs small constants", hint, "syntax")
        return from_python(ctx, run_python(pow, x.value, y.value))
    if type(op) not in ARITHMETIC:
        raise unsupported(op)
    symbol = ARITHMETIC[type(op)]
    if has_view:
        raise operator_on_views(symbol)
    return operate(symbol, as_scalar(a), as_scalar(b))


def function_call(ctx: Context, function: Any, node: ast.Call) -> Value:
    """A call of a plain Python function."""
    name = ast.unparse(node.func)
    is_math = getattr(function, "__module__", "") == "math"
    if not (is_math or any(function is each for each in _CALLABLE)):
        raise uncallable(function, name)
    args = tuple(operands(ctx, node.args))
    if function is not len and any(isinstance(each, n.View) for each in args):
        own = _FOLDS.get(function, function.__name__)
        if function in _FOLDS and len(args) > 1:
            own += "imum"
        hint = on_views(own) or "index it down to one element"
        raise Invalid(f"{name} works on scalars, not on views", hint)
    if node.keywords:
        raise Invalid(f"{name} takes no keyword arguments in a kernel")
    if function in (min, max) and len(args) == 1 and isinstance(args[0], tuple):
        if len(args[0]) == 1:
            return args[0][0]
        args = args[0] or args
    if function in _FOLDS and len(args) > 1:
        combine = functools.partial(operate, _FOLDS[function])
        return functools.reduce(combine, map(as_scalar, args))
    if function in _OPERATORS:
        return operate(_OPERATORS[function], *map(as_scalar, args))
    if fixed := known(ctx.inline_sizes(args) if is_math else args):
        large = (isinstance(each, int) and each > 1 << 16 for each in fixed.value)
        if function in _COUNTING and any(large):
            raise Invalid(f"{name} needs small constants", code="syntax")
        return from_python(ctx, run_python(function, *fixed.value))
    match args:
        case [value] if function in _CONVERSIONS:
            return convert(as_scalar(value), _CONVERSIONS[function])
        case [value] if function is math.sqrt and isinstance(value, n.Expr):
            return operate("sqrt", value)
        case [tuple(items)] if function is len:
            return n.Const(len(items))
        case [RecordView() as records] if function is len and records.shape:
            return records.shape[0]
        case [view] if function is len and isinstance(view, n.View):
            return (view_type(view).shape or (ONE,))[0]
    hint = "on views, use operations such as asc.sqrt and asc.reduce_max"
    if is_math and all(isinstance(arg, n.Expr) for arg in args):
        hint = "of the math functions only sqrt runs on a scalar; put it in an asc.buffer, for asc.exp and the like"
    raise Invalid(f"{name} cannot take these run-time arguments", hint)
