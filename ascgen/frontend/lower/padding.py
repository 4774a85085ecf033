"""Lowers a load with pad=, whose destination may be larger than its source.

The load itself pads only to the end of each row's last block. V fills whatever lies beyond, in a
statement of its own, so that the checks, auto sync and the timeline see both pipes.
"""

from __future__ import annotations

from dataclasses import replace

from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import snapshot
from ascgen.frontend.lower.values import as_scalar, as_view
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.promotion import operate
from ascgen.ir.types import I32, U16
from ascgen.ir.views import view_type
from ascgen.ops.checks import check_op
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant


def padded_load(ctx: Context, load: n.Op) -> None:
    dst, pad, src = load.args
    assert isinstance(dst, n.View) and isinstance(src, n.View)
    own, given = view_type(dst), view_type(src)
    larger = []
    if len(own.shape) == len(given.shape) and own.space is not given.space is GM:
        sizes = map(ctx.inline_sizes, zip(own.shape, given.shape, strict=True))
        larger = [axis for axis, pair in enumerate(sizes) if not algebra.same(*pair)]
    if not larger:
        check_op(load, ctx.module.arch)
        ctx.emit(load)
        return
    # Several statements read them, and the first writes memory.
    dst, src = (as_view(snapshot(ctx, each)) for each in (dst, src))
    pad = as_scalar(snapshot(ctx, pad))
    _need_room(dst, src)
    shape = view_type(src).shape
    loaded = [n.Slice(None, s if i in larger else None) for i, s in enumerate(shape)]
    load = replace(load, args=(_sliced(dst, loaded), pad, src))
    check_op(load, ctx.module.arch)
    ctx.emit(load)
    for axis in larger:
        start, stop = _first_unwritten(ctx, dst, src, axis), view_type(dst).shape[axis]
        first, end = ctx.inline_sizes((start, stop))
        least, most = ctx.module.bounds().of(n.Apply("-", (end, first)))
        if most <= 0 or algebra.same(first, end):
            continue
        fill = _fill(ctx, dst, [*loaded[:axis], n.Slice(start)], pad)
        check_op(fill, ctx.module.arch)
        is_short = operate("<", start, stop)
        ctx.emit(fill if least > 0 else n.If(is_short, (fill,), (), ctx.loc))


def _need_room(dst: n.View, src: n.View) -> None:
    own, given = view_type(dst).shape, view_type(src).shape
    if any(
        (algebra.difference(*pair) or 0) < 0 for pair in zip(own, given, strict=True)
    ):
        raise Invalid(
            f"{as_text(dst)} has shape {shape_text(own)}, "
            f"which cannot hold the {shape_text(given)} of {as_text(src)}",
            "pad= adds elements and drops none, so slice the source",
        )


def _sliced(view: n.View, items: list[n.Slice]) -> n.View:
    while items[-1] == n.Slice():
        items = items[:-1]
    return n.Index(view, tuple(items))


def _first_unwritten(ctx: Context, dst: n.View, src: n.View, axis: int) -> n.Expr:
    kind, count = view_type(dst), view_type(src).shape[axis]
    block = kind.space.alignment // kind.dtype.itemsize
    is_row = axis == len(kind.shape) - 1 and constant(kind.strides[axis]) == 1
    if is_row and ctx.known_multiple(count) % block:
        return algebra.apply("align_up", count, n.Const(block))
    return count


def _fill(ctx: Context, dst: n.View, items: list[n.Slice], pad: n.Expr) -> n.Op:
    """V fills elements of 16 or 32 bits only."""
    kind, rest = view_type(dst), _sliced(dst, items)
    if kind.dtype.itemsize in (2, 4):
        return n.Op("fill", (rest, pad), ctx.loc)
    if constant(kind.strides[-1]) != 1:
        raise Invalid(
            f"V cannot fill single elements of {kind.dtype}, as the rest of {as_text(dst)} has",
            "asc.fill a .view(asc.u16) of the whole buffer first, and load into a slice of it",
        )
    if kind.dtype.itemsize == 8:  # its pad is 0
        return n.Op("fill", (n.Reinterpret(rest, I32), pad), ctx.loc)
    if ctx.known_multiple(length := kind.shape[-1]) % 2:
        raise Invalid(
            f"V fills {kind.dtype} in pairs, but a row of {as_text(dst)} has {as_text(length)} elements",
            "give its rows an even length, such as asc.align_up(n, 32)",
        )
    pair = operate("*", operate("&", pad, n.Const(0xFF)), n.Const(0x101))
    return n.Op("fill", (n.Reinterpret(rest, U16), pair), ctx.loc)
