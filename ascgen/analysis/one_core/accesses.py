"""Numbers a kernel's accesses, so that a set of them is the bits of one integer.

A kernel can have thousands in flight. In this form, a sync or a join handles all of them at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.analysis.one_core.addresses import AddressIndex
from ascgen.analysis.one_core.bit_sets import BitSets, members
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
    pads: bool = False  # it also touches the rest of each row's last block


@dataclass(eq=False, slots=True)
class Access:
    """Equal accesses are one object."""

    number: int
    footprint: Footprint
    pipe: Pipe
    trail: Trail
    carried: Trail  # the outermost loop around it that has iterated since
    region: Region
    kind: str


class Accesses:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[object, Access] = {}
        self.all: list[Access] = []
        self.of_pipe: dict[Pipe | None, AccessSet] = defaultdict(int)
        self.of_kind: dict[str, AccessSet] = defaultdict(int)
        self.in_gm: AccessSet = 0
        self.of_memory, self.of_footprint = BitSets(), BitSets()
        self.inside, self.carried_by = BitSets(), BitSets()  # by a statement's trail
        self._addresses = AddressIndex()

    def get(
        self, footprint: Footprint, pipe: Pipe, trail: Trail, carried: Trail = ()
    ) -> Access:
        key = footprint, pipe, trail, carried
        if key not in self._known:
            self._budget.spend(NEW_ACCESS)
            access = Access(len(self.all), *key, footprint.region, footprint.kind)
            self._known[key] = access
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
        return map(self.all.__getitem__, members(found))

    def far_from(self, region: Region) -> AccessSet:
        """Accesses whose addresses alone show that they do not meet `region`."""
        for access in self.all[self._addresses.count :]:
            self._addresses.append(access.region)
        return self._addresses.far_from(region)
