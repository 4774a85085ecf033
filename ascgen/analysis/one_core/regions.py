"""The bytes that a view may cover, and whether two such regions can meet."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ascgen.analysis.symbols import Symbols
from ascgen.ir import nodes as n
from ascgen.ir.types import BLOCK
from ascgen.sizes.nodes import Range
from ascgen.sizes.polynomial import Term, term, total

Box = tuple[tuple[Term, Term], ...]  # a start and a stop for each axis


class Root:
    """A tensor in GM, or a buffer that takes the bytes `ub`. Equal roots are one object."""

    def __init__(self, ref: n.Ref, ub: range | None) -> None:
        self.ref, self.ub = ref, ub
        self.name, self.writable = ref.name, ref.type.writable
        self.regions: dict[object, Region] = {}


class Axis(NamedTuple):
    """An axis of a view, which runs along axis `of` of its frame."""

    of: int
    step: int
    length: Term
    stride: Term  # in bytes


class Level(NamedTuple):
    """A box within a frame: a whole tensor, or what a reshape or a change of dtype gave."""

    extents: tuple[Term, ...]
    strides: tuple[Term, ...]
    itemsize: int
    box: Box


class Region:
    """Accesses are in bounds, or the interpreter reports them. So a box lies in its frame.

    Equal regions are one object.
    """

    root: Root
    rank: Term
    levels: tuple[Level, ...]
    axes: tuple[Axis, ...]
    offset: Term  # in bytes, from the root's start
    accesses: dict[object, Any]

    def __new__(
        cls,
        root: Root,
        rank: Term,
        levels: tuple[Level, ...],
        axes: tuple[Axis, ...],
        offset: Term,
    ) -> Region:
        if known := root.regions.get(key := (rank, levels, axes, offset)):
            return known
        self = root.regions[key] = super().__new__(cls)
        self.root, self.accesses = root, {}
        self.rank, self.levels, self.axes, self.offset = key
        return self

    @property
    def itemsize(self) -> int:
        return self.levels[-1].itemsize

    @property
    def is_chosen_by_data(self) -> bool:
        return self.offset.from_data or self.rank.from_data

    @functools.cached_property
    def end(self) -> Term:
        return (
            self.offset
            + total((a.length - 1) * a.stride for a in self.axes)
            + self.itemsize
        )

    def framed(
        self, extents: Sequence[Term], strides: Sequence[Term], itemsize: int
    ) -> Region:
        level = Level(
            tuple(extents),
            tuple(strides),
            itemsize,
            tuple((term(0), e) for e in extents),
        )
        axes = tuple(
            Axis(i, 1, *each)
            for i, each in enumerate(zip(extents, strides, strict=True))
        )
        return Region(self.root, self.rank, (*self.levels, level), axes, self.offset)

    def indexed(
        self, symbols: Symbols, items: Sequence[tuple[Term, Term | None, int]]
    ) -> Region:
        """Each item is an index, or else a start, a stop and a step."""
        box, axes, offset = list(self.levels[-1].box), [], self.offset
        for axis, (start, stop, step) in zip(self.axes, items, strict=False):
            low = box[axis.of][0] + start * axis.step
            last = low if stop is None else box[axis.of][0] + (stop - 1) * axis.step
            box[axis.of], offset = (low, last + 1), offset + start * axis.stride
            if stop is not None:
                length = symbols.apply("cdiv", stop - start, term(step))
                axes.append(Axis(axis.of, axis.step * step, length, axis.stride * step))
        levels = *self.levels[:-1], self.levels[-1]._replace(box=tuple(box))
        return Region(
            self.root, self.rank, levels, (*axes, *self.axes[len(items) :]), offset
        )

    def mapped(self, change: Callable[[Term], Term]) -> Region:
        levels = tuple(
            Level(
                tuple(map(change, each.extents)),
                tuple(map(change, each.strides)),
                each.itemsize,
                tuple((change(a), change(b)) for a, b in each.box),
            )
            for each in self.levels
        )
        axes = tuple(
            Axis(a.of, a.step, change(a.length), change(a.stride)) for a in self.axes
        )
        return Region(self.root, change(self.rank), levels, axes, change(self.offset))

    def bounded(self) -> Region:
        """The bytes of its hull, as a region."""
        assert self.root.ub is not None
        start, stop = (term(int(end) - self.root.ub.start) for end in self.hull)
        level = Level((term(len(self.root.ub)),), (term(1),), 1, ((start, stop),))
        return Region(
            self.root, self.rank, (level,), (Axis(0, 1, stop - start, term(1)),), start
        )

    @functools.cached_property
    def hull(self) -> Range:
        """The bytes of UB that it lies within, for all sizes."""
        assert self.root.ub is not None
        low: float = self.root.ub.start
        latest, high = low, float(
            self.root.ub.stop
        )  # `latest` bounds where a frame starts
        for level in self.levels:
            end = latest + level.itemsize
            for extent, stride, (start, stop) in zip(
                level.extents, level.strides, level.box, strict=True
            ):
                near, far = max(stride.range[0], 0), stride.range[1]
                last = min(stop.range[1], extent.range[1])
                low += _times(max(start.range[0], 0), near)
                latest += _times(max(min(start.range[1], last), 0), far)
                end += _times(max(last - 1, 0), far)
            high = min(high, end)
        return min(low, high), high


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0


def whole(
    root: Root,
    rank: Term,
    extents: Sequence[Term],
    strides: Sequence[Term],
    itemsize: int,
) -> Region:
    return Region(root, rank, (), (), term(0)).framed(extents, strides, itemsize)


def apart(symbols: Symbols, a: Region, b: Region, padded: bool) -> bool:
    """Whether `a` and `b` share no byte. If `padded`, either may reach to the end of its block."""
    if a.root.ub is not None and b.root.ub is not None:
        (p, q), (r, s) = a.hull, b.hull
        if padded:
            q, s = (math.ceil(end / BLOCK) * BLOCK for end in (q, s))
        if q <= r or s <= p:
            return True
        if padded or a.root != b.root:
            return False
    elif a.root != b.root:
        return True
    spans = [((a.rank, a.rank + 1), (b.rank, b.rank + 1)), *_comparable(a, b)]
    if any(
        symbols.at_most(x[1], y[0]) or symbols.at_most(y[1], x[0])
        for x, y in [*spans, ((a.offset, a.end), (b.offset, b.end))]
    ):
        return True
    single = (x[0] - y[0] for x, y in spans if x[1] is x[0] + 1 and y[1] is y[0] + 1)
    return _not_all_zero(symbols, list(single))


def _not_all_zero(symbols: Symbols, gaps: list[Term]) -> bool:
    """Two numbers with the same quotient and the same remainder are equal, as in t[i // n, i % n]."""
    halves: dict[object, set[str]] = {}
    for gap in gaps:
        if len(gap.atoms) != 2:
            continue
        p, q = gap.atoms
        alike = p.kind == q.kind in ("//", "%") and p.args[1] is q.args[1]
        if not (alike and gap is (p.term - q.term) * gap.parts.get((p,), 0)):
            continue
        kinds = halves.setdefault((frozenset([p.args[0], q.args[0]]), p.args[1]), set())
        if p.kind not in kinds:
            kinds.add(p.kind)
            if len(kinds) == 2:
                gaps.append(whole := p.args[0] - q.args[0])
                if symbols.not_zero(whole):
                    return True
    return False


def _comparable(
    a: Region, b: Region
) -> list[tuple[tuple[Term, Term], tuple[Term, Term]]]:
    """The spans of `a` and `b` on each axis that they have in common."""
    spans: list[tuple[tuple[Term, Term], tuple[Term, Term]]] = []
    for x, y in zip(a.levels, b.levels, strict=False):
        if (x.extents, x.strides, x.itemsize) != (y.extents, y.strides, y.itemsize):
            break
        spans += zip(x.box, y.box, strict=True)
        if x.box != y.box:
            break
    return spans
