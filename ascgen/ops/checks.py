"""Checks one use of an operation against its entry in the op table."""

from __future__ import annotations

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, L0C
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, counted, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import I8, U8, DType
from ascgen.ops import casts, cube, mask_ops
from ascgen.ops.alternatives import instead_of
from ascgen.ops.spec import Operand, OpSpec, Use
from ascgen.ops.table import (
    OPS,
    called_as,
    data_operands,
    form_of,
    inputs,
    operand_views,
    result_of,
    rows_of,
    written,
)
from ascgen.sizes.nodes import Scalar


def check_op(op: n.Op, arch: Arch) -> Scalar | None:
    """The type of `op`'s result. Raises Invalid for what the hardware cannot do."""
    check_arguments(op)
    spec, operands = OPS[op.name], data_operands(op)
    validation.need_pipe(arch, form_of(op, arch).pipe)
    for operand, arg in zip(spec.operands, op.args, strict=False):
        if not (operands and isinstance(arg, n.Expr)):
            continue
        if operand.scalar or spec.effects.blocks:
            validation.need_type(arg, operand.scalar or Scalar.INT)
        else:
            validation.need_fit(arg, views.view_type(operands[-1]).dtype)
    rows_of(op)
    return result_of(op)


def check_arguments(op: n.Op) -> None:
    """Their number, kinds, memories and dtypes, and the mode."""
    if op.name not in OPS:
        hint = instead_of(op.name, OPS)
        raise Invalid(f"there is no operation asc.{op.name}", hint)
    spec = OPS[op.name]
    _check_operands(spec, op)
    operands = data_operands(op)
    for view in written(op):
        views.need_writable(view)
    for operand, view in operand_views(op):
        _check_place(spec, operand, view)
        _check_dtype(spec, operand, view, operands[0])
    if op.mode not in spec.modes and (op.mode or spec.compares):
        legal = listing([f'"{mode}"' for mode in spec.modes], "or")
        raise Invalid(
            f"asc.{op.name} has no {spec.mode or 'such'} mode {op.mode!r}",
            legal and f"use {legal}",
        )


def _check_operands(spec: OpSpec, op: n.Op) -> None:
    needed = sum(not operand.optional for operand in spec.operands)
    if not needed <= len(op.args) <= len(spec.operands):
        count = counted(len(spec.operands), "operand")
        raise Invalid(f"asc.{op.name} takes {count}, not {len(op.args)}")
    either = [each.name for each in spec.operands if each.use is Use.READ_OR_SCALAR]
    if len(either) > 1 and not any(isinstance(arg, n.View) for arg in inputs(op)):
        raise Invalid(
            f"{listing(either, 'or')} of asc.{op.name} must be a view, but both are scalars",
            "compute the scalar, and write it with asc.fill",
        )
    for operand, arg in zip(spec.operands, op.args, strict=False):
        is_view = isinstance(arg, n.View)
        if operand.use is not Use.READ_OR_SCALAR and is_view != operand.is_view:
            raise Invalid(
                f"{operand.name} of asc.{op.name} must be "
                f"{'a scalar' if is_view else 'a view'}, but {as_text(arg)} is not"
            )


def _check_place(spec: OpSpec, operand: Operand, view: n.View) -> None:
    space = (views.element if operand.element else views.view_type)(view).space
    if operand.space not in (None, space):
        where, advice = "on GM", ""
        if operand.space and operand.space.is_tiled:
            where = f"with {operand.name} in {operand.space}"
            advice = f"give it a buffer that is declared with at=asc.{operand.space}"
        elif space.is_tiled and operand.space is not GM:
            where = f"in {operand.space}"
            advice = "only asc.copy and asc.matmul take a tile: leave the rest to the vector cores"
            if space is L0C:
                advice += "; with add=False, asc.matmul starts from zeros"
        elif operand.space is not GM:
            where = f"in {operand.space}"
            advice = "move it through an asc.buffer with asc.copy"
        message = f"{called_as(spec)} works {where}, but {as_text(view)} is in {space}"
        raise Invalid(message, advice)


def _check_dtype(spec: OpSpec, operand: Operand, view: n.View, first: n.View) -> None:
    given, wanted = views.view_type(view).dtype, views.view_type(first).dtype
    if operand.dtype:
        if given != operand.dtype:
            remedy = cube.remedy if operand.scalar else mask_ops.remedy
            raise Invalid(
                f"{operand.name} of {called_as(spec)} must hold {operand.dtype}, "
                f"but {as_text(view)} holds {given}",
                remedy(operand, given),
            )
    elif given != wanted and not (spec.converts or spec.effects.accumulates):
        raise Invalid(
            f"{as_text(first)} holds {wanted}, but {as_text(view)} holds {given}",
            "convert the values with asc.cast, or keep the bits with .view(dtype)",
        )
    elif given not in spec.dtypes:
        raise Invalid(
            f"{called_as(spec)} does not take {given}",
            f"it takes {listing(spec.dtypes)}; {_remedy(spec, operand, given)}",
        )


def _remedy(spec: OpSpec, operand: Operand, dtype: DType) -> str:
    if operand.space in (GM, None):  # no cast works there
        return "keep the bits with .view(dtype)"
    if all(each.use in (Use.WRITE, Use.SCALAR) for each in spec.operands):
        return casts.advice_to_make(dtype, spec.dtypes)
    if dtype.is_float and not any(each.is_float for each in spec.dtypes):
        if dtype.itemsize == 1 and I8 not in spec.dtypes:
            return f"to work on its bits, .view(asc.u8) it, and {casts.advice_to_take(U8, spec.dtypes)}"
        return f"to work on its bits, .view(asc.i{8 * dtype.itemsize}) it"
    return casts.advice_to_take(dtype, spec.dtypes)
