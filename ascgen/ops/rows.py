"""Cuts views of one shape into the contiguous rows that an instruction can take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ascgen.ir import algebra
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.scalars import ONE, constant
from ascgen.ir.spell import spell, spell_shape
from ascgen.ir.types import BLOCK, Space
from ascgen.ir.views import view_type


@dataclass(frozen=True)
class Axis:
    count: n.Expr
    strides: tuple[n.Expr, ...]  # one for each view, in its elements


@dataclass(frozen=True)
class Rows:
    """Rows of `length` elements, repeated over `axes`, outermost first.

    The two sizes of each pair in `equal` have yet to prove equal at run time.
    """

    length: n.Expr
    axes: tuple[Axis, ...]
    equal: tuple[tuple[n.Expr, n.Expr], ...]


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
                f"{spell(views[0])} has shape {spell_shape(types[0].shape)}, "
                f"but {spell(view)} has shape {spell_shape(kind.shape)}",
                "slice or reshape one of them",
            )
        equal += [pair for pair in pairs if not algebra.same(*pair)]

    # From the inside out, an axis joins the one within if no view has a gap there.
    merged = [Axis(ONE, (ONE,) * len(views))]
    spans: list[n.Expr] = [ONE] * len(views)
    for level in reversed(list(zip(*axes, strict=True))):
        counts, strides = zip(*level, strict=True)
        count = min(counts, key=lambda size: len(spell(size)))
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
            if kind.space is Space.UB and algebra.residue(pitch, BLOCK):
                raise Invalid(
                    f"this moves {spell(view)} in pieces that lie {spell(pitch)} bytes "
                    f"apart, but each piece in UB must start on {BLOCK} bytes",
                    "give each piece a row of its own, as in asc.buffer(dtype, pieces, length)",
                    "misaligned",
                )
    return Rows(
        merged[0].count, tuple(reversed(merged[1:])), tuple(dict.fromkeys(equal))
    )
