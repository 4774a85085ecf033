"""asc.cast: the conversions that the hardware has, and how each one rounds."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.types import (
    BF16,
    BOOL,
    F16,
    F32,
    FP8,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    DType,
)
from ascgen.ir.views import view_type
from ascgen.ops import elementwise
from ascgen.ops.issuing import Order, Steps
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.shapes import broadcast
from ascgen.ops.spec import Array, Form, Operand, OpSpec, Use

_MODES = {
    "even": "CAST_RINT",
    "away": "CAST_ROUND",
    "floor": "CAST_FLOOR",
    "ceil": "CAST_CEIL",
    "trunc": "CAST_TRUNC",
    "odd": "CAST_ODD",
}
_ROUNDED = ("even", "away", "floor", "ceil", "trunc")
_SIGNED = {U16: I16, U32: I32, U64: I64}  # these have no casts of their own

# The modes of each (source, destination). None is the vendor's CAST_NONE.
CASTS: dict[tuple[DType, DType], tuple[str | None, ...]] = {
    (F32, F16): (None, *_ROUNDED, "odd"),
    **{(F32, dst): _ROUNDED for dst in (BF16, F32, I16, I32, I64)},
    **{(F32, dst): ("even",) for dst in FP8},
    (F16, F32): (None,),
    **{(F16, dst): (None, *_ROUNDED) for dst in (I8, U8)},
    **{(F16, dst): _ROUNDED for dst in (I16, I32)},
    (BF16, F32): (None,),
    (BF16, I32): _ROUNDED,
    **{(src, F32): (None,) for src in FP8},
    (I8, F16): (None,),
    (U8, F16): (None,),
    (BOOL, F16): (None,),  # as u8
    (I16, F16): (None, *_ROUNDED),
    (I16, F32): (None,),
    (I32, F16): (None,),
    (I32, F32): (None, *_ROUNDED),
    (I32, I16): (None,),
    (I32, I64): (None,),
    (I64, I32): (None,),
    (I64, F32): _ROUNDED,
}


def _form(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(arg).dtype for arg in op.args if isinstance(arg, n.View))
    modes = CASTS.get((src, dst))
    if modes is None:
        raise Invalid(f"there is no cast from {src} to {dst}", _detour(src, dst))
    if src == dst and op.mode is None:
        raise Invalid(
            "a cast from f32 to f32 rounds to whole numbers, so it needs round=",
            "to move the values unchanged, use asc.copy",
        )
    if op.mode is not None and op.mode not in modes:
        legal = listing([f'"{mode}"' for mode in modes if mode], "or")
        raise Invalid(
            f'the cast from {src} to {dst} has no round mode "{op.mode}"',
            f"use {legal}" if legal else "leave out round=",
        )
    if (src, dst) == (I32, F16):  # the one cast that reads the dequantisation scale
        return _to_half(op, arch)
    mode = _MODES[op.mode or "even"]
    if op.mode is None and _takes_no_mode(src, dst, arch):
        mode = "CAST_NONE"
    return elementwise.form(op, arch, "Cast", "src", f"RoundMode::{mode}")


def _takes_no_mode(src: DType, dst: DType, arch: Arch) -> bool:
    """Whether the vendor's manual lists CAST_NONE. Where it rounds, it is CAST_RINT."""
    modes = CASTS[src, dst]
    if arch.casts_name_rounding and src.is_float != dst.is_float:
        return modes == (None,)
    return None in modes


def _to_half(op: n.Op, arch: Arch) -> Form:
    plain = elementwise.form(op, arch, "Cast", "src")

    def issues(rows: RowLayout, size: int) -> Steps:
        assert plain.issues
        for tile in rows.tiles():
            yield from (Order.BARRIER, Order.BARRIER)
            yield from plain.issues(tile, size)

    if elementwise.is_one_row(op):
        return replace(plain, cpp="CastToHalf({dst}, {src}, {count})", issues=issues)
    cpp = elementwise.call(op, "CastRowsToHalf", "src")
    support = *plain.support, "vector/half_casts"
    return replace(plain, cpp=cpp, support=support, issues=issues)


