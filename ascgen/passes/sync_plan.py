"""One round of auto sync's analysis: which sync is missing, and before which statement."""

from __future__ import annotations

import functools
from collections.abc import Container
from typing import NamedTuple

from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.flag_words import FlagWords
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.state import READ, Access, State
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import find, statements
from ascgen.ops.table import effects_of

MAX_SLOTS = 4


class Pair(NamedTuple):
    src: Pipe
    dst: Pipe


class Lines(NamedTuple):
    earlier: Loc
    later: Loc


def free_ids(context: Context, pair: Pair) -> int:
    """How many more events from one pipe to another the kernel can have."""
    core = context.module.arch.core
    events = find(reachable(context.module, context.kernel), n.Event)
    taken = (e.type.slots for e in events if (e.type.src, e.type.dst) == pair)
    return core.event_ids - sum(taken) if pair in core.events else 0


def parts(access: Access) -> int:
    """How many parts like the one accessed its buffer has room for."""
    low, high = access.region.hull
    return min(int(len(access.region.root.span) // max(high - low, 1)), MAX_SLOTS)


def _is_carried(earlier: Access, later: Access) -> bool:
    """Whether they are in different iterations of one loop."""
    depth = len(earlier.carried)
    return 0 < depth < len(later.trail) and later.trail[:depth] == earlier.carried


def _picks_slots(loop: n.For) -> bool:
    return loop.var in find(list(find(loop, n.EventRef)), n.Var)


def _order(state: State, pair: Pair | None) -> bool:
    """No pair stands for a barrier of all pipes."""
    return state.order(*pair) if pair else state.drain()


class Planner(RaceChecker):
    """`fixes` holds, for the id of a statement, each sync to put before it, with the reason.

    Hazards in a buffer between the iterations of a loop go to `carried`, as they may deserve better
    than a plain sync. If `plain` is given, those on its lines and those with nothing to overlap get one.
    """

    def __init__(
        self, context: Context, flags: FlagWords, plain: Container[Lines] | None
    ) -> None:
        super().__init__(context)
        self._plain = plain
        self.fixes: dict[int, dict[Pair | None, str]] = {}
        self.carried: dict[Lines, tuple[Access, Access]] = {}
        self._sets_flag = functools.cache(functools.partial(flags.may_meet, context))
        code = statements(sum((f.body for f in context.module.functions), ()))
        self.code = list(code)  # of the whole module, in source order
        self._positions = {id(stmt): index for index, stmt in enumerate(self.code)}

    def before(self, stmt: n.Stmt, state: State) -> None:
        for pair in self.fixes.get(id(stmt), ()):
            _order(state, pair)

    def check(self, state: State, access: Access) -> None:
        def urgent(now: State) -> list[Access]:
            found = self.conflicts(now, access)
            return [each for each in found if not self._can_wait(each, access)]

        def preference(earlier: Access) -> tuple[object, ...]:
            """The sync that leaves the fewest hazards is best."""
            trial = state.copy()
            trial.order(earlier.pipe, access.pipe)
            left, line = len(urgent(trial)), self.context.loc(earlier.trail).line
            why = self.reason(earlier, access)
            return left, earlier.pipe, -line, why, self._rank(earlier)

        while found := urgent(state):
            earlier = min(found, key=preference)
            self._fix(state, earlier, access.pipe, self.reason(earlier, access))
        if access.kind != READ and not access.region.root.is_local:
            self._drain_for_flag(state, access)
        for earlier in sorted(self.conflicts(state, access), key=self._rank):
            self.carried.setdefault(self._lines(earlier, access), (earlier, access))

    def check_wait(self, state: State, word: Access) -> None:
        """Without this, a wait could still see what this core has overwritten by DMA."""
        self.check(state, word)

    def unrolls(self, loop: n.For) -> bool:
        return self.context.once(_picks_slots, loop)

    def reason(self, earlier: Access, later: Access) -> str:
        does = "reads" if later.kind == READ else "writes"
        did = "read" if earlier.kind == READ else "wrote"
        there, here = self._lines(earlier, later)
        file = "" if there.file == here.file else f" of {there.file}"
        when = " in an earlier iteration" if _is_carried(earlier, later) else ""
        return (
            f"{later.pipe} {does} {later.region.root.name}, "
            f"which {earlier.pipe} {did} on line {there.line}{file}{when}"
        )

    def _lines(self, earlier: Access, later: Access) -> Lines:
        return Lines(self.context.loc(earlier.trail), self.context.loc(later.trail))

    def _rank(self, access: Access) -> tuple[int, list[int], str, str]:
        """Breaks ties in the same way on every run, which ids and the order of a set do not."""
        path = [self._positions.get(step, step) for step in access.trail]
        return -len(access.carried), path, access.kind, access.region.root.name

    def _can_wait(self, earlier: Access, later: Access) -> bool:
        if not (later.region.root.is_local and _is_carried(earlier, later)):
            return False
        if self._plain is None:
            return True
        return parts(later) > 1 and self._lines(earlier, later) not in self._plain

    def _drain_for_flag(self, state: State, write: Access) -> None:
        """If `write` may set a flag: whoever sees that gains only what its pipe has waited for."""

        def lateness(a: Access) -> tuple[object, ...]:
            return self.context.loc(a.trail).line, a.region.root.name, self._rank(a)

        is_signal = effects_of(self.context.statements[write.trail[-1]]).signals
        what = "signal" if is_signal else f"flag in {write.region.root.name}"
        for pipe in reversed(self.context.module.arch.core.pipes):
            own = (a for a in state.unordered(write.pipe) if a.pipe is pipe)
            in_gm = [access for access in own if not access.region.root.is_local]
            if in_gm and (is_signal or self._sets_flag(write.region)):
                last = max(in_gm, key=lateness)
                why = f"the {what} must not overtake {pipe}, which uses {last.region.root.name}"
                self._fix(state, last, write.pipe, why)

    def _fix(self, state: State, earlier: Access, pipe: Pipe, why: str) -> None:
        pair = self._sync_for(earlier.pipe, pipe)
        self.fixes.setdefault(self._site(earlier.trail), {}).setdefault(pair, why)
        _order(state, pair)

    def _sync_for(self, src: Pipe, dst: Pipe) -> Pair | None:
        """The narrowest sync that the core has, and that orders `dst` after `src`."""
        pair = Pair(src, dst)
        if src is dst or (S not in pair and free_ids(self.context, pair) > 0):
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
