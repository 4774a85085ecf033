"""Records: named fields at offsets that depend on dims. The IR sees only views of bytes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ascgen.frontend.api.call_site import blame_user, user_frame
from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.sizes import Size, as_size
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.operators import align_up

FieldType = DType | DTypeVar | tuple[Any, ...]
_VIEW_MEMBERS = ("at", "view", "shape")
# A rule of the language, and not of a chip: a record is laid out when its file is imported,
# and hosts and peers rely on the offsets. It lets a vector op take any field of a buffer.
FIELD_ALIGNMENT = 32


@dataclass(frozen=True, eq=False)
class Field:
    dtype: DType | DTypeVar
    shape: tuple[Size, ...]
    offset: Size  # in bytes


@dataclass(frozen=True, eq=False)
class Record:
    """A layout of fields. `size` is its bytes."""

    fields: dict[str, Field]
    size: Size
    home: dict[str, Any]  # the globals of the module that declared it

    @property
    def name(self) -> str:
        return next((k for k, v in self.home.items() if v is self), "RECORD")

    def __repr__(self) -> str:
        return self.name


def record(**fields: FieldType) -> Record:
    """Fields that each start on 32 bytes: `name=dtype` or `name=(dtype, *shape)`."""
    with blame_user():
        return _laid_out(fields, FIELD_ALIGNMENT)


def packed(**fields: FieldType) -> Record:
    """Like asc.record, with no padding: for a layout that someone else has fixed."""
    with blame_user():
        return _laid_out(fields, 1)


def _laid_out(given: dict[str, FieldType], align: int) -> Record:
    if not given:
        hint = "write asc.record(tag=asc.i64, row=(asc.f16, N))"
        raise Invalid("a record needs a field", hint)
    fields: dict[str, Field] = {}
    end: n.Expr = n.Const(0)
    dims: tuple[Any, ...] = ()
    for name, kind in given.items():
        dtype, shape = _field_type(name, kind)
        choices = dtype.choices if isinstance(dtype, DTypeVar) else (dtype,)
        widths = {choice.itemsize for choice in choices}
        if align == 1:
            _check_packed(name, widths, end)
        fields[name] = Field(dtype, shape, Size(end, dims))
        dims = tuple(dict.fromkeys(dims + sum((size.dims for size in shape), ())))
        size = algebra.product([*(size.expr for size in shape), n.Const(max(widths))])
        end = algebra.add(end, _padded(size, align))
    return Record(fields, Size(end, dims), user_frame().f_globals)


def _field_type(name: str, kind: object) -> tuple[DType | DTypeVar, tuple[Size, ...]]:
    if name in _VIEW_MEMBERS:
        message = f"a field cannot be called {name}: every view has .{name}"
        raise Invalid(message, "rename it")
    dtype, *shape = kind if isinstance(kind, tuple) and kind else (kind,)
    if not isinstance(dtype, (DType, DTypeVar)):
        raise Invalid(
            f"the field {name} needs a dtype, not {dtype!r}",
            f"write {name}=asc.i32, or {name}=(asc.f16, N)",
        )
    sizes = tuple(map(as_size, shape))
    if any((constant(size.expr) or 0) < 0 for size in sizes):
        raise Invalid(f"the field {name} has a negative size")
    return dtype, sizes


def _check_packed(name: str, widths: set[int], offset: n.Expr) -> None:
    if len(widths) > 1:
        raise Invalid(
            f"the dtypes of the field {name} differ in size, so it cannot be packed",
            "use asc.record, which leaves room for the widest",
        )
    if algebra.residue(offset, width := max(widths)):
        raise Invalid(
            f"the field {name} does not start on a multiple of its {width} bytes",
            "put wider fields first, or add a field of padding",
            "misaligned",
        )


def _padded(size: n.Expr, align: int) -> n.Expr:
    if (number := constant(size)) is not None:
        return n.Const(align_up(number, align))
    if algebra.residue(size, align) == 0:
        return size
    return n.Apply("align_up", (size, n.Const(align)))
