"""Several rows of an operand, which are checked and computed at once."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import numpy as np

from ascgen.ir.types import DType
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.spec import Array, Use
from ascgen.sim.memory.memory import Memory
from ascgen.sim.ordering.access import READ, WRITE
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import need_aligned
from ascgen.sim.units.local_checker import LocalChecker
from ascgen.sim.units.rows import Row


class Tile:
    """`count` rows of `length` elements, which start `pitch` bytes apart.

    Its bytes are runs of `size`, one at each of `starts`. They end at `stop`.
    """

    __slots__ = "memory count length pitch dtype start starts size stop".split()

    def __init__(
        self,
        memory: Memory,
        start: int,
        count: int,
        length: int,
        pitch: int,
        dtype: DType,
    ) -> None:
        self.memory, self.start, self.dtype = memory, start, dtype
        self.count, self.length, self.pitch = count, length, pitch
        size = length * dtype.itemsize
        self.stop = start + (count - 1) * pitch + size
        if pitch <= size or count == 1:
            self.starts, self.size = range(start, start + 1), self.stop - start
        else:
            self.starts, self.size = range(start, self.stop, pitch), size

    def values(self) -> Array:
        shape, strides = (self.count, self.length), (self.pitch, self.dtype.itemsize)
        if not self.length:  # its rows may start outside the memory
            return np.empty(shape, self.dtype.numpy)
        return np.ndarray(
            shape, self.dtype.numpy, self.memory.data, self.start, strides
        )

    def row(self, index: int) -> Row:
        return Row(
            self.memory, self.start + index * self.pitch, self.length, self.dtype
        )

    def has_holes(self) -> bool:
        holes = self.memory.undefined.get(self.start, self.stop)
        if len(self.starts) == 1:
            return bool(holes)
        for low, high, _ in holes:
            into = (low - self.start) % self.pitch
            if into < self.size or into + high - low > self.pitch:
                return True
        return False

    def mark_defined(self) -> None:
        if self.has_holes():
            self.memory.undefined.overlay(
                [(a, a + self.size, None) for a in self.starts]
            )

    def is_apart_from(self, other: Tile) -> bool:
        """Whether it is plain that they share no byte."""
        if self.stop <= other.start or other.stop <= self.start:
            return True
        if self.pitch != other.pitch or not self.pitch:
            return False
        into = (other.start - self.start) % self.pitch
        return self.size <= into <= self.pitch - other.size


def tiles_of(
    site: OpSite, rows: RowLayout, memories: Sequence[Memory], first: Sequence[int]
) -> Iterator[list[Tile]]:
    """The operands, for each place on the outer axes."""
    count, pitches = rows.axes[-1] if rows.axes else (1, [0] * len(first))
    for part in rows.placed(*first).tiles():
        operands = zip(
            memories, part.first, rows.lengths, pitches, site.dtypes, strict=True
        )
        tiles = []
        for index, (memory, start, length, pitch, dtype) in enumerate(operands):
            if length and site.operands[index].aligned and index not in site.columns:
                need_aligned(memory, start)
                if count > 1:
                    need_aligned(memory, start + pitch)
            tiles.append(Tile(memory, start, count, length, pitch, dtype))
        yield tiles


def operands_in_place(
    site: OpSite, rows: RowLayout, memories: Sequence[Memory], first: Sequence[int]
) -> list[int]:
    """The views that are the very same bytes as dst, row for row."""
    size = rows.length * site.dtypes[0].itemsize
    return [
        index
        for index, start in enumerate(first)
        if start == first[0]
        and memories[index].data is memories[0].data
        and rows.lengths[index] * site.dtypes[index].itemsize == size
        and all(count == 1 or steps[index] == steps[0] for count, steps in rows.axes)
    ]


def _overread(column: Tile) -> int:
    """Brcb reads 8 elements at a time. It gets a column that starts a block and has no gaps."""
    block = column.memory.space.alignment
    if column.start % block or column.pitch > column.dtype.itemsize:
        return 0
    return -column.size % block


def touch_tiles(
    local: LocalChecker, site: OpSite, tiles: Sequence[Tile], in_place: Container[int]
) -> None:
    """Checks and records what is read, and then what is written."""
    pipe, uses = site.pipe_index, zip(site.operands, tiles, strict=True)
    written = [tile for operand, tile in uses if operand.use is Use.WRITE]
    accesses = []
    for index, tile in enumerate(tiles):
        if tile.length and index not in in_place and tile not in written:
            more = _overread(tile) if index in site.columns else 0
            accesses.append((READ, tile, tile.size + more))
    accesses += [(WRITE, tile, tile.size) for tile in written]
    # If nothing conflicts even with the gaps, no row has to be checked.
    is_quiet = any(len(tile.starts) > 2 for tile in tiles) and all(
        all(tile is dst or dst.is_apart_from(tile) for dst in written)
        and local.is_quiet(
            site, pipe, kind, tile.memory, tile.start, tile.starts[-1] + size
        )
        for kind, tile, size in accesses
    )
    for kind, tile, size in accesses:
        if is_quiet:
            spans = [(start, start + size, site) for start in tile.starts]
            local.record(pipe, kind, tile.memory, spans)
            continue
        for start in tile.starts:
            local.touch(site, pipe, kind, tile.memory, start, start + size)
