"""Lowers a call of an @asc.func, and the helper itself, once for each kind of arguments."""

from __future__ import annotations

import ast
import os
from dataclasses import replace
from typing import Any

from ascgen.base.names import unused_name
from ascgen.frontend.api.sizes import file_constraints
from ascgen.frontend.api.source import Source
from ascgen.frontend.api.tensors import Const
from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import arguments
from ascgen.frontend.lower.record_rows import settled
from ascgen.frontend.lower.statements import function_body
from ascgen.frontend.lower.values import NONE, OptionalView, RecordView, Static, Value
from ascgen.frontend.lower.variables import ir_parameters
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, counted
from ascgen.ir.promotion import common_type, convert
from ascgen.ir.scalars import BOOL, is_size
from ascgen.ir.types import DType
from ascgen.ir.walk import expand, falls_through, statements
from ascgen.sizes.evaluator import fixed_value

_MAX_CALL_DEPTH = 32


def helper_call(ctx: Context, helper: Source, node: ast.Call) -> Value:
    if helper.node.args.vararg or helper.node.args.kwarg:
        wrong = Invalid("a helper cannot take * or **", "name each parameter", "syntax")
        raise wrong.at(helper.place(helper.node))
    given = arguments(ctx, helper.signature, node).arguments
    params: dict[str, Value] = {}
    args: list[n.Arg] = []
    for arg in helper.parameters:
        name, value = arg.arg, given[arg.arg]
        if isinstance(value, (Static, tuple)) or helper.annotation(arg) is Const:
            params[name] = _compile_time_argument(ctx, name, value)
        else:
            params[name] = _run_time_parameter(ctx, helper, name, value)
            args += values.ir_parts(value)
    lowered, records = _specialise(ctx, helper, params)
    passed = zip(lowered.params, args, strict=True)
    ctx.records.call(records, {p.name: a for p, a in passed if isinstance(a, n.View)})
    results = [ctx.temporary(f"{helper.name}_value", kind) for kind in lowered.results]
    targets = tuple(n.Target(var, True) for var in results)
    ctx.emit(n.Call(lowered.name, tuple(args), targets, ctx.loc))
    return results[0] if len(results) == 1 else tuple(results) or NONE


def _run_time_parameter(ctx: Context, helper: Source, name: str, value: Any) -> Any:
    if isinstance(value, OptionalView):
        given = n.Var(unused_name(f"has_{name}", helper.stores), BOOL)
        return OptionalView(_run_time_parameter(ctx, helper, name, value.value), given)
    if isinstance(value, RecordView):
        return replace(value, view=_run_time_parameter(ctx, helper, name, value.view))
    return ctx.module.helpers.parameter(helper, name, value)


def _compile_time_argument(ctx: Context, name: str, value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(_compile_time_argument(ctx, name, item) for item in value)
    if isinstance(value, Static):
        return value
    if isinstance(value, n.Expr) and is_size(size := ctx.inline_sizes(value)):
        return size
    raise Invalid(
        f"{name} must be a constant or a size, but is known only at run time",
        "pass each run-time value as an argument of its own, without asc.Const",
    )


def _specialise(
    ctx: Context, helper: Source, params: dict[str, Value]
) -> tuple[n.Helper, list[n.Record]]:
    if helper in ctx.call_stack or len(ctx.call_stack) >= _MAX_CALL_DEPTH:
        raise Invalid(
            f"{helper.name} calls itself, or helpers nest over {_MAX_CALL_DEPTH} deep",
            "the device has no recursion: write a loop",
            "syntax",
        )
    lowered = ctx.module.helpers.lowered
    for_all = helper, tuple(params.values()), ctx.kind, ctx.in_role_block
    for_these, lookups = (for_all, *ctx.dtypes.items()), ctx.dtypes.lookups
    if known := lowered.get(for_all):
        return known
    if known := lowered.get(for_these):
        ctx.dtypes.lookups += 1  # so the caller depends on them too
        return known
    ctx.module.consider(file_constraints(helper.function))
    stack = (*ctx.call_stack, helper)
    inner = Context(
        ctx.module, helper, ctx.dtypes, ctx.lower_expression, stack, ctx.kind
    )
    inner.in_role_block = ctx.in_role_block
    try:
        made = _lower_helper(inner, params)
    except HazardError as error:
        note = f"{helper.name} is called from line {ctx.loc.line}"
        if helper.file != ctx.source.file:
            note += f" of {os.path.basename(ctx.source.file)}"
        found = (replace(d, notes=(*d.notes, note)) for d in error.diagnostics)
        raise HazardError(found) from None
    own = {s.ref.name for s in statements(made.body) if isinstance(s, n.Buffer)}
    records = inner.records.found
    made = replace(made, records=settled(r for r in records if r.name in own))
    added = ctx.module.helpers.add(made, ctx.kind or ctx.module.arch.core)
    key = for_all if ctx.dtypes.lookups == lookups else for_these
    lowered[key] = added, [r for r in records if r.name not in own]
    return lowered[key]


def _lower_helper(ctx: Context, params: dict[str, Value]) -> n.Helper:
    source, body = ctx.source, function_body(ctx, params)
    returns = [stmt for stmt in statements(body) if isinstance(stmt, n.Return)]
    count = max((len(each.values) for each in returns), default=0)
    short = [each.loc for each in returns if len(each.values) != count]
    if short or (count and falls_through(body)):
        raise Invalid(
            f"{source.name} returns {counted(count, 'value')} on one path, but not on all",
            "end every path with a return of as many values",
        ).at(short[0] if short else source.loc)
    results = tuple(common_type(*(r.values[i] for r in returns)) for i in range(count))

    def promote(stmt: n.Stmt) -> list[n.Stmt]:
        if not isinstance(stmt, n.Return):
            return [stmt]
        return [replace(stmt, values=tuple(map(convert, stmt.values, results)))]

    body, signature = expand(body, promote) if count else body, ir_parameters(params)
    given = tuple((k, text) for k, v in params.items() if (text := _constant_text(v)))
    return n.Helper(
        source.name, signature, results, body, source.loc, source.doc, given
    )


def _constant_text(value: Value) -> str:
    """Empty for a run-time value, and for an object that has no name."""
    if isinstance(value, Static):
        if value.value is None or isinstance(value.value, (str, DType)):
            return str(value.value)
        name = getattr(value.value, "__name__", None) or getattr(
            value.value, "name", ""
        )
        return name if isinstance(name, str) else ""
    fixed = fixed_value(value) if isinstance(value, n.Expr) else None
    return "" if fixed is None else str(fixed)
