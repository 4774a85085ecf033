"""Tiles: the matrices in a cube core's memories, which are the last two axes of a buffer there.

The hardware keeps a tile as fractals, and the IR as rows. Both take the same bytes, so every stage
but the emitter treats a tile as one run of bytes and needs no fractals.
"""

from __future__ import annotations

from typing import NamedTuple

from ascgen.hw.parts import L0A, L0B, L0C, L1, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import BF16, F16, F32, I8, I32, U64, DType
from ascgen.ir.views import view_type
from ascgen.ir.walk import remembered
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ZERO

# The rows and columns to which a tile's room is rounded up. A fractal has 16 rows of 32 bytes.
# The hardware transposes i8 in squares of 32, so its rows and the columns of its products round to 32.
_GRAINS: dict[Space, dict[DType, tuple[int, int]]] = {
    L1: {F16: (16, 16), BF16: (16, 16), I8: (32, 32), U64: (1, 16)},
    L0A: {F16: (16, 16), BF16: (16, 16), I8: (16, 32)},
    L0B: {F16: (16, 16), BF16: (16, 16), I8: (32, 32)},
    L0C: {F32: (16, 16), I32: (16, 32)},
}


class Place(NamedTuple):
    """Where a view lies in its tile. `rows`, `columns` and the bytes in `size` are the tile's room."""

    origin: n.View  # it starts at the tile's first byte
    row: n.Expr
    column: n.Expr
    rows: int
    columns: int
    size: int

    @property
    def is_at_origin(self) -> bool:
        return constant(self.row) == 0 and constant(self.column) == 0


def grain(space: Space, dtype: DType) -> tuple[int, int]:
    """The rows and the columns of which a tile's room is a multiple."""
    if dtype not in _GRAINS[space]:
        raise Invalid(
            f"a tile in {space} cannot hold {dtype}",
            f"use {listing(list(_GRAINS[space]), 'or')}",
        )
    return _GRAINS[space][dtype]


@remembered
def place(view: n.View) -> Place:
    kind = view_type(view)
    if not isinstance(view, n.Index):
        rows, columns = kind.tile_rows, constant(kind.strides[-2]) or 0
        size = rows * columns * kind.dtype.itemsize
        return Place(view, ZERO, ZERO, rows, columns, size)
    outer, leading = place(view.base), len(view_type(view.base).shape) - 2
    starts = [
        (item.start if isinstance(item, n.Slice) else None) or ZERO
        for item in (*view.items[leading:], None, None)
    ]
    origin = outer.origin
    if view.items[:leading]:
        origin = n.Index(origin, view.items[:leading])
    row, column = map(algebra.add, (outer.row, outer.column), starts)
    return outer._replace(origin=origin, row=row, column=column)


def need_origin(view: n.View) -> None:
    """Only the source of a copy from L1 may start inside its tile."""
    if view_type(view).space.is_tiled and not place(view).is_at_origin:
        raise Invalid(
            f"{as_text(view)} starts inside its tile, which only the source of a copy from L1 may",
            "slice it as [:rows, :columns], and take a part of it in the asc.copy that reads it",
        )
