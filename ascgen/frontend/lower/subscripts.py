"""Lowers `base[...]`, of views, records, events and Python objects."""

from __future__ import annotations

import ast
import itertools
import operator
from dataclasses import replace
from typing import Any

from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import from_python, operands, run_python
from ascgen.frontend.lower.unsupported import unsupported
from ascgen.frontend.lower.values import NONE, RecordView, Static, Value, as_number
from ascgen.hw.parts import L1
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.walk import rewrite
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant

Key = Value | slice  # for one axis; the parts of a slice are values too
_WHOLE_AXIS = slice(NONE, NONE, NONE)
_ELLIPSIS = Static(...)


def subscript(ctx: Context, node: ast.Subscript) -> Value:
    base, keys = _base_and_keys(ctx, node)
    values.refuse_optional(base)
    if isinstance(base, RecordView):
        return _index_records(ctx, base, keys)
    if isinstance(base, n.View) or (isinstance(base, n.Load) and NONE in keys):
        base = values.as_view(base)
        return values.view_or_load(_index_view(ctx, base, keys))
    if isinstance(base, n.EventRef) and len(keys) == 1:
        if not isinstance(slot := keys[0], slice):
            return validation.event_slot(base, as_number(slot))
    if not isinstance(base, (tuple, Static)):
        hint = "pick one slot, as in e[i]" if isinstance(base, n.EventRef) else ""
        raise Invalid(f"{values.describe(base)} cannot be indexed like this", hint)
    fixed = tuple(_constant_key(ctx, each) for each in keys)
    key = fixed[0] if len(fixed) == 1 else fixed
    if isinstance(base, Static):
        return from_python(ctx, run_python(operator.getitem, base.value, key))
    entry: Value = run_python(operator.getitem, base, key)
    return entry


def _base_and_keys(ctx: Context, node: ast.Subscript) -> tuple[Value, list[Key]]:
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    parts = [node.value]
    for item in items:
        if isinstance(item, ast.Starred):
            raise unsupported(item)
        parts += filter(None, _bounds(item)) if isinstance(item, ast.Slice) else [item]
    found = dict(zip(parts, operands(ctx, parts), strict=True))

    def key(item: ast.expr) -> Key:
        if isinstance(item, ast.Slice):
            return slice(*(found[part] if part else NONE for part in _bounds(item)))
        return found[item]

    return found[node.value], list(map(key, items))


def _bounds(node: ast.Slice) -> list[ast.expr | None]:
    return [node.lower, node.upper, node.step]


def _constant_key(ctx: Context, key: Key) -> Any:
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else key
    if not (fixed := values.known(ctx.inline_sizes(parts))):
        raise Invalid(
            "a Python object needs an index that is a constant",
            "keep values that are chosen at run time in a tensor or an asc.buffer",
        )
    return slice(*fixed.value) if isinstance(key, slice) else fixed.value


def _index_records(ctx: Context, base: RecordView, keys: list[Key]) -> RecordView:
    has_ellipsis = _ELLIPSIS in keys
    if (count := _axes_taken(keys)) > len(base.shape):
        raise Invalid(
            f"this view of {base.record.name} has {counted(len(base.shape), 'axis')}, "
            f"but is given {counted(count, 'index')}",
            f"take a field by its name, as in .{next(iter(base.record.fields))}",
        )
    view = _index_view(ctx, base.view, [*keys, _WHOLE_AXIS] if has_ellipsis else keys)
    views.layout(view)
    return replace(base, view=view)


def _axes_taken(keys: list[Key]) -> int:
    return sum(key not in (NONE, _ELLIPSIS) for key in keys)


def _with_products(ctx: Context, cut: n.Slice) -> n.Slice:
    """The `k` of `range(0, K, 64)` as `k // 64 * 64`, which is seen to start on a fractal."""

    def product(node: Any) -> Any:
        multiple = ctx.counter_multiples.get(node, 1) if type(node) is n.Var else 1
        if multiple < 2:
            return node
        return n.Apply(
            "*", (n.Apply("//", (node, n.Const(multiple))), n.Const(multiple))
        )

    return rewrite(cut, product)


def _index_view(ctx: Context, base: n.View, keys: list[Key]) -> n.View:
    kind = views.view_type(base)
    shape = kind.shape
    if keys.count(_ELLIPSIS) > 1:
        raise Invalid("an index can have only one ...", "write : for each other axis")
    if _ELLIPSIS in keys:
        at = keys.index(_ELLIPSIS)
        keys[at : at + 1] = [_WHOLE_AXIS] * (len(shape) - _axes_taken(keys))

    def position(value: Value, axis: int) -> n.Expr:
        if isinstance(value, n.View):
            raise Invalid(
                "an index is a scalar, not a view",
                "pick elements with asc.gather or asc.gather_mask, and rows in a loop, as in t[ids[i]]",
            )
        expr = as_number(value)
        from_end = -(constant(ctx.inline_sizes(expr)) or 0)
        if from_end > 0 and axis < len(shape):
            return algebra.sub(shape[axis], n.Const(from_end))
        # A slice of a tile must be seen to start on a fractal.
        is_in_tile = kind.space.is_tiled and axis >= len(shape) - 2
        return ctx.inline_sizes(expr) if is_in_tile else expr

    def item(axis: int, key: Key) -> n.Expr | n.Slice:
        if not isinstance(key, slice):
            return position(key, axis)
        step = 1
        if key.step != NONE:  # the view's layout refuses a step of 0
            step = constant(ctx.inline_sizes(as_number(key.step))) or 0
        start = None if key.start == NONE else position(key.start, axis)
        stop = None if key.stop == NONE else position(key.stop, axis)
        found = n.Slice(start, stop, step)
        if kind.space is L1 and axis >= len(shape) - 2 and start:
            return _with_products(ctx, found)
        return found

    axes = itertools.count()
    items = (None if key == NONE else item(next(axes), key) for key in keys)
    return n.Index(base, tuple(items))
