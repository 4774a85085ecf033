"""sync="auto": issues a loop's loads an iteration ahead, if S waits in that loop.

S issues every instruction. While it waits for a value or for room in a queue, the next iteration's loads are not issued, and
no event can change that. `prefetch_proof` decides whether a load may move. Auto sync runs afterwards,
and adds all order that is still missing.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from ascgen.analysis.one_core.blocks import Blocks, uses
from ascgen.analysis.one_core.budget import MAX_OPERATIONS, Budget
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable, reached
from ascgen.ir.scalars import INT
from ascgen.ir.views import view_type
from ascgen.ir.walk import assigned, contains, find, remembered
from ascgen.ops.table import effects_of, operand_views
from ascgen.passes.event_ids import EventIds, Pair
from ascgen.passes.new_names import NewNames
from ascgen.passes.other_iterations import (
    defined,
    known_ahead,
    needed_for,
    used,
    with_new_names,
)
from ascgen.passes.prefetch_proof import Ahead, unsafe_lines
from ascgen.passes.sync_edits import Edits, added_because, plain_sync
from ascgen.passes.touches import STALL, Touch, Touches, is_load
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant

_MAX_TRIALS = 4
_FIRST = "Loads for the first iteration of the next loop, which loads one ahead."
_FOLLOWING = "Loads for the next iteration, so that they run while S waits in this one."
# A loop with sync of its own is left as it is. A requirement may guard the next iteration's loads,
# and a block of asc.distinct promises nothing about them.
_SYNC = n.Sync, n.Barrier, n.SetEvent, n.WaitEvent, n.SetHandoff, n.WaitHandoff
_KEEP_ORDER = *_SYNC, n.Require, n.Distinct


@dataclass
class _Plan:
    """Numbers are positions in the loop's body."""

    function: n.Function
    loop: n.For
    touches: list[list[Touch]]
    moved: list[int]  # the loads that go ahead
    place: int  # before which they are issued