def _route(src: DType, goals: Container[DType]) -> list[DType]:
    """The best chain of casts from `src` to one of `goals`, or none.

    It keeps a float a float if it can, and then is short, and goes by the widest types.
    """
    paths, found = [[src]], []
    for path in paths:
        steps = [b for a, b in CASTS if a == path[-1] and b not in path]
        steps.sort(key=lambda step: (not step.is_float, -step.itemsize))
        found += [[*path, step] for step in steps if step in goals]
        paths += [[*path, step] for step in steps if step not in goals]
    return min(found, key=_losses, default=[])


def _losses(path: list[DType]) -> tuple[bool, bool, int, bool]:
    first, last = path[0], path[-1]
    narrowest = min(first.itemsize, last.itemsize)
    return (
        first.is_float and last.is_float and not all(t.is_float for t in path),
        any(step.itemsize < narrowest for step in path),
        len(path),
        first.is_float != last.is_float,
    )


def _spelled(path: list[DType]) -> str:
    return " to ".join(map(str, path))


def _detour(src: DType, dst: DType) -> str:
    if src == dst:
        return "use asc.copy"
    if dst == BOOL:
        return "cast values of 0 and 1 to a .view(asc.u8) of it"
    if path := _route(src, [dst]):
        return f"cast in steps: {_spelled(path)}"
    return "u16, u32 and u64 have no casts; .view() them as a signed type"


def advice_to_take(dtype: DType, legal: Sequence[DType]) -> str:
    """How to get elements of `dtype` into an operation that takes only `legal`."""
    signed = _SIGNED.get(dtype, dtype)
    if dtype == BOOL and U8 in legal:
        return ".view(asc.u8) it"
    steps = [f".view(asc.{signed}) it, if the values fit"] if signed != dtype else []
    if signed not in legal:
        steps.append(f"asc.cast from {_spelled(_route(signed, legal))} first")
    return ", and ".join(steps)


def advice_to_make(dtype: DType, legal: Sequence[DType]) -> str:
    """How to get elements of `dtype` out of an operation that gives only `legal`."""
    signed = _SIGNED.get(dtype, dtype)
    signed = U8 if dtype == BOOL else signed
    path = min(filter(None, (_route(each, [signed]) for each in legal)), key=_losses)
    view = f" in a .view(asc.{signed})" if signed != dtype else ""
    return f"use {path[0]}, and then asc.cast from {_spelled(path)}{view}"


def _away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


_TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "even": np.rint,
    "away": _away,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "odd": _odd,
}
# Bits of precision, and the exponent of the smallest subnormal.
_FORMATS = {F16: (11, -24), BF16: (8, -133), F32: (24, -149)}


def _widened(src: Array) -> Array:
    """`src` as f64. What an i64 loses stays as an odd last bit, which rounds alike."""
    if src.dtype == np.int64:
        sticky = (src & ~0x7FF) | np.where(src & 0x7FF, 0x800, 0)
        src = np.where((src > 1 << 52) | (src < -(1 << 52)), sticky, src)
    return src.astype(np.float64)


def _convert(src: Array, dst: DType, mode: str | None) -> Array:
    whole = _TO_WHOLE[mode or "even"]
    src = src.view(np.uint8) if src.dtype == np.bool_ else src
    if dst.is_float:
        # NumPy's own conversion rounds to even too, and is many times quicker.
        # To fp8 it overflows as the device does: to infinity, or without one, to NaN.
        if mode in (None, "even") and src.dtype != dst.numpy and src.itemsize < 8:
            return src.astype(dst.numpy)
        x = _widened(src)
        if src.dtype == dst.numpy:
            return whole(x) + 0.0  # this cast turns -0 into +0
        precision, tiniest = _FORMATS[dst]
        exponent = np.maximum(np.frexp(x)[1] - precision, tiniest)
        rounded: Array = np.ldexp(whole(np.ldexp(x, -exponent)), exponent)
        return rounded.astype(np.float32)
    low, high = dst.limits
    if src.dtype.kind in "iu":
        return np.minimum(np.maximum(src.astype(np.int64), low), high)
    # A cast to an integer saturates, and NaN becomes 0.
    x = whole(src.astype(np.float64))
    inside = np.where((x > low) & (x < high), x, 0).astype(np.int64)
    return np.where(x >= high, high, np.where(x <= low, low, inside))


OPS = (
    OpSpec(
        "cast",
        "One hardware conversion. Without round=, ties go to even.",
        (Operand("dst", Use.WRITE), Operand("src", Use.READ)),
        _form,
        shape=broadcast,
        meaning=_convert,
        converts=True,
        mode="round",
        modes=_MODES,
    ),
)
