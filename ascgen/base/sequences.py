"""What two sequences have in common."""

from __future__ import annotations

import difflib
from collections.abc import Hashable, Sequence


def matches(
    a: Sequence[Hashable], b: Sequence[Hashable], longest: int
) -> list[tuple[int, int]]:
    """The places of equal items in `a` and in `b`, in order.

    Between an equal start and an equal end the search is quadratic. So it is left out if more than
    `longest` items lie there.
    """
    start, end, most = 0, 0, min(len(a), len(b))
    while start < most and a[start] == b[start]:
        start += 1
    while start + end < most and a[-1 - end] == b[-1 - end]:
        end += 1
    runs = [(0, 0, start)]
    if max(len(a), len(b)) - start - end <= longest:
        middles = a[start : len(a) - end], b[start : len(b) - end]
        found = difflib.SequenceMatcher(None, *middles, False).get_matching_blocks()
        runs += [(start + i, start + j, size) for i, j, size in found]
    runs.append((len(a) - end, len(b) - end, end))
    return [(i + k, j + k) for i, j, size in runs for k in range(size)]
