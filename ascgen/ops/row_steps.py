"""What the routines along the last axis issue through the helpers that they share."""

from __future__ import annotations

from ascgen.hw.parts import UB
from ascgen.ops.issuing import Issue, Order, Steps, by_count
from ascgen.ops.last_axis import pieces
from ascgen.ops.tile_issues import Source, cover

# The parts of the support header that have Cover and CopyRows.
TILE_SUPPORT = ("vector/elementwise", "vector/row_copies")


def on_rows(
    instruction: str, rows: int, length: int, size: int, *pitches: int
) -> Steps:
    """Cover, with each operand's pitch in bytes."""
    return cover(instruction, rows, length, [Source(size, each) for each in pitches])


def copy_rows(rows: int, length: int, size: int, to: int, pitch: int) -> Steps:
    return on_rows("Adds", rows, length * size // 2, 2, to, pitch)


def numbering(count: int, size: int) -> Steps:
    """Number, in vector/numbering.inc."""
    done = UB.alignment // size
    yield Issue("Duplicate", 1, size, times=min(count, done))
    while done < count:
        yield Order.BARRIER
        for length in pieces(min(count, 8 * done) - done, done):
            yield by_count("Adds", length, size)
        done *= 8
