"""The operations that reduce elements to their sum, their largest or their smallest.

Each has two entries. One gives S a value, and the other leaves one for each row in a buffer.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB, V
from ascgen.ir import nodes as n
from ascgen.ir.types import F16, F32, I16, I32
from ascgen.ir.views import view_type
from ascgen.ops import last_axis
from ascgen.ops.float_rules import maximum, minimum
from ascgen.ops.issuing import (
    REPEAT_BYTES,
    Issue,
    Issues,
    Order,
    ScalarAccesses,
    Steps,
    by_count,
    pieces,
)
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.row_steps import TILE_SUPPORT, copy_rows, on_rows
from ascgen.ops.scratch import vector_scratch, work_bytes
from ascgen.ops.shapes import Rows, one_row, view_operands
from ascgen.ops.spec import Array, Effects, Form, Operand, OpSpec, Use
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, Scalar
from ascgen.sizes.operators import cdiv

_DTYPES = (F16, F32, I16, I32)
_MOST_REPEATS = 255
# The limits of the stride of a destination, in the instructions' own units.
_MOST_REDUCE_STRIDE, _MOST_COPY_STRIDE = 65535, 4095
# Up to so many strips, a ReduceSum that adds as a tree first adds them lane by lane.
_FOLDED_STRIPS = 4
_HAND_OVER = Order.TO_SCALAR, ScalarAccesses(1), Order.FROM_SCALAR


@dataclass(frozen=True)
class _Kind:
    name: str  # as in WholeReduceSum
    instruction: str  # that combines two vectors
    combine: Callable[[Array, Array], Array]
    # The result for no element. An integer gets the nearest that it holds.
    empty: float

    def _strips(self, src: Array) -> Array:
        """`src` with its last axis cut into strips of 256 bytes, and padded with no effect."""
        lanes, length = REPEAT_BYTES // src.itemsize, src.shape[-1]
        empty = self.empty
        if src.dtype.kind == "i":
            empty = min(max(empty, np.iinfo(src.dtype).min), np.iinfo(src.dtype).max)
        count = max(cdiv(length, lanes), 1)
        padded = np.full((*src.shape[:-1], count * lanes), empty, src.dtype)
        padded[..., :length] = src
        return padded.reshape(*src.shape[:-1], count, lanes)

    def _tree(self, lanes: Array) -> Array:
        while lanes.shape[-1] > 1:
            lanes = self.combine(lanes[..., ::2], lanes[..., 1::2])
        return lanes[..., 0]

    def of_all(self, src: Array) -> Array:
        """A pairwise tree inside each strip, and then those results in sequence."""
        results = self._tree(self._strips(src))
        total = results[:1]
        for index in range(1, len(results)):
            total = self.combine(total, results[index : index + 1])
        return total[0]  # type: ignore[no-any-return]

    def as_tree(self, src: Array) -> Array:
        """A tree inside each strip, and then the same for those results, until one is left."""
        strips = self._strips(src)
        if 1 < len(strips) <= _FOLDED_STRIPS:
            # Adding -0 changes no float.
            padded = np.full((_FOLDED_STRIPS, strips.shape[1]), -0.0, src.dtype)
            padded.flat[: len(src)] = src
            return self._tree(self._tree(padded.T))
        while len(strips) > 1:
            strips = self._strips(self._tree(strips))
        return self._tree(strips[0])

    def of_each_row(self, src: Array, _: int) -> Array:
        """The strips in sequence, lane by lane, and then a pairwise tree over the lanes."""
        strips = self._strips(src)
        total, lanes = strips[..., 0, :], strips.shape[-1]
        for start in range(lanes, src.shape[-1], lanes):
            strip = src[..., start : start + lanes]
            used = total[..., : strip.shape[-1]]
            used[...] = self.combine(strip, used)
        return self._tree(total)[..., None]


def _each_row(op: n.Op) -> Rows:
    """`out` has an element for each row. It may keep the last axis, with length 1."""
    out, src = views = view_operands(op)
    length, leading = last_axis.row_length(src), view_type(src).shape[:-1]
    given = view_type(out).shape
    if len(given) == len(leading) + 1 and constant(given[-1]) == 1:
        given = given[:-1]
    equal = last_axis.equal_sizes(views, [given, leading])
    last_axis.need_aligned_rows(src)
    axes = last_axis.leading_axes(views, len(leading))
    return Rows(length, (ONE, length), axes, equal)


def _float_sum(rows: RowLayout, size: int) -> Steps:
    """In the vendor's ReduceSum, S waits for V, and takes the sum from a register."""
    yield Order.BARRIER
    if rows.length:
        yield by_count("WholeReduceSum", rows.length, size)
        yield from (Order.TO_SCALAR, Order.FROM_SCALAR)
    yield from _HAND_OVER


