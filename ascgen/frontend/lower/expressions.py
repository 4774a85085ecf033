"""Lowers an expression, by handing each kind of node and of call to its module."""

from __future__ import annotations

import ast

from ascgen.base.names import unused_name
from ascgen.frontend.api.kernels import Helper, Kernel
from ascgen.frontend.lower import arithmetic, conditions, variables
from ascgen.frontend.lower.attributes import attribute, method_call
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.helpers import helper_call
from ascgen.frontend.lower.intrinsics import Intrinsic, Placement
from ascgen.frontend.lower.operands import arguments, from_python, operands
from ascgen.frontend.lower.subscripts import subscript
from ascgen.frontend.lower.unsupported import operator_on_views, unsupported
from ascgen.frontend.lower.values import Static, Value, as_number, as_scalar
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import ARITHMETIC, operate
from ascgen.ir.scalars import negation
from ascgen.ir.types import DType


def lower_expression(ctx: Context, node: ast.expr) -> Value:
    match node:
        case ast.Constant(value):
            return from_python(ctx, value)
        case ast.Name(name):
            return variables.read(ctx, name)
        case ast.Attribute(base, name):
            return attribute(ctx, ctx.value(base), name)
        case ast.Subscript():
            return subscript(ctx, node)
        case ast.Tuple(items):
            return tuple(operands(ctx, items))
        case ast.BinOp(a, op, b):
            return arithmetic.binary(ctx, op, *operands(ctx, [a, b]))
        case ast.UnaryOp(ast.Not(), operand):
            return negation(conditions.condition(ctx, operand))
        case ast.UnaryOp(op, operand):
            with ctx.at(operand):
                given = ctx.value(operand)
                if isinstance(given, n.View) and type(op) in ARITHMETIC:
                    raise operator_on_views(ARITHMETIC[type(op)])
                scalar = as_scalar(given)
            if isinstance(op, ast.UAdd):
                return as_number(scalar)
            return operate(ARITHMETIC[type(op)], scalar)
        case ast.BoolOp():
            return conditions.and_or(ctx, node, ctx.value)
        case ast.Compare():
            return conditions.comparison(ctx, node)
        case ast.IfExp():
            return conditions.if_else(ctx, node)
        case ast.Call():
            return _call(ctx, node)
    raise unsupported(node)


def _declare(ctx: Context, function: Intrinsic, node: ast.Call) -> Value:
    name, whole = ctx.declarations[node]
    if not whole:
        name = unused_name(f"{name}_{function.__name__}", ctx.source.stores)
    made: Value = function.lower(ctx, node, name)
    return made


def _call(ctx: Context, node: ast.Call) -> Value:
    if any(keyword.arg is None for keyword in node.keywords):
        raise Invalid("a kernel cannot use **", "name each argument", "syntax")
    if not isinstance(node.func, ast.Attribute):
        callee = ctx.value(node.func)
    elif isinstance(base := ctx.value(node.func.value), Static):
        with ctx.at(node.func):
            callee = attribute(ctx, base, node.func.attr)
    else:
        return method_call(ctx, base, node.func.attr, node)
    function = callee.value if isinstance(callee, Static) else None
    if isinstance(function, Intrinsic):
        if function.placement is Placement.DECLARATION and node in ctx.declarations:
            return _declare(ctx, function, node)
        if function.placement is not Placement.ANYWHERE:
            arguments(ctx, function.__signature__, node)  # their errors come first
            raise Invalid(*function.misuse, "syntax")
        result: Value = function.lower(ctx, node)
        return result
    if isinstance(function, Helper):
        return helper_call(ctx, function.source, node)
    if isinstance(function, Kernel):
        hint = "move the common code to an @asc.func"
        raise Invalid(f"{ast.unparse(node.func)} is a kernel", hint)
    if not callable(function):
        is_dtype = isinstance(function, DType)
        hint = "convert with int(...) or float(...)" if is_dtype else ""
        raise Invalid(f"{ast.unparse(node.func)} cannot be called", hint)
    return arithmetic.function_call(ctx, function, node)
