"""Shape rules: each cuts an operation's views into the contiguous rows that an instruction takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.views import view_type
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE


@dataclass(frozen=True)
class Axis:
    count: n.Expr
    strides: tuple[n.Expr, ...]  # one for each view, in its elements


@dataclass(frozen=True)
class Rows:
    """Rows of `length` elements, repeated over `axes`, outermost first.

    `lengths` has the elements in a row of each view. A mask's or a sum's differs from `length`.
    The two sizes of each pair in `equal` have yet to prove equal at run time.
    """

    length: n.Expr
    lengths: tuple[n.Expr, ...]
    axes: tuple[Axis, ...]
    equal: tuple[tuple[n.Expr, n.Expr], ...]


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


def rows(views: Sequence[n.View]) -> Rows:
    types = [view_type(view) for view in views]
    axes = [list(zip(kind.shape, kind.strides, strict=True)) for kind in types]
    if len(set(map(len, axes))) > 1:
        axes = [[axis for axis in each if constant(axis[0]) != 1] for each in axes]
    equal = []
    for view, kind, other in zip(views, types, axes, strict=True):
        pairs = [(a[0], b[0]) for a, b in zip(axes[0], other, strict=False)]
        if len(other) != len(axes[0]) or any(algebra.difference(*p) for p in pairs):
            raise Invalid(
                f"{as_text(views[0])} has shape {shape_text(types[0].shape)}, "
                f"but {as_text(view)} has shape {shape_text(kind.shape)}",
                "slice or reshape one of them",
            )
        equal += [pair for pair in pairs if not algebra.same(*pair)]

    # From the inside out, an axis joins the one within if no view has a gap there.
    merged = [Axis(ONE, (ONE,) * len(views))]
    spans: list[n.Expr] = [ONE] * len(views)
    for level in reversed(list(zip(*axes, strict=True))):
        counts, strides = zip(*level, strict=True)
        count = min(counts, key=lambda size: len(as_text(size)))
        if any(constant(size) == 1 for size in counts):
            continue
        if all(map(algebra.same, strides, spans)):
            merged[-1] = Axis(algebra.mul(count, merged[-1].count), merged[-1].strides)
        else:
            merged.append(Axis(count, strides))
        spans = list(map(algebra.mul, counts, strides))

    for axis in merged[1:]:
        for view, kind, stride in zip(views, types, axis.strides, strict=True):
            pitch = algebra.mul(stride, n.Const(kind.dtype.itemsize))
            if algebra.residue(pitch, block := kind.space.alignment):
                raise Invalid(
                    f"this moves {as_text(view)} in pieces that lie {as_text(pitch)} bytes "
                    f"apart, but each piece in {kind.space} must start on {block} bytes",
                    "give each piece a row of its own, as in asc.buffer(dtype, pieces, length)",
                    "misaligned",
                )
    length, outer = merged[0].count, tuple(reversed(merged[1:]))
    return Rows(length, (length,) * len(views), outer, tuple(dict.fromkeys(equal)))
