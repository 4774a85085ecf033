"""Lowers `base.name` and `base.method(...)`: of views, records, events and Python objects."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from typing import Any

from ascgen.frontend.api.records import Record
from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import arguments, as_shape, from_python
from ascgen.frontend.lower.unsupported import attribute_advice, on_views
from ascgen.frontend.lower.values import NONE, RecordView, Static, Value, view_or_load
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import U8, DType
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ZERO

_MEMBERS = "shape", "dtype", "reshape", "view", "at"


def attribute(ctx: Context, base: Value, name: str) -> Value:
    if isinstance(base, Static):
        try:
            found = getattr(base.value, name)
        except AttributeError as error:
            raise Invalid(str(error), attribute_advice(base.value, name)) from None
        except Exception as error:  # from a property
            raise Invalid(f"{type(error).__name__}: {error}") from None
        return from_python(ctx, found, name)
    if isinstance(base, RecordView):
        return base.shape if name == "shape" else view_or_load(_field(ctx, base, name))
    values.refuse_optional(base)
    hint = "call .set() or .wait()" if isinstance(base, n.EventRef) else ""
    if isinstance(base, n.View):
        if name in ("shape", "dtype"):
            kind = views.view_type(base)
            return kind.shape if name == "shape" else Static(kind.dtype)
        hint = _instead_of_member(name)
        if name in ("T", "mT") and ctx.kind not in (None, ctx.module.arch.core):
            hint = "load [n, k] into L1 as it is, and move it to L0B with asc.copy(b0, b1, transpose=True)"
    raise Invalid(f"{values.describe(base)} has no attribute {name}", hint)


def _instead_of_member(name: str) -> str:
    if name in _MEMBERS:
        return f"call it, as in .{name}(...)"
    return (
        on_views(name)
        or suggestion(name, _MEMBERS)
        or "a view has .shape, .dtype, .reshape(...), .view(dtype) and .at(rank)"
    )


def method_call(ctx: Context, base: Value, name: str, node: ast.Call) -> Value:
    def given(parameters: Callable[..., None]) -> tuple[Any, ...]:
        return arguments(ctx, inspect.signature(parameters), node).args

    match base, name:
        case n.EventRef() as event, "set" | "wait":
            given(lambda: None)
            ctx.emit(validation.event_use(event, name == "set", ctx.loc))
            return NONE
        case _, "at" if isinstance(base, n.View | n.Load | RecordView):
            return _on_peer(base, *given(lambda rank: None))
        case _, "view" if isinstance(base, n.View | n.Load | RecordView):
            return _reinterpret(ctx, base, *given(lambda dtype: None))
        case _, "reshape" if isinstance(base, n.View | n.Load):
            shape = as_shape(ctx, given(lambda *shape: None))
            return view_or_load(_reshape(values.as_view(base), shape))
    attribute(ctx, base, name)
    raise Invalid(f".{name} is not a method", "leave out the parentheses")


def _field(ctx: Context, base: RecordView, name: str) -> n.View:
    record = base.record
    if name not in record.fields:
        raise Invalid(
            f"{record.name} has no field {name}",
            suggestion(name, record.fields) or f"it has {listing(list(record.fields))}",
        )
    field = record.fields[name]
    offset = ctx.module.size(field.offset, f"{record.name}_{name.upper()}")
    dtype = ctx.dtype(field.dtype)
    shape = tuple(map(ctx.module.size, field.shape))
    size = algebra.product([*shape, n.Const(dtype.itemsize)])
    view = _index_last_axis(base.view, n.Slice(offset, algebra.add(offset, size)))
    view = view if dtype == U8 else n.Reinterpret(view, dtype)
    if len(shape) < 2:
        return view if shape else _index_last_axis(view, ZERO)
    if base.shape:
        raise Invalid(
            "a field with several axes can be taken of only one record at a time",
            "index the records first, as in records[i].field",
        )
    return n.Reshape(view, shape)


def _on_peer(base: Value, rank: Value) -> Value:
    view = n.At(values.as_view(base), values.as_scalar(rank))
    if not isinstance(base, RecordView):
        return view_or_load(view)
    views.layout(view)
    return RecordView(view, base.record)


def _reinterpret(ctx: Context, base: Value, given: Value) -> Value:
    view = values.as_view(base)
    dtype = values.as_static(given, (DType, Record), "a dtype")
    if isinstance(dtype, DType):
        return view_or_load(n.Reinterpret(view, dtype))
    if isinstance(base, RecordView) and dtype is base.record:
        return base
    # The record is the first bytes of each row.
    size, kind = ctx.module.record_size(dtype), views.view_type(view)
    if not kind.shape:
        raise Invalid(
            f"{as_text(view)} is one element, which cannot be viewed as {dtype.name}",
            "take a slice that is long enough",
        )
    ctx.records.view(view, dtype, ctx.dtypes)
    view = view if kind.dtype == U8 else n.Reinterpret(view, U8)
    return RecordView(_index_last_axis(view, n.Slice(None, size)), dtype)


def _index_last_axis(view: n.View, item: n.Expr | n.Slice) -> n.View:
    outer = len(views.view_type(view).shape) - 1
    indexed = n.Index(view, (*[n.Slice()] * outer, item))
    views.layout(indexed)
    return indexed


def _reshape(view: n.View, shape: views.Shape) -> n.Reshape:
    rest = [size for size in shape if constant(size) != -1]
    if len(rest) < len(shape) - 1 or any((constant(size) or 0) < 0 for size in rest):
        raise Invalid("only one size of a reshape can be negative, and it must be -1")
    if len(rest) == len(shape):
        return n.Reshape(view, shape)
    if 0 in map(constant, rest):
        message = "a reshape cannot work out -1 beside a size of 0"
        raise Invalid(message, "give each size")
    # A size on both sides cancels, so the result holds where that size is 0 too.
    own, divisors = list(views.view_type(view).shape), []
    for size in rest:
        if size in own:
            own.remove(size)
        else:
            divisors.append(size)
    missing = algebra.div(algebra.product(own), algebra.product(divisors))
    return n.Reshape(view, tuple(s if s in rest else missing for s in shape))
