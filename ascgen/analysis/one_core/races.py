"""Which accesses in flight a new one may race with, and what is done about that."""

from __future__ import annotations

from ascgen.analysis.one_core.accesses import READ, Access, AccessSet
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.state import State
from ascgen.hw.parts import S
from ascgen.ir import nodes as n


class RaceChecker:
    """Makes a suspect of each race. Auto sync's subclass prevents it, by adding order to the state."""

    def __init__(self, context: Context) -> None:
        self.context, self.accesses = context, context.tables.accesses
        self._among = context.tables.conflicts.among
        # Rises whenever code that was walked already would give another result.
        self.revision = 0

    def before(self, key: int, state: State) -> None:
        """The statement with that key is about to run."""

    def check(self, state: State, access: Access) -> None:
        """`access` is about to be issued."""
        if not (found := self.conflicts(state, access)):
            return
        self.context.budget.spend(found.bit_count() // 2)
        for earlier in reversed(list(self.accesses.members(found))):
            self.context.suspect("pipe-race", earlier.trail, access.trail)
            if earlier.kind != READ and not earlier.region.root.is_local:
                if earlier.region.is_chosen_by_data or access.region.is_chosen_by_data:
                    lines = map(self.context.loc, (earlier.trail, access.trail))
                    self.context.findings.reused_rows.add(frozenset(lines))

    def check_wait(self, state: State, word: Access) -> None:
        """A wait or a poll is about to read `word`, which is never a race."""

    def hand_off(self, state: State, handoff: n.EventRef) -> None:
        """`handoff` is about to be set. Whether it covers enough, only a launch can show."""

    def poll(self, state: State, source: Access) -> None:
        """A polling load races with no earlier write, but must end before this core writes `source`."""
        state.issue(source, 0)

    def unrolls(self, loop: n.For) -> bool:
        """Whether to follow each iteration of `loop` by itself, if it has only a few."""
        return True

    def touch(self, state: State, *new: Access) -> None:
        """Checks and issues the accesses of one operation, which do not race with each other."""
        for access in new:
            self.check(state, access)
        for access in new:
            if access.kind != READ:
                state.issue(access, self._distinct_bit(state, access))
            elif access.pipe is not S:  # what S reads is complete at once
                state.issue(access, 0)

    def conflicts(self, state: State, later: Access) -> AccessSet:
        """The accesses in flight that `later` may race with."""
        found = self._among(state.unordered(later.pipe), later.footprint)
        if found and (bit := self._distinct_bit(state, later)):
            undeclared = found & state.unordered(later.pipe, without=bit)
            self.context.findings.assumes_rows |= undeclared != found
            return undeclared
        return found

    def _distinct_bit(self, state: State, access: Access) -> int:
        """The bit of its tensor if a block of asc.distinct is open for that, and else 0."""
        bit = self.context.bit(access.region.root) if state.distinct else 0
        return bit if state.is_distinct(bit) else 0
