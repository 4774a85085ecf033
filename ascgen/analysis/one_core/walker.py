"""Runs a kernel's control flow on sets of paths."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.one_core.budget import MANY_ACCESSES, MANY_PAIRS, TooComplex
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.evaluator import CaseSplit, Evaluator, varies
from ascgen.analysis.one_core.hazards import HazardChecker
from ascgen.analysis.one_core.joins import Joiner
from ascgen.analysis.one_core.loops import Forgotten, Loop, LoopWalker
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.state import EventSlots, State, Value
from ascgen.analysis.symbols import Made, Trail
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import find, statements
from ascgen.sizes.nodes import ANY
from ascgen.sizes.polynomial import Term

# To keep each loop's first iteration apart doubles the work with each level of a nest.
_MAX_NEST = 6  # a deeper one gets that only for its innermost loops
_INNERMOST = 2
_CONTROL = {
    n.Assign,
    n.If,
    n.For,
    n.While,
    n.Call,
    n.Require,
    n.Return,
    n.Break,
    n.Continue,
}


def walk_kernel(context: Context, races: RaceChecker | None = None) -> None:
    """Fills in `context.findings`, or raises TooComplex. Without `races`, a race is a suspect."""
    try:
        _Walker(context, races or RaceChecker(context)).run()
    except RecursionError:
        raise TooComplex from None


@dataclass
class _Frame:
    """A function's body or a loop's, with the states that leave it by a jump."""

    joiner: Joiner
    depth: int = 0  # of the loops around it, with those of its callers
    returns: list[State] = field(default_factory=list)
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


class _Walked(NamedTuple):
    """A walk of a loop."""

    start: State
    ends: list[State]
    returns: list[State]


class _Walker:
    def __init__(self, context: Context, races: RaceChecker) -> None:
        self._context, self._races = context, races
        self._values = Evaluator(context, races)
        self._hazards = HazardChecker(self._values)
        self._forgotten: Forgotten = {}
        # The loops inside the current outermost one, which often start from the same state again.
        self._walked: dict[object, _Walked] = {}

    def run(self) -> None:
        context, state = self._context, self._context.new_state()
        for param in context.kernel.params:
            if isinstance(param, n.TensorParam):
                state.names[param.name] = self._values.tensor(param.ref, state)
            else:
                limits = ANY if param.dtype.is_float else param.dtype.limits
                state.names[param.name] = context.symbols.unknown(
                    Made((), param.name), from_data=True, varying=False, limits=limits
                )
        frame = _Frame(Joiner(context, context.kernel))
        ends = self._block(context.kernel.body, [state], (), frame)
        for end in ends + frame.returns:
            self._hazards.end_events(end, end.pending)

    def _block(
        self, block: n.Block, states: list[State], trail: Trail, frame: _Frame
    ) -> list[State]:
        """The states at the end of `block`."""
        context, cases = self._context, list[State]()
        for stmt, key, last_uses in context.tables.blocks.steps(block):
            context.statements[key], here = stmt, (*trail, key)
            waiting, states = states, []
            width = 1 + len(context.tables.accesses.all) // MANY_ACCESSES
            while waiting or cases:
                if cases:
                    state = cases.pop()
                else:
                    self._races.before(key, state := waiting.pop())
                context.budget.spend(width + len(state.in_flight) ** 2 // MANY_PAIRS)
                context.trail = here
                try:
                    states += self._statement(stmt, state, frame)
                except CaseSplit as split:
                    for value in range(split.cases):
                        cases.append(state.copy())
                        cases[-1].choices[split.key] = value
            if last_uses and not context.thorough:
                for state in states:
                    state.drop_names(last_uses)
            if len(states) > 1:
                states = frame.joiner.join_equal(states)
        return states

    def _statement(self, stmt: n.Stmt, state: State, frame: _Frame) -> list[State]:
        values = self._values
        if type(stmt) not in _CONTROL:  # most are not, and each case below takes time
            self._hazards.run(stmt, state)
            return [state]
        match stmt:
            case n.Assign(n.Target(var), expr):
                value = values.scalar(expr, state)
                self._assign(state, var.name, value, varies(expr, state), frame)
            case n.If():
                return self._converged(stmt, state, self._if(stmt, state, frame))
            case n.For() | n.While():
                return self._converged(stmt, state, self._loop(stmt, state, frame))
            case n.Call():
                return self._converged(stmt, state, self._call(stmt, state, frame))
            case n.Require(condition, message):
                test = values.scalar(condition, state)
                for part in message:
                    if not isinstance(part, str):
                        values.scalar(part, state)
                state.diverged |= varies(condition, state)
                return values.assuming(state, test, True)
            case n.Return(exprs):
                for index, expr in enumerate(exprs):
                    name, value = f"result {index}", values.scalar(expr, state)
                    self._assign(state, name, value, varies(expr, state), frame)
                frame.returns.append(state)
                return []
            case n.Break() | n.Continue():
                jumps = frame.breaks if isinstance(stmt, n.Break) else frame.continues
                jumps.append(state)
                return []
        return [state]

    def _assign(
        self, state: State, name: str, value: Value, varying: bool, frame: _Frame
    ) -> None:
        if isinstance(value, Term):
            varying |= value.varying
            if name in frame.joiner.selectors:
                value = self._values.chosen(value, state)
        state.note_varying(name, varying)
        state.names[name] = value

    def _converged(self, stmt: n.Stmt, before: State, ends: list[State]) -> list[State]:
        """The cores that went in come out together, unless some of them can leave on the way."""
        if any(end.diverged for end in ends) and not before.diverged:
            if not self._context.once(self._can_be_left, stmt):
                for end in ends:
                    end.diverged = False
        return ends

    def _can_be_left(self, stmt: n.Stmt) -> bool:
        jumps = (n.Return, n.Break, n.Continue) if isinstance(stmt, n.If) else n.Return
        if any(isinstance(each, jumps) for each in statements((stmt,))):
            return True
        inside = reached(self._context.module, (stmt,))
        return any(isinstance(each, n.Require) for each in inside)

    def _if(self, stmt: n.If, state: State, frame: _Frame) -> list[State]:
        trail, ends = self._context.trail, []
        test = self._values.deciding(stmt.condition, state)
        for truth, block in (True, stmt.then), (False, stmt.otherwise):
            for start in self._values.assuming(state, test, truth):
                start.diverged |= varies(stmt.condition, state)
                ends += self._block(block, [start], trail, frame)
        return frame.joiner.join(ends, trail, len(state.names))

    def _loop(self, loop: Loop, state: State, frame: _Frame) -> list[State]:
        context = self._context
        height = context.tables.blocks.height(context.module, loop)
        is_deep = height > _INNERMOST and frame.depth + height > _MAX_NEST
        merged = is_deep and not context.thorough
        if not frame.depth:
            self._walked.clear()
            walked = self._walk(loop, state, frame, merged)
            frame.returns += walked.returns
            return walked.ends
        key = context.trail, self._races.revision, state.key(exact=not merged)
        known = self._walked.get(key)
        # A merged loop starts from all that has reached it, so only something new walks it again.
        start = known.start.joined(state) if known and merged else state
        if not known or start != known.start:
            known = self._walked[key] = self._walk(loop, start, frame, merged)
        frame.returns += [each.copy() for each in known.returns]
        return [each.copy() for each in known.ends]

    def _walk(self, loop: Loop, state: State, frame: _Frame, merged: bool) -> _Walked:
        def body(states: list[State], trail: Trail, breaks: list[State]) -> list[State]:
            inner = _Frame(frame.joiner, frame.depth + 1, returns, breaks)
            return self._block(loop.body, states, trail, inner) + inner.continues

        start, returns = state.copy(), list[State]()
        walker = LoopWalker(self._values, frame.joiner, self._forgotten, body, merged)
        may_unroll = isinstance(loop, n.For) and self._races.unrolls(loop)
        return _Walked(start, walker.run(loop, state, may_unroll), returns)

    def _call(self, call: n.Call, state: State, outer: _Frame) -> list[State]:
        context, trail = self._context, self._context.trail
        helper = context.module.helper(call.name)
        frame = _Frame(Joiner(context, helper), outer.depth)
        args = [self._values.argument(arg, state) for arg in call.args]
        start = state.copy()
        start.names, start.varying = {}, frozenset()
        for param, arg, value in zip(helper.params, call.args, args, strict=True):
            self._assign(start, param.name, value, varies(arg, state), frame)
        ends = self._block(helper.body, [start], trail, frame)
        ends = frame.returns + ends
        events = map(EventSlots.declared, find(helper, n.Event))
        own = {context.bit(e.slot(i)) for e in events for i in range(e.slots)}
        names = [target.var.name for target in call.targets]
        for end in ends:
            self._hazards.end_events(end, own)
            results, varying = end.names, end.varying
            end.names, end.varying = dict(state.names), state.varying
            for index, name in enumerate(names):
                value = results[result := f"result {index}"]
                if name in outer.joiner.selectors and isinstance(value, Term):
                    value = self._values.chosen(value, end, split=False)
                end.note_varying(name, result in varying)
                end.names[name] = value
        visible = len(state.names) + sum(each.new for each in call.targets)
        return outer.joiner.join(ends, trail, visible)
