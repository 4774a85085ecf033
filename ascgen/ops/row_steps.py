"""What the routines along the last axis issue through the helpers that they share."""

from __future__ import annotations

from ascgen.ops.issuing import Steps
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
