"""Reads and binds names.

Python scopes a name to the function, and the IR scopes it to a block, as C++ does. A scalar
that every path through a statement assigns is declared before that statement. Any other
name that a block binds is unusable after it.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ascgen.frontend.api.source import stored_names
from ascgen.frontend.lower.context import Context, Names, OpenLoop, Unusable, Variable
from ascgen.frontend.lower.operands import from_python, snapshot
from ascgen.frontend.lower.values import OptionalView, RecordView, Value, ir_parts
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.promotion import common_type, convert
from ascgen.ir.scalars import FLOAT, is_size, type_of
from ascgen.ir.walk import rewrite
from ascgen.sizes.nodes import ZERO


def read(ctx: Context, name: str) -> Value:
    if (found := ctx.names.get(name)) is not None:
        if isinstance(found, Unusable):
            raise Invalid(found.why, found.help)
        if isinstance(found, OptionalView) and found.given in ctx.facts:
            return found.value
        return found.var if isinstance(found, Variable) else found
    if name in ctx.source.stores:
        hint = "assign it before this line, on every path"
        if ctx.kind:
            hint += f" of the {ctx.kind.name} cores: each kind has its own variables"
        raise Invalid(f"{name} may not have a value yet", hint)
    if name not in ctx.outside:
        hint = suggestion(name, [*ctx.names, *ctx.outside])
        raise Invalid(f"{name} is not defined", hint)
    return from_python(ctx, ctx.outside[name], name)


def ir_parameters(
    params: Mapping[str, Value],
) -> tuple[n.Var | n.Ref | n.EventRef, ...]:
    """What is passed at run time, of the values of a function's parameters."""
    parts = ir_parts(tuple(params.values()))
    return tuple(each for each in parts if isinstance(each, n.Var | n.Ref | n.EventRef))


def bind_parameters(ctx: Context, params: Mapping[str, Value]) -> None:
    for param in ir_parameters(params):
        kind = param.type if isinstance(param, n.Var) else "parameter"
        ctx.new_name(param.name, kind)
    for name, value in params.items():
        ctx.names[name] = Variable(value, 0) if isinstance(value, n.Var) else value


def assign(ctx: Context, name: str, value: Value) -> None:
    if value == n.Dim(name) and _is_assigned_once(ctx, name):
        ctx.names[name] = value
    elif isinstance(value, n.Expr):
        target = scalar_target(ctx, name, value)
        ctx.emit(n.Assign(target, convert(value, target.var.type), ctx.loc))
    elif isinstance(value, n.View):
        bind(ctx, name, ctx.name_view(name, value))
    elif isinstance(value, RecordView):
        bind(ctx, name, replace(value, view=ctx.name_view(name, value.view)))
    else:
        bind(ctx, name, snapshot(ctx, value, variables=True))


def bind(ctx: Context, name: str, value: Value) -> None:
    """Lets `name` stand for `value`, which is no scalar. It emits nothing."""
    old = ctx.names.get(name)
    if isinstance(old, Variable) and old.depth < ctx.depth:
        raise Invalid(f"{name} is a scalar outside this block", "use another name here")
    ctx.names[name] = value


def scalar_target(ctx: Context, name: str, value: n.Expr) -> n.Target:
    """The variable that takes `value`: the one that `name` has, or else a new one."""
    kind, old = type_of(value), ctx.names.get(name)
    if isinstance(old, Variable) and old.size:
        old = None  # a size never changes, so each unrolled iteration has its own
    if isinstance(old, Variable) and (old.var.type is kind or old.depth < ctx.depth):
        if common_type(old.var, value) is not old.var.type:
            own, zero = old.var.type.value, 0.0 if kind is FLOAT else 0
            raise Invalid(
                f"{name} has type {own} outside this block, and this value has type {kind.value}",
                f"start it as {zero}, or convert with {own}(...)",
            )
        return n.Target(old.var, False)
    size = ctx.inline_sizes(value) if _is_assigned_once(ctx, name) else None
    var = ctx.new_variable(name, kind, size if size and is_size(size) else None)
    return n.Target(var, True)


def _is_assigned_once(ctx: Context, name: str) -> bool:
    return ctx.source.stores[name] == 1 and name not in ctx.reassigned


def enter_unrolled_loop(ctx: Context, node: ast.For) -> None:
    for branch in (each for each in ast.walk(node) if isinstance(each, ast.If)):
        later = (k for k in stored_names(branch) if ctx.source.is_read_after(k, branch))
        ctx.reassigned.update(later)
    ctx.loops.append(OpenLoop(ctx.names.mark(), [], ctx.depth))


def enter_loop(ctx: Context, node: ast.For | ast.While) -> None:
    for name in stored_names(node):
        if not isinstance(ctx.names.get(name), Variable | Unusable | None):
            ctx.names[name] = Unusable(
                f"{name} is named again inside the loop on line {node.lineno}, "
                "and only a scalar can change from one iteration to the next",
                "keep an index in a scalar, and take the view from it",
            )
    ctx.loops.append(OpenLoop(ctx.names.mark(), []))


def note_break(ctx: Context) -> None:
    loop = ctx.loops[-1]
    loop.breaks.append(ctx.names.since(loop.mark))


def join(
    ctx: Context, stmt: n.Stmt, node: ast.stmt, ends: list[Names], inside: list[Names]
) -> None:
    """Emits `stmt`, which control leaves with one of `ends`, having bound `inside`."""
    what = "the if" if isinstance(stmt, n.If) else "the loop"
    hoisted: dict[n.Var, n.Var] = {}
    for name in ctx.names.in_order(name for names in inside + ends for name in names):
        before = ctx.names.get(name)
        kept = all(names.get(name, before) is before for names in ends or inside)
        if kept and before is not None:
            continue
        found = [names.get(name, before) for names in ends]
        variables = [each.var for each in found if isinstance(each, Variable)]
        everywhere = found and len(variables) == len(found)
        if everywhere and ctx.source.is_read_after(name, node):
            hoisted |= _hoist(ctx, name, variables)
        else:
            ctx.names[name] = Unusable(
                f"{name} gets its value inside {what} on line {node.lineno}, "
                "and cannot be used after it",
                f"give a scalar its first value before {what}; "
                "use a view inside, or choose only its index there and take the view afterwards",
            )

    def use_hoisted(node: Any) -> Any:
        if isinstance(node, n.Target) and node.var in hoisted:
            return replace(node, new=False)
        return hoisted.get(node, node) if isinstance(node, n.Var) else node

    ctx.emit(rewrite(stmt, use_hoisted) if hoisted else stmt)


def _hoist(ctx: Context, name: str, variables: list[n.Var]) -> dict[n.Var, n.Var]:
    """Declares one variable in place of the `variables` of several paths, and maps them to it."""
    var = variables[0]
    types = list(dict.fromkeys(each.type.value for each in variables))
    if len(types) > 1:
        ctx.names[name] = Unusable(
            f"{name} has the types {listing(types)} on different paths",
            "give it one type, with int(...) or float(...)",
        )
        return {}
    ctx.emit(n.Assign(n.Target(var, True), convert(ZERO, var.type), ctx.loc))
    ctx.spellings.show(var.name)
    ctx.names[name] = Variable(var, ctx.depth)
    # A path that changed the type and back has spelled it anew.
    return dict.fromkeys(variables, var)
