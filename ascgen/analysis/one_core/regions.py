"""The bytes that a view may cover, and whether two such regions can meet."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.analysis.one_core.gaps import Gap, contradict, hides_order
from ascgen.analysis.symbols import Symbols
from ascgen.ir import nodes as n
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import Range
from ascgen.sizes.polynomial import Term, term


class Root:
    """A tensor in GM, or a buffer that takes the bytes `span`. Equal roots are one object."""

    def __init__(self, ref: n.Ref, span: range) -> None:
        self.ref, self.name, self.span = ref, ref.name, span
        self.space, self.is_local = ref.type.space, ref.type.space.is_local
        # Buffers in one local memory may take the same bytes. Tensors in GM never do.
        self.memory: object = self.space if self.is_local else self
        # Makes a Region from its other fields, so that equal regions are one object too.
        self.region = functools.cache(functools.partial(Region, self))


class Interval(NamedTuple):
    start: Term
    stop: Term


Item = tuple[Term, Term | None, int]  # a start, a stop and a step; an index has no stop


class Axis(NamedTuple):
    """An axis of a view, which runs along axis `of` of its frame. A new axis runs along none."""

    of: int | None
    step: int
    length: Term
    stride: Term  # in bytes


class Level(NamedTuple):
    """A box within a frame: a whole tensor, or what a reshape or a change of dtype gave."""

    extents: tuple[Term, ...]
    strides: tuple[Term, ...]
    itemsize: int
    box: tuple[Interval, ...]

    def mapped(self, change: Callable[[Term], Term]) -> Level:
        frame = tuple(map(change, self.extents)), tuple(map(change, self.strides))
        box = tuple([Interval(change(start), change(stop)) for start, stop in self.box])
        return Level(*frame, self.itemsize, box)


@dataclass(eq=False)
class Region:
    """Accesses are in bounds, or the interpreter reports them. So a box lies in its frame."""

    root: Root
    rank: Term
    levels: tuple[Level, ...]
    axes: tuple[Axis, ...]
    offset: Term  # in bytes, from the root's start

    @property
    def itemsize(self) -> int:
        return self.levels[-1].itemsize

    @property
    def is_chosen_by_data(self) -> bool:
        return self.offset.from_data or self.rank.from_data

    @functools.cached_property
    def end(self) -> Term:
        steps = ((axis.length - 1) * axis.stride for axis in self.axes)
        return sum(steps, self.offset) + self.itemsize

    def framed(
        self, extents: Sequence[Term], strides: Sequence[Term], itemsize: int
    ) -> Region:
        """The same bytes, as a new frame."""
        box = tuple(Interval(term(0), extent) for extent in extents)
        level = Level(tuple(extents), tuple(strides), itemsize, box)
        pairs = enumerate(zip(extents, strides, strict=True))
        axes = tuple(Axis(i, 1, extent, stride) for i, (extent, stride) in pairs)
        return self.root.region(self.rank, (*self.levels, level), axes, self.offset)

    def reshaped(self, extents: Sequence[Term]) -> Region:
        size, axes = self.itemsize, range(len(extents))
        strides = [math.prod(extents[i + 1 :], start=term(size)) for i in axes]
        return self.framed(extents, strides, size)

    def reinterpreted(self, symbols: Symbols, itemsize: int) -> Region:
        *outer, last = self.axes
        length = symbols.apply("//", last.length * self.itemsize, term(itemsize))
        strides = [*(axis.stride for axis in outer), term(itemsize)]
        return self.framed([*(a.length for a in outer), length], strides, itemsize)

    def indexed(self, symbols: Symbols, items: Sequence[Item]) -> Region:
        box, axes, offset = list(self.levels[-1].box), [], self.offset
        for axis, (start, stop, step) in zip(self.axes, items, strict=False):
            if axis.of is not None:
                first = box[axis.of].start
                low = first + start * axis.step
                last = low if stop is None else first + (stop - 1) * axis.step
                box[axis.of] = Interval(low, last + 1)
            offset += start * axis.stride
            if stop is not None:
                length = symbols.apply("cdiv", stop - start, term(step))
                axes.append(Axis(axis.of, axis.step * step, length, axis.stride * step))
        levels = *self.levels[:-1], self.levels[-1]._replace(box=tuple(box))
        axes += self.axes[len(items) :]
        return self.root.region(self.rank, levels, tuple(axes), offset)

    def with_new_axis(self, at: int) -> Region:
        before, after = self.axes[:at], self.axes[at:]
        stride = after[0].length * after[0].stride if after else term(self.itemsize)
        axes = *before, Axis(None, 1, term(1), stride), *after
        return self.root.region(self.rank, self.levels, axes, self.offset)

    def whole_tiles(self) -> Region:
        """All the room of the tiles that it is part of. In fractals, a part is spread over that."""
        [(extents, strides, itemsize, box)], kind = self.levels, self.root.ref.type
        room = term(kind.tile_rows), term(constant(kind.strides[-2]) or 0)
        box = *box[:-2], *(Interval(term(0), size) for size in room)
        level = Level((*extents[:-2], *room), strides, itemsize, box)
        axes = [
            Axis(i, 1, stop - start, stride)
            for i, ((start, stop), stride) in enumerate(zip(box, strides, strict=True))
        ]
        offset = sum((a.stride * box[i].start for i, a in enumerate(axes)), term(0))
        return self.root.region(self.rank, (level,), tuple(axes), offset)

    def mapped(
        self,
        change: Callable[[Term], Term],
        of_level: Callable[[Level], Level] | None = None,
    ) -> Region:
        """With `change` applied to each term. `of_level` is a quicker way to apply it to a level."""
        levels = [of_level(x) if of_level else x.mapped(change) for x in self.levels]
        axes = [
            Axis(a.of, a.step, change(a.length), change(a.stride)) for a in self.axes
        ]
        rank, offset = change(self.rank), change(self.offset)
        return self.root.region(rank, tuple(levels), tuple(axes), offset)

    def bounded(self) -> Region:
        """The bytes of its hull, as a region."""
        span = self.root.span
        start, stop = (term(int(end) - span.start) for end in self.hull)
        level = Level((term(len(span)),), (term(1),), 1, (Interval(start, stop),))
        axis = Axis(0, 1, stop - start, term(1))
        return self.root.region(self.rank, (level,), (axis,), start)

    @functools.cached_property
    def hull(self) -> Range:
        """The bytes of its local memory that it lies within, for all sizes."""
        low: float = self.root.span.start
        high: float = self.root.span.stop
        latest = low  # where a frame can start
        for level in self.levels:
            end = latest + level.itemsize
            axes = zip(level.extents, level.strides, level.box, strict=True)
            for extent, stride, (start, stop) in axes:
                near, far = max(stride.range[0], 0), stride.range[1]
                last = min(stop.range[1], extent.range[1])
                low += _times(max(start.range[0], 0), near)
                latest += _times(max(min(start.range[1], last), 0), far)
                end += _times(max(last - 1, 0), far)
                # The axes within take one stride at most, even if they are not largest together.
                high = min(high, end - level.itemsize + max(far, level.itemsize))
            high = min(high, end)
        return min(low, high), high


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0


def apart(symbols: Symbols, a: Region, b: Region, padded: bool = False) -> bool:
    """Whether `a` and `b` share no byte. If `padded`, either may reach to the end of its block."""
    if a.root.memory is not b.root.memory:
        return True
    if a.root.is_local:
        (p, q), (r, s) = a.hull, b.hull
        if padded:
            q, s = (end + -end % a.root.space.alignment for end in (q, s))
        if q <= r or s <= p:
            return True
        if padded or a.root != b.root:
            return False
    pairs = [(Interval(a.rank, a.rank + 1), Interval(b.rank, b.rank + 1))]
    pairs += _comparable(a, b)
    pairs.append((Interval(a.offset, a.end), Interval(b.offset, b.end)))
    gaps = []
    for x, y in pairs:
        if symbols.at_most(x.stop, y.start) or symbols.at_most(y.stop, x.start):
            return True
        if hides_order(distance := x.start - y.start):
            gaps.append(Gap(distance, x.stop - x.start, y.stop - y.start))
    return bool(gaps) and contradict(symbols, gaps)


def _comparable(a: Region, b: Region) -> Iterator[tuple[Interval, Interval]]:
    """The intervals of `a` and `b` on each axis that they have in common."""
    for x, y in zip(a.levels, b.levels, strict=False):
        if (x.extents, x.strides, x.itemsize) != (y.extents, y.strides, y.itemsize):
            break
        yield from zip(x.box, y.box, strict=True)
        if x.box != y.box:
            break
