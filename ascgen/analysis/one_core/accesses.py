"""Numbers a kernel's accesses, so that a set of them is the bits of one integer.

A kernel can have thousands in flight. In this form, a sync or a join handles all of them at once.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.analysis.one_core.budget import NEW_ACCESS, Budget
from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import Pipe

READ, WRITE, ADD = "read", "write", "add"
AccessSet = int


class Footprint(NamedTuple):
    """All of an access that decides what it conflicts with."""

    region: Region
    kind: str
    aligned: bool = False  # each row starts on a block of its local memory
    pads: bool = False  # it also writes the rest of each row's last block


@dataclass(eq=False, slots=True)
class Access:
    """Equal accesses are one object."""

    number: int
    footprint: Footprint
    pipe: Pipe
    trail: Trail
    carried: Trail  # the outermost loop around it that has iterated since

    @property
    def region(self) -> Region:
        return self.footprint.region

    @property
    def kind(self) -> str:
        return self.footprint.kind


class _Groups:
    """Sets of accesses by a key. Each is stored from its first member on, which keeps it short."""

    def __init__(self) -> None:
        self._sets: dict[object, tuple[int, int]] = {}

    def add(self, key: object, number: int) -> None:
        """The numbers must not fall."""
        first, bits = self._sets.get(key, (number, 0))
        self._sets[key] = first, bits | 1 << number - first

    def __getitem__(self, key: object) -> AccessSet:
        first, bits = self._sets.get(key, (0, 0))
        return bits << first


class Accesses:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[object, Access] = {}
        self.all: list[Access] = []
        self.of_pipe: dict[Pipe | None, AccessSet] = defaultdict(int)
        self.of_kind: dict[str, AccessSet] = defaultdict(int)
        self.in_gm: AccessSet = 0
        self.of_memory, self.of_footprint = _Groups(), _Groups()
        self.inside, self.carried_by = _Groups(), _Groups()  # by a statement's trail
        self._addresses = _Addresses()

    def get(
        self, footprint: Footprint, pipe: Pipe, trail: Trail, carried: Trail = ()
    ) -> Access:
        key = footprint, pipe, trail, carried
        if key not in self._known:
            self._budget.spend(NEW_ACCESS)
            self._known[key] = access = Access(len(self.all), *key)
            self._add(access)
        return self._known[key]

    def _add(self, access: Access) -> None:
        number, root, bit = access.number, access.region.root, 1 << access.number
        self.all.append(access)
        self.of_pipe[access.pipe] |= bit
        self.of_kind[access.kind] |= bit
        if not root.is_local:
            self.in_gm |= bit
        self.of_memory.add(root.memory, number)
        self.of_footprint.add(access.footprint, number)
        self.carried_by.add(access.carried, number)
        for depth in range(1, len(access.trail)):
            self.inside.add(access.trail[:depth], number)

    def members(self, found: AccessSet) -> Iterator[Access]:
        """From the newest to the oldest."""
        while found:
            number = found.bit_length() - 1
            found ^= 1 << number
            yield self.all[number]

    def far_from(self, region: Region) -> AccessSet:
        """Accesses whose addresses alone show that they do not meet `region`."""
        self._addresses.extend(self.all)
        return self._addresses.far_from(region)


class _Extent(NamedTuple):
    """A region lies in the bytes from `low` up to `high` after `base`."""

    base: object
    low: int
    high: float


class _Addresses:
    """An index of accesses by their bytes. It has a grid for each power of two of their lengths."""

    def __init__(self) -> None:
        self._count = 0
        self._extent = functools.cache(_extent)
        self._shifts: dict[object, set[int]] = defaultdict(set)  # by base
        self._grids, self._cells = _Groups(), _Groups()

    def extend(self, accesses: list[Access]) -> None:
        for access in accesses[self._count :]:
            base, low, high = self._extent(access.region)
            if low < high < math.inf:
                shift = int(high - low).bit_length()
                self._shifts[base].add(shift)
                self._grids.add((base, shift), access.number)
                for cell in _cells(low, high, shift):
                    self._cells.add((base, shift, cell), access.number)
        self._count = len(accesses)

    def far_from(self, region: Region) -> AccessSet:
        (base, low, high), far = self._extent(region), 0
        for shift in self._shifts[base] if low < high < math.inf else ():
            # To look at many more cells would take longer than to compare their accesses.
            if high - low <= 16 << shift:
                others = self._grids[base, shift]
                for cell in _cells(low, high, shift):
                    others &= ~self._cells[base, shift, cell]
                far |= others
        return far


def _cells(low: int, high: float, shift: int) -> range:
    return range(low >> shift, (int(high) - 1 >> shift) + 1)


def _extent(region: Region) -> _Extent:
    root = region.root
    if root.is_local:
        low, high = region.hull
        return _Extent(root.memory, int(low), high + -high % root.space.alignment)
    start = region.offset.parts.get((), 0)
    length = (region.end - region.offset).range[1]
    return _Extent((root, region.offset - start), start, start + length)
