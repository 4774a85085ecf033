"""Turns a state into what the next iteration of a loop sees, or the code after the loop."""

from __future__ import annotations

import functools
import itertools

from ascgen.analysis.one_core.accesses import Access, Accesses, AccessSet
from ascgen.analysis.one_core.bit_sets import members
from ascgen.analysis.one_core.budget import AGED_ACCESS, Budget
from ascgen.analysis.one_core.regions import Level, Region
from ascgen.analysis.one_core.state import InFlight, State, weakest
from ascgen.analysis.symbols import Made, Symbols, Trail
from ascgen.sizes.polynomial import Atom, Term


class Aging:
    def __init__(
        self,
        symbols: Symbols,
        accesses: Accesses,
        budget: Budget,
        loop: Trail,
        leaving: bool,
    ) -> None:
        self._symbols, self._accesses, self._budget = symbols, accesses, budget
        self._loop, self._leaving = loop, leaving
        self._terms: dict[Term, Term] = {}
        self._ageless: set[Term] = set()
        self._atoms: dict[Atom, Term] = {}
        self._levels: dict[Level, Level] = {}  # which many regions share
        self._regions: dict[Region, Region] = {}
        self._numbers: dict[int, int] = {}  # of an access, and of its older form
        self._older = functools.lru_cache(256)(self._older_in_flight)

    def apply(self, state: State) -> None:
        aged = self.term
        state.in_flight = self._older(frozenset(state.in_flight.items()))
        self._budget.spend((len(state.truths) + len(state.choices)) // 32)
        # Most truths come from before the loop, and are met again in every iteration.
        for test in list(
            itertools.filterfalse(self._ageless.__contains__, state.truths)
        ):
            if aged(test) is test:
                self._ageless.add(test)
            else:
                del state.truths[test]
        for key in [each for each in state.choices if aged(each[0]) is not each[0]]:
            del state.choices[key]
        if state.shapes:
            state.shapes = {
                tile: shape
                for tile, shape in state.shapes.items()
                if all(aged(each) is each for each in (tile.offset, *shape))
            }

    def term(self, value: Term) -> Term:
        if not value.atoms:
            return value
        if (known := self._terms.get(value)) is None:
            known = self._terms[value] = value.replaced(self._older_atom)
        return known

    def _older_atom(self, atom: Atom) -> Term:
        if atom not in self._atoms:
            made = atom.tag if isinstance(atom.tag, Made) else None
            if made and made.trail[: len(self._loop)] == self._loop:
                own = atom.kind == "counter" and made.trail == self._loop
                stays = own and made.age != "gone" and not self._leaving
                made = made._replace(age="earlier" if stays else "gone")
            args = tuple(map(self.term, atom.args))
            self._atoms[atom] = self._symbols.rebuilt(atom, args, made)
        return self._atoms[atom]

    def _older_in_flight(self, entries: frozenset[tuple[int, AccessSet]]) -> InFlight:
        inside, in_flight = self._accesses.inside[self._loop], {}
        # What an earlier iteration of an outer loop did is as old as this loop could make it.
        for depth in range(1, len(self._loop)):
            inside &= ~self._accesses.carried_by[self._loop[:depth]]
        for mask, every in sorted(entries):
            own = every & inside
            in_flight[mask] = every ^ own | self._older_set(own) if own else every
        return weakest(in_flight)

    def _older_set(self, own: AccessSet) -> AccessSet:
        self._budget.spend(own.bit_count() // 16)
        older = 0
        for number in members(own):
            if number not in self._numbers:
                access = self._older_access(self._accesses.all[number])
                self._numbers[number] = access.number
            older |= 1 << self._numbers[number]
        return older

    def _older_access(self, access: Access) -> Access:
        footprint = access.footprint
        if (region := self._older_region(access.region)) is not access.region:
            footprint = footprint._replace(region=region)
        carried = access.carried if self._leaving else self._loop
        return self._accesses.get(footprint, access.pipe, access.trail, carried)

    def _older_level(self, level: Level) -> Level:
        if (known := self._levels.get(level)) is None:
            known = self._levels[level] = level.mapped(self.term)
        return known

    def _older_region(self, region: Region) -> Region:
        if region not in self._regions:
            self._budget.spend(AGED_ACCESS)
            older = region.mapped(self.term, self._older_level)
            # After its loop, only the bounds of a part of a buffer are of any use.
            if self._leaving and older.root.is_local and older != region:
                older = older.bounded()
            self._regions[region] = older
        return self._regions[region]
