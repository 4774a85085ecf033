"""The vector operations that make a mask, and those in which a mask or indices pick elements.

A mask is a view of u8 with a bit for each element, least significant first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.types import (
    BF16,
    F16,
    F32,
    I16,
    I32,
    U8,
    U16,
    U32,
    DType,
    Pipe,
    align_up,
)
from ascgen.ir.views import view_type
from ascgen.ops.casts import advice_to_take
from ascgen.ops.chips import VECTOR_SCRATCH
from ascgen.ops.spec import COMPARISON_MODES, Form, Kind, Operand, OpSpec, Use, always

Array = np.ndarray[Any, Any]

_REPEAT_BYTES = 256
# The vendor's Select owns the top of UB, from its TMP_UB_OFFSET on.
_SELECT_SCRATCH = 8 * 1024

_MOVABLE = (F16, BF16, F32, I16, U16, I32, U32)
_DST, _A = Operand("dst", Use.WRITE), Operand("a", Use.READ)
_B = Operand("b", Use.READ_OR_SCALAR)
_MASK = Operand("mask", Use.READ, dtype=U8, own_length=True)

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


def mask_bytes(mask: Operand, length: int, count: int, dtype: DType) -> int:
    """How many of a mask's `length` bytes `count` elements use. A comparison writes whole repeats."""
    lanes = _REPEAT_BYTES // dtype.itemsize if mask.use is Use.WRITE else 8
    needed = align_up(count, lanes) // 8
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


def _compare(op: n.Op) -> Form:
    assert isinstance(op.args[1], n.View)
    if view_type(op.args[1]).dtype == I32 and op.mode != "==":
        raise Invalid(
            f"the hardware compares i32 only with ==, not with {op.mode}",
            "asc.cast from i32 to f32 first, which is exact up to 2**24",
        )
    cpp = "CompareInto({mask}, {a}, {b}, CMPMODE::{mode}, {extent})"
    return Form(Pipe.V, cpp, VECTOR_SCRATCH)


OPS = (
    OpSpec(
        "compare",
        Kind.PICK,
        (Operand("mask", Use.WRITE, dtype=U8, own_length=True), _A, _B),
        "Sets a bit of mask for each element at which a comparison such as a < b holds. "
        "With a NaN none does, not even !=. i32 has only ==.",
        _compare,
        (F16, F32, I32),
        lambda a, b, relation: _RELATIONS[relation](a, b),
        mode="comparison",
        modes=COMPARISON_MODES,
        in_place=False,
    ),
    OpSpec(
        "select",
        Kind.PICK,
        (_DST, _MASK, _A, _B),
        "dst = a where the bit of mask is set, and b elsewhere.",
        always(
            Pipe.V, "SelectInto({dst}, {mask}, {a}, {b}, {extent})", _SELECT_SCRATCH
        ),
        (F16, F32),
        np.where,
    ),
    OpSpec(
        "gather",
        Kind.PICK,
        (
            _DST,
            Operand("src", Use.READ, own_length=True),
            Operand("indices", Use.READ, dtype=I32),
        ),
        "dst[i] = src[indices[i]]. The indices are i32, and none is negative.",
        always(Pipe.V, "GatherAt({dst}, {src}, {indices}, {extent})", VECTOR_SCRATCH),
        _MOVABLE,
        np.take,
        in_place=False,
        peak=(5, 5),
    ),
    OpSpec(
        "gather_mask",
        Kind.PICK,
        (_DST, Operand("src", Use.READ), _MASK),
        "Packs the elements of src whose bit of mask is set into the start of dst, and gives "
        "their number. The rest of dst is undefined.",
        always(Pipe.V, "GatherWhere({dst}, {src}, {mask}, {extent})"),
        _MOVABLE,
        lambda src, mask: src[mask],
        returns=True,
        in_place=False,
        peak=(64, 32),
    ),
)
