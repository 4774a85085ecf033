"""Evaluates operands and arguments in Python's order, and takes in objects from outside."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from inspect import BoundArguments, Signature
from typing import Any

import numpy as np

from ascgen.base.names import unused_name
from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.sizes import Size
from ascgen.frontend.api.tensors import Window
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.unsupported import unsupported
from ascgen.frontend.lower.values import (
    RecordView,
    Static,
    Value,
    as_scalar,
    as_view,
)
from ascgen.hw.parts import Pipe
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid
from ascgen.ir.promotion import foldable
from ascgen.ir.views import Shape
from ascgen.ir.walk import contains

_PURE = (min, max, abs, len, int, float)


def operands(
    ctx: Context, nodes: Sequence[ast.expr], unloaded: Container[ast.expr] = ()
) -> list[Value]:
    """The values of `nodes`, from left to right. An element in `unloaded` stays a view."""
    values: list[Value] = []
    for node in nodes:
        start = len(ctx.out)
        if isinstance(node, ast.Starred):
            if not isinstance(new := ctx.value(node.value), tuple):
                raise unsupported(node)
        elif isinstance(value := ctx.value(node), n.Load) and node in unloaded:
            new = (value.view,)
        else:
            new = (value,)
        if len(ctx.out) > start:  # a call may change what was loaded before it
            with ctx.emitting_at(start):
                values = [snapshot(ctx, each) for each in values]
        values += new
    return values


def snapshot(ctx: Context, value: Value, variables: bool = False) -> Value:
    """`value`, safe from later changes to the elements in it, and if asked to its `variables`."""
    if isinstance(value, tuple):
        return tuple(snapshot(ctx, each, variables) for each in value)
    if isinstance(value, RecordView):
        return replace(value, view=as_view(snapshot(ctx, value.view, variables)))
    if not (contains(value, n.Load) or variables and contains(value, n.Var)):
        return value
    if isinstance(value, n.View):
        return ctx.name_view(unused_name("part", ctx.source.stores), value)
    if isinstance(value, n.EventRef) and value.slot:
        return replace(value, slot=ctx.hold("slot", value.slot))
    return ctx.hold("old" if variables else "loaded", as_scalar(value))


def may_write_memory(ctx: Context, node: ast.AST) -> bool:
    callees = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return not all(
        isinstance(callee, ast.Name)
        and callee.id not in ctx.source.stores
        and any(ctx.outside.get(callee.id) is each for each in _PURE)
        for callee in callees
    )


def arguments(
    ctx: Context, signature: Signature, node: ast.Call, unloaded: Container[str] = ()
) -> BoundArguments:
    """The values of a call's arguments, and of the defaults that it leaves."""
    keywords = _keywords(node)
    by_name = dict(zip(signature.parameters, node.args, strict=False)) | keywords
    kept = [each for name, each in by_name.items() if name in unloaded]
    values = operands(ctx, [*node.args, *keywords.values()], kept)
    split = len(values) - len(keywords)
    named = dict(zip(keywords, values[split:], strict=True))
    bound = _bind(signature, node, values[:split], named)
    for name, parameter in signature.parameters.items():
        if name not in bound.arguments and parameter.default is not parameter.empty:
            bound.arguments[name] = from_python(ctx, parameter.default)
    return bound


def argument_nodes(signature: Signature, node: ast.Call) -> BoundArguments:
    """A call's arguments as they are written."""
    return _bind(signature, node, node.args, _keywords(node))


def _keywords(node: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg or "": keyword.value for keyword in node.keywords}


def _bind(
    signature: Signature, node: ast.Call, args: Sequence[Any], named: Mapping[str, Any]
) -> BoundArguments:
    try:
        return signature.bind(*args, **named)
    except TypeError as error:
        name, params = ast.unparse(node.func), signature.parameters.values()
        shown = (
            f"{p.name}=..." if p.kind is p.KEYWORD_ONLY else p.name for p in params
        )
        raise Invalid(f"{name}: {error}", f"it is {name}({', '.join(shown)})") from None


def as_shape(ctx: Context, values: tuple[Value, ...]) -> Shape:
    if len(values) == 1 and isinstance(values[0], tuple):
        values = values[0]
    return tuple(ctx.inline_sizes(as_scalar(value)) for value in values)


def from_python(ctx: Context, value: Any, name: str = "") -> Value:
    """A Python object from outside the kernel, where it is called `name`."""
    if isinstance(value, Size):
        return ctx.module.size(value, name)
    if isinstance(value, (bool, np.bool_)):
        return n.Const(bool(value))
    if isinstance(value, numbers.Real) and not isinstance(value, Pipe):
        number = int(value) if isinstance(value, numbers.Integral) else float(value)
        const = foldable(number)
        fits = isinstance(number, float) or abs(number) < 1 << 63
        return ctx.module.constant(name, const) if name and fits else const
    if isinstance(value, Window):
        ref = ctx.module.window(value, name or "WINDOW", ctx.dtypes)
        return ctx.with_record(ref, value.tensor.record)
    if isinstance(value, DTypeVar):
        return Static(ctx.dtype(value))
    if type(value) is tuple:
        return tuple(from_python(ctx, each) for each in value)
    return Static(value)


def run_python(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` at compile time. Its exception becomes an error of the kernel."""
    try:
        return function(*args)
    except HazardError as error:
        first = error.diagnostics[0]
        raise Invalid(first.message, first.help) from None
    except Exception as error:
        raise Invalid(f"{type(error).__name__}: {error}") from None
