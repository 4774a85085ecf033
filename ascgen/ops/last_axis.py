"""What the operations along the last axis share: their shape rule, and bounds on their sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.views import view_type
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.shapes import Axis, Rows
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE
from ascgen.sizes.ranges import UNBOUNDED, Bounds

Pairs = tuple[tuple[n.Expr, n.Expr], ...]
# No local memory holds more, so a larger bound, such as that of an integer's type, is none.
_MOST_ELEMENTS = 1 << 20


def row_length(view: n.View) -> n.Expr:
    """The size of the last axis, which may have no gaps. A single element is a row too."""
    kind = view_type(view)
    if not kind.shape:
        return ONE
    if constant(kind.strides[-1]) != 1 and constant(kind.shape[-1]) != 1:
        raise Invalid(
            f"the last axis of {as_text(view)} has gaps between its elements",
            "use whole rows of a buffer, or slices of them without a step",
            "misaligned",
        )
    return kind.shape[-1]


def equal_sizes(views: Sequence[n.View], shapes: Sequence[Sequence[n.Expr]]) -> Pairs:
    """What has yet to prove equal, for these parts of the views' shapes to be the same."""
    pairs = []
    for view, shape in zip(views, shapes, strict=True):
        own = list(zip(shapes[-1], shape, strict=False))
        if len(shape) != len(shapes[-1]) or any(algebra.difference(*p) for p in own):
            whole, last = (view_type(each).shape for each in (view, views[-1]))
            raise Invalid(
                f"{as_text(view)} has shape {shape_text(whole)}, which does not go with "
                f"the shape {shape_text(last)} of {as_text(views[-1])}",
                "slice or reshape one of them",
            )
        pairs += [pair for pair in own if not algebra.same(*pair)]
    return tuple(dict.fromkeys(pairs))


def leading_axes(views: Sequence[n.View], depth: int) -> tuple[Axis, ...]:
    """The first `depth` axes of the views. An axis joins the next if no view has a gap there."""
    types = [view_type(view) for view in views]
    axes: list[Axis] = []
    for level in range(depth):
        counts = [kind.shape[level] for kind in types]
        if any(constant(size) == 1 for size in counts):
            continue
        count = min(counts, key=lambda size: len(as_text(size)))
        strides = tuple(kind.strides[level] for kind in types)
        spans = map(algebra.mul, counts, strides)
        if axes and all(map(algebra.same, axes[-1].strides, spans)):
            count = algebra.mul(axes.pop().count, count)
        axes.append(Axis(count, strides))
    return tuple(axes)


def need_aligned_rows(view: n.View) -> None:
    kind = view_type(view)
    for size, stride in zip(kind.shape[:-1], kind.strides, strict=False):
        pitch = algebra.mul(stride, n.Const(kind.dtype.itemsize))
        if constant(size) != 1 and algebra.residue(pitch, UB.alignment):
            raise Invalid(
                f"the rows of {as_text(view)} lie {as_text(pitch)} bytes apart, "
                f"but each row in {UB} must start on {UB.alignment} bytes",
                "use a buffer of that shape, as in asc.buffer(dtype, rows, length), which pads its rows",
                "misaligned",
            )


def row_by_row(views: Sequence[n.View], alike: int) -> Rows:
    """The views have the same rows, and in the first `alike` views these have one length."""
    lengths = tuple(map(row_length, views))
    shapes = [view_type(view).shape for view in views]
    equal = equal_sizes(views, [shape[:-1] for shape in shapes])
    equal += equal_sizes(views[:alike], [[length] for length in lengths[:alike]])
    for view in views:
        need_aligned_rows(view)
    return Rows(lengths[-1], lengths, leading_axes(views, len(shapes[-1]) - 1), equal)


def most_in_a_row(view: n.View, bounds: Bounds = UNBOUNDED) -> float:
    """An upper bound on the last axis, or infinity."""
    kind = view_type(view)
    if not kind.shape:
        return 1
    most = bounds.of(kind.shape[-1])[1]
    if len(kind.shape) > 1 and (pitch := constant(kind.strides[-2])):
        most = min(most, pitch)
    if isinstance(view, n.Index):
        depth, picks = len(view_type(view.base).shape), view.picks
        if len(picks) < depth or isinstance(picks[-1], n.Slice):  # the axis is kept
            most = min(most, most_in_a_row(view.base, bounds))
    return most if most <= _MOST_ELEMENTS else math.inf


def cut_to_bound(view: n.View, bounds: Bounds) -> n.View:
    """The same elements, in a view that shows the most that its last axis can be."""
    *leading, length = view_type(view).shape
    if (most := most_in_a_row(view, bounds)) >= most_in_a_row(view):
        return view
    stop = n.Apply("min", (length, n.Const(int(most))))
    return n.Index(view, (*(n.Slice() for _ in leading), n.Slice(None, stop)))


def most_rows(rows: Rows) -> float:
    """An upper bound on the rows that one call of a routine takes, or infinity."""
    count = constant(rows.axes[-1].count) if rows.axes else 1
    return math.inf if count is None else count


def routine_calls(rows: RowLayout, size: int) -> Iterator[tuple[int, Sequence[int]]]:
    """For each call of a routine, its number of rows and each view's pitch in bytes.

    The routine takes the innermost axis, and the kernel loops over the others.
    """
    *outer, inner = rows.axes or [(1, [size] * len(rows.lengths))]
    for _ in range(math.prod(count for count, _ in outer)):
        yield inner
