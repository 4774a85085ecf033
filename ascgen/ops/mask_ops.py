"""The vector operations that make a mask, and those in which a mask or indices pick elements.

A mask is a view of u8 with a bit for each element, least significant first.
mask_shapes.py says which bit belongs to which element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.types import BF16, F16, F32, I16, I32, U8, U16, U32, DType
from ascgen.ir.views import view_type
from ascgen.ops import elementwise, mask_issues, mask_shapes
from ascgen.ops.casts import advice_to_take
from ascgen.ops.gather_range import longest_rows
from ascgen.ops.issuing import REPEAT_BYTES, Issues
from ascgen.ops.scratch import vector_scratch, work_bytes
from ascgen.ops.shapes import Rows, view_operands
from ascgen.ops.spec import (
    COMPARISON_MODES,
    Array,
    Effects,
    Form,
    Operand,
    OpSpec,
    Use,
)
from ascgen.ops.tile_issues import Given, Kind
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.operators import align_up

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
    # The vendor's table of edge values for Atlas A2 and A3 departs from IEEE 754 here.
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


_Layout = Callable[[n.Op, int], Rows]  # from the number of the view that is the mask


def _layouts(
    name: str,
    doc: str,
    operands: tuple[Operand, ...],
    form: Callable[[n.Op, Arch, Rows], Form],
    one_run: _Layout = mask_shapes.one_run,
    by_rows: _Layout = mask_shapes.row_by_row,
    **fields: Any,
) -> tuple[OpSpec, OpSpec]:
    """The entry for a mask that is one run of bits, and its variant for one with rows."""
    index, mask = next(each for each in enumerate(operands) if is_mask(each[1]))

    def entry(own: str, layout: _Layout, **more: Any) -> OpSpec:
        def shape(op: n.Op) -> Rows:
            cut = layout(op, index)
            count, length = constant(cut.length), constant(cut.lengths[index])
            if count is not None and length is not None:
                elements = view_operands(op)[0 if index else 1]
                mask_bytes(mask, length, count, view_type(elements).dtype)
            return cut

        def own_form(op: n.Op, arch: Arch) -> Form:
            return form(op, arch, shape(op))

        return OpSpec(own, doc, operands, own_form, shape, **fields, **more)

    variant = f"{name}_rows"
    variants = {variant: lambda op: mask_shapes.has_rows(op, index)}
    return entry(name, one_run, variants=variants), entry(variant, by_rows)


def _operands(op: n.Op, cut: Rows, names: str) -> tuple[list[str], list[Given]]:
    """The C++ of each argument, as the routines take it, and what the cost model needs of it."""
    found = [
        elementwise.operand(op, cut, name, i) for i, name in enumerate(names.split())
    ]
    return [cpp for cpp, _ in found], [given for _, given in found]


def _form(
    routine: str,
    cut: Rows,
    args: Sequence[str],
    issues: Issues,
    scratch: int,
    arch: Arch,
) -> Form:
    return Form(
        V,
        f"{routine}({{rows}}, {{length}}, {', '.join(args)})",
        scratch,
        strided=True,
        support=(*elementwise.support(cut, arch), "vector/masks"),
        issues=issues,
        passes=("Adds", "Duplicate", "Muls"),
    )


def _compare(op: n.Op, arch: Arch, cut: Rows) -> Form:
    dtype = view_type(view_operands(op)[1]).dtype
    if dtype == I32 and op.mode != "==":
        raise Invalid(
            f"the hardware compares i32 only with ==, not with {op.mode}",
            "asc.cast from i32 to f32 first, which is exact up to 2**24",
        )
    (mask, a, b), (_, first, second) = _operands(op, cut, "mask a b")
    takes_scalar = second.kind is Kind.UNIFORM
    args = mask, a, "{b}" if takes_scalar else b, "CMPMODE::{mode}"
    issues = mask_issues.compare(first, None if takes_scalar else second, arch)
    found = _form("CompareRows", cut, args, issues, vector_scratch(arch), arch)
    if op.mode == "!=" and arch.vector.nan_is_unequal:
        return replace(found, meaning=lambda a, b, relation: a != b)
    return found


def _select(op: n.Op, arch: Arch, cut: Rows) -> Form:
    dtype = view_type(view_operands(op)[0]).dtype
    (dst, mask, a, b), (*_, first, second) = _operands(op, cut, "dst mask a b")
    # The bits of another dtype could be changed on their way through a float scalar.
    takes_scalar = dtype in (F16, F32) and (first.kind, second.kind) == (
        Kind.TILE,
        Kind.UNIFORM,
    )
    args = dst, mask, a, "{b}" if takes_scalar else b
    issues = mask_issues.select(first, None if takes_scalar else second, arch)
    spreads = not takes_scalar and {first.kind, second.kind} != {Kind.TILE}
    scratch = max(arch.vector.select_scratch, vector_scratch(arch) if spreads else 0)
    return _form("SelectRows", cut, args, issues, scratch, arch)


def _gather(op: n.Op, arch: Arch) -> Form:
    size, cut = view_type(view_operands(op)[0]).dtype.itemsize, mask_shapes.indexed(op)
    (dst, _, indices), _ = _operands(op, cut, "dst src indices")
    issues = mask_issues.gather(size, work_bytes(arch))
    args = dst, "{src}", indices
    found = _form("GatherRows", cut, args, issues, vector_scratch(arch), arch)
    return replace(found, longest_rows=longest_rows(op, cut, 1, arch))


def _gather_mask(op: n.Op, arch: Arch, cut: Rows) -> Form:
    part = "gather_mask_by_bytes" if arch.vector.counts_kept_bytes else "gather_mask"
    cpp = "GatherWhere({dst}, {src}, {mask}, {length})"
    return Form(V, cpp, support=(f"vector/{part}",), issues=mask_issues.gather_mask)


OPS = (
    *_layouts(
        "compare",
        "Sets a bit of mask for each element at which a comparison such as a < b holds. "
        "With a NaN none does, except != on some chips. i32 has only ==.",
        (_NEW_MASK, _A, _B),
        _compare,
        effects=_APART,
        routine="masks.apply",
        meaning=lambda a, b, relation: _RELATIONS[relation](a, b),
        dtypes=(F16, F32, I32),
        mode="comparison",
        modes=COMPARISON_MODES,
    ),
    *_layouts(
        "select",
        "dst = a where the bit of mask is set, and b elsewhere. Either may be a scalar.",
        (_DST, _MASK, Operand("a", Use.READ_OR_SCALAR), _B),
        _select,
        routine="masks.apply",
        meaning=np.where,
        dtypes=_MOVABLE,
    ),
    OpSpec(
        "gather",
        "dst[i] = src[indices[i]]. The indices are i32, and none is negative.",
        (_DST, _SRC, Operand("indices", Use.READ, dtype=I32)),
        _gather,
        shape=mask_shapes.indexed,
        effects=_APART,
        routine="masks.apply",
        meaning=np.take,
        dtypes=_MOVABLE,
    ),
    *_layouts(
        "gather_mask",
        "Packs the elements of src whose bit of mask is set into the start of dst, and gives "
        "their number. The rest of dst is undefined.",
        (_DST, _SRC, _MASK),
        _gather_mask,
        mask_shapes.packed,
        mask_shapes.packed_rows,
        effects=_APART,
        routine="masks.apply",
        meaning=lambda src, mask: src[mask],
        dtypes=_MOVABLE,
        returns=Scalar.INT,
    ),
)
