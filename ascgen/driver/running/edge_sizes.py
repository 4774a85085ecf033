"""The sizes at which a kernel's constants may make it take another path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.walk import find
from ascgen.sizes.evaluator import constant, fixed_value


class Edges(NamedTuple):
    """The sizes around a constant, if that is the size of a tile. Each `past` adds one element."""

    past_one: int
    one: int
    short_of_one: int
    two: int
    past_two: int
    past_one_each: int  # a tile for each core
    past_three_each: int


def numbers_in(root: object) -> list[float]:
    """The values of its constant expressions, in source order."""
    # The distance from one tile of a cube core to the next is no size of anything.
    tiled = (kind for kind in find(root, n.ViewType) if kind.space.is_tiled)
    apart = {id(stride) for kind in tiled for stride in kind.strides[:-2]}
    values = (fixed_value(each) for each in find(root, n.Expr) if id(each) not in apart)
    numbers = (each for each in values if type(each) in (int, float))
    return list(dict.fromkeys(each for each in numbers if abs(each) < 1 << 31))


def tile_sides_in(root: object) -> list[int]:
    """The rows and the columns of its buffers on a cube core, the largest first."""
    tiled = (each.ref.type for each in find(root, n.Buffer))
    sides = (side for kind in tiled if kind.space.is_tiled for side in kind.shape[-2:])
    return sorted({each for each in map(constant, sides) if each}, reverse=True)


def element_counts_in(root: object) -> set[object]:
    """The constants that a run-time size divides, as in `8192 // H`. They count elements, not rows."""
    quotients = (each.args for each in find(root, n.Apply) if each.op == "//")
    return {fixed_value(a) for a, b in quotients if fixed_value(b) is None}


def edges_of(numbers: Iterable[float], cores: int) -> list[Edges]:
    """For those of `numbers` that can be the size of a tile."""
    return [
        Edges(t + 1, t, t - 1, 2 * t, 2 * t + 1, t * cores + 1, 3 * t * cores + 1)
        for t in numbers
        if isinstance(t, int) and t > 2
    ]