def _float_sum_as_tree(rows: RowLayout, size: int) -> Steps:
    """This ReduceSum leaves the sum in UB, and S waits for V to keep a copy of it."""
    yield Order.BARRIER
    count, lanes = rows.length, REPEAT_BYTES // size
    if lanes < count <= _FOLDED_STRIPS * lanes:
        yield by_count("Add", count - lanes, size)
        count = lanes
    while count > lanes:
        yield by_count("WholeReduceSum", count, size)
        count = cdiv(count, lanes)
    if count:
        yield from (by_count("WholeReduceSum", count, size), Order.TO_SCALAR)
    yield from _HAND_OVER


@dataclass(frozen=True)
class _Routine:
    """What the methods in vector/row_reductions.inc issue, under the same names."""

    kind: _Kind
    is_float: bool
    work: int  # bytes of scratch

    def of_all(self, rows: RowLayout, size: int) -> Steps:
        yield Order.BARRIER
        yield from self._reduce_rows(rows.length, 1, size, 1, 0)
        yield from _HAND_OVER

    def of_each_row(self, rows: RowLayout, size: int) -> Steps:
        for count, (step, pitch) in last_axis.routine_calls(rows, size):
            yield from self._reduce_rows(rows.length, count, size, step // size, pitch)

    def _reduce_rows(
        self, length: int, rows: int, size: int, stride: int, pitch: int
    ) -> Steps:
        lanes, width = REPEAT_BYTES // size, UB.alignment // size
        if self.is_float and 0 < length <= lanes:
            yield from self._reduce_lanes(rows, size, stride)
            return
        while width < min(length, lanes):
            width *= 2
        room = self.work if self.is_float else self.work // 2
        for count in pieces(rows, room // (width * size)):
            yield Order.BARRIER
            yield from self._fold_strips(width, length, count, size, pitch)
            yield Order.BARRIER
            if self.is_float:
                yield from self._reduce_lanes(count, size, stride)
            else:
                yield from self._reduce_integers(width, count, size, stride)

    def _fold_strips(
        self, width: int, length: int, rows: int, size: int, pitch: int
    ) -> Steps:
        combine, (strips, tail) = self.kind.instruction, divmod(length, width)
        own = width * size
        if not strips:
            yield by_count("Duplicate", rows * width, size)
            yield Order.BARRIER
        if strips > 1:
            yield from on_rows(combine, rows, width, size, own, pitch, pitch)
        else:
            yield from copy_rows(rows, min(length, width), size, own, pitch)
        if 4 * (strips - 2) <= rows or (size == 2 and not self.is_float):
            for _ in range(2, strips):
                yield Order.BARRIER
                yield from on_rows(combine, rows, width, size, own, pitch, own)
        else:
            for repeats in pieces(strips - 2, _MOST_REPEATS):
                yield Order.BARRIER
                yield Issue(combine, repeats, size, times=rows)
        if strips and tail:
            yield Order.BARRIER
            yield from on_rows(combine, rows, tail, size, own, pitch, own)

    def _reduce_lanes(self, rows: int, size: int, stride: int) -> Steps:
        most = _MOST_REPEATS if stride <= _MOST_REDUCE_STRIDE else 1
        for repeats in pieces(rows, most):
            yield Issue("WholeReduce" + self.kind.name, repeats, size)

    def _reduce_integers(self, width: int, rows: int, size: int, stride: int) -> Steps:
        combine, block = self.kind.instruction, UB.alignment // size
        while width > block:
            pitch, width = width * size, width // 2
            yield from on_rows(combine, rows, width, size, pitch // 2, pitch, pitch)
            yield Order.BARRIER
        while width > 1:
            yield by_count("GatherMask", rows * width, size, times=2)
            yield Order.BARRIER
            width //= 2
            yield by_count(combine, rows * width, size)
            yield Order.BARRIER
        yield Issue("Brcb", cdiv(rows, 8), size)
        yield Order.BARRIER
        period = block if stride % block else 1
        if stride * period // block > _MOST_COPY_STRIDE:
            period = rows
        for first in range(min(period, rows)):
            yield Issue("Copy", cdiv(rows - first, period), size)


def _entries(kind: _Kind, doc: str, empty: str) -> tuple[OpSpec, OpSpec]:
    word = kind.name.lower()

    def routine(op: n.Op, arch: Arch) -> _Routine:
        is_float = view_type(view_operands(op)[-1]).dtype.is_float
        return _Routine(kind, is_float, work_bytes(arch))

    def form(call: str, arch: Arch, issues: Issues) -> Form:
        return Form(
            V,
            call.replace("<>", f"<{kind.instruction}Op>"),
            vector_scratch(arch),
            strided=True,
            support=(*TILE_SUPPORT, "vector/reductions", "vector/row_reductions"),
            issues=issues,
            passes=("Add", "Adds", "Max", "Min"),
        )

    def of_all(op: n.Op, arch: Arch) -> Form:
        own = routine(op, arch)
        if own.is_float and kind.combine is np.add:
            cpp, support = "SumOf({src}, {extent})", ("vector/reductions",)
            found = Form(V, cpp, vector_scratch(arch), support=support)
            if arch.vector.sums_as_tree:
                return replace(found, issues=_float_sum_as_tree, meaning=kind.as_tree)
            return replace(found, issues=_float_sum)
        return form("ReduceAll<>({src}, {extent})", arch, own.of_all)

    def of_each_row(op: n.Op, arch: Arch) -> Form:
        call = "ReduceRows<>({out}, {src}, {extent})"
        return form(call, arch, routine(op, arch).of_each_row)

    scalar = OpSpec(
        f"reduce_{word}",
        f"{doc}; {empty} if there is none. With axis=-1 and out, "
        "out gets that of each row, and S does not wait.",
        (Operand("src", Use.READ),),
        of_all,
        shape=lambda op: one_row(
            op, view_operands(op), "pass axis=-1 and out=, or reduce"
        ),
        routine="last_axis.reduce",
        meaning=kind.of_all,
        dtypes=_DTYPES,
        returns=Scalar.FLOAT,
        switches={"out": f"reduce_{word}_rows"},
        takes_axis=True,
        result_name=word,
    )
    return scalar, OpSpec(
        f"reduce_{word}_rows",
        f"{doc}, for each row of src.",
        (
            Operand("out", Use.WRITE, aligned=False),
            Operand("src", Use.READ, whole_row=True),
        ),
        of_each_row,
        shape=_each_row,
        effects=Effects(in_place=False),
        routine="last_axis.apply",
        meaning=kind.of_each_row,
        dtypes=_DTYPES,
    )


OPS = (
    *_entries(
        _Kind("Sum", "Add", np.add, 0),
        "The sum of the elements, rounded or wrapped to the dtype at each step",
        "0",
    ),
    *_entries(
        _Kind("Max", "Max", maximum, -np.inf),
        "The largest element",
        "-inf or the lowest integer",
    ),
    *_entries(
        _Kind("Min", "Min", minimum, np.inf),
        "The smallest element",
        "inf or the highest integer",
    ),
)
