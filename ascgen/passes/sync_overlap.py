"""Fixes hazards between the iterations of a loop without ending the overlap of its pipes.

It tries an event with a slot for each part of the buffer, so that an iteration waits only for the one
that last used its part. With one slot, a load still need not wait for the work after that use.
In a nest, the slots are first set before the outermost loop, so the overlap goes on from one run of
the inner loop to the next. Loops that are not inside each other are tried in the same round.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ascgen.analysis.one_core.accesses import READ, Access
from ascgen.analysis.one_core.blocks import Uses, uses
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reached
from ascgen.ir.scalars import INT
from ascgen.ir.views import view_type
from ascgen.ir.walk import remembered
from ascgen.ops.table import form_of, operand_views
from ascgen.passes.event_ids import EventIds, Pair
from ascgen.passes.new_names import NewNames
from ascgen.passes.own_slots import changing, own_slot
from ascgen.passes.sync_edits import Edits, added_because, plain_sync
from ascgen.passes.sync_plan import Lines, Planner, parts
from ascgen.passes.touches import is_load
from ascgen.sizes.nodes import ONE, ZERO


class _Option(NamedTuple):
    slots: int  # 0 for a plain sync
    shares: int = 0  # how many of the function's events of this kind it passes over
    slot: n.Expr | None = None  # the user's index, or else a new variable counts
    spans_nest: bool = False  # its slots stay set between the runs of its loop


class _Added(NamedTuple):
    """What the options that worked have added."""

    events: list[n.Event]
    # The id of an event, and the key of a loop before which all its slots are set.
    spans: set[tuple[int, int]]


@dataclass(eq=False)
class _Hazard:
    lines: Lines
    earlier: Access
    later: Access
    function: n.Function
    loop: n.For | n.While  # that carries it
    nest: list[int]  # the keys of the function's loops, from the outermost to that one
    last: int  # where in the loop's body a part's use ends
    first: int  # and where it starts again
    slots: range = range(0)  # what an event for it may have, the best first
    is_alone: bool = True  # no other loop is likely to share its event
    failed: set[_Option] = field(default_factory=set)

    @property
    def pair(self) -> Pair:
        return Pair(self.earlier.pipe, self.later.pipe)

    @property
    def event_name(self) -> str:
        if not self.is_alone:
            return f"{self.pair.src}_{self.pair.dst}_done".lower()
        state = "ready" if self.later.kind == READ else "free"
        return f"{self.later.region.root.name}_{state}"

    @property
    def urgency(self) -> tuple[object, ...]:
        """The first user of a part waits for its last one, which usually orders those between."""
        depth = len(self.earlier.carried)
        same_pipe, lines = self.earlier.pipe is self.later.pipe, self.lines
        ties = lines.later.line, -lines.earlier.line, str(lines)
        return -depth, self.first, same_pipe, -self.last, *ties


def _hazards(plan: Planner) -> Iterator[_Hazard]:
    context, positions = plan.context, dict[int, int]()
    for lines, (earlier, later) in plan.carried.items():
        loop, depth = context.statements[earlier.carried[-1]], len(earlier.carried)
        assert isinstance(loop, (n.For, n.While))
        if later.trail[depth] not in positions:
            positions.update(
                zip(map(context.tables.blocks.key, loop.body), itertools.count())
            )
        function: n.Function = context.kernel
        nest: list[int] = []
        for key in earlier.carried:
            if isinstance(stmt := context.statements.get(key), n.Call):
                function, nest = context.module.helper(stmt.name), []
            elif isinstance(stmt, (n.For, n.While)):
                nest.append(key)
        last, first = positions[earlier.trail[depth]], positions[later.trail[depth]]
        yield _Hazard(lines, earlier, later, function, loop, nest, last, first)


@remembered
def _local_views(op: n.Op) -> list[Uses]:
    views = (view for _, view in operand_views(op))
    return [uses(view) for view in views if view_type(view).space.is_local]


def _uses_same_part(plan: Planner, hazard: _Hazard) -> bool:
    """Whether every iteration uses the same bytes as the one before it."""
    earlier, later, statements = hazard.earlier, hazard.later, plan.context.statements
    depth, names = len(earlier.carried), changing(hazard.loop)
    if len(later.trail) > depth + 1:  # some iterations may skip it
        return False
    if any(isinstance(statements.get(key), n.Call) for key in earlier.trail[depth:]):
        return False
    return all(
        isinstance(op, n.Op)
        and not any(view.loads or view.names & names for view in _local_views(op))
        for op in (statements[earlier.trail[-1]], statements[later.trail[-1]])
    )


def _ends_early(plan: Planner, hazard: _Hazard) -> bool:
    """Whether a load is all that waits, and the pipe that it waits for has other work or waits in between."""
    module = plan.context.module
    if not is_load(plan.context.statements[hazard.later.trail[-1]]):
        return False
    if hazard.last <= hazard.first or hazard.earlier.pipe is hazard.later.pipe:
        return False
    body, pipe = hazard.loop.body, hazard.earlier.pipe
    for stmt in reached(module, body[hazard.last + 1 :] + body[: hazard.first]):
        if isinstance(stmt, n.Sync) and stmt.dst is pipe:
            return True
        if isinstance(stmt, n.Op) and form_of(stmt, module.arch).pipe is pipe:
            return True
    return False


def _slots(plan: Planner, hazard: _Hazard) -> range:
    most = 1 if _uses_same_part(plan, hazard) else parts(hazard.later)
    return range(most, 0 if _ends_early(plan, hazard) else 1, -1)


def _note_sharing(chosen: list[_Hazard], hazards: list[_Hazard]) -> None:
    """An event has its buffer's name, unless several loops may use it for different buffers."""
    loops, buffers = defaultdict(set), defaultdict(set)
    for each in hazards:
        loops[id(each.function), each.pair].add(id(each.loop))
        buffers[id(each.function), each.pair].add(each.later.region.root.name)
    for each in chosen:
        key = id(each.function), each.pair
        each.is_alone = len(loops[key]) == 1 or len(buffers[key]) == 1


