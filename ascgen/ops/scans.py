"""The operations in which each element of a row follows from those before it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB, V
from ascgen.ir import nodes as n
from ascgen.ir.types import F16, F32, I16, I32
from ascgen.ir.views import view_type
from ascgen.ops import last_axis
from ascgen.ops.issuing import Order, Steps, by_count, pieces, vendor_gather
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.row_steps import TILE_SUPPORT, copy_rows, on_rows
from ascgen.ops.scratch import STORE_SCRATCH
from ascgen.ops.shapes import Rows, view_operands
from ascgen.ops.spec import Array, Form, Operand, OpSpec, Use
from ascgen.ops.tile_issues import numbering
from ascgen.sizes.operators import align_up

_PIECE = 1024  # the elements of a row that are summed together
_OFFSET = I32.itemsize
_SUPPORT = (*TILE_SUPPORT, "vector/numbering", "vector/scans")


def _alike(op: n.Op) -> Rows:
    views = view_operands(op)
    return last_axis.row_by_row(views, len(views))


def _running_sums(src: Array, length: int) -> Array:
    """In each piece, every element gains the one that is 1, then 2, then 4 places before it.

    A piece's first element starts with the last sum of the piece before.
    """
    sums = src.copy()
    for start in range(0, length, _PIECE):
        piece, distance = sums[..., start : start + _PIECE], 1
        if start:
            piece[..., 0] += sums[..., start - 1]
        while distance < piece.shape[-1]:
            piece[..., distance:] = piece[..., distance:] + piece[..., :-distance]
            distance *= 2
    return sums


@dataclass(frozen=True)
class _CumSum:
    """What RunningSums in vector/scans.inc issues."""

    capacity: int  # the elements in each of its three arrays

    def issues(self, rows: RowLayout, size: int) -> Steps:
        for count, pitches in last_axis.routine_calls(rows, size):
            if count and rows.length:
                yield from self._call(rows.length, count, size, *pitches)

    def _call(self, length: int, rows: int, size: int, to: int, pitch: int) -> Steps:
        block = UB.alignment // size
        width = block + align_up(min(length, _PIECE), block)
        batch = min(self.capacity // width, rows)
        yield Order.BARRIER
        yield from numbering(batch * width - block, _OFFSET)
        for count in pieces(rows, batch):
            for piece, part in enumerate(pieces(length, _PIECE)):
                yield Order.BARRIER
                yield by_count("Duplicate", count * width, size)
                if piece:
                    yield from vendor_gather(1, size)
                yield Order.BARRIER
                yield from copy_rows(count, part, size, width * size, pitch)
                if piece:
                    yield Order.BARRIER
                    yield by_count("Add", 1, size)
                yield from _double_up(part, count, width, size)
                yield Order.BARRIER
                yield from copy_rows(count, part, size, to, width * size)
        yield Order.BARRIER


def _double_up(length: int, rows: int, width: int, size: int) -> Steps:
    block, pitch, distance = UB.alignment // size, width * size, 1
    while distance < length:
        yield Order.BARRIER
        if distance < block:
            yield from vendor_gather(rows * width - block, size)
            yield Order.BARRIER
            yield from on_rows("Add", rows, length, size, pitch)
        else:
            yield from copy_rows(rows, distance, size, pitch, pitch)
            yield from on_rows("Add", rows, length - distance, size, pitch)
        distance *= 2


def _cumsum(op: n.Op, arch: Arch) -> Form:
    views = view_operands(op)
    size = view_type(views[0]).dtype.itemsize
    block = UB.alignment // size
    length = int(min(_PIECE, *map(last_axis.most_in_a_row, views)))
    rows = max(last_axis.most_rows(_alike(op)), 1)
    capacity = int(min(rows * (block + align_up(length, block)), block + _PIECE))
    return Form(
        V,
        f"RunningSums<{capacity}>" + "({dst}, {src}, {extent})",
        STORE_SCRATCH + capacity * (2 * size + _OFFSET),
        strided=True,
        support=_SUPPORT,
        passes=("Add", "Adds"),
        issues=_CumSum(capacity).issues,
    )


def _arange(op: n.Op, arch: Arch) -> Form:
    is_float = view_type(view_operands(op)[0]).dtype.is_float

    def issues(rows: RowLayout, size: int) -> Steps:
        for count, (pitch,) in last_axis.routine_calls(rows, size):
            if count and rows.length:
                yield from numbering(rows.length, size)
                if is_float:
                    yield Order.BARRIER
                    yield by_count("Adds", rows.length, size)
                if count > 1:
                    yield Order.BARRIER
                    yield from copy_rows(count - 1, rows.length, size, pitch, 0)

    return Form(
        V,
        "CountFrom({dst}, {start}, {extent})",
        strided=True,
        support=_SUPPORT,
        passes=("Add", "Adds"),
        issues=issues,
    )


OPS = (
    OpSpec(
        "cumsum",
        "Each element of dst is the sum of its row of src, up to and with that element. "
        "Integers wrap.",
        (Operand("dst", Use.WRITE), Operand("src", Use.READ)),
        _cumsum,
        shape=_alike,
        routine="last_axis.apply",
        meaning=_running_sums,
        dtypes=(F16, F32, I16, I32),
        takes_axis=True,
    ),
    OpSpec(
        "arange",
        "Sets each row of dst to start, start + 1, and so on. Integers wrap.",
        (Operand("dst", Use.WRITE), Operand("start", Use.SCALAR, default=0)),
        _arange,
        shape=_alike,
        routine="last_axis.apply",
        meaning=lambda start, length: np.arange(length).astype(start.dtype) + start,
        dtypes=(F32, I16, I32),
        takes_axis=True,
    ),
)
