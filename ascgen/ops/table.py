"""The op table, and the check of one use against its entry."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir import rules, views
from ascgen.ir.diagnostics import Invalid, counted, listing, suggestion
from ascgen.ir.scalars import INT, constant
from ascgen.ir.spell import spell
from ascgen.ir.types import DType, Scalar, Space
from ascgen.ir.usage import Usage
from ascgen.ir.walk import contains
from ascgen.ops import casts, moves, picks, vector
from ascgen.ops.rows import rows
from ascgen.ops.spec import Form, Kind, Operand, OpSpec, Use

OPS = {spec.name: spec for spec in (*moves.OPS, *vector.OPS, *picks.OPS, *casts.OPS)}


def form_of(op: n.Op) -> Form:
    return OPS[op.name].form(op)


def view_operands(op: n.Op) -> list[n.View]:
    return [arg for arg in op.args if isinstance(arg, n.View)]


def _views(op: n.Op) -> list[tuple[Operand, n.View]]:
    uses = zip(OPS[op.name].operands, op.args, strict=False)
    return [(operand, arg) for operand, arg in uses if isinstance(arg, n.View)]


def written(op: n.Op) -> list[n.View]:
    return [view for operand, view in _views(op) if operand.use is Use.WRITE]


def same_shaped(op: n.Op) -> list[n.View]:
    return [view for operand, view in _views(op) if not operand.own_length]


def data_operands(op: n.Op) -> list[n.View]:
    """The views that are no mask and no indices. A scalar operand has the last one's dtype."""
    return [view for operand, view in _views(op) if not operand.dtype]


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
    operands = data_operands(op)
    for view in written(op):
        views.need_writable(view)
    for operand, view in _views(op):
        _check_view(spec, operand, view, operands[0])
    if op.mode not in spec.modes and (op.mode or spec.mode == "comparison"):
        legal = listing([f'"{mode}"' for mode in spec.modes], "or")
        raise Invalid(
            f"asc.{op.name} has no {spec.mode or 'such'} mode {op.mode!r}",
            legal and f"use {legal}",
        )
    spec.form(op)
    if not operands:
        return INT if spec.returns else None
    dtype = views.view_type(operands[-1]).dtype
    for arg in op.args:
        if isinstance(arg, n.Expr) and spec.blocks:
            rules.need_type(arg, INT)
        elif isinstance(arg, n.Expr):
            rules.need_fit(arg, dtype)
    if spec.kind is not Kind.WORD:
        _check_shapes(spec, op, dtype)
    if not spec.returns:
        return None
    return INT if spec.kind is Kind.PICK else dtype.scalar


def _check_shapes(spec: OpSpec, op: n.Op, dtype: DType) -> None:
    cut = rows(same_shaped(op))
    if spec.kind not in (Kind.REDUCE, Kind.PICK):
        return
    for operand, view in _views(op):
        own = rows([view])
        if own.axes:
            verb = "reduce" if spec.kind is Kind.REDUCE else f"give asc.{op.name}"
            raise Invalid(
                f"{spell(view)} has gaps between its rows", f"{verb} one row at a time"
            )
        count, length = constant(cut.length), constant(own.length)
        if picks.is_mask(operand) and count is not None and length is not None:
            picks.mask_bytes(operand, length, count, dtype)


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


def _check_view(spec: OpSpec, operand: Operand, view: n.View, first: n.View) -> None:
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
    if operand.dtype:
        if kind.dtype != operand.dtype:
            raise Invalid(
                f"{operand.name} of asc.{spec.name} must hold {operand.dtype}, "
                f"but {spell(view)} holds {kind.dtype}",
                picks.remedy(operand, kind.dtype),
            )
        return
    if kind.dtype != dtype and not (spec.converts or spec.accumulates):
        raise Invalid(
            f"{spell(first)} holds {dtype}, but {spell(view)} holds {kind.dtype}",
            "convert the values with asc.cast, or keep the bits with .view(dtype)",
        )
    if kind.dtype not in spec.dtypes:
        raise Invalid(
            f"asc.{spec.name} does not take {kind.dtype}",
            f"it takes {listing(spec.dtypes)}; {_remedy(spec, kind.dtype)}",
        )


def _remedy(spec: OpSpec, dtype: DType) -> str:
    if spec.kind in (Kind.WORD, Kind.POST):
        return "keep the bits with .view(dtype)"
    if all(operand.use in (Use.WRITE, Use.SCALAR) for operand in spec.operands):
        return casts.advice_to_make(dtype, spec.dtypes)
    return casts.advice_to_take(dtype, spec.dtypes)
