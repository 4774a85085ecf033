"""Views that the front end knows more about than the IR does: records, and optional tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ascgen.frontend.api.records import Record
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text
from ascgen.ir.scalars import negation
from ascgen.ir.types import U8, DType
from ascgen.sizes import algebra
from ascgen.sizes.nodes import ZERO


@dataclass(frozen=True)
class Records:
    """One record or an array of them. `view` has their bytes on its last axis."""

    view: n.View
    record: Record

    @property
    def shape(self) -> views.Shape:
        return views.view_type(self.view).shape[:-1]

    def field(self, offset: n.Expr, dtype: DType, shape: views.Shape) -> n.View:
        size = algebra.product([*shape, n.Const(dtype.itemsize)])
        view = _last_axis(self.view, n.Slice(offset, algebra.add(offset, size)))
        view = view if dtype == U8 else n.Reinterpret(view, dtype)
        if len(shape) < 2:
            return view if shape else _last_axis(view, ZERO)
        if self.shape:
            raise Invalid(
                "a field with several axes can be taken of only one record at a time",
                "index the records first, as in records[i].field",
            )
        return n.Reshape(view, shape)


@dataclass(frozen=True)
class Maybe:
    """An optional tensor, which is there if `given` holds."""

    value: n.View | Records
    given: n.Expr


def unwrapped(value: object) -> list[Any]:
    """What the IR has of `value`: nothing if it exists only at compile time."""
    if isinstance(value, Maybe):
        return [*unwrapped(value.value), value.given]
    if isinstance(value, Records):
        return [value.view]
    return [value] if isinstance(value, n.Arg) else []


def carved(view: n.View, record: Record, size: n.Expr) -> Records:
    """The first `size` bytes of each row of `view`, as a record."""
    kind = views.view_type(view)
    if not kind.shape:
        raise Invalid(
            f"{as_text(view)} is one element, which cannot be viewed as {record.name}",
            "take a slice that is long enough",
        )
    view = view if kind.dtype == U8 else n.Reinterpret(view, U8)
    return Records(_last_axis(view, n.Slice(None, size)), record)


def facts(condition: n.Expr) -> frozenset[n.Expr]:
    """What holds wherever `condition` does."""
    match condition:
        case n.Apply("and", (a, b)):
            return facts(a) | facts(b)
        case n.Apply("not", (n.Apply("or", (a, b)),)):
            return facts(negation(a)) | facts(negation(b))
    return frozenset([condition])


def _last_axis(view: n.View, item: n.Expr | n.Slice) -> n.View:
    outer = len(views.view_type(view).shape) - 1
    indexed = n.Index(view, (*[n.Slice()] * outer, item))
    views.layout(indexed)
    return indexed
