"""What the routines of runtime/device/vector/masks.inc issue. This follows them step by step."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB
from ascgen.ops.issuing import (
    MASK_REPEATS,
    REPEAT_BYTES,
    Issue,
    Issues,
    Order,
    Steps,
    by_count,
    pieces,
    vendor_compare,
    vendor_gather,
    vendor_select,
)
from ascgen.ops.row_layout import RowLayout
from ascgen.ops.scratch import work_bytes
from ascgen.ops.tile_issues import (
    Given,
    Kind,
    Source,
    cover,
    source_of,
    spread_all,
    spreads_of,
    tile_of,
)
from ascgen.sizes.operators import align_up

_BLOCK = UB.alignment
_MASK_BLOCK = 8 * _BLOCK
_MASKED_ROWS = 16

# None stands for a scalar that the instruction takes itself.
_Sources = Sequence[Source | None]


def _by_spread_rows(
    mask: int,
    operands: Sequence[Given | None],
    on_tiles: Callable[[int, int, _Sources], Steps],
    arch: Arch,
) -> Issues:
    """`mask` is the number of that view. `on_tiles` gets the rows, their length and the operands."""

    def issues(rows: RowLayout, widest: int) -> Steps:
        for tile in rows.tiles() if rows.length and rows.count() else ():
            sources = [each and source_of(tile, each) for each in operands]
            spreads = spreads_of(tile, filter(None, operands))
            length, varies = tile.length, any(each.pitch for each in spreads)
            joins = 8 * tile_of(tile, mask, 1).pitch == length and all(
                each.pitch == (0 if each.repeats_block else length * each.itemsize)
                for each in filter(None, sources)
            )
            most = _MASKED_ROWS if varies else tile.count()
            for count in pieces(tile.count(), most):
                yield from spread_all(spreads, count, arch)
                shape = (1, count * length) if joins else (count, length)
                yield from on_tiles(*shape, sources)

    return issues


def _whole(length: int, size: int) -> int:
    """The elements before a ragged end."""
    is_ragged = length * size % REPEAT_BYTES
    return length - length % _MASK_BLOCK if is_ragged else length


def compare(a: Given, b: Given | None, arch: Arch) -> Issues:
    size, work = a.itemsize, work_bytes(arch)

    def on_tiles(rows: int, length: int, sources: _Sources) -> Steps:
        whole = _whole(length, size)
        for _ in range(rows if whole else 0):
            yield from vendor_compare("Compare" if b else "CompareScalar", whole, size)
        if not (rest := length - whole):
            return
        pitch = align_up(rest * size, REPEAT_BYTES)
        most = min(rows, (work - 2 * _MASKED_ROWS * _BLOCK) // 2 // pitch)
        yield Order.BARRIER
        yield by_count("Duplicate", most * pitch // 2, 2, times=2)
        for count in pieces(rows, most):
            yield Order.BARRIER
            for source in sources:
                if source:
                    halves = Source(2, pitch), source._replace(itemsize=2)
                    yield from cover("Adds", count, rest * size // 2, halves)
                else:
                    yield from cover("Duplicate", count, rest, [Source(size, pitch)])
            yield Order.BARRIER
            yield Issue("Compare", pitch // REPEAT_BYTES, size, times=count)

    return _by_spread_rows(0, (a, b), on_tiles, arch)


def select(a: Given, b: Given | None, arch: Arch) -> Issues:
    size = a.itemsize
    lanes = REPEAT_BYTES // size

    def by_repeats(repeats: int) -> Steps:
        return vendor_select(Issue("Select", repeats, size), False, arch)

    def on_tiles(rows: int, length: int, sources: _Sources) -> Steps:
        whole = _whole(length, size)
        for _ in range(rows):
            if not any(each and each.repeats_block for each in sources):
                whole_row = by_count("Select", length, size)
                yield from vendor_select(whole_row, b is None, arch)
                continue
            for repeats in pieces(whole // lanes, MASK_REPEATS):
                yield from by_repeats(repeats)
            if whole < length:
                repeats = (length - whole) // lanes
                yield from by_repeats(repeats + 1)
                if repeats:
                    yield Order.BARRIER
                    yield from by_repeats(repeats)

    return _by_spread_rows(1, (Given(Kind.TILE, 0, size), a, b), on_tiles, arch)


def gather(size: int, work: int) -> Issues:
    def issues(rows: RowLayout, widest: int) -> Steps:
        for tile in rows.tiles():
            for part in pieces(tile.length, work // 4):
                offsets = Source(4, align_up(4 * part, _BLOCK))
                for count in pieces(tile.count(), work // offsets.pitch):
                    yield Order.BARRIER
                    yield from cover(
                        "Muls", count, part, (offsets, tile_of(tile, 2, 4))
                    )
                    yield Order.BARRIER
                    yield from vendor_gather(part, size, count)

    return issues


def gather_mask(rows: RowLayout, size: int) -> Steps:
    yield by_count("GatherMask", rows.length, size)
    yield from (Order.TO_SCALAR, Order.FROM_SCALAR)
