"""Splits work among the cores of a rank."""

from __future__ import annotations

import ascgen as asc


@asc.func
def share(
    count: int, multiple: int = 1, row: int = 0, rows: int = 1
) -> tuple[int, int]:
    """This core's part of range(count), as start and stop, cut at multiples of `multiple`.

    With `rows`, the cores share that many such ranges laid end to end, and this is the
    part in `row`. Parts differ by at most one `multiple`, and may be empty.
    """
    pieces = asc.cdiv(count, multiple)
    first = rows * pieces * asc.core() // asc.CORES - row * pieces
    last = rows * pieces * (asc.core() + 1) // asc.CORES - row * pieces
    return min(max(first, 0) * multiple, count), min(max(last, 0) * multiple, count)
