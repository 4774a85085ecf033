"""The items of a for loop over a tuple or a list, whose body is written out once for each item."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from typing import Any

from ascgen.frontend.api.source import stored_names
from ascgen.frontend.lower import values, variables
from ascgen.frontend.lower.assignments import assign_to, unpack
from ascgen.frontend.lower.context import Context, Variable
from ascgen.frontend.lower.operands import (
    argument_nodes,
    from_python,
    operands,
    snapshot,
)
from ascgen.frontend.lower.values import RecordView, Static, Value
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.limits import MAX_UNROLLED, too_many_items
from ascgen.ir.scalars import is_size
from ascgen.ir.walk import contains, find

_SIGNATURES: dict[Any, inspect.Signature] = {
    enumerate: inspect.signature(lambda iterable, start=None: None),
    zip: inspect.signature(lambda *iterables, strict=None: None),
    reversed: inspect.signature(lambda sequence, /: None),
}


def loop_items(ctx: Context, node: ast.For) -> list[Value]:
    """As in Python, each has the value that it had before the loop."""
    [items] = _sequences(ctx, [node.iter])
    ctx.unrolled += len(items)
    if ctx.unrolled > MAX_UNROLLED:
        raise too_many_items()
    named = map(ctx.names.get, stored_names(node))
    changed = {each.var for each in named if isinstance(each, Variable)}

    def kept(item: Value) -> Value:
        if isinstance(item, tuple):
            return tuple(map(kept, item))
        parts = values.ir_parts(item)
        may_change = contains(parts, n.Load) or changed & set(find(parts, n.Var))
        return snapshot(ctx, item, variables=True) if may_change else item

    return list(map(kept, items))


def bind_item(ctx: Context, node: ast.For, item: Value) -> None:
    """A constant stays a constant, and a tensor keeps its own name."""
    assigned = stored_names(*node.body)
    for target, value in unpack(node.target, _unpackable(ctx, node.target, item)):
        with ctx.at(target):
            if not isinstance(target, ast.Name):
                assign_to(ctx, target, value)
            elif _needs_no_statement(ctx, target.id, value, target.id in assigned):
                variables.bind(ctx, target.id, ctx.inline_sizes(value))
            else:
                variables.assign(ctx, target.id, value)


def _needs_no_statement(
    ctx: Context, name: str, value: Value, is_assigned: bool
) -> bool:
    if not isinstance(value, n.Expr):
        return isinstance(value.view if isinstance(value, RecordView) else value, n.Ref)
    old = ctx.names.get(name)
    is_outer = isinstance(old, Variable) and old.depth < ctx.depth
    return is_size(ctx.inline_sizes(value)) and not (is_assigned or is_outer)


def _unpackable(ctx: Context, target: ast.expr, value: Value) -> Value:
    """`value`, with a tuple in place of each list from outside that `target` unpacks."""
    if not isinstance(target, (ast.Tuple, ast.List)):
        return value
    if isinstance(value, Static) and isinstance(value.value, (list, tuple)):
        value = _items(ctx, value)
    if not isinstance(value, tuple) or len(value) != len(target.elts):
        return value
    return tuple(
        _unpackable(ctx, *pair) for pair in zip(target.elts, value, strict=True)
    )


def _sequences(ctx: Context, nodes: Sequence[ast.expr]) -> list[tuple[Value, ...]]:
    found: list[tuple[Value, ...]] = []
    for node in nodes:
        start = len(ctx.out)
        with ctx.at(node):
            items = _sequence(ctx, node)
        if len(ctx.out) > start:  # a call may change what was loaded before it
            with ctx.emitting_at(start):
                found = [tuple(snapshot(ctx, v) for v in each) for each in found]
        found.append(items)
    return found


def _sequence(ctx: Context, node: ast.expr) -> tuple[Value, ...]:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return _items(ctx, ctx.value(_without_lists(node)))
    callee = ctx.value(node.func)
    if callee == Static(range):
        raise Invalid(
            "range(...) stands alone in a for loop",
            "count with range(start, stop, step), or number a tuple with enumerate",
            "syntax",
        )
    function = next((each for each in _SIGNATURES if callee == Static(each)), None)
    if not function:
        return _items(ctx, ctx.value(node))
    given = argument_nodes(_SIGNATURES[function], node)
    if function is zip:
        columns = _sequences(ctx, given.args)
        lengths = list(dict.fromkeys(map(len, columns)))
        if _constant(ctx, given.kwargs.get("strict"), "strict") and lengths[1:]:
            raise Invalid(f"zip is given tuples of the lengths {listing(lengths)}")
        return tuple(zip(*columns, strict=False))
    [items] = _sequences(ctx, given.args[:1])
    if function is reversed:
        return items[::-1]
    first = _constant(ctx, given.arguments.get("start"), "start")
    return tuple((n.Const(i), each) for i, each in enumerate(items, first))


def _constant(ctx: Context, node: ast.expr | None, name: str) -> int:
    given = operands(ctx, [node])[0] if node else n.Const(0)
    fixed = values.known(ctx.inline_sizes(given))
    if not (fixed and isinstance(fixed.value, int)):
        raise Invalid(f"{name} must be a constant integer or truth value")
    return int(fixed.value)


def _items(ctx: Context, value: Value) -> tuple[Value, ...]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, Static) and isinstance(value.value, (list, tuple, range)):
        if value.value[MAX_UNROLLED:]:
            raise too_many_items()
        return tuple(from_python(ctx, each) for each in value.value)
    hint = "make it a tuple outside the kernel"
    if not isinstance(value, Static):
        hint = "write for i in range(len(t)), and use t[i]"
    raise Invalid(
        f"a for loop runs over range(...), a tuple or a list, not {values.describe(value)}",
        hint,
        "syntax",
    )


def _without_lists(node: ast.expr) -> ast.expr:
    """Nothing can change a list that is written in the loop's head, so it is a tuple."""
    if not isinstance(node, (ast.List, ast.Tuple)):
        return node
    items = list(map(_without_lists, node.elts))
    return ast.copy_location(ast.Tuple(items, ast.Load()), node)
