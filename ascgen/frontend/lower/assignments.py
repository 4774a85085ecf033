"""Lowers assignments: to names, to elements, and those that declare a buffer or an event."""

from __future__ import annotations

import ast

from ascgen.frontend.lower import values, variables
from ascgen.frontend.lower.arithmetic import binary
from ascgen.frontend.lower.attributes import attribute
from ascgen.frontend.lower.context import Context, Declared, Variable
from ascgen.frontend.lower.operands import may_write_memory, snapshot
from ascgen.frontend.lower.unsupported import unsupported
from ascgen.frontend.lower.values import RecordView, Value
from ascgen.ir import nodes as n
from ascgen.ir import validation
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.walk import contains, find, rewrite


def assignment(ctx: Context, targets: list[ast.expr], node: ast.expr) -> None:
    start = len(ctx.out)
    ctx.declarations = _declarations(targets[0], node)
    value = ctx.value(node)
    pairs = [pair for target in targets for pair in unpack(target, value)]
    if len(ctx.out) > start and _take_results(ctx, pairs):
        return
    # Every value is computed before any target changes.
    changed: set[n.Var] = set()
    stored = any(may_write_memory(ctx, target) for target in targets)
    for index, (target, each) in enumerate(pairs):
        parts = values.ir_parts(each)
        if changed & set(find(parts, n.Var)) or (stored and contains(parts, n.Load)):
            pairs[index] = target, snapshot(ctx, each, variables=True)
        if not isinstance(target, ast.Name):
            stored = True
        elif isinstance(old := ctx.names.get(target.id), Variable):
            changed.add(old.var)
    for target, each in pairs:
        with ctx.at(target):
            if isinstance(target, ast.Name) and _is_new(ctx, start, each):
                variables.bind(ctx, target.id, each)
            else:
                assign_to(ctx, target, each)


def _is_new(ctx: Context, start: int, value: Value) -> bool:
    """Whether `value` is a whole tensor that this assignment has declared."""
    view = value.view if isinstance(value, RecordView) else value
    declared = (s for s in ctx.out[start:] if isinstance(s, (n.Buffer, n.Workspace)))
    return any(each.ref is view for each in declared)


def augmented_assignment(ctx: Context, node: ast.AugAssign) -> None:
    old = place = ctx.value(node.target)
    start = len(ctx.out)
    value = ctx.value(node.value)
    if isinstance(place, n.Load) and len(ctx.out) > start:  # a call may change it
        with ctx.emitting_at(start):
            place = n.Load(values.as_view(snapshot(ctx, place.view)))
            old = snapshot(ctx, place)
    result = binary(ctx, node.op, old, value)
    if isinstance(node.target, ast.Subscript) or isinstance(place, n.Load):
        _store(ctx, place, result)
    else:
        assign_to(ctx, node.target, result)


def _declarations(target: ast.expr, node: ast.expr) -> dict[ast.Call, Declared]:
    """The calls in `node` that may declare something, as in `s = asc.buffer(...)[:n]`."""
    found = {}
    match target, node:
        case ast.Name(name), _:
            whole = node
            while isinstance(node, (ast.Call, ast.Subscript, ast.Attribute)):
                if isinstance(node, ast.Call):
                    found[node] = Declared(name, node is whole)
                node = node.func if isinstance(node, ast.Call) else node.value
        case ast.Tuple(names) | ast.List(names), ast.Tuple(parts):
            for pair in zip(names, parts, strict=False):
                found |= _declarations(*pair)
    return found


def unpack(target: ast.expr, value: Value) -> list[tuple[ast.expr, Value]]:
    if not isinstance(target, (ast.Tuple, ast.List)):
        return [(target, value)]
    names = counted(len(target.elts), "name")
    if not isinstance(value, tuple):
        raise Invalid(f"cannot unpack {values.describe(value)} into {names}")
    if len(value) != len(target.elts):
        raise Invalid(f"cannot unpack {counted(len(value), 'value')} into {names}")
    parts = zip(target.elts, value, strict=True)
    return [pair for part in parts for pair in unpack(*part)]


def _take_results(ctx: Context, pairs: list[tuple[ast.expr, Value]]) -> bool:
    """Lets the call just emitted assign its results to the user's names directly."""
    last = ctx.out[-1]
    results = list(find(last, n.Target)) if isinstance(last, (n.Op, n.Call)) else []
    if [value for _, value in pairs] != [result.var for result in results]:
        return False
    names = [target.id for target, _ in pairs if isinstance(target, ast.Name)]
    if len(set(names)) < len(pairs):
        return False
    named = dict(zip(results, names, strict=True))
    for result, name in named.items():
        old = ctx.names.get(name)
        if isinstance(old, Variable) and old.var.type is not result.var.type:
            return False
    direct = {r: variables.scalar_target(ctx, name, r.var) for r, name in named.items()}
    ctx.out[-1] = rewrite(last, lambda e: direct[e] if isinstance(e, n.Target) else e)
    return True


def assign_to(ctx: Context, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            variables.assign(ctx, name, value)
        case ast.Subscript():
            _store(ctx, ctx.value(target), value)
        case ast.Attribute(of, name) if isinstance(base := ctx.value(of), RecordView):
            _store(ctx, attribute(ctx, base, name), value)
        case ast.Starred():
            raise unsupported(target)
        case _:
            hint = "keep the value in a local name"
            raise Invalid("only names and elements can be assigned", hint, "syntax")


def _store(ctx: Context, place: Value, value: Value) -> None:
    if isinstance(place, n.View | RecordView):
        is_view = isinstance(value, n.View | RecordView)
        how = "asc.copy(dst, src)" if is_view else "asc.fill(dst, value)"
        raise Invalid("an assignment stores one element", f"write {how}")
    if not isinstance(place, n.Load):
        hint = "keep values that change in an asc.buffer"
        raise Invalid("only the elements of a view can be assigned", hint)
    expr = values.as_element(value, place.view)
    validation.check_store(place.view, expr)
    ctx.emit(n.Store(place.view, expr, ctx.loc))
