"""Where the elements of a view lie. Every stage takes its addresses from here."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, L1
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, counted
from ascgen.ir.expr_printer import as_text, shape_text
from ascgen.ir.scalars import INT, is_size, type_of
from ascgen.ir.types import I64, INT_MAX, DType
from ascgen.ir.walk import remembered
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, ZERO

Shape = tuple[n.Expr, ...]
_WIDEST = 64  # bytes of an element: a flag has a cache line to itself


@dataclass(frozen=True)
class InRange:
    """`start` is an index of `view` on `axis`; or, with a `stop`, a slice is within it."""

    view: n.View
    axis: int
    extent: n.Expr
    start: n.Expr
    stop: n.Expr | None = None


@dataclass(frozen=True)
class SameCount:
    """A reshape of `view` keeps the number of elements."""

    view: n.View
    count: n.Expr
    shape: Shape


@dataclass(frozen=True)
class Layout:
    """A view starts `offset` elements into `anchor`, provided that its guards hold."""

    anchor: n.Ref | n.At | n.Reinterpret
    offset: n.Expr
    type: n.ViewType
    guards: tuple[InRange | SameCount, ...] = ()


@remembered
def layout(view: n.View) -> Layout:
    if isinstance(view, n.Ref):
        return Layout(view, ZERO, view.type)
    base = layout(view.base)
    if base.type.space.is_tiled and not isinstance(view, n.At):
        _need_tiles(base.type, view)
    match view:
        case n.Index():
            return _index(base, view)
        case n.Reshape():
            return _reshape(base, view)
        case n.Reinterpret():
            return Layout(view, ZERO, _reinterpreted(base.type, view))
    _need_integers([view.rank], "a rank")
    if not base.type.symmetric:
        raise Invalid(
            f"{as_text(view.base)} has no copy on other ranks",
            "take .at() once, of an asc.window, asc.flags or asc.Shared tensor",
        )
    return Layout(view, ZERO, replace(base.type, symmetric=False))


def view_type(view: n.View) -> n.ViewType:
    return layout(view).type


def root(view: n.View) -> n.Ref:
    while not isinstance(view, n.Ref):
        view = view.base
    return view


def split_peer(view: n.View) -> tuple[n.View, n.Expr | None]:
    """`view` without its .at(rank), and that rank."""
    if isinstance(view, n.Ref):
        return view, None
    if isinstance(view, n.At):
        return view.base, view.rank
    base, rank = split_peer(view.base)
    return replace(view, base=base), rank


def new_axes(view: n.Index) -> list[int]:
    """Where each None in the index puts its axis, among the axes of the result."""
    kept = [item for item in view.items if not isinstance(item, n.Expr)]
    return [axis for axis, item in enumerate(kept) if item is None]


def element(view: n.View) -> n.ViewType:
    """The type of `view`, which has to be a single element."""
    kind = view_type(view)
    if kind.shape:
        raise Invalid(
            f"{as_text(view)} has shape {shape_text(kind.shape)}, where one element is needed",
            f"give it {counted(len(kind.shape), 'more index')}",
        )
    return kind


def need_writable(view: n.View) -> None:
    if not view_type(view).writable:
        raise Invalid(
            f"{as_text(view)} is an input, which cannot be written",
            "declare the parameter asc.InOut",
        )


def distinct_tensors(operands: Sequence[n.Expr | n.View]) -> tuple[n.Ref, ...]:
    """The operands of asc.distinct, which have to name writable GM."""
    if not operands:
        raise Invalid("asc.distinct needs a tensor", "write with asc.distinct(tensor):")
    for each in operands:
        if not isinstance(each, n.Ref):
            raise Invalid(
                f"asc.distinct takes names of tensors, not {as_text(each)}",
                "leave out the index: the declaration holds for the whole tensor",
            )
        if each.type.space is not GM or not each.type.writable:
            where = "an input" if each.type.space is GM else f"in {each.type.space}"
            raise Invalid(
                f"asc.distinct takes GM that the kernel writes, but {as_text(each)} is {where}",
                "name the tensor whose rows are written, not the indices",
            )
    return tuple(each for each in operands if isinstance(each, n.Ref))


def dense_strides(shape: Shape, last: n.Expr = ONE) -> Shape:
    return tuple(
        algebra.product([*shape[axis + 1 :], last]) for axis in range(len(shape))
    )


def is_dense(kind: n.ViewType) -> bool:
    axes = zip(kind.shape, kind.strides, dense_strides(kind.shape), strict=True)
    return all(size == ONE or algebra.same(a, b) for size, a, b in axes)


def byte_size(kind: n.ViewType) -> n.Expr:
    """The size of a whole tensor in GM."""
    count = algebra.mul(kind.shape[0], kind.strides[0]) if kind.shape else ONE
    return algebra.mul(count, n.Const(kind.dtype.itemsize))


def gm_type(dtype: DType, shape: Shape, role: n.Role = n.Role.INOUT) -> n.ViewType:
    need_sizes(shape)
    writable, symmetric = role is not n.Role.IN, role is n.Role.SHARED
    return n.ViewType(GM, dtype, shape, dense_strides(shape), writable, symmetric)


def flags_type(arch: Arch, shape: Shape) -> n.ViewType:
    strides = dense_strides(shape, n.Const(arch.core.cache_line // I64.itemsize))
    return replace(gm_type(I64, shape, n.Role.SHARED), strides=strides)


def named_type(
    name: str, kind: n.ViewType, varying: Container[n.Measure] = ()
) -> n.ViewType:
    """`kind` for a view called `name`.

    What only the device knows becomes a Measure, and so does all that is in `varying`.
    """

    def entry(what: str, axis: int, value: n.Expr) -> n.Expr:
        measure = n.Measure(name, what, axis)
        return value if is_size(value) and measure not in varying else measure

    shape = tuple(entry("shape", *each) for each in enumerate(kind.shape))
    strides = [entry("stride", *each) for each in enumerate(kind.strides)]
    for axis in reversed(range(len(shape) - 1)):
        inner = axis + 1
        span = algebra.mul(shape[inner], strides[inner])
        dense = algebra.mul(kind.shape[inner], kind.strides[inner])
        if n.Measure(name, "stride", axis) in varying:
            continue
        if not is_size(span) and algebra.same(kind.strides[axis], dense):
            strides[axis] = span
    return replace(kind, shape=shape, strides=tuple(strides))


def measures(ref: n.Ref, source: n.ViewType | None = None) -> dict[n.Measure, n.Expr]:
    """The Measures that `ref` binds, with their values if it is bound to `source`."""
    kind, source = ref.type, source or ref.type
    found = {}
    for what, own, given in (
        ("shape", kind.shape, source.shape),
        ("stride", kind.strides, source.strides),
    ):
        for axis, entry in enumerate(own):
            if entry == (measure := n.Measure(ref.name, what, axis)):
                found[measure] = given[axis]
    return found


def _need_integers(exprs: Sequence[n.Expr | None], what: str) -> None:
    for expr in exprs:
        if expr is not None and type_of(expr) is not INT:
            raise Invalid(f"{what} must be an integer, but {as_text(expr)} is not")


def need_sizes(shape: Shape) -> None:
    _need_integers(shape, "a size")
    for size in shape:
        if not is_size(size):
            raise Invalid(
                f"{as_text(size)} is not known before the launch",
                "make a shape of constants and dims, and slice it at run time",
            )
    need_countable(shape)


def need_countable(shape: Shape) -> None:
    for size in shape:
        if (constant(size) or 0) < 0:
            raise Invalid(f"the size {as_text(size)} is negative")
    # Offsets in bytes are 64-bit too.
    if math.prod(constant(size) or 1 for size in shape) * _WIDEST > INT_MAX:
        raise Invalid("this shape has too many elements", code="int-overflow")


def _need_tiles(base: n.ViewType, view: n.Index | n.Reshape | n.Reinterpret) -> None:
    """The hardware keeps a tile as fractals, so a view of one is again a matrix."""
    name, space = as_text(view.base), base.space
    advice = "take a tile whole, or as [:rows, :columns]"
    if not isinstance(view, n.Index) or None in view.items:
        message = f"{name} is in {space}, where a tile keeps its axes and its dtype"
        raise Invalid(message, advice)
    for item in view.items[len(base.shape) - 2 : len(base.shape)]:
        if not isinstance(item, n.Slice) or item.step != 1:
            message = f"{name} is in {space}, where no single row or column of a tile can be picked"
            raise Invalid(message, advice)
        if space is not L1 and constant(item.start or ZERO) != 0:
            raise Invalid(
                f"{name} is in {space}, where a view starts at the first row and column of its tile",
                f"{advice}; for several tiles, give the buffer another axis in front",
            )


def _index(base: Layout, view: n.Index) -> Layout:
    kind, picks = base.type, view.picks
    if len(picks) > len(kind.shape):
        raise Invalid(
            f"{as_text(view.base)} has {counted(len(kind.shape), 'axis')}, "
            f"but is given {counted(len(picks), 'index')}"
        )
    offset, guards = base.offset, list(base.guards)
    shape, strides = [], []
    for axis, item in enumerate(picks):
        extent, stride = kind.shape[axis], kind.strides[axis]
        if isinstance(item, n.Slice):
            _need_integers([item.start, item.stop], "a slice bound")
            if not 1 <= item.step <= INT_MAX:
                raise Invalid("the step of a slice must be a positive constant")
            start, stop, step = item.start or ZERO, item.stop or extent, item.step
            length = algebra.add(algebra.sub(stop, start), n.Const(step - 1))
            shape.append(algebra.div(length, n.Const(step)))
            strides.append(algebra.mul(stride, n.Const(step)))
            if item.start or item.stop:
                guards.append(InRange(view.base, axis, extent, start, stop))
        else:
            _need_integers([item], "an index")
            start = item
            guards.append(InRange(view.base, axis, extent, start))
        offset = algebra.add(offset, algebra.mul(start, stride))
    rest = slice(len(picks), None)
    shape += kind.shape[rest]
    strides += kind.strides[rest]
    for axis in new_axes(view):
        # Any stride would do. This one leaves a view without gaps with its dense strides.
        span = algebra.mul(shape[axis], strides[axis]) if shape[axis:] else ONE
        shape.insert(axis, ONE)
        strides.insert(axis, span)
    kind = replace(kind, shape=tuple(shape), strides=tuple(strides))
    return Layout(base.anchor, offset, kind, tuple(guards))


def _reshape(base: Layout, view: n.Reshape) -> Layout:
    kind = base.type
    _need_integers(view.shape, "a size")
    need_countable(view.shape)
    if not is_dense(kind):
        padded = (
            f". A buffer's rows have room for their largest length, padded to {kind.space.alignment} bytes."
            " For rows without gaps, write asc.buffer(dtype, rows * length).reshape(rows, length)"
        )
        raise Invalid(
            f"{as_text(view.base)} has gaps between its elements, so it cannot be reshaped",
            "reshape one row at a time" + (padded if kind.space.is_local else ""),
        )
    count = algebra.product(kind.shape)
    if algebra.difference(count, algebra.product(view.shape)):
        raise Invalid(
            f"cannot reshape {shape_text(kind.shape)} to {shape_text(view.shape)}"
        )
    kind = replace(kind, shape=view.shape, strides=dense_strides(view.shape))
    guard = SameCount(view.base, count, view.shape)
    return Layout(base.anchor, base.offset, kind, (*base.guards, guard))


def _reinterpreted(kind: n.ViewType, view: n.Reinterpret) -> n.ViewType:
    old, new = kind.dtype.itemsize, view.dtype.itemsize
    if old == new:
        return replace(kind, dtype=view.dtype)
    if not kind.shape or constant(kind.strides[-1]) != 1:
        raise Invalid(
            f"{as_text(view.base)} needs a last axis without gaps to be viewed as {view.dtype}"
        )

    def scaled(count: n.Expr) -> n.Expr:
        if old > new:
            return algebra.mul(count, n.Const(old // new))
        if algebra.residue(count, new // old):
            raise Invalid(
                f"the rows of {as_text(view.base)} are not a whole number of {view.dtype}",
                code="misaligned",
            )
        return algebra.div(count, n.Const(new // old))

    shape = (*kind.shape[:-1], scaled(kind.shape[-1]))
    strides = (*map(scaled, kind.strides[:-1]), ONE)
    return replace(kind, dtype=view.dtype, shape=shape, strides=strides)
