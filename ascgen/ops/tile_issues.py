"""What Map and Cover issue. This follows runtime/device/vector/elementwise.inc step by step."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB
from ascgen.ops.issuing import (
    REPEAT_BYTES,
    Issue,
    Issues,
    Order,
    ScalarAccesses,
    Steps,
    by_count,
    gather_reach,
    pieces,
    vendor_gather,
)
from ascgen.ops.row_layout import RowLayout
from ascgen.sizes.operators import cdiv

_BLOCK = UB.alignment
_MOST = 255  # repeats of one instruction, and blocks of a stride
_SPREAD_ROWS = 128  # the blocks of scratch that columns share
_PACKED_ROWS = 64  # the same, if one has gaps


class Kind(enum.Enum):
    TILE = enum.auto()
    COLUMN = enum.auto()
    UNIFORM = enum.auto()  # a scalar, for an instruction that takes only tensors


class Given(NamedTuple):
    """An operand of Map. `view` is its number among the op's views."""

    kind: Kind
    view: int
    itemsize: int


class Source(NamedTuple):
    """An operand of Cover, with the bytes from one of its rows to the next."""

    itemsize: int
    pitch: int
    repeats_block: bool = False  # one block stands for all of a row


class Spread(NamedTuple):
    """An operand that takes scratch. Its pitch and its start count bytes."""

    kind: Kind
    itemsize: int
    pitch: int = 0
    start: int = 0


def tile_of(rows: RowLayout, index: int, itemsize: int) -> Source:
    return Source(itemsize, rows.axes[-1][1][index] if rows.axes else 0)


def map_issues(
    instruction: str, operands: Sequence[Given], lane: int | None, arch: Arch
) -> Issues:
    """`lane` is the size of the elements that the instruction sees, if not the operands' own."""

    def issues(rows: RowLayout, widest: int) -> Steps:
        for tile in rows.tiles():
            yield from _map(instruction, operands, lane, tile, arch)

    return issues


def _map(
    instruction: str,
    operands: Sequence[Given],
    lane: int | None,
    tile: RowLayout,
    arch: Arch,
) -> Steps:
    rows, length = tile.count(), tile.length
    if not (rows and length):
        return
    sources = [source_of(tile, each, lane) for each in operands]
    spreads = spreads_of(tile, operands)
    if lane:
        length = length * operands[0].itemsize // lane
    most = rows
    if gap := max((each.pitch // each.itemsize for each in spreads), default=0):
        most = (_SPREAD_ROWS if gap == 1 else _PACKED_ROWS) // len(spreads)
    for count in pieces(rows, most):
        yield from spread_all(spreads, count, arch)
        yield from cover(instruction, count, length, sources)


def source_of(tile: RowLayout, given: Given, lane: int | None = None) -> Source:
    """An operand as Cover gets it, once it has been spread."""
    kind, index, size = given
    pitch = 0 if kind is Kind.UNIFORM else tile_of(tile, index, size).pitch
    if kind is Kind.TILE:
        return Source(lane or size, pitch)
    return Source(lane or size, pitch and _BLOCK, repeats_block=True)


def spreads_of(tile: RowLayout, operands: Iterable[Given]) -> list[Spread]:
    return [
        (
            Spread(kind, size, tile_of(tile, index, size).pitch, tile.first[index])
            if kind is Kind.COLUMN
            else Spread(kind, size)
        )
        for kind, index, size in operands
        if kind is not Kind.TILE
    ]


def spread_all(spreads: Sequence[Spread], rows: int, arch: Arch) -> Steps:
    if spreads:
        yield Order.BARRIER
        for each in spreads:
            yield from _spread(*each, rows, arch)
        yield Order.BARRIER


def _spread(
    kind: Kind, size: int, pitch: int, start: int, rows: int, arch: Arch
) -> Steps:
    rows = rows if pitch else 1
    if kind is Kind.UNIFORM and size < 8:
        yield by_count("Duplicate", 1, max(size, 2))
    elif size in (1, 8):
        yield Order.TO_SCALAR
        yield ScalarAccesses(rows * (_BLOCK // 8 + (kind is Kind.COLUMN)))
        yield Order.FROM_SCALAR
    else:
        if start % _BLOCK or (pitch > size and pitch % _BLOCK):
            yield from _gather_column(rows, size, pitch, gather_reach(size, arch))
        elif pitch > size:
            most = rows if pitch // _BLOCK <= _MOST else 1
            yield Issue("Adds", most, 2, times=rows // most)
            yield by_count("Duplicate", 1, size)
            yield Order.BARRIER
            yield by_count("GatherMask", rows * _BLOCK // size, size)
            yield Order.BARRIER
        yield Issue("Brcb", cdiv(rows, 8), size)


def _gather_column(rows: int, size: int, pitch: int, reach: int | None) -> Steps:
    most = cdiv(reach * size, pitch) if reach and pitch else rows
    for first in reversed(range(0, rows, most)):
        count = min(first + most, rows)
        yield from numbering(count, 4)
        if first:
            yield from (Order.BARRIER, by_count("Maxs", count, 4))
        yield Order.BARRIER
        yield from vendor_gather(count, size)
        yield Order.BARRIER


def numbering(count: int, size: int) -> Steps:
    """Number, in vector/numbering.inc."""
    done = _BLOCK // size
    yield Issue("Duplicate", 1, size, times=min(count, done))
    while done < count:
        yield Order.BARRIER
        for length in pieces(min(count, 8 * done) - done, done):
            yield by_count("Adds", length, size)
        done *= 8


def cover(
    instruction: str, rows: int, length: int, operands: Sequence[Source]
) -> Iterator[Issue]:
    if not (rows and length):
        return
    sizes = {each.itemsize for each in operands}
    size = max(sizes)
    if all(
        e.pitch == (0 if e.repeats_block else length * e.itemsize) for e in operands
    ):
        rows, length = 1, rows * length
    pitch = max(each.pitch for each in operands) // _BLOCK
    fits = rows > 1 and pitch <= _MOST
    if not (fits or any(each.repeats_block for each in operands)):
        yield by_count(instruction, length, size, rows)
        return

    def repeats(count: int, times: int) -> Iterator[Issue]:
        for each, calls in (_MOST, count // _MOST), (count % _MOST, 1):
            if each and calls and times:
                yield Issue(instruction, each, size, times=calls * times)

    blocks, rest = divmod(length * size, _BLOCK)
    is_narrow = len(sizes) == 1 and not rest and blocks <= 4 and rows >= 16 * blocks
    if is_narrow and 8 * pitch <= _MOST:
        yield from repeats(rows // 8, blocks)
        yield from repeats(min(rows % 8, 1), blocks)
        return
    lanes = REPEAT_BYTES // size
    along = 0 if fits and length // lanes <= rows else length // lanes
    strips = cdiv(length, lanes) - along
    yield from repeats(along, rows)
    yield from repeats(rows, strips) if fits else repeats(1, rows * strips)