def misuses(plan: Planner) -> set[frozenset[Loc]]:
    suspects = plan.context.findings.suspects
    return {lines for code, lines in suspects if code == "event-misuse"}


class Overlapper:
    """`plan` runs a round on a module, but no further than it takes to find all of some hazards."""

    def __init__(self, plan: Callable[[n.Module, set[Lines]], Planner]) -> None:
        self._plan = plan
        self._added = _Added([], set())
        self.tried: set[Lines] = set()  # what is left of these gets a plain sync
        # The loops around a hazard that no option fixed. Its plain sync may fix their others.
        self.waiting: set[int] = set()

    def improved(self, plan: Planner) -> Planner | None:
        """The plan after some hazards are fixed, if any can be."""
        while hazards := self._chosen(plan):
            if better := self._first_that_works(plan, hazards):
                return better
        return None

    def _chosen(self, plan: Planner) -> list[_Hazard]:
        """The most urgent hazard of each loop, unless a loop inside it has one."""
        busy, chosen = set(self.waiting), []
        # Something inside these loops comes first. Only a hopeless hazard need not wait for that.
        around = set[int]()
        hazards = [each for each in _hazards(plan) if each.lines not in self.tried]
        plan.context.budget.spend(len(plan.carried))
        for hazard in sorted(hazards, key=lambda each: each.urgency):
            loops = hazard.earlier.carried
            if loops[-1] in busy:
                around.update(loops)
                continue
            hazard.slots = _slots(plan, hazard)
            if not hazard.slots and parts(hazard.later) < 2:
                self.tried.add(hazard.lines)
            elif not hazard.slots:
                self.tried.add(hazard.lines)
                self.waiting.update(loops)
                around.update(loops)
                busy.add(loops[-1])
            elif loops[-1] not in around:
                self.tried.add(hazard.lines)
                chosen.append(hazard)
                busy.update(loops)
        _note_sharing(chosen, hazards)
        return chosen

    def _first_that_works(
        self, plan: Planner, hazards: list[_Hazard]
    ) -> Planner | None:
        known = misuses(plan)
        while True:
            trial, options = _Trial(plan, self._added), {}
            for hazard in hazards:
                if option := trial.add(hazard):
                    options[hazard] = option
                else:
                    self.waiting.update(hazard.earlier.carried)
            if not (hazards := list(options)):
                return None
            module = trial.edits.applied(plan.context.module, plan.context.kernel)
            after = self._plan(module, {hazard.lines for hazard in hazards})
            # The statements of an option have the line of its loop.
            misused = {loc for lines in misuses(after) - known for loc in lines}
            failed = [
                h for h in hazards if h.lines in after.carried or h.loop.loc in misused
            ]
            if not (failed or misused):
                self._added = trial.added
                return after
            for hazard in failed or hazards:
                hazard.failed.add(options[hazard])


