"""The strides and the size of a buffer. It has room for every launch, and each row starts on a block.

A stride is a constant wherever that costs no room, so the slots of `[2, 8192 // h, h]` have fixed
addresses. Only its rows lie at a distance that the launch decides.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import Space
from ascgen.ir import nodes as n
from ascgen.ir import tiles
from ascgen.ir.diagnostics import Invalid, counted, listing
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.kernel_usage import size_names, with_limits
from ascgen.ir.types import DType
from ascgen.ir.views import Shape, dense_strides, need_sizes
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTIN_SIZES, ONE
from ascgen.sizes.operators import align_up
from ascgen.sizes.products import Largest, Span, known_multiple, largest_product
from ascgen.sizes.ranges import Bounds


class BufferLayout(NamedTuple):
    """`size` is in bytes. `has_strides` is as in `n.Buffer`."""

    type: n.ViewType
    size: int
    has_strides: bool


class BufferLayouts:
    """Lays out the buffers of a module that has these dims and constraints."""

    def __init__(
        self,
        arch: Arch,
        dims: Collection[n.DimDecl],
        constraints: Sequence[n.Constraint],
    ) -> None:
        self._arch, self._constraints = arch, constraints
        self._steps = {dim.name: dim.multiple_of for dim in dims}
        self._bounds = Bounds(dims, constraints)

    def smallest(self, space: Space, dtype: DType, shape: Shape) -> BufferLayout:
        """The layout of a new buffer."""
        block = self._block(space, dtype, shape)
        if space.is_tiled:
            return self._of_tiles(space, dtype, shape)
        tile = self._first_tied_axis(shape)
        strides = [ONE]
        for axis in reversed(range(1, len(shape))):
            size, inner = shape[axis], strides[0]
            if axis > tile:
                stride = self._dense_stride(size, inner, block, axis == len(shape) - 1)
            else:
                room = self._room(size, inner, block)
                # A size that is a named constant keeps its name in the strides.
                stride = algebra.mul(size, inner)
                stride = stride if constant(stride) == room else n.Const(room)
            strides.insert(0, stride)
        layout = self._layout(space, dtype, shape, tuple(strides))
        if any(math.isinf(self._bounds.of(size)[1]) for size in shape):
            return layout
        plain = self.without_strides(space, dtype, shape)
        is_same = all(map(algebra.same, strides, plain.type.strides))
        return plain if is_same and layout.size == plain.size else layout

    def without_strides(self, space: Space, dtype: DType, shape: Shape) -> BufferLayout:
        """Each axis has room for the upper bound of its own size. Stored IR relies on this layout."""
        block = self._block(space, dtype, shape)
        if space.is_tiled:
            return self._of_tiles(space, dtype, shape)
        room = [max(_finite(self._bounds.of(size)[1], size), 1) for size in shape]
        room[-1] = align_up(room[-1], block)
        spelled = tuple(
            size if constant(size) == top else n.Const(top)
            for size, top in zip(shape, room, strict=True)
        )
        kind = n.ViewType(space, dtype, shape, dense_strides(spelled))
        return BufferLayout(kind, math.prod(room) * dtype.itemsize, False)

    def with_strides(
        self, space: Space, dtype: DType, shape: Shape, strides: Shape
    ) -> BufferLayout:
        """Checks that rows start on blocks and never overlap."""
        block = self._block(space, dtype, shape)
        if space.is_tiled:
            raise Invalid(f"a buffer in {space} takes no strides")
        need_sizes(strides)
        if len(strides) != len(shape) or constant(strides[-1]) != 1:
            count = counted(len(shape), "stride")
            raise Invalid(f"this buffer needs {count}, and the last must be 1")
        for stride, size, inner in zip(strides, shape[1:], strides[1:], strict=False):
            span = algebra.mul(size, inner)
            if (fixed := constant(stride)) is not None:
                holds = fixed >= self._room(size, inner, block)
            else:
                padded = n.Apply("align_up", (span, n.Const(block)))
                holds = algebra.same(stride, span) or algebra.same(stride, padded)
            if not holds or known_multiple(stride, self._steps) % block:
                raise Invalid(
                    f"the strides {shape_text(strides)} do not suit the shape {shape_text(shape)}",
                    f"each stride must hold the axes after it, and be a multiple of {block}",
                )
        return self._layout(space, dtype, shape, strides)

    def _of_tiles(self, space: Space, dtype: DType, shape: Shape) -> BufferLayout:
        """Each tile has room for the upper bounds of its sizes, in whole fractals."""
        if len(shape) < 2:
            raise Invalid(
                f"a buffer in {space} holds matrices, so it needs two axes or more",
                "for a row of scales, write asc.buffer(asc.u64, 1, n, at=asc.L1)",
            )
        room = [max(_finite(self._bounds.of(size)[1], size), 1) for size in shape]
        rows, columns = tiles.grain(space, dtype)
        if rows == 1 and room[-2] > 1:
            raise Invalid(
                f"a tile of {dtype} is one row of scales, but this has {as_text(shape[-2])} rows",
                f"for several, write asc.buffer(asc.{dtype}, slots, 1, n, at=asc.{space})",
            )
        room[-2:] = align_up(room[-2], rows), align_up(room[-1], columns)
        strides = dense_strides(tuple(map(n.Const, room)))
        kind = n.ViewType(space, dtype, shape, strides, tile_rows=room[-2])
        return BufferLayout(kind, math.prod(room) * dtype.itemsize, False)

    def largest(self, *sizes: n.Expr) -> Largest:
        """Of the product. It rests only on constraints that each launch with these sizes checks."""
        if not (names := size_names(sizes)):
            return largest_product(sizes, (), ())
        names = with_limits(names, self._constraints)
        checked = [each for each in self._constraints if size_names(each) <= names]
        spans = []
        known: list[n.Dim | n.Builtin] = [*map(n.Dim, self._steps), *BUILTIN_SIZES]
        for size in known:
            if size.name in names:
                low, high = self._bounds.of(size)
                step = self._steps[size.name] if isinstance(size, n.Dim) else 1
                spans.append(Span(size, int(low), high, step))
        conditions = tuple(each.condition for each in checked)
        return largest_product(sizes, tuple(spans), conditions)

    def _block(self, space: Space, dtype: DType, shape: Shape) -> int:
        """The elements in a block of `space`. It checks what all layouts need."""
        core, memories = self._arch.core, self._arch.memories
        if space not in memories:
            raise Invalid(
                f"the {core.name} core of {self._arch.name} has no local memory {space}",
                f"a buffer can be in {listing(list(memories), 'or')}",
            )
        need_sizes(shape)
        if not shape:
            raise Invalid("a buffer needs a shape", "write asc.buffer(dtype, 1)")
        return space.alignment // dtype.itemsize

    def _layout(
        self, space: Space, dtype: DType, shape: Shape, strides: Shape
    ) -> BufferLayout:
        room = self._room(shape[0], strides[0], space.alignment // dtype.itemsize)
        kind = n.ViewType(space, dtype, shape, strides)
        return BufferLayout(kind, room * dtype.itemsize, True)

    def _room(self, size: n.Expr, stride: n.Expr, block: int) -> int:
        """The elements that an axis takes, in whole blocks. Even an empty axis takes some."""
        top = self.largest(size, stride).value
        sizes = (
            each for each in (size, stride) if math.isinf(self.largest(each).value)
        )
        top = _finite(top, next(sizes, size) if math.isinf(top) else size)
        return align_up(max(top, constant(stride) or 1), block)

    def _dense_stride(
        self, size: n.Expr, inner: n.Expr, block: int, is_row: bool
    ) -> n.Expr:
        if is_row and known_multiple(size, self._steps) % block:
            return algebra.apply("align_up", size, n.Const(block))
        return algebra.mul(size, inner)

    def _first_tied_axis(self, shape: Shape) -> int:
        """The first whose size depends on those after it, by a dim or by a constraint."""
        for axis, size in enumerate(shape):
            rest = shape[axis + 1 :]
            own, others = size_names(size), size_names(rest)
            if own & others:
                return axis
            if own and others:
                apart = self.largest(size).value * self.largest(*rest).value
                if self.largest(size, *rest).value < apart:
                    return axis
        return len(shape)


def _finite(top: float, size: n.Expr) -> int:
    if math.isinf(top):
        raise Invalid(
            f"{as_text(size)} has no upper bound, so this buffer may not fit in local memory",
            "give the dim a max=, or work on it in tiles of a fixed size",
            "ub-overflow",
        )
    return int(top)
