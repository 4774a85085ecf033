"""The operation that finds the largest elements of each row, in order."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB, V
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import F16, F32, I32
from ascgen.ir.views import view_type
from ascgen.ops import last_axis
from ascgen.ops.gather_range import longest_rows
from ascgen.ops.issuing import (
    REPEAT_BYTES,
    Issue,
    Order,
    Steps,
    by_count,
    gather_reach,
    pieces,
    vendor_compare,
    vendor_gather,
    vendor_select,
)
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.row_steps import TILE_SUPPORT, copy_rows, on_rows
from ascgen.ops.scratch import STORE_SCRATCH
from ascgen.ops.shapes import Rows, view_operands
from ascgen.ops.spec import Array, Effects, Form, Operand, OpSpec, Use
from ascgen.ops.tile_issues import Source, cover, numbering
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.operators import align_up, cdiv
from ascgen.sizes.ranges import Bounds

_GROUP = 32  # the elements that Sort32 sorts at a time
_RECORD = 8  # bytes: a key and its index
_INDEX = I32.itemsize
_BATCH = 1024  # the elements that are sorted together, unless k needs more
_MOST_ROWS = 32  # in one batch
_ROW_STARTS = 1280  # bytes: an offset for each row of a batch, and a block of each
_MOST_CAPACITY = 8128  # Sort32 has 255 repeats
# Where nothing bounds k when the kernel is compiled, it may be as large as the usual scratch allows.
_DEFAULT_MOST_K = _BATCH // 2


def _meaning(src: Array, k: int) -> tuple[Array, Array]:
    keys = np.where(src != src, -np.inf, src)
    indices = np.argsort(-keys, axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(src, indices, -1), indices


def _most_k(op: n.Op) -> float:
    return min(map(last_axis.most_in_a_row, view_operands(op)))


def _with_bounds(op: n.Op, bounds: Bounds) -> n.Op:
    if _most_k(op) <= _DEFAULT_MOST_K:
        return op
    values, indices, src = view_operands(op)
    values, src = (last_axis.cut_to_bound(view, bounds) for view in (values, src))
    return replace(op, args=(values, indices, src))


def _shape(op: n.Op) -> Rows:
    values, _, src = views = view_operands(op)
    rows = last_axis.row_by_row(views, alike=2)
    k = rows.lengths[0]
    excess = algebra.difference(k, rows.length)
    if excess is not None and excess > 0:
        raise Invalid(
            f"{as_text(values)} asks for {as_text(k)} elements of each row, "
            f"but the rows of {as_text(src)} have only {as_text(rows.length)}",
            "k is the last axis of values: slice values and indices",
            "out-of-bounds",
        )
    limits = [(k, rows.length)] if excess is None else []
    if math.isinf(_most_k(op)):
        limits.append((k, n.Const(_DEFAULT_MOST_K)))
    return replace(rows, at_most=tuple(limits))


@dataclass(frozen=True)
class _Routine:
    """The scratch of vector/topk.inc, and what its methods issue, under the same names."""

    arch: Arch
    itemsize: int  # of a key
    capacity: int  # the elements of a batch
    carried: int  # the records that a row keeps from one batch to the next
    takes_rows: bool = True  # if not, the kernel calls it for each row

    @property
    def scratch(self) -> int:
        """The last array is free while Select runs, so the two share their bytes."""
        own = STORE_SCRATCH + self.capacity * _RECORD
        last = max(own, self.arch.vector.select_scratch)
        arrays = self.capacity * (_RECORD + _INDEX) + self.carried * _RECORD
        return arrays + _ROW_STARTS + last

    def issues(self, rows: RowLayout, widest: int) -> Steps:
        size = self.itemsize
        for count, pitches in last_axis.routine_calls(rows, size):
            if count and (k := rows.lengths[0]):
                for each in pieces(count, count if self.takes_rows else 1):
                    yield from self._top_k(k, rows.length, each, size, *pitches)

    def _top_k(self, k: int, length: int, rows: int, size: int, *pitches: int) -> Steps:
        width = min(align_up(length, _GROUP), self.capacity)
        batch = min(self.capacity // width, _MOST_ROWS, rows)
        kept = align_up(k, UB.alignment // size)
        yield Order.BARRIER
        yield from numbering(width, _INDEX)
        if batch > 1:
            yield from numbering(batch, _INDEX)
            yield Order.BARRIER
            yield from copy_rows(batch - 1, width, _INDEX, width * _INDEX, 0)
            yield Issue("Brcb", cdiv(batch, 8), _INDEX)
        for row, count in enumerate(pieces(rows, batch)):
            for piece, part in enumerate(pieces(length, width)):
                yield Order.BARRIER
                if length > width and (row or piece):
                    yield by_count("Adds", width, _INDEX)
                yield from _sort_groups(part, count, size, pitches[2], self.arch)
                yield from _merge_groups(align_up(part, _GROUP), count, kept, size)
                if piece:
                    yield Order.BARRIER
                    yield _merge([kept, min(kept, align_up(part, _GROUP))], size)
                if (piece + 1) * width < length:
                    yield Order.BARRIER
                    yield by_count("Adds", kept * _RECORD // 2, 2)
            yield Order.BARRIER
            yield from _take_indices(width, count, kept)
            yield Order.BARRIER
            yield from copy_rows(count, k, _INDEX, pitches[1], kept * _INDEX)
            yield from _take_values(k, kept, length, count, size, pitches[0])
        yield Order.BARRIER


def _sort_groups(length: int, rows: int, size: int, pitch: int, arch: Arch) -> Steps:
    width = align_up(length, _GROUP)
    if length < width:
        yield by_count("Duplicate", rows * width, size)
        yield Order.BARRIER
    yield from on_rows("Adds", rows, length, size, width * size, pitch)
    yield Order.BARRIER
    yield from vendor_compare(
        "Compare", align_up(rows * width, REPEAT_BYTES // size), size
    )
    yield Order.BARRIER
    yield from vendor_select(by_count("Select", rows * width, size), True, arch)
    yield Order.BARRIER
    yield Issue("Sort32", rows * width // _GROUP, size)


def _merge_groups(width: int, rows: int, kept: int, size: int) -> Steps:
    span, pitch = _GROUP, width * _RECORD
    while span < width:
        yield Order.BARRIER
        for group in pieces(width, 4 * span):
            lengths = [min(each, kept) for each in pieces(group, span)]
            if len(lengths) > 1:
                yield _merge(lengths, size)._replace(times=rows)
            else:
                yield from copy_rows(rows, lengths[0], _RECORD, pitch, pitch)
        span *= 4


def _merge(lengths: list[int], size: int) -> Issue:
    return Issue("MrgSort", cdiv(sum(lengths), _GROUP), size)


def _take_indices(width: int, rows: int, kept: int) -> Steps:
    if rows > 1 and kept < width:
        yield from copy_rows(rows, kept, _RECORD, kept * _RECORD, width * _RECORD)
        yield Order.BARRIER
    yield by_count("GatherMask", 2 * rows * kept, _INDEX)


def _take_values(
    k: int, kept: int, length: int, rows: int, size: int, pitch: int
) -> Steps:
    yield by_count("Muls", rows * kept, _INDEX)
    yield Order.BARRIER
    if rows == 1:
        yield from vendor_gather(k, size)
        return
    if kept > length:
        yield by_count("Mins", rows * kept, _INDEX)
        yield Order.BARRIER
    starts = Source(_INDEX, UB.alignment, repeats_block=True)
    yield from cover("Add", rows, kept, [Source(_INDEX, kept * _INDEX), starts])
    yield Order.BARRIER
    yield from vendor_gather(rows * kept, size)
    yield Order.BARRIER
    yield from copy_rows(rows, k, size, pitch, kept * size)


def _reaches_a_batch(rows: Rows, reach: int | None) -> bool:
    """Whether one Gather is sure to reach the values of all rows that are sorted together."""
    if not (reach and rows.axes):
        return True
    pitch = constant(rows.axes[-1].strides[-1])
    most = min(last_axis.most_rows(rows), _MOST_ROWS)
    return pitch is not None and most * pitch <= reach


def _routine(op: n.Op, arch: Arch) -> _Routine:
    """Short rows are sorted several at a time. A long one is sorted in pieces."""
    src = view_operands(op)[-1]
    size = view_type(src).dtype.itemsize
    most_k, length = _most_k(op), last_axis.most_in_a_row(src)
    kept = align_up(_DEFAULT_MOST_K if math.isinf(most_k) else int(most_k), _GROUP)
    takes_rows = _reaches_a_batch(_shape(op), gather_reach(size, arch))
    # Merging a piece into what a row has kept gives twice as many records.
    if length > (room := max(_BATCH, 2 * kept)):
        return _Routine(arch, size, room, kept, takes_rows)
    width = align_up(max(int(length), 1), _GROUP)
    rows = min(last_axis.most_rows(_shape(op)), _MOST_ROWS) if takes_rows else 1
    capacity = align_up(max(width, int(min(_BATCH, rows * width))), 64)
    return _Routine(arch, size, capacity, 0, takes_rows)


def _form(op: n.Op, arch: Arch) -> Form:
    routine = _routine(op, arch)
    if routine.capacity > _MOST_CAPACITY:
        values, _, src = map(as_text, view_operands(op))
        raise Invalid(
            f"sorting {src} into {values} needs {routine.scratch} bytes of scratch, "
            f"for {routine.capacity} elements at a time, but a sort takes at most {_MOST_CAPACITY}",
            "the scratch grows with the most that k, the last axis of values, can be: "
            "ask for fewer elements, or bound k, as in values[: min(k, 64)]",
            "ub-overflow",
        )
    room = f"<{routine.capacity}, {routine.carried}, {routine.scratch}>"
    return Form(
        V,
        "LargestOf" + room + "({values}, {indices}, {src}, {values_length}, {extent})",
        routine.scratch,
        strided=routine.takes_rows,
        support=(*TILE_SUPPORT, "vector/numbering", "vector/topk"),
        passes=("Add", "Adds"),
        issues=routine.issues,
        longest_rows=longest_rows(op, _shape(op), 2, arch),
    )


OPS = (
    OpSpec(
        "topk",
        "The k largest elements of each row of src in descending order, and their indices as "
        "i32. k is the last axis of values. Among equals the lowest index is first, and a NaN "
        "counts as -inf.",
        (
            Operand("values", Use.WRITE),
            Operand("indices", Use.WRITE, dtype=I32),
            Operand("src", Use.READ, whole_row=True),
        ),
        _form,
        shape=_shape,
        effects=Effects(in_place=False),
        routine="last_axis.apply",
        meaning=_meaning,
        dtypes=(F16, F32),
        takes_axis=True,
        with_bounds=_with_bounds,
    ),
)
