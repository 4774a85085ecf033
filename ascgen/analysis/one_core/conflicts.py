"""Which accesses would race with a new one, if nothing ordered them."""

from __future__ import annotations

from ascgen.analysis.one_core.accesses import WRITE, Accesses, AccessSet, Footprint
from ascgen.analysis.one_core.budget import COMPARISON, Budget
from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.symbols import Symbols

# The index of addresses is asked after so many comparisons, if more than a few accesses are left.
_BEFORE_INDEX, _FEW = 4, 32
_MAX_ANSWERS = 4096  # each is as long as the list of accesses


class Conflicts:
    def __init__(self, symbols: Symbols, accesses: Accesses, budget: Budget) -> None:
        self._symbols, self._accesses, self._budget = symbols, accesses, budget
        self._meets: dict[tuple[Region, Region, bool], bool] = {}
        # For a footprint, the accesses that it was compared with, and those that conflict with it.
        self._answers: dict[Footprint, tuple[AccessSet, AccessSet]] = {}

    def among(self, earlier: AccessSet, later: Footprint) -> AccessSet:
        compared, found = self._answers.get(later, (0, 0))
        if new := earlier & ~compared:
            found |= self._compare(new, later)
            if len(self._answers) == _MAX_ANSWERS:
                self._answers.clear()
            self._answers[later] = compared | new, found
        return earlier & found

    def _compare(self, left: AccessSet, later: Footprint) -> AccessSet:
        accesses, found, count = self._accesses, 0, 0
        left &= accesses.of_memory[later.region.root.memory]
        if later.kind != WRITE:
            left &= ~accesses.of_kind[later.kind]
        while left:
            earlier = accesses.all[left.bit_length() - 1].footprint
            alike = left & accesses.of_footprint[earlier]
            left ^= alike
            if self._may_meet(earlier, later):
                found |= alike
            count += 1
            if count == _BEFORE_INDEX and left.bit_count() > _FEW:
                left &= ~accesses.far_from(later.region)
        self._budget.spend(count // 4)
        return found

    def _may_meet(self, a: Footprint, b: Footprint) -> bool:
        # What starts on a block meets the data of a block whenever it meets its padding.
        padded = (a.pads or b.pads) and not (a.aligned and b.aligned)
        if (key := (a.region, b.region, padded)) not in self._meets:
            self._budget.spend(COMPARISON)
            self._meets[key] = not apart(self._symbols, *key)
        return self._meets[key]
