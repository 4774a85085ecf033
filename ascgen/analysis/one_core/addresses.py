"""An index of regions by their bytes, so that a region need not be compared with all others."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from typing import NamedTuple

from ascgen.analysis.one_core.bit_sets import BitSets
from ascgen.analysis.one_core.regions import Region


class _Extent(NamedTuple):
    """A region lies in the bytes from `low` up to `high` after `base`."""

    base: object
    low: int
    high: float

    @property
    def is_finite(self) -> bool:
        return self.low < self.high < math.inf

    def cells(self, shift: int) -> range:
        return range(self.low >> shift, (int(self.high) - 1 >> shift) + 1)


def _extent(region: Region) -> _Extent:
    root = region.root
    if root.is_local:  # with the padding of its last block
        low, high = region.hull
        return _Extent(root.memory, int(low), high + -high % root.space.alignment)
    start = region.offset.parts.get((), 0)
    length = (region.end - region.offset).range[1]
    return _Extent((root, region.offset - start), start, start + length)


class AddressIndex:
    """It has a grid for each power of two, whose cells are a little longer than its regions."""

    def __init__(self) -> None:
        self.count = 0
        self._extent = functools.cache(_extent)
        self._shifts: dict[object, set[int]] = defaultdict(set)  # by base
        self._grids, self._cells = BitSets(), BitSets()

    def append(self, region: Region) -> None:
        base, low, high = extent = self._extent(region)
        if extent.is_finite:
            shift = int(high - low).bit_length()
            self._shifts[base].add(shift)
            self._grids.add((base, shift), self.count)
            for cell in extent.cells(shift):
                self._cells.add((base, shift, cell), self.count)
        self.count += 1

    def far_from(self, region: Region) -> int:
        """The bits of some regions that surely do not meet `region`."""
        base, low, high = extent = self._extent(region)
        far = 0
        for shift in self._shifts[base] if extent.is_finite else ():
            # To look at many more cells would take longer than to compare their regions.
            if high - low <= 16 << shift:
                others = self._grids[base, shift]
                for cell in extent.cells(shift):
                    others &= ~self._cells[base, shift, cell]
                far |= others
        return far
