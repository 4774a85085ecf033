"""The operations of the vector pipe. Legal dtypes are those of the A2/A3 API reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import BF16, F16, F32, I16, I32, INTEGERS, U16, U32, DType
from ascgen.ir.views import view_type
from ascgen.ops import elementwise
from ascgen.ops.float_rules import (
    Unary,
    fused_axpy,
    maximum,
    minimum,
    precise,
    sigmoid,
    without_largest_subnormal,
)
from ascgen.ops.issuing import Order, Steps, by_count
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import vector_scratch
from ascgen.ops.shapes import broadcast, view_operands
from ascgen.ops.spec import Array, Effects, Form, Operand, OpSpec, Use
from ascgen.ops.tile_issues import Source, cover, tile_of
from ascgen.sizes.evaluator import constant

_FLOATS = (F16, F32)
_ARITHMETIC = (F16, F32, I16, I32)
_DST, _SRC = Operand("dst", Use.WRITE), Operand("src", Use.READ)
_BINARY = _DST, Operand("a", Use.READ_OR_SCALAR), Operand("b", Use.READ_OR_SCALAR)

_FormRule = Callable[[n.Op, Arch], Form]


def _entry(
    name: str, doc: str, operands: tuple[Operand, ...], form: _FormRule, **more: Any
) -> OpSpec:
    return OpSpec(name, doc, operands, form, broadcast, **more)


def _binary(
    name: str,
    doc: str,
    operator: str,
    meaning: Callable[[Array, Array], Array],
    form: _FormRule,
    dtypes: tuple[DType, ...] = _ARITHMETIC,
) -> OpSpec:
    return _entry(
        name, doc, _BINARY, form, meaning=meaning, dtypes=dtypes, operator=operator
    )


def _unary(
    name: str,
    doc: str,
    meaning: Unary,
    cpp: str,
    dtypes: tuple[DType, ...] = _FLOATS,
    scales_subnormals: bool = False,
) -> OpSpec:
    def form(op: n.Op, arch: Arch) -> Form:
        found = elementwise.form(op, arch, cpp, "src")
        if scales_subnormals and arch.vector.flushes_subnormals:
            return replace(found, meaning=without_largest_subnormal(meaning))
        return found

    return _entry(name, doc, (_DST, _SRC), form, meaning=meaning, dtypes=dtypes)


def _commutative(instruction: str) -> _FormRule:
    """For an instruction that has a twin for a scalar, such as Add and Adds."""

    def form(op: n.Op, arch: Arch) -> Form:
        if not isinstance(op.args[1], n.View):
            return elementwise.form(op, arch, instruction + "s", "b", "{a}")
        if not isinstance(op.args[2], n.View):
            return elementwise.form(op, arch, instruction + "s", "a", "{b}")
        return elementwise.form(op, arch, instruction, "a b")

    return form


def _sub(op: n.Op, arch: Arch) -> Form:
    if isinstance(op.args[2], n.View):
        return elementwise.form(op, arch, "Sub", "a b")
    return elementwise.form(op, arch, "Adds", "a", "{minus_b}")


def _bitwise(instruction: str, sources: str) -> _FormRule:
    """The hardware has these for 16 bits only."""
    return lambda op, arch: elementwise.form(op, arch, instruction, sources, lane=U16)


def _shift(
    name: str,
    doc: str,
    operator: str,
    meaning: Callable[[Array, Array], Array],
    instruction: str,
    is_unsigned: bool,
) -> OpSpec:
    def form(op: n.Op, arch: Arch) -> Form:
        dtype, bits = view_type(view_operands(op)[0]).dtype, op.args[2]
        lane = {I16: U16, I32: U32}.get(dtype, dtype) if is_unsigned else dtype
        assert isinstance(bits, n.Expr)
        count, width = constant(bits), 8 * dtype.itemsize
        if count is not None and not 0 <= count < width:
            raise Invalid(
                f"asc.{name} cannot shift {dtype} by {count} bits",
                f"shift by 0 to {width - 1} bits",
            )
        convert = "ShiftCount" if count is None else "static_cast"
        scalar = f"{convert}<{lane.numpy_name}_t>({{plain_bits}})"
        found = elementwise.form(op, arch, instruction, "src", scalar, lane=lane)
        more = ("vector/shifts",) if count is None else ()
        return replace(found, support=(*found.support, *more))

    return _entry(
        name,
        doc,
        (_DST, _SRC, Operand("bits", Use.SCALAR)),
        form,
        meaning=meaning,
        dtypes=(I16, U16, I32, U32),
        operator=operator,
    )


def _sigmoid_form(op: n.Op, arch: Arch) -> Form:
    negation = elementwise.form(op, arch, "Muls", "src", mapped=True)

    def issues(rows: RowLayout, size: int) -> Steps:
        assert negation.issues
        for tile in rows.tiles():
            shape, dst = (tile.count(), tile.length), tile_of(tile, 0, size)
            yield from negation.issues(tile, size)
            yield Order.BARRIER
            yield from cover("Exp", *shape, [dst])
            yield by_count("Duplicate", 1, size)
            yield Order.BARRIER
            yield from cover("Adds", *shape, [dst])
            yield Order.BARRIER
            yield from cover("Div", *shape, [dst, Source(size, 0, repeats_block=True)])

    whole = replace(
        negation,
        cpp=elementwise.call(op, "SigmoidOf", "src"),
        scratch=vector_scratch(arch),
        support=(*negation.support, "vector/sigmoid"),
        issues=issues,
    )
    return elementwise.passing(whole, arch, "Muls", "Exp", "Adds", "Div")


def _rsqrt(op: n.Op, arch: Arch) -> Form:
    if not arch.vector.flushes_subnormals:
        return elementwise.form(op, arch, "Rsqrt", "src")
    root = elementwise.form(op, arch, "Sqrt", "src", mapped=True)

    def issues(rows: RowLayout, size: int) -> Steps:
        assert root.issues
        for tile in rows.tiles():
            yield from root.issues(tile, size)
            yield Order.BARRIER
            dst = tile_of(tile, 0, size)
            for each in cover("Reciprocal", tile.count(), tile.length, [dst]):
                yield each._replace(flushes=True)

    return replace(
        root,
        cpp=elementwise.call(op, "RsqrtOf", "src"),
        support=(*root.support, "vector/rsqrt"),
        issues=issues,
        meaning=without_largest_subnormal(lambda src: 1 / np.sqrt(src)),
    )


def _axpy(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(arg).dtype for arg in op.args if isinstance(arg, n.View))
    if (dst, src) == (F16, F32):
        raise Invalid(
            "asc.axpy cannot add f32 to f16",
            "keep the sum in f32, or asc.cast src from f32 to f16 first",
        )
    found = elementwise.form(op, arch, "Axpy", "src", "{scale}")
    return replace(found, meaning=fused_axpy) if arch.vector.fuses_axpy else found


OPS = (
    _entry(
        "fill",
        "Sets every element of dst to value.",
        (_DST, Operand("value", Use.SCALAR)),
        lambda op, arch: elementwise.form(op, arch, "Duplicate", "", "{value}"),
        meaning=lambda value: value,
        dtypes=(F16, BF16, F32, I16, U16, I32, U32),
    ),
    _binary("add", "dst = a + b. Integers wrap.", "+", np.add, _commutative("Add")),
    _binary("sub", "dst = a - b. Integers wrap.", "-", np.subtract, _sub),
    _binary(
        "mul", "dst = a * b. Integers wrap.", "*", np.multiply, _commutative("Mul")
    ),
    _binary(
        "div",
        "dst = a / b. With a scalar, it is a true division too.",
        "/",
        np.divide,
        lambda op, arch: elementwise.form(op, arch, "Div", "a b"),
        _FLOATS,
    ),
    _binary(
        "maximum",
        "The larger of a and b, or NaN if either is.",
        "max",
        maximum,
        _commutative("Max"),
    ),
    _binary(
        "minimum",
        "The smaller of a and b, or NaN if either is.",
        "min",
        minimum,
        _commutative("Min"),
    ),
    _entry(
        "axpy",
        "dst += scale * src. scale has the dtype of src, which may be f16 when dst is f32.",
        (_DST, _SRC, Operand("scale", Use.SCALAR)),
        _axpy,
        effects=Effects(accumulates=True),
        meaning=lambda dst, src, k: dst + src.astype(dst.dtype) * k.astype(dst.dtype),
        dtypes=_FLOATS,
    ),
    _unary("abs", "The absolute value.", np.abs, "Abs"),
    _unary("exp", "e to the power of src.", precise(np.exp), "Exp"),
    _unary(
        "ln", "The natural logarithm.", precise(np.log), "Ln", scales_subnormals=True
    ),
    _unary("sqrt", "The square root.", np.sqrt, "Sqrt", scales_subnormals=True),
    _entry(
        "rsqrt",
        "1 / sqrt(src). An NPU only approximates it; sqrt and div are more precise.",
        (_DST, _SRC),
        _rsqrt,
        meaning=precise(lambda src: 1 / np.sqrt(src)),
        dtypes=_FLOATS,
    ),
    _unary(
        "reciprocal",
        "1 / src. An NPU only approximates it; div is more precise.",
        lambda src: 1 / src,
        "Reciprocal",
    ),
    _unary(
        "relu",
        "The larger of src and 0.",
        lambda src: maximum(src, np.zeros_like(src)),
        "Relu",
        (F16, F32, I32),
    ),
    _entry(
        "sigmoid",
        "1 / (1 + exp(-src)), rounded to the dtype at each step.",
        (_DST, _SRC),
        _sigmoid_form,
        meaning=sigmoid,
        dtypes=_FLOATS,
    ),
    _binary(
        "bitwise_and",
        "dst = a & b.",
        "&",
        np.bitwise_and,
        _bitwise("And", "a b"),
        INTEGERS,
    ),
    _binary(
        "bitwise_or",
        "dst = a | b.",
        "|",
        np.bitwise_or,
        _bitwise("Or", "a b"),
        INTEGERS,
    ),
    _entry(
        "bitwise_not",
        "dst = ~src.",
        (_DST, _SRC),
        _bitwise("Not", "src"),
        meaning=np.invert,
        dtypes=INTEGERS,
    ),
    # The vendor documents that a signed ShiftLeft keeps the sign bit, which NumPy's does not.
    _shift(
        "left_shift",
        "dst = src << bits, for a scalar bits. The high bits are lost.",
        "<<",
        np.left_shift,
        "ShiftLeft",
        is_unsigned=True,
    ),
    _shift(
        "right_shift",
        "dst = src >> bits, for a scalar bits. A signed type keeps its sign.",
        ">>",
        np.right_shift,
        "ShiftRight",
        is_unsigned=False,
    ),
)