class _Trial:
    """The edits that try one option for each of some hazards."""

    def __init__(self, plan: Planner, added: _Added) -> None:
        self._plan, self._key = plan, plan.context.tables.blocks.key
        self.edits = Edits(plan.context.tables.blocks)
        self._ids = EventIds(plan.context.module)
        self._names = NewNames(plan.context.module)
        self.added = _Added(list(added.events), set(added.spans))

    def add(self, hazard: _Hazard) -> _Option | None:
        """Adds the option with the most overlap that has not failed, if there is one."""
        function, loop, pair = hazard.function, hazard.loop, hazard.pair
        why = self._plan.reason(hazard.earlier, hazard.later)
        if self._ids.free(function, pair) < 1:
            return None
        if hazard.last < hazard.first:
            # A part is filled an iteration ahead. Waiting before the next one is started waits for no more.
            if hazard.failed:
                return None
            place = self._key(loop.body[hazard.last])
            self.edits.before[place] += plain_sync(pair, loop.loc, why)
            return _Option(0)
        for slots in hazard.slots:
            kind = n.EventType(*pair, slots)
            # Loops that follow each other can share an event, and its ids. The user's are left alone.
            added = set(map(id, self.added.events))
            own = [e for e in self._ids.events(function) if id(e) in added]
            events = [each for each in own if each.type == kind]
            has_room = slots <= self._ids.free_slots(function, pair)
            slot = own_slot(function, loop, hazard.first, hazard.last, slots)
            picks = [slot, None] if slot and slots > 1 else [None]
            spans = [True, False] if slots > 1 and self._may_span(hazard) else [False]
            indices = range(len(events) + has_room)
            for pick, span, index in itertools.product(picks, spans, indices):
                if (option := _Option(slots, index, pick, span)) in hazard.failed:
                    continue
                if index == len(events):
                    name = self._names.make(function, hazard.event_name)
                    events.append(n.Event(name, kind, loop.loc))
                    self.added.events.append(events[-1])
                    self._ids.declare(function, events[-1])
                    self.edits.before[self._key(function.body[0])].insert(0, events[-1])
                self._add_event(hazard, events[index], option, why)
                return option
        return None

    def _may_span(self, hazard: _Hazard) -> bool:
        """A requirement that fails would end the core with the slots still set."""
        context = self._plan.context
        nest = reached(context.module, (context.statements[hazard.nest[0]],))
        return len(hazard.nest) > 1 and not any(isinstance(s, n.Require) for s in nest)

    def _add_event(
        self, hazard: _Hazard, event: n.Event, option: _Option, why: str
    ) -> None:
        loop, loc, slots = hazard.loop, hazard.loop.loc, event.type.slots
        start, end = (self._key(loop.body[i]) for i in (hazard.first, hazard.last))
        before, after, slot = self.edits.before, self.edits.after, option.slot
        around = hazard.nest[0 if option.spans_nest else -1]
        current = n.EventRef(event.name, event.type)
        each, counting, advancing = [current], list[n.Stmt](), list[n.Stmt]()
        if slots > 1:
            each = [replace(current, slot=n.Const(i)) for i in range(slots)]
        if slot:
            current = replace(current, slot=slot)
            self._plan.added_slots[id(current)] = current
        elif slots > 1:
            part = n.Var(self._names.make(hazard.function, "part"), INT)
            following = n.Apply("%", (n.Apply("+", (part, ONE)), n.Const(slots)))
            current = replace(current, slot=part)
            counting.append(n.Assign(n.Target(part, True), ZERO, loc))
            advancing.append(n.Assign(n.Target(part, False), following, loc))
        if any((id(event), outer) in self.added.spans for outer in hazard.nest[:-1]):
            each = []  # they are set already, for another loop of this nest
        elif option.spans_nest:
            self.added.spans.add((id(event), around))
        before[around] += [*(n.SetEvent(ref, loc) for ref in each), *counting]
        before[start] += added_because(why), n.WaitEvent(current, loc)
        after[end] += [n.SetEvent(current, loc), *advancing]
        after[around] += [n.WaitEvent(ref, loc) for ref in each]
