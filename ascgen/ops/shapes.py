"""Shape rules: each cuts an operation's views into the contiguous rows that an instruction takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.views import view_type
from ascgen.ir.walk import remembered
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, ZERO

_Extents = list[tuple[n.Expr, n.Expr]]  # the size and the stride of each axis of a view


@dataclass(frozen=True)
class Axis:
    count: n.Expr
    strides: tuple[n.Expr, ...]  # one for each view, in its elements


@dataclass(frozen=True)
class Rows:
    """Rows of `length` elements, repeated over `axes`, outermost first.

    `lengths` has the elements in a row of each view. A mask's or a sum's differs from `length`.
    The two sizes of each pair in `equal` have yet to prove equal at run time.
    The first of each pair in `at_most` may not exceed the second.
    `columns` has the numbers of the views that give one element to all of a row.
    """

    length: n.Expr
    lengths: tuple[n.Expr, ...]
    axes: tuple[Axis, ...]
    equal: tuple[tuple[n.Expr, n.Expr], ...]
    columns: tuple[int, ...] = ()
    at_most: tuple[tuple[n.Expr, n.Expr], ...] = ()

    @property
    def repeats_a_source(self) -> bool:
        return bool(self.columns) or any(ZERO in axis.strides for axis in self.axes)


def view_operands(op: n.Op) -> list[n.View]:
    return [arg for arg in op.args if isinstance(arg, n.View)]


def same_shape(op: n.Op) -> Rows:
    """All views have one shape, and may have gaps between their rows."""
    return rows(view_operands(op))


def one_row(op: n.Op, alike: Sequence[n.View], verb: str) -> Rows:
    """No view has gaps, and those in `alike` have one shape."""
    cut, lengths = rows(alike), []
    for view in view_operands(op):
        own = rows([view])
        if own.axes:
            raise Invalid(
                f"{as_text(view)} has gaps between its rows",
                f"{verb} one row at a time",
            )
        lengths.append(own.length)
    return replace(cut, lengths=tuple(lengths))


@remembered
def broadcast(op: n.Op) -> Rows:
    """As in NumPy, a source repeats along an axis of dst that it lacks, or on which its size is 1."""
    return rows(view_operands(op), broadcasts=True)


def _innermost(axes: Sequence[Axis], columns: Sequence[int]) -> Axis:
    """The axis for an instruction to take. The others become loops."""
    for axis in reversed(axes):
        # Only there can the elements of a column lie side by side.
        if any(constant(axis.strides[index]) == 1 for index in columns):
            return axis
    if constant(axes[-1].count) is None:
        return axes[-1]
    return max(reversed(axes), key=_likely_count)


def _likely_count(axis: Axis) -> int:
    """A count that is not known is taken to beat halves and quarters only."""
    count = constant(axis.count)
    return 5 if count is None else count


def rows(views: Sequence[n.View], broadcasts: bool = False) -> Rows:
    extents, equal = _matched(views, broadcasts)

    # From the inside out, an axis joins the one within if no view has a gap there.
    merged = [Axis(ONE, (ONE,) * len(views))]
    spans: list[n.Expr] = [ONE] * len(views)
    for level in reversed(list(zip(*extents, strict=True))):
        counts, strides = zip(*level, strict=True)
        count = min(counts, key=lambda size: len(as_text(size)))
        if any(constant(size) == 1 for size in counts):
            continue
        is_first = len(merged) == 1 and merged[0].count == ONE
        if is_first and all(constant(stride) in (0, 1) for stride in strides):
            merged[0] = Axis(count, strides)
        elif all(map(algebra.same, strides, spans)):
            merged[-1] = Axis(algebra.mul(count, merged[-1].count), merged[-1].strides)
        else:
            merged.append(Axis(count, strides))
        spans = list(map(algebra.mul, counts, strides))

    row, outer = merged[0], tuple(reversed(merged[1:]))
    columns = [i for i, stride in enumerate(row.strides) if constant(stride) == 0]
    if broadcasts and outer:
        if row.count == ONE:
            steps = (step for axis in outer for step in enumerate(axis.strides))
            columns = sorted({i for i, stride in steps if i and constant(stride) == 1})
        inner = _innermost(outer, columns)
        outer = *(axis for axis in outer if axis is not inner), inner
    for axis in outer:
        for index, (view, stride) in enumerate(zip(views, axis.strides, strict=True)):
            if index not in columns:
                need_whole_blocks(view, stride)
    lengths = tuple(ONE if i in columns else row.count for i in range(len(views)))
    return Rows(row.count, lengths, outer, tuple(dict.fromkeys(equal)), tuple(columns))


def _matched(
    views: Sequence[n.View], broadcasts: bool
) -> tuple[list[_Extents], list[tuple[n.Expr, n.Expr]]]:
    """The views with the same axes, and the sizes that must then be equal at run time."""
    types = [view_type(view) for view in views]
    extents = [list(zip(kind.shape, kind.strides, strict=True)) for kind in types]
    if len(set(map(len, extents))) > 1:
        squeezed = [[e for e in each if constant(e[0]) != 1] for each in extents]
        if not broadcasts or all(_may_agree(squeezed[0], each) for each in squeezed):
            extents = squeezed
    if broadcasts:
        extents = [_stretched(each, extents[0]) for each in extents]
    equal = []
    for view, kind, each in zip(views, types, extents, strict=True):
        if not _may_agree(extents[0], each):
            raise Invalid(
                f"{as_text(views[0])} has shape {shape_text(types[0].shape)}, "
                f"but {as_text(view)} has shape {shape_text(kind.shape)}",
                (
                    _advice(types[0], view)
                    if broadcasts
                    else "slice or reshape one of them"
                ),
            )
        pairs = [(a[0], b[0]) for a, b in zip(extents[0], each, strict=True)]
        equal += [pair for pair in pairs if not algebra.same(*pair)]
    return extents, equal


def _may_agree(a: _Extents, b: _Extents) -> bool:
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and not any(
        algebra.difference(x[0], y[0]) for x, y in pairs
    )


def _stretched(source: _Extents, dst: _Extents) -> _Extents:
    """`source`, with the size of `dst` and the stride 0 on each axis that it repeats along."""
    while len(source) > len(dst) and constant(source[0][0]) == 1:
        source = source[1:]
    if len(source) > len(dst):
        return source
    source = [(ONE, ZERO)] * (len(dst) - len(source)) + source
    return [
        (size, ZERO) if constant(own[0]) == 1 else own
        for own, (size, _) in zip(source, dst, strict=True)
    ]


def _advice(dst: n.ViewType, source: n.View) -> str:
    shape = view_type(source).shape
    if 0 < len(shape) < len(dst.shape) and all(map(algebra.same, shape, dst.shape)):
        index = ", ".join([":"] * len(shape) + ["None"] * (len(dst.shape) - len(shape)))
        return f"to use each element for a whole row, write {as_text(source)}[{index}]"
    return (
        "slice or reshape one of them; a source is repeated only along axes of size 1"
    )


def need_whole_blocks(view: n.View, stride: n.Expr) -> None:
    kind = view_type(view)
    pitch = algebra.mul(stride, n.Const(kind.dtype.itemsize))
    if algebra.residue(pitch, block := kind.space.alignment):
        raise Invalid(
            f"this moves {as_text(view)} in pieces that lie {as_text(pitch)} bytes "
            f"apart, but each piece in {kind.space} must start on {block} bytes",
            "give each piece a row of its own, as in asc.buffer(dtype, pieces, length)",
            "misaligned",
        )
