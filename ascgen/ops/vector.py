"""The operations of the vector pipe. Legal dtypes are those of the A2/A3 API reference."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import BF16, F16, F32, I16, I32, U16, U32, DType
from ascgen.ir.views import view_type
from ascgen.ops.issuing import each_row
from ascgen.ops.scratch import vector_scratch
from ascgen.ops.spec import Array, Effects, Form, Operand, OpSpec, Use, always

_FLOATS = (F16, F32)
_ARITHMETIC = (F16, F32, I16, I32)
_DST, _SRC = Operand("dst", Use.WRITE), Operand("src", Use.READ)
_BINARY = _DST, Operand("a", Use.READ), Operand("b", Use.READ_OR_SCALAR)


def _binary(
    name: str,
    doc: str,
    operator: str,
    meaning: Callable[[Array, Array], Array],
    cpp: str,
    scalar_cpp: str = "",
) -> OpSpec:
    def form(op: n.Op, arch: Arch) -> Form:
        if isinstance(op.args[2], n.View):
            return Form(V, cpp + "({dst}, {a}, {b}, {count})", issues=each_row(cpp))
        call = scalar_cpp or cpp + "s({dst}, {a}, {b}, {count})"
        return Form(V, call, issues=each_row(call.partition("(")[0]))

    return OpSpec(
        name, doc, _BINARY, form, meaning=meaning, dtypes=_ARITHMETIC, operator=operator
    )


def _unary(
    name: str,
    doc: str,
    meaning: Callable[[Array], Array],
    cpp: str,
    dtypes: tuple[DType, ...] = _FLOATS,
) -> OpSpec:
    form = always(V, cpp + "({dst}, {src}, {count})", each_row(cpp))
    return OpSpec(name, doc, (_DST, _SRC), form, meaning=meaning, dtypes=dtypes)


# NumPy leaves open which zero wins a tie. On the hardware, Max(0, -0) is 0.
def maximum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


def _precise(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Through f64, so that the result does not depend on the CPU's SIMD routines."""
    return lambda src: function(src.astype(np.float64)).astype(np.float32)


def _div(op: n.Op, arch: Arch) -> Form:
    if isinstance(op.args[2], n.View):
        return Form(V, "Div({dst}, {a}, {b}, {count})", issues=each_row("Div"))
    return Form(
        V,
        "DivByScalar({dst}, {a}, {b}, {extent})",
        vector_scratch(arch),
        issues=each_row("Div"),
        support=("vector/division",),
    )


def _axpy(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(arg).dtype for arg in op.args if isinstance(arg, n.View))
    if (dst, src) == (F16, F32):
        raise Invalid(
            "asc.axpy cannot add f32 to f16",
            "keep the sum in f32, or asc.cast src from f32 to f16 first",
        )
    return Form(V, "Axpy({dst}, {src}, {scale}, {count})", issues=each_row("Axpy"))


OPS = (
    OpSpec(
        "fill",
        "Sets every element of dst to value.",
        (_DST, Operand("value", Use.SCALAR)),
        always(V, "Duplicate({dst}, {value}, {count})", each_row("Duplicate")),
        meaning=lambda value: value,
        dtypes=(F16, BF16, F32, I16, U16, I32, U32),
    ),
    _binary("add", "dst = a + b. Integers wrap.", "+", np.add, "Add"),
    _binary(
        "sub",
        "dst = a - b. Integers wrap.",
        "-",
        np.subtract,
        "Sub",
        "Adds({dst}, {a}, {minus_b}, {count})",
    ),
    _binary("mul", "dst = a * b. Integers wrap.", "*", np.multiply, "Mul"),
    OpSpec(
        "div",
        "dst = a / b. A scalar b is a true division too.",
        _BINARY,
        _div,
        meaning=np.divide,
        dtypes=_FLOATS,
        operator="/",
    ),
    _binary(
        "maximum", "The larger of a and b, or NaN if either is.", "max", maximum, "Max"
    ),
    _binary(
        "minimum",
        "The smaller of a and b, or NaN if either is.",
        "min",
        minimum,
        "Min",
    ),
    OpSpec(
        "axpy",
        "dst += scale * src. scale has the dtype of src, which may be f16 when dst is f32.",
        (_DST, _SRC, Operand("scale", Use.SCALAR)),
        _axpy,
        effects=Effects(accumulates=True),
        meaning=lambda dst, src, k: dst + src.astype(dst.dtype) * k.astype(dst.dtype),
        dtypes=_FLOATS,
    ),
    _unary("abs", "The absolute value.", np.abs, "Abs"),
    _unary("exp", "e to the power of src.", _precise(np.exp), "Exp"),
    _unary("ln", "The natural logarithm.", _precise(np.log), "Ln"),
    _unary("sqrt", "The square root.", np.sqrt, "Sqrt"),
    _unary(
        "rsqrt",
        "1 / sqrt(src). An NPU only approximates it; sqrt and div are more precise.",
        _precise(lambda src: 1 / np.sqrt(src)),
        "Rsqrt",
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
)
