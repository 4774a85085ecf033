"""The vector operations that make a mask, and those in which a mask or indices pick elements.

A mask is a view of u8 with a bit for each element, least significant first.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.types import BF16, F16, F32, I16, I32, U8, U16, U32, DType
from ascgen.ir.views import view_type
from ascgen.ops.casts import advice_to_take
from ascgen.ops.issuing import REPEAT_BYTES, Issues, Order, Steps, by_count, each_row
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import vector_scratch
from ascgen.ops.shapes import Rows, one_row, view_operands
from ascgen.ops.spec import (
    COMPARISON_MODES,
    Array,
    Effects,
    Form,
    Operand,
    OpSpec,
    Use,
)
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.operators import align_up

# The vendor's Select owns the top of UB, from its TMP_UB_OFFSET on.
_SELECT_SCRATCH = 8 * 1024

_MOVABLE = (F16, BF16, F32, I16, U16, I32, U32)
_DST, _A = Operand("dst", Use.WRITE), Operand("a", Use.READ)
_B = Operand("b", Use.READ_OR_SCALAR)
_MASK = Operand("mask", Use.READ, dtype=U8)
_NEW_MASK = Operand("mask", Use.WRITE, dtype=U8)
_SRC = Operand("src", Use.READ)
_APART = Effects(in_place=False)

_RELATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    # The vendor's table of edge values departs from IEEE 754 here.
    "!=": lambda a, b: (a < b) | (a > b),
}


def is_mask(operand: Operand) -> bool:
    return operand.dtype == U8


def mask_group(mask: Operand, dtype: DType) -> int:
    """A mask is used in groups of so many bits. A comparison writes whole repeats."""
    return REPEAT_BYTES // dtype.itemsize if mask.use is Use.WRITE else 8


def mask_bytes(mask: Operand, length: int, count: int, dtype: DType) -> int:
    """How many of a mask's `length` bytes `count` elements use."""
    needed = align_up(count, mask_group(mask, dtype)) // 8
    if length < needed:
        raise Invalid(
            f"the mask has {counted(length, 'byte')}, but it needs {needed} "
            f"for {counted(count, 'element')}",
            "for n elements, declare asc.buffer(asc.u8, asc.align_up(n, 128) // 8)",
            "out-of-bounds",
        )
    return needed


def remedy(operand: Operand, given: DType) -> str:
    """For a mask or indices of the wrong dtype."""
    if is_mask(operand):
        return "a mask has a bit for each element: make it with asc.compare, or .view(asc.u8) your own bits"
    return advice_to_take(given, (I32,))


def _masked(op: n.Op, index: int, mask: Operand) -> Rows:
    """One row of elements, and as operand `index` a mask with a bit for each of them."""
    data = view_operands(op)
    del data[index]
    cut = one_row(op, data, f"give asc.{op.name}")
    count, length = constant(cut.length), constant(cut.lengths[index])
    if count is not None and length is not None:
        mask_bytes(mask, length, count, view_type(data[-1]).dtype)
    return cut


def _form(cpp: str, issues: Issues, scratch: int = 0) -> Form:
    return Form(V, cpp, scratch, support=("vector/masks",), issues=issues)


def _packing(rows: RowLayout, size: int) -> Steps:
    yield by_count("GatherMask", rows.length, size)
    yield from (Order.TO_SCALAR, Order.FROM_SCALAR)


def _compare(op: n.Op, arch: Arch) -> Form:
    if view_type(view_operands(op)[1]).dtype == I32 and op.mode != "==":
        raise Invalid(
            f"the hardware compares i32 only with ==, not with {op.mode}",
            "asc.cast from i32 to f32 first, which is exact up to 2**24",
        )
    cpp = "CompareInto({mask}, {a}, {b}, CMPMODE::{mode}, {extent})"
    return _form(cpp, each_row("Compare"), vector_scratch(arch))


OPS = (
    OpSpec(
        "compare",
        "Sets a bit of mask for each element at which a comparison such as a < b holds. "
        "With a NaN none does, not even !=. i32 has only ==.",
        (_NEW_MASK, _A, _B),
        _compare,
        shape=lambda op: _masked(op, 0, _NEW_MASK),
        effects=_APART,
        routine="masks.apply",
        meaning=lambda a, b, relation: _RELATIONS[relation](a, b),
        dtypes=(F16, F32, I32),
        mode="comparison",
        modes=COMPARISON_MODES,
    ),
    OpSpec(
        "select",
        "dst = a where the bit of mask is set, and b elsewhere.",
        (_DST, _MASK, _A, _B),
        lambda op, arch: _form(
            "SelectInto({dst}, {mask}, {a}, {b}, {extent})",
            each_row("Select"),
            _SELECT_SCRATCH,
        ),
        shape=lambda op: _masked(op, 1, _MASK),
        routine="masks.apply",
        meaning=np.where,
        dtypes=(F16, F32),
    ),
    OpSpec(
        "gather",
        "dst[i] = src[indices[i]]. The indices are i32, and none is negative.",
        (_DST, _SRC, Operand("indices", Use.READ, dtype=I32)),
        lambda op, arch: _form(
            "GatherAt({dst}, {src}, {indices}, {extent})",
            each_row("Gather"),
            vector_scratch(arch),
        ),
        shape=lambda op: one_row(op, view_operands(op)[::2], "give asc.gather"),
        effects=_APART,
        routine="masks.apply",
        meaning=np.take,
        dtypes=_MOVABLE,
    ),
    OpSpec(
        "gather_mask",
        "Packs the elements of src whose bit of mask is set into the start of dst, and gives "
        "their number. The rest of dst is undefined.",
        (_DST, _SRC, _MASK),
        lambda op, arch: _form("GatherWhere({dst}, {src}, {mask}, {extent})", _packing),
        shape=lambda op: _masked(op, 2, _MASK),
        effects=_APART,
        routine="masks.apply",
        meaning=lambda src, mask: src[mask],
        dtypes=_MOVABLE,
        returns=Scalar.INT,
    ),
)
