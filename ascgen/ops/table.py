"""The op table, and the check of one use against its entry."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir import rules, views
from ascgen.ir.diagnostics import Invalid, counted, listing, suggestion
from ascgen.ir.scalars import INT
from ascgen.ir.spell import spell
from ascgen.ir.types import Scalar, Space
from ascgen.ir.usage import Usage
from ascgen.ir.walk import contains
from ascgen.ops import casts, moves, vector
from ascgen.ops.rows import rows
from ascgen.ops.spec import Form, Kind, OpSpec, Use

OPS = {spec.name: spec for spec in (*moves.OPS, *vector.OPS, *casts.OPS)}


def form_of(op: n.Op) -> Form:
    return OPS[op.name].form(op)


def view_operands(op: n.Op) -> list[n.View]:
    return [arg for arg in op.args if isinstance(arg, n.View)]


def written(op: n.Op) -> list[n.View]:
    uses = zip(OPS[op.name].operands, op.args, strict=False)
    return [a for each, a in uses if each.use is Use.WRITE and isinstance(a, n.View)]


def needs_real_cores(used: Usage) -> bool:
    """Whether a launch may not have more cores than the chip.

    Surplus cores start only when others end. That hangs a kernel that waits, and the
    records of epochs, requirements and profiles have one line for each real core.
    """
    waits = any(OPS[op.name].blocks for op in used.ops)
    return (
        waits
        or contains(used.functions, n.Require, n.Epoch, n.Profile)
        or bool(used.windows)
    )


def check_op(op: n.Op) -> Scalar | None:
    """The type of `op`'s result. Raises Invalid for what the hardware cannot do."""
    if op.name not in OPS:
        hint = suggestion(op.name, OPS, "asc.")
        raise Invalid(f"there is no operation asc.{op.name}", hint)
    spec = OPS[op.name]
    _check_operands(spec, op)
    operands = view_operands(op)
    for view in written(op):
        views.need_writable(view)
    for view in operands:
        _check_view(spec, view, operands[0])
    if op.mode not in spec.modes and (op.mode or spec.mode == "comparison"):
        legal = listing([f'"{mode}"' for mode in spec.modes], "or")
        raise Invalid(
            f"asc.{op.name} has no {spec.mode or 'such'} mode {op.mode!r}",
            legal and f"use {legal}",
        )
    spec.form(op)
    if not operands:
        return INT if spec.returns else None
    dtype = views.view_type(operands[0]).dtype
    for arg in op.args:
        if isinstance(arg, n.Expr) and spec.mode == "comparison":
            rules.need_type(arg, INT)
        elif isinstance(arg, n.Expr):
            rules.need_fit(arg, dtype)
    if spec.kind is not Kind.WORD and rows(operands).axes and spec.kind is Kind.REDUCE:
        raise Invalid(
            f"{spell(operands[0])} has gaps between its rows",
            "reduce one row at a time",
        )
    return dtype.scalar if spec.returns else None


def _check_operands(spec: OpSpec, op: n.Op) -> None:
    needed = sum(not operand.optional for operand in spec.operands)
    if not needed <= len(op.args) <= len(spec.operands):
        count = counted(len(spec.operands), "operand")
        raise Invalid(f"asc.{op.name} takes {count}, not {len(op.args)}")
    for operand, arg in zip(spec.operands, op.args, strict=False):
        is_view = isinstance(arg, n.View)
        if operand.use is not Use.READ_OR_SCALAR and is_view == (
            operand.use is Use.SCALAR
        ):
            raise Invalid(
                f"{operand.name} of asc.{op.name} must be "
                f"{'a scalar' if is_view else 'a view'}, but {spell(arg)} is not"
            )


def _check_view(spec: OpSpec, view: n.View, first: n.View) -> None:
    kind, dtype = views.view_type(view), views.view_type(first).dtype
    if spec.kind is Kind.WORD:
        views.element(view)
        if kind.space is not Space.GM:
            raise Invalid(f"asc.{spec.name} works on GM, but {spell(view)} is in UB")
    elif spec.kind not in (Kind.COPY, Kind.POST) and kind.space is not Space.UB:
        raise Invalid(
            f"asc.{spec.name} works in UB, but {spell(view)} is in GM",
            "move it through an asc.buffer with asc.copy",
        )
    if kind.dtype != dtype and not spec.converts:
        raise Invalid(
            f"{spell(first)} holds {dtype}, but {spell(view)} holds {kind.dtype}",
            "convert the values with asc.cast, or keep the bits with .view(dtype)",
        )
    if kind.dtype not in spec.dtypes:
        raise Invalid(
            f"asc.{spec.name} does not take {kind.dtype}",
            f"it takes {listing(spec.dtypes)}; use asc.cast or .view(dtype) first",
        )
