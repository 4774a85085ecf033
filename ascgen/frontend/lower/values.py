"""What a Python expression in a kernel can stand for: an IR node, or one of the classes here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ascgen.frontend.api.records import Record
from ascgen.hw.parts import Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text
from ascgen.ir.promotion import convert
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import DType
from ascgen.ir.views import Shape, view_type
from ascgen.sizes.evaluator import fixed_value


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that exists only while the kernel is compiled."""

    value: Any

    # The object's own == may give an array, and it may have no hash.
    def _key(self) -> object:
        return self.value if isinstance(self.value, (str, DType)) else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True)
class RecordView:
    """One record or an array of them. `view` has their bytes on its last axis."""

    view: n.View
    record: Record

    @property
    def shape(self) -> Shape:
        return view_type(self.view).shape[:-1]


@dataclass(frozen=True)
class OptionalView:
    """An optional tensor, which is there if `given` holds."""

    value: n.View | RecordView
    given: n.Expr


Value = n.Arg | RecordView | OptionalView | Static | tuple["Value", ...]
NONE = Static(None)


def view_or_load(view: n.View) -> n.View | n.Load:
    """A view of a single element stands for its value."""
    return view if view_type(view).shape else n.Load(view)


def ir_parts(value: Value) -> list[n.Arg]:
    """What the IR has of `value`: nothing if it exists only at compile time."""
    if isinstance(value, tuple):
        return [part for item in value for part in ir_parts(item)]
    if isinstance(value, OptionalView):
        return [*ir_parts(value.value), value.given]
    if isinstance(value, RecordView):
        return [value.view]
    return [] if isinstance(value, Static) else [value]


def known(value: Value) -> Static | None:
    """`value` as a Python object, if it is the same in every launch."""
    if isinstance(value, Static):
        return value
    if isinstance(value, tuple):
        items = tuple(item.value for item in map(known, value) if item)
        return Static(items) if len(items) == len(value) else None
    number = fixed_value(value) if isinstance(value, n.Expr) else None
    return None if number is None else Static(number)


def describe(value: Value) -> str:
    match value:
        case Static(None | str() | DType() | Pipe() | Space()):
            return repr(value.value)
        case Static():
            return f"a Python {type(value.value).__name__}"
        case tuple():
            return "a tuple"
        case n.EventRef():
            return "an event"
        case RecordView():
            return f"a view of {value.record.name}"
        case OptionalView():
            return "a tensor that may be None"
    return "a view" if isinstance(value, n.View) else f"a scalar {type_of(value).value}"


def as_static(value: Value, kind: type | tuple[type, ...], what: str) -> Any:
    if isinstance(value, Static) and isinstance(value.value, kind):
        return value.value
    raise Invalid(f"expected {what}, not {describe(value)}")


def as_scalar(value: Value) -> n.Expr:
    if isinstance(value, n.Expr):
        return value
    hint = "index it down to one element" if isinstance(value, n.View) else ""
    raise Invalid(f"expected a scalar, not {describe(value)}", hint)


def as_number(value: Value) -> n.Expr:
    """A scalar, with a truth value as 0 or 1."""
    expr = as_scalar(value)
    return convert(expr, INT) if type_of(expr) is BOOL else expr


def as_element(value: Value, view: n.View) -> n.Expr:
    """A scalar for the elements of `view`."""
    expr, dtype = as_scalar(value), view_type(view).dtype
    if dtype.loaded is BOOL:
        expr = convert(expr, BOOL)
    if type_of(expr) is FLOAT and not dtype.is_float:
        raise Invalid(
            f"{as_text(view)} holds {dtype}, but this value is a float",
            "convert it with int(...), or divide with //",
        )
    return convert(expr, dtype.scalar)


def as_view(value: Value) -> n.View:
    if isinstance(value, (n.Load, RecordView)):
        return value.view
    refuse_optional(value)
    if isinstance(value, n.View):
        return value
    hint = "an element that is named or passed on is loaded; take a slice, t[i : i + 1]"
    message = f"expected a view, not {describe(value)}"
    raise Invalid(message, hint if isinstance(value, n.Var) else "")


def refuse_optional(value: Value) -> None:
    if isinstance(value, OptionalView):
        name = as_text(as_view(value.value))
        hint = f"use it under `if {name} is not None:`"
        raise Invalid(f"{name} may be None here", hint)
