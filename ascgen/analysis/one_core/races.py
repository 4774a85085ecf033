"""Which accesses in flight a new one may race with, and what is done about that."""

from __future__ import annotations

from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.one_core.state import READ, WRITE, Access, State
from ascgen.hw.parts import S
from ascgen.ir import nodes as n


class RaceChecker:
    """Makes a suspect of each race. Auto sync's subclass prevents it, by adding order to the state."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._meets: dict[tuple[Region, Region, bool], bool] = {}
        # For an access, the earlier ones that it cannot conflict with.
        self._harmless: dict[Access, set[Access]] = {}

    def before(self, stmt: n.Stmt, state: State) -> None:
        """`stmt` is about to run."""

    def check(self, state: State, access: Access) -> None:
        """`access` is about to be issued."""
        for earlier in self.conflicts(state, access):
            self.context.suspect("pipe-race", earlier.trail, access.trail)
            if earlier.kind != READ and not earlier.region.root.is_local:
                if earlier.region.is_chosen_by_data or access.region.is_chosen_by_data:
                    lines = map(self.context.loc, (earlier.trail, access.trail))
                    self.context.findings.reused_rows.add(frozenset(lines))

    def check_wait(self, state: State, word: Access) -> None:
        """A wait or a poll is about to read `word`, which is never a race."""

    def unrolls(self, loop: n.For) -> bool:
        """Whether to follow each iteration of `loop` by itself, if it has only a few."""
        return True

    def touch(self, state: State, *new: Access) -> None:
        """Checks and issues the accesses of one operation, which do not race with each other."""
        tracked = [
            each.interned() for each in new if each.region.root.ref.type.writable
        ]
        # Local memory comes first: the sync that it needs often orders GM too.
        for access in sorted(tracked, key=lambda each: not each.region.root.is_local):
            self.check(state, access)
        for access in tracked:
            if access.kind != READ:
                state.issue(access, self._distinct_bit(state, access))
            elif access.pipe is not S:  # a scalar load is complete at once
                state.issue(access, 0)

    def conflicts(self, state: State, later: Access) -> list[Access]:
        """The accesses in flight that `later` may race with."""
        harmless, found = self._harmless.setdefault(later, set()), []
        for earlier in set(state.unordered(later.pipe)) - harmless:
            clash = earlier.kind != later.kind or later.kind == WRITE
            if clash and self._may_meet(earlier, later):
                found.append(earlier)
            else:
                harmless.add(earlier)
        if found and (bit := self._distinct_bit(state, later)):
            undeclared = set(state.unordered(later.pipe, without=bit))
            self.context.findings.assumes_rows |= not undeclared.issuperset(found)
            return [earlier for earlier in found if earlier in undeclared]
        return found

    def _may_meet(self, a: Access, b: Access) -> bool:
        if not a.region.root.shares_memory(b.region.root):
            return False
        # What starts on a block meets the data of a block whenever it meets its padding.
        padded = (a.pads or b.pads) and not (a.aligned and b.aligned)
        if (key := (a.region, b.region, padded)) not in self._meets:
            self._meets[key] = not apart(self.context.symbols, *key)
        return self._meets[key]

    def _distinct_bit(self, state: State, access: Access) -> int:
        """The bit of its tensor if a block of asc.distinct is open for that, and else 0."""
        bit = self.context.bit(access.region.root) if state.distinct else 0
        return bit if state.is_distinct(bit) else 0
