"""One round of auto sync's analysis: which sync is missing, and before which statement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from ascgen.analysis.one_core.flag_words import FlagWords
from ascgen.analysis.one_core.loops import Flow
from ascgen.analysis.one_core.regions import Region
from ascgen.analysis.one_core.state import READ, Access, State
from ascgen.analysis.symbols import Trail
from ascgen.hw.parts import MTE2, MTE3, Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import find, statements
from ascgen.ops.chips import EVENT_IDS
from ascgen.ops.table import effects_of

Pair = tuple[Pipe, Pipe]
Lines = tuple[Loc, Loc]
MAX_SLOTS = 4


def free_ids(module: n.Module, kernel: n.Kernel, pair: Pair) -> int:
    taken: Counter[Pair] = Counter()
    for event in find(reachable(module, kernel), n.Event):
        taken[event.type.src, event.type.dst] += event.type.slots
    return EVENT_IDS - taken[pair]


def parts(access: Access) -> int:
    """How many parts like the one accessed its buffer has room for."""
    region = access.region
    assert region.root.ub is not None
    low, high = region.hull
    return min(int(len(region.root.ub) // max(high - low, 1)), MAX_SLOTS)


def is_carried(earlier: Access, later: Access) -> bool:
    """Whether they are in different turns of one loop."""
    depth = len(earlier.carried)
    return 0 < depth < len(later.trail) and later.trail[:depth] == earlier.carried


def _picks_slots(loop: n.For) -> bool:
    return loop.var in find(list(find(loop, n.EventRef)), n.Var)


class Planner(Flow):
    """`fixes` holds, for the id of a statement, each sync to put before it, with the reason.

    Hazards in UB between the turns of a loop go to `carried`, as they may deserve better than a plain
    sync. If `plain` is given, those on its lines and those with nothing to overlap get one.
    """

    def __init__(
        self,
        module: n.Module,
        kernel: n.Kernel,
        flags: FlagWords,
        plain: Container[Lines] | None = None,
    ) -> None:
        super().__init__(module, kernel)
        self.fixes: dict[int, dict[Pair, str]] = {}
        self.carried: dict[Lines, tuple[Access, Access]] = {}
        self.flags, self._plain = flags, plain
        self._is_flag: dict[Region, bool] = {}
        code = statements(sum((f.body for f in module.functions), ()))
        self._positions = {id(stmt): index for index, stmt in enumerate(code)}

    def unrolls(self, loop: n.For) -> bool:
        return self.once(_picks_slots, loop)

    def enter(self, stmt: n.Stmt, state: State) -> None:
        for pair in self.fixes.get(id(stmt), ()):
            state.order(*pair)

    def reason(self, earlier: Access, later: Access) -> str:
        does = "reads" if later.kind == READ else "writes"
        did = "read" if earlier.kind == READ else "wrote"
        there, here = self.place(earlier.trail), self.place(later.trail)
        file = f" of {there.file}" * (there.file != here.file)
        turn = " in an earlier turn" * is_carried(earlier, later)
        return (
            f"{later.pipe} {does} {later.region.root.name}, "
            f"which {earlier.pipe} {did} on line {there.line}{file}{turn}"
        )

    def _rank(self, access: Access) -> tuple[int, list[int], str, str]:
        """Breaks ties in the same way on every run, which ids and the order of a set do not."""
        path = [self._positions.get(step, step) for step in access.trail]
        return -len(access.carried), path, access.kind, access.region.root.name

    def _can_wait(self, earlier: Access, later: Access) -> bool:
        if later.region.root.ub is None or not is_carried(earlier, later):
            return False
        lines = self.place(earlier.trail), self.place(later.trail)
        return self._plain is None or (parts(later) > 1 and lines not in self._plain)

    def check(self, state: State, access: Access) -> None:
        def urgent(now: State) -> list[Access]:
            return [
                a for a in self.conflicts(now, access) if not self._can_wait(a, access)
            ]

        def left_after(earlier: Access) -> tuple[int, Pipe, int]:
            trial = state.copy()
            trial.order(earlier.pipe, access.pipe)
            return len(urgent(trial)), earlier.pipe, -self.place(earlier.trail).line

        while found := urgent(state):
            earlier = min(
                found,
                key=lambda each: (
                    *left_after(each),
                    self.reason(each, access),
                    self._rank(each),
                ),
            )
            self._fix(state, earlier, access.pipe, self.reason(earlier, access))
        if access.kind != READ and access.region.root.ub is None:
            self._drain_for_flag(state, access)
        for earlier in sorted(self.conflicts(state, access), key=self._rank):
            lines = self.place(earlier.trail), self.place(access.trail)
            self.carried.setdefault(lines, (earlier, access))

    def awaits(self, state: State, word: Access) -> None:
        """Without this, a wait could still see what this core has overwritten by DMA."""
        self.check(state, word)

    def _drain_for_flag(self, state: State, write: Access) -> None:
        """If `write` may set a flag: whoever sees that gains only what its pipe has waited for."""
        stmt = self.nodes[self.trail[-1]]
        is_signal = effects_of(stmt).signals
        for pipe in MTE3, MTE2, S:
            found = [
                a
                for a in state.unordered(write.pipe)
                if a.pipe is pipe and a.region.root.ub is None
            ]
            if found and (is_signal or self._sets_flag(write.region)):
                last = max(
                    found,
                    key=lambda a: (
                        self.place(a.trail).line,
                        a.region.root.name,
                        self._rank(a),
                    ),
                )
                what = "signal" if is_signal else f"flag in {write.region.root.name}"
                why = f"the {what} must not overtake {pipe}, which uses {last.region.root.name}"
                self._fix(state, last, write.pipe, why)

    def _sets_flag(self, region: Region) -> bool:
        if region not in self._is_flag:
            self._is_flag[region] = self.flags.may_meet(self, region)
        return self._is_flag[region]

    def _fix(self, state: State, earlier: Access, pipe: Pipe, why: str) -> None:
        pair = earlier.pipe, pipe
        if (
            S not in pair
            and pipe is not earlier.pipe
            and free_ids(self.module, self.kernel, pair) < 1
        ):
            pair = earlier.pipe, S  # what S has waited for holds for every pipe
        self.fixes.setdefault(self._site(earlier.trail), {}).setdefault(pair, why)
        state.order(*pair)

    def _site(self, earlier: Trail) -> int:
        """The outermost loop around this statement that `earlier` is not in, or else the statement."""
        for depth, step in enumerate(self.trail, 1):
            if (
                isinstance(self.nodes.get(step), (n.For, n.While))
                and earlier[:depth] != self.trail[:depth]
            ):
                return step
        return self.trail[-1]
