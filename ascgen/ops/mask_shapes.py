"""Shape rules of the operations with a mask or indices.

A mask is one run of bits, for the elements in row-major order. Or it has a row of bits for each
of their rows. The IR has an operation for each layout, and the front end chooses by `has_rows`.
"""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.views import view_type
from ascgen.ops.last_axis import row_length
from ascgen.ops.shapes import (
    Axis,
    Rows,
    need_whole_blocks,
    one_row,
    rows,
    view_operands,
)
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, ZERO

_GIVE_ROWS = (
    "give the mask a row of bits for each row, as in "
    "asc.buffer(asc.u8, rows, asc.align_up(length, 128) // 8)"
)


def _is_one(size: n.Expr) -> bool:
    return constant(size) == 1


def _shape(view: n.View) -> tuple[n.Expr, ...]:
    return view_type(view).shape


def has_rows(op: n.Op, index: int) -> bool:
    """Whether the mask, which is view `index`, has several rows and the axes of the elements."""
    shapes = list(map(_shape, view_operands(op)))
    mask = shapes.pop(index)
    rank = max(map(len, shapes), default=0)
    return len(mask) == rank and not all(map(_is_one, mask[:-1]))


def one_run(op: n.Op, index: int) -> Rows:
    """View `index` is the mask. A source may be a single element."""
    views = view_operands(op)
    mask, data = views[index], [i for i in range(len(views)) if i != index]
    if index == 0:  # there is no dst, so the larger source gives the shape
        data.sort(key=lambda i: -sum(not _is_one(size) for size in _shape(views[i])))
    bits = rows([mask])
    if bits.axes:
        raise Invalid(
            f"{as_text(mask)} has gaps between its rows, and not the axes of the elements",
            "pass one row of it, or give it and the elements the same number of axes; "
            "None adds one, as in row[None]",
        )
    ordered = [views[i] for i in data]
    cut = None if _are_crossed(ordered) else rows(ordered, broadcasts=True)
    if cut is None or cut.axes:
        gapped = [view for view in ordered if rows([view]).axes]
        cause = "a source is repeated"
        if gapped:
            cause = f"{as_text(gapped[0])} may have gaps between its rows"
        raise Invalid(f"{as_text(mask)} is one run of bits, but {cause}", _GIVE_ROWS)
    lengths = dict(zip(data, cut.lengths, strict=True)) | {index: bits.length}
    columns = tuple(sorted(data[i] for i in cut.columns))
    in_order = tuple(lengths[i] for i in range(len(views)))
    return Rows(cut.length, in_order, (), cut.equal, columns)


def _are_crossed(views: Sequence[n.View]) -> bool:
    """Whether one is a column of several rows, and another has longer rows."""
    shapes = [shape for shape in map(_shape, views) if not all(map(_is_one, shape))]
    is_column = [_is_one(shape[-1]) for shape in shapes]
    return any(is_column) and not all(is_column)


def _need_rows(op: n.Op, index: int) -> None:
    if not has_rows(op, index):
        mask = as_text(view_operands(op)[index])
        raise Invalid(f"{mask} has no row of bits for each row", _GIVE_ROWS)


def row_by_row(op: n.Op, index: int) -> Rows:
    """The mask gives the rows, and dst or else the longer source gives their length.

    The sources broadcast as in NumPy.
    """
    _need_rows(op, index)
    views = view_operands(op)
    mask, rank = views[index], len(_shape(views[index]))
    own = [row_length(view) for view in views]
    longer = (size for size in own[1:] if not _is_one(size))
    length = own[0] if index else next(longer, ONE)
    wanted = (*_shape(mask)[:-1], length)
    equal, strides, columns = [], [], []
    for i, view in enumerate(views):
        kind, is_source = view_type(view), i not in (0, index)
        shape = (ONE,) * (rank - len(kind.shape)) + kind.shape
        steps = [ZERO] * (rank - len(kind.shape)) + list(kind.strides)
        if i == 0 and len(kind.shape) < rank:
            raise _mismatch(view, mask, wanted)
        for axis in range(rank - (i == index)):
            if is_source and _is_one(shape[axis]):
                steps[axis] = ZERO
            elif algebra.difference(shape[axis], wanted[axis]):
                raise _mismatch(view, mask, wanted)
            elif not algebra.same(shape[axis], wanted[axis]):
                equal.append((wanted[axis], shape[axis]))
        if is_source and _is_one(shape[-1]):
            columns.append(i)
        strides.append(steps[:-1])
    levels = zip(wanted, zip(*strides, strict=True), strict=False)
    axes = tuple(Axis(count, steps) for count, steps in levels if not _is_one(count))
    for i, view in enumerate(views):
        for outer in axes if i not in columns else ():
            need_whole_blocks(view, outer.strides[i])
    lengths = [ONE if i in columns else length for i in range(len(views))]
    lengths[index] = _shape(mask)[-1]
    pairs = tuple(dict.fromkeys(equal))
    return Rows(length, tuple(lengths), axes, pairs, tuple(columns))


def _mismatch(view: n.View, mask: n.View, wanted: Sequence[n.Expr]) -> Invalid:
    return Invalid(
        f"{as_text(view)} has shape {shape_text(_shape(view))}, but with the rows of "
        f"{as_text(mask)} the elements have shape {shape_text(tuple(wanted))}",
        "slice or reshape one of them; a source is repeated only along axes of size 1",
    )


def packed(op: n.Op, index: int) -> Rows:
    """dst, src and the mask of `gather_mask`, which makes one run of elements."""
    return one_row(op, view_operands(op)[:index], "give asc.gather_mask")


def packed_rows(op: n.Op, index: int) -> Rows:
    """The same, if the rows of the mask join up."""
    _need_rows(op, index)
    _, src, mask = view_operands(op)
    if not algebra.same(algebra.mul(_shape(mask)[-1], n.Const(8)), _shape(src)[-1]):
        raise Invalid(
            f"{as_text(mask)} has a row of bits for each row, but asc.gather_mask "
            "takes one run of bits",
            "give asc.gather_mask one row at a time",
        )
    return packed(op, index)


def indexed(op: n.Op) -> Rows:
    """dst and the indices have one shape. They count the elements of src in row-major order."""
    dst, src, indices = view_operands(op)
    table, cut = rows([src]), rows([dst, indices])
    if table.axes:
        raise Invalid(
            f"{as_text(src)} may have gaps between its rows, so an index cannot count its elements",
            f"give asc.{op.name} one row at a time, or a buffer whose rows fill whole blocks",
        )
    axes = (Axis(a.count, (a.strides[0], ZERO, a.strides[1])) for a in cut.axes)
    lengths = cut.length, table.length, cut.length
    return Rows(cut.length, lengths, tuple(axes), cut.equal)
