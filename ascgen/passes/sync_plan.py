"""One round of auto sync's analysis: which sync is missing, and before which statement."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from ascgen.analysis.one_core.accesses import READ, Access, AccessSet
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.one_core.state import State
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import find, remembered
from ascgen.ops.table import OPS, called_as, effects_of
from ascgen.passes.event_ids import EventIds, Pair

MAX_SLOTS = 4
# One sync orders all accesses of a pipe. Its place and its reason come from one of the newest.
_NEWEST = 16


class AllFound(Exception):
    """The round has found all hazards that it was looking for."""


class Lines(NamedTuple):
    earlier: Loc
    later: Loc


def parts(access: Access) -> int:
    """How many parts like the one accessed its buffer has room for."""
    low, high = access.region.hull
    return min(int(len(access.region.root.span) // max(high - low, 1)), MAX_SLOTS)


def _is_carried(earlier: Access, later: Access) -> bool:
    """Whether they are in different iterations of one loop."""
    depth = len(earlier.carried)
    return 0 < depth < len(later.trail) and later.trail[:depth] == earlier.carried


@remembered
def _picked_by_counter(loop: n.For) -> list[n.EventRef]:
    events = (ref for ref in find(loop, n.EventRef) if not ref.type.to)
    return [ref for ref in events if loop.var in find(ref, n.Var)]


def _rank(access: Access) -> tuple[int, int]:
    """Breaks ties in the same way on every run, which the keys in a trail do not."""
    return -len(access.carried), access.number


def _order(state: State, pair: Pair | None) -> bool:
    """No pair stands for a barrier of all pipes."""
    return state.order(*pair) if pair else state.drain()


class Planner(RaceChecker):
    """`fixes` holds, for the key of a statement, each sync to put before it, with the reason.

    Hazards in a buffer between the iterations of a loop go to `carried`, as they may deserve better
    than a plain sync. If `plain` is given, those on its lines and those with nothing to overlap get one.
    """

    def __init__(
        self,
        context: Context,
        sets_flag: Callable[[Region], bool],
        plain: Container[Lines] | None,
        sought: Iterable[Lines],
        added_slots: dict[int, n.EventRef],
    ) -> None:
        super().__init__(context)
        self._sets_flag, self._plain, self._sought = sets_flag, plain, set(sought)
        self.added_slots = added_slots  # by their ids; all rounds share it
        self.fixes: dict[int, dict[Pair | None, str]] = {}
        self.carried: dict[Lines, tuple[Access, Access]] = {}
        # For a later access, the earlier ones that `carried` has already.
        self._noted: dict[Access, AccessSet] = {}

    @functools.cached_property
    def _ids(self) -> EventIds:
        return EventIds(self.context.module)

    def before(self, key: int, state: State) -> None:
        for pair in self.fixes.get(key, ()):
            _order(state, pair)

    def check(self, state: State, access: Access) -> None:
        found = self.conflicts(state, access)
        can_wait = self._can_wait(found, access) if found else 0
        while urgent := found & ~can_wait:
            earlier = self._best(state, urgent, access)
            self._fix(state, earlier, access.pipe, self.reason(earlier, access))
            found = self.conflicts(state, access)
        if access.kind != READ and not access.region.root.is_local:
            self._drain_for_flag(state, access)
        if found and (new := found & ~self._noted.get(access, 0)):
            self._noted[access] = self._noted.get(access, 0) | new
            self.context.budget.spend(new.bit_count())
            for earlier in sorted(self.accesses.members(new), key=_rank):
                self._note_carried(earlier, access)

    def check_wait(self, state: State, word: Access) -> None:
        """Without this, a wait could still see what this core has overwritten by DMA."""
        self.check(state, word)

    def hand_off(self, state: State, handoff: n.EventRef) -> None:
        """A set covers the earlier work of its own pipe, and what that pipe has waited for."""
        pipe, what = handoff.type.src, f"set of {handoff.name}"
        self._drain_gm(state, pipe, what, lambda access: access.pipe is pipe)

    def unrolls(self, loop: n.For) -> bool:
        """Only for the user's events, since an unrolled loop has no hazards that it carries."""
        return any(id(ref) not in self.added_slots for ref in _picked_by_counter(loop))

    def reason(self, earlier: Access, later: Access) -> str:
        does = "reads" if later.kind == READ else "writes"
        did = "read" if earlier.kind == READ else "wrote"
        stmt = self.context.statements[earlier.trail[-1]]
        who = called_as(OPS[stmt.name]) if isinstance(stmt, n.Op) else earlier.pipe
        when = " in an earlier iteration" if _is_carried(earlier, later) else ""
        return f"{later.pipe} {does} {later.region.root.name}, which {who} {did}{when}"

    def _lines(self, earlier: Access, later: Access) -> Lines:
        return Lines(self.context.loc(earlier.trail), self.context.loc(later.trail))

    def _note_carried(self, earlier: Access, later: Access) -> None:
        self.carried.setdefault(lines := self._lines(earlier, later), (earlier, later))
        if lines in self._sought:
            self._sought.remove(lines)
            if not self._sought:
                raise AllFound

    def _newest(self, found: AccessSet) -> list[Access]:
        return list(itertools.islice(self.accesses.members(found), _NEWEST))

    def _can_wait(self, found: AccessSet, later: Access) -> AccessSet:
        if not later.region.root.is_local:
            return 0
        carried = 0
        for depth in range(1, len(later.trail)):
            carried |= found & self.accesses.carried_by[later.trail[:depth]]
        if self._plain is None or not carried:
            return carried
        if parts(later) < 2:
            return 0
        self.context.budget.spend(carried.bit_count() // 4)
        each = self.accesses.members(carried)
        return sum(
            1 << a.number for a in each if self._lines(a, later) not in self._plain
        )

    def _best(self, state: State, urgent: AccessSet, later: Access) -> Access:
        """The access to wait for. The sync that leaves the fewest hazards is best."""

        def left(pipe: Pipe) -> int:
            trial = state.copy()
            trial.order(pipe, later.pipe)
            return (urgent & self.conflicts(trial, later)).bit_count()

        def preference(earlier: Access) -> tuple[object, ...]:
            line = self.context.loc(earlier.trail).line
            return -line, self.reason(earlier, later), _rank(earlier)

        of_pipe = self.accesses.of_pipe
        pipes = [p for p in self.context.module.arch.core.pipes if urgent & of_pipe[p]]
        pipe = min(sorted(pipes), key=left) if len(pipes) > 1 else pipes[0]
        self.context.budget.spend(2 + min(urgent.bit_count(), _NEWEST) // 2)
        return min(self._newest(urgent & of_pipe[pipe]), key=preference)

    def _is_signal(self, access: Access) -> bool:
        return effects_of(self.context.statements[access.trail[-1]]).signals

    def _drain_for_flag(self, state: State, write: Access) -> None:
        """If `write` may set a flag: whoever sees that gains only what its pipe has waited for."""
        if not state.unordered(write.pipe) & self.accesses.in_gm:
            return

        def is_queued_signal(access: Access) -> bool:
            """Nonblocking signals need no order among themselves."""
            return access.pipe is write.pipe and self._is_signal(access)

        if self._is_signal(write):
            self._drain_gm(state, write.pipe, "signal", is_queued_signal)
        elif self._sets_flag(write.region):
            what = f"flag in {write.region.root.name}"
            self._drain_gm(state, write.pipe, what, lambda _: False)

    def _drain_gm(
        self, state: State, waiter: Pipe, what: str, exempt: Callable[[Access], bool]
    ) -> None:
        """Orders `waiter` after the accesses to GM that are in flight."""

        def lateness(a: Access) -> tuple[object, ...]:
            return self.context.loc(a.trail).line, a.region.root.name, _rank(a)

        accesses = self.accesses
        for pipe in reversed(self.context.module.arch.core.pipes):
            own = state.unordered(waiter) & accesses.of_pipe[pipe] & accesses.in_gm
            needed = itertools.filterfalse(exempt, accesses.members(own))
            if newest := list(itertools.islice(needed, _NEWEST)):
                last = max(newest, key=lateness)
                why = f"the {what} must not overtake {pipe}, which uses {last.region.root.name}"
                self._fix(state, last, waiter, why)

    def _fix(self, state: State, earlier: Access, pipe: Pipe, why: str) -> None:
        pair = self._sync_for(earlier.pipe, pipe)
        syncs = self.fixes.setdefault(self._site(earlier.trail), {})
        if pair not in syncs:
            syncs[pair] = why
            self.revision += 1
        _order(state, pair)

    def _sync_for(self, src: Pipe, dst: Pipe) -> Pair | None:
        """The narrowest sync that the core has, and that orders `dst` after `src`."""
        pair = Pair(src, dst)
        if src is dst or (
            S not in pair and self._ids.free(self.context.kernel, pair) > 0
        ):
            return pair
        # What S has waited for holds for every pipe, and id 0 of a pair with S is always free.
        with_s = pair if src is S else Pair(src, S)
        return with_s if with_s in self.context.module.arch.core.events else None

    def _site(self, earlier: Trail) -> int:
        """The outermost loop around this statement that `earlier` is not in, or else the statement."""
        trail = self.context.trail
        for depth, step in enumerate(trail, 1):
            is_loop = isinstance(self.context.statements.get(step), (n.For, n.While))
            if is_loop and earlier[:depth] != trail[:depth]:
                return step
        return trail[-1]