def prefetch(module: n.Module) -> n.Module:
    """`module`, whose buffers are placed already, with each load ahead that is proved safe there."""
    kernels = [kernel for kernel in module.kernels if kernel.auto_sync]
    functions = {id(f): f for kernel in kernels for f in reachable(module, kernel)}
    touches, budget, unsafe = Touches(module), Budget(MAX_OPERATIONS // 8), set[Loc]()
    loops = [
        (function, loop, touches.of_loop(function, loop))
        for function in functions.values()
        for loop in find(function, n.For)
        if _may_gain(module, loop)
    ]
    for _ in range(_MAX_TRIALS):
        plans = [plan for each in loops if (plan := _plan(*each, unsafe))]
        if not plans:
            break
        names = NewNames(module)
        aheads = [_ahead(plan, names) for plan in plans]
        trial = _both_places(plans, aheads).applied(module, *kernels)
        if not (found := unsafe_lines(trial, aheads, budget)):
            return _moved(module, plans, aheads, names).applied(module, *kernels)
        unsafe |= found
    return module


# Which loads to move


def _may_gain(module: n.Module, loop: n.For) -> bool:
    """Whether it has loads, and each iteration runs to its end and can tell if another follows."""
    if not any(map(is_load, loop.body)) or _can_leave(loop.body):
        return False
    bounds = loop.start, loop.stop, loop.step
    if any(view_type(load.view).writable for load in find(bounds, n.Load)):
        return False
    if any(uses(each).names & assigned(loop.body) for each in bounds[1:]):
        return False
    start, stop, step = map(constant, bounds)
    if start is not None and stop is not None and step:
        if not range(int(start), int(stop), int(step))[1:]:
            return False
    return not any(map(_keeps_order, reached(module, loop.body)))


def _keeps_order(stmt: n.Stmt) -> bool:
    if isinstance(stmt, n.Print):  # it is no access, so the proof would not see it
        return any(ref.type.space.is_local for ref in find(stmt, n.Ref))
    return isinstance(stmt, _KEEP_ORDER) or effects_of(stmt).meets_cores


def _can_leave(block: n.Block) -> bool:
    """Whether a jump can skip the rest of `block`."""
    return any(
        (
            _can_leave(stmt.then + stmt.otherwise)
            if isinstance(stmt, n.If)
            else isinstance(stmt, (n.Break, n.Continue)) or contains(stmt, n.Return)
        )
        for stmt in block
    )


def _plan(
    function: n.Function,
    loop: n.For,
    touches: list[list[Touch]],
    unsafe: Container[Loc],
) -> _Plan | None:
    loads = [position for position, stmt in enumerate(loop.body) if is_load(stmt)]
    waits = list(_waits(touches))
    if not waits:
        return None
    known = known_ahead(loop, lambda stmt: getattr(stmt, "loc", None) not in unsafe)
    movable = [each for each in loads if each in known and each in _rotating(loop)]
    place = min(loads[0], waits[0][0])
    loaded = {_written(touches[each]): each for each in movable}
    if all(awaited in loaded for _, awaited in waits):
        # S waits only for these. Once they are ahead, it issues the others early enough.
        awaited = {each for _, each in waits}
        moved = [each for each in movable if _written(touches[each]) in awaited]
        return _Plan(function, loop, touches, moved, place)
    # A load that stays must not queue behind those for the next iteration.
    pipes, tensors = {t.pipe for t in loaded}, {t.tensor for t in loaded}
    is_late = False
    for position, own in enumerate(touches):
        if position not in movable:
            is_late |= position >= waits[0][0] or any(t.tensor in tensors for t in own)
            if any(touch.pipe in pipes for touch in own):
                if is_late:
                    return None
                place = position + 1
    return _Plan(function, loop, touches, movable, place) if movable else None


def _waits(touches: list[list[Touch]]) -> Iterator[tuple[int, Touch]]:
    """Each position at which S may wait, with what it waits for."""
    others: dict[str, dict[Touch, None]] = {}
    for touch in (each for stmt in touches for each in stmt if each.pipe is not S):
        others.setdefault(touch.tensor, {})[touch] = None
    for position, own in enumerate(touches):
        for touch in own:
            if touch == STALL:
                yield position, touch
            for other in others.get(touch.tensor, ()) if touch.pipe is S else ():
                if touch.writes or other.writes:
                    yield position, other


def _written(load: list[Touch]) -> Touch:
    return next(each for each in load if each.writes)


@remembered
def _rotating(loop: n.For) -> set[int]:
    """The positions of the loads whose first index in their buffer may change with each iteration."""
    changing, views, found = {loop.var.name} | assigned(loop.body), set(), set()

    def rotates(view: n.View) -> bool:
        if isinstance(view, n.Ref):
            return view.name in views
        for first in view.picks[:1] if isinstance(view, n.Index) else ():
            start = first.start if isinstance(first, n.Slice) else first
            if start and uses(start).names & changing:
                return True
        return rotates(view.base)

    for position, stmt in enumerate(loop.body):
        if isinstance(stmt, n.Assign) and used(stmt) & changing:
            changing |= defined(stmt)
        elif isinstance(stmt, n.NameView) and rotates(stmt.view):
            views |= defined(stmt)
        elif isinstance(stmt, n.Op) and is_load(stmt):
            if rotates(operand_views(stmt)[0][1]):
                found.add(position)
    return found


# Moving them


def _ahead(plan: _Plan, names: NewNames) -> Ahead:
    loop, body, loc = plan.loop, plan.loop.body, plan.loop.loc
    sign = -1 if (constant(loop.step) or 0) < 0 else 1

    def iteration(counter: n.Expr, before: n.Block, suffix: str) -> n.If:
        """The loads of the iteration with that counter, which starts once `before` has run."""
        code = *before, n.Assign(n.Target(loop.var, False), counter, loc), *body
        loads = {len(before) + 1 + each for each in plan.moved}
        copies = with_new_names(
            (code[each] for each in needed_for(loads, code)),
            lambda name: names.make(plan.function, name + suffix),
        )
        test = n.Apply("<" if sign > 0 else ">", (counter, loop.stop))
        return n.If(test, tuple(copies), (), loc)

    first = iteration(loop.start, (), "_first")
    following = iteration(algebra.add(loop.var, loop.step), body[plan.place :], "_next")
    loads = list(find([body[each] for each in plan.moved], n.Op))
    prologue = first.then if constant(first.condition) else (first,)
    var = n.Var(names.make(plan.function, "stride"), INT)
    stride = n.Assign(n.Target(var, True), algebra.mul(loop.step, n.Const(sign)), loc)
    return Ahead(loop, stride, loads, prologue, following, n.Print((var,), loc))


def _both_places(plans: list[_Plan], aheads: list[Ahead]) -> Edits:
    """What the proof looks at."""
    edits = Edits(Blocks())
    for plan, ahead in zip(plans, aheads, strict=True):
        edits.before[id(plan.loop)] += [ahead.stride, *ahead.first]
        edits.after[id(plan.loop)].append(ahead.end)
    for plan, ahead in zip(plans, aheads, strict=True):
        edits.before[id(plan.loop.body[plan.place])].insert(0, ahead.following)
    return edits


def _moved(
    module: n.Module, plans: list[_Plan], aheads: list[Ahead], names: NewNames
) -> Edits:
    edits = Edits(blocks := Blocks())
    arrivals = _Arrivals(module, names, edits, blocks)
    for plan, ahead in zip(plans, aheads, strict=True):
        body, gone = plan.loop.body, _left_unused(plan, ahead)
        # A comment goes where its statement goes.
        comments = [body[i] for each in gone for i in range(_top(body, each), each)]
        edits.dropped.update(map(id, [*comments, *(body[each] for each in gone)]))
        loads = n.Comment(_FOLLOWING), *comments, *ahead.following.then
        edits.before[id(plan.loop)] += [n.Comment(_FIRST), *ahead.first]
        place = edits.before[id(body[_top(body, plan.place)])]
        place[:0] = *arrivals.sync(plan), replace(ahead.following, then=loads)
    return edits


def _top(block: n.Block, position: int) -> int:
    """Where the comments above the statement at `position` start."""
    while position and isinstance(block[position - 1], n.Comment):
        position -= 1
    return position


def _left_unused(plan: _Plan, ahead: Ahead) -> list[int]:
    """The moved loads, and the names that only they needed."""
    body, gone = plan.loop.body, []
    needed = set(needed_for(set(plan.moved), body))
    names = assigned(body) | uses(ahead.following).names
    for position, stmt in reversed(list(enumerate(body))):
        if position in needed and names.isdisjoint(defined(stmt)):
            gone.append(position)
        else:
            names |= uses(stmt).names
    return gone[::-1]


class _Arrivals:
    """Waits for an iteration's loads, before those of the next one are queued behind them."""

    def __init__(
        self, module: n.Module, names: NewNames, edits: Edits, blocks: Blocks
    ) -> None:
        self._module, self._ids, self._names = module, EventIds(module), names
        self._edits, self._blocks = edits, blocks
        self._events: dict[object, n.Event] = {}

    def sync(self, plan: _Plan) -> Iterator[n.Stmt]:
        """What stands at the plan's place. S waits later, when it needs a value."""
        loc = plan.loop.loc
        for pair, (position, tensor) in _first_uses(plan).items():
            why = f"{pair.dst} uses {tensor}, which {pair.src} loads"
            if pair.dst is S and (event := self._event(plan, pair)):
                yield n.SetEvent(ref := n.EventRef(event.name, event.type), loc)
                wait = added_because(why), n.WaitEvent(ref, loc)
                self._edits.before[id(plan.loop.body[position])][:0] = wait
            elif self._ids.free(plan.function, pair) > 0:
                yield from plain_sync(pair, loc, why)

    def _event(self, plan: _Plan, pair: Pair) -> n.Event | None:
        """Loops of one height are not inside each other, so they share it."""
        function = plan.function
        key = id(function), pair, self._blocks.height(self._module, plan.loop)
        if key not in self._events and self._ids.free_slots(function, pair) > 0:
            name = self._names.make(function, "loads_done")
            event = self._events[key] = n.Event(name, n.EventType(*pair), plan.loop.loc)
            self._ids.declare(function, event)
            self._edits.before[id(function.body[0])].insert(0, event)
        return self._events.get(key)


def _first_uses(plan: _Plan) -> dict[Pair, tuple[int, str]]:
    """Where each pipe first needs a load that is issued before the plan's place, and of what."""
    loading: dict[str, Pipe] = {}
    found: dict[Pair, tuple[int, str]] = {}
    for position, touches in enumerate(plan.touches):
        if is_load(plan.loop.body[position]):
            if position < plan.place or position in plan.moved:
                loading[_written(touches).tensor] = _written(touches).pipe
                continue
        for pipe, tensor, _ in touches:
            source = loading.pop(tensor, pipe)
            # What S has waited for holds for every pipe.
            if source is not pipe and position >= plan.place:
                if Pair(source, S) not in found:
                    found.setdefault(Pair(source, pipe), (position, tensor))
    return found
