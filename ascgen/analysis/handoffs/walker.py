"""Counts the sets and the waits of each hand-off that one core makes, as formulas of the launch."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from ascgen.analysis.bounds.evaluator import Evaluator, Frame, Place
from ascgen.analysis.bounds.formulas import Formula, all_of, any_of, equal, negated
from ascgen.analysis.bounds.paths import Paths, Site, State
from ascgen.analysis.bounds.values import about, unknown
from ascgen.analysis.handoffs.sums import Arithmetic, Count, depends
from ascgen.analysis.one_core.blocks import uses
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import Part
from ascgen.ir.kernel_usage import reached
from ascgen.ir.views import view_type
from ascgen.ir.walk import assigned, contains, find
from ascgen.sizes.nodes import ANY
from ascgen.sizes.polynomial import Term, term

_MAX_STEPS = 5000  # statements, for all three cores
_MAX_PERIOD = 8


class Uncountable(Exception):
    """Hand-offs stand in a loop that has no formula for its length, or the kernel is too long."""


@dataclass
class _Function:
    """One call of a function."""

    # For each name of a hand-off: its declaration, and the slot if it names only one.
    handoffs: dict[str, tuple[n.Handoff, Term | None]] = field(default_factory=dict)
    returns: list[tuple[Formula, list[Term]]] = field(default_factory=list)


class _Evaluator(Evaluator):
    """Each value has among its sources the index of each loop with which it may change."""

    def __init__(self, paths: Paths) -> None:
        super().__init__(paths)
        self.indices: list[Term] = []  # of the loops around the current statement

    def fresh(self) -> Term:
        return unknown(ANY, self.indices)

    def _load(self, view: n.View) -> Term:
        place = self.used(view)
        if not (place.param and place.param.role is n.Role.IN):
            return self.fresh()
        value = super()._load(view)
        about(value).sources[:] = [place.offset]
        return value


class Counter:
    """The cores of one launch share it, so equal code on two of them gives equal terms."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self.evaluator = paths, _Evaluator(paths)
        self.evaluator.values = self.values = Arithmetic()
        self._indices: dict[Hashable, Term] = {}
        self._steps = 0

    def count(self, part: Part) -> list[Count]:
        self._module, self._function = part.module, _Function()
        self._counts: list[Count] = []
        self.evaluator.frame = frame = Frame(part.kernel.loc)
        for param in part.kernel.tensors:
            frame.places[param.name] = Place(param.name, param, term(0))
        self._block(part.kernel.body, State(dict(self._paths.unknowns.scalars), ()))
        return self._counts

    def _block(self, block: n.Block, start: State) -> State | None:
        """The state at its end. Its path is the exact condition on which a core gets there."""
        state: State | None = start
        for stmt in block:
            if state and not isinstance(stmt, n.Comment):
                self._steps += 1
                if self._steps > _MAX_STEPS:
                    raise Uncountable
                self.evaluator.start(Site(stmt.loc, stmt.loc), state)
                state = self._statement(stmt, state)
        return state

    def _statement(self, stmt: n.Stmt, state: State) -> State | None:
        evaluator, frame = self.evaluator, self.evaluator.frame
        match stmt:
            case n.Assign(target, value):
                state.variables[target.var.name] = evaluator.scalar(value)
            case n.Op(target=n.Target(var)):
                state.variables[var.name] = evaluator.fresh()
            case n.NameView(ref, view):
                evaluator.bind(frame, ref, view)
            case n.Buffer(ref) | n.Workspace(ref):
                frame.places[ref.name] = Place(ref.name, None, term(0))
            case n.Handoff(name):
                self._function.handoffs[name] = stmt, None
            case n.SetHandoff(ref) | n.WaitHandoff(ref):
                handoff, slot = self._slot(ref)
                for each in range(handoff.type.slots):
                    if (picked := equal(slot or term(0), each)) is not False:
                        path = *state.path, picked
                        self._counts.append(Count(handoff.name, each, path, term(1)))
            case n.If():
                return self._branch(stmt, state)
            case n.For() | n.While():
                self._loop(stmt, state)
            case n.Call():
                self._call(stmt, state)
            case n.Return(results):
                values = list(map(evaluator.scalar, results))
                self._function.returns.append((all_of(*state.path), values))
                return None
            case n.Continue():
                return None
            case n.Break():
                raise Uncountable
        return state

    def _slot(self, ref: n.EventRef) -> tuple[n.Handoff, Term | None]:
        handoff, slot = self._function.handoffs[ref.name]
        if ref.slot is not None and slot is None:
            slot = self.evaluator.scalar(ref.slot)
        return handoff, slot

    def _branch(self, stmt: n.If, entry: State) -> State | None:
        test = self.values.interned(self.evaluator.condition(stmt.condition))
        sides = (stmt.then, test), (stmt.otherwise, negated(test))
        ends = [self._block(b, entry.branch(c)) for b, c in sides if c is not False]
        if len(states := [end for end in ends if end]) < 2:
            return states[0] if states else None
        first, second = (state.variables for state in states)
        variables = {
            k: self.values.choose(test, first[k], second[k]) for k in entry.variables
        }
        ways = [state.path[len(entry.path) :] for state in states]
        if all(len(way) == 1 for way in ways):  # no path has jumped
            return State(variables, entry.path)
        return State(variables, (*entry.path, any_of(*(all_of(*w) for w in ways))))

    def _has_handoffs(self, stmt: n.Stmt) -> bool:
        kinds = n.SetHandoff, n.WaitHandoff
        return any(isinstance(each, kinds) for each in reached(self._module, (stmt,)))

    # Calls

    def _call(self, call: n.Call, state: State) -> None:
        has_handoffs = self._has_handoffs(call)
        if not (has_handoffs or call.targets):
            return
        evaluator, helper = self.evaluator, self._module.helper(call.name)
        frame, function, scalars = Frame(call.loc), _Function(), {}
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.Expr):
                scalars[param.name] = evaluator.scalar(arg)
            elif isinstance(arg, n.EventRef):
                if arg.type.to:
                    function.handoffs[param.name] = self._slot(arg)
            elif isinstance(param, n.Ref):
                evaluator.bind(frame, param, arg)
        given = *scalars.values(), *frame.places.values(), *frame.measures.values()
        outer = evaluator.frame, self._function
        evaluator.frame, self._function = frame, function
        try:
            counts = self._inside(helper.body, State(scalars, ()))[0]
            results = self._results(function) if call.targets else []
        except Uncountable:
            if has_handoffs:
                raise
            counts, results = [], self._unknown_results(helper, given)
        finally:
            evaluator.frame, self._function = outer
        self._add(counts, state)
        for target, result in zip(call.targets, results, strict=False):
            state.variables[target.var.name] = result

    def _results(self, function: _Function) -> list[Term]:
        if not function.returns:
            raise Uncountable
        *earlier, (_, results) = function.returns
        for taken, values in earlier:
            pairs = zip(values, results, strict=True)
            results = [self.values.choose(taken, a, b) for a, b in pairs]
        return results

    def _unknown_results(self, helper: n.Helper, given: Hashable) -> list[Term]:
        """A helper that reads only inputs gives the same on every core."""
        loaded = (view_type(load.view) for load in find(helper, n.Load))
        varies = uses(helper).asks_core or contains(helper, n.Op, n.Call)
        if varies or any(each.writable for each in loaded):
            return [self.evaluator.fresh() for _ in helper.results]
        key, indices = (helper.params, helper.body, given), self.evaluator.indices
        return [
            self.values.shared((key, k), indices) for k in range(len(helper.results))
        ]

    def _inside(self, block: n.Block, state: State) -> tuple[list[Count], State | None]:
        """The counts of `block` alone, and the state at its end."""
        outer, self._counts = self._counts, []
        try:
            return self._counts, self._block(block, state)
        finally:
            self._counts = outer

    def _add(self, counts: Iterable[Count], state: State) -> None:
        for count in counts:
            conditions = *state.path, *count.conditions
            self._counts.append(count._replace(conditions=conditions))

    # Loops

    def _loop(self, loop: n.For | n.While, state: State) -> None:
        handoffs = self._has_handoffs(loop)
        changing = sorted(assigned(loop.body) & state.variables.keys())
        if contains(loop, n.Return):
            raise Uncountable
        if not (handoffs or changing):
            return
        try:
            if isinstance(loop, n.While):
                raise Uncountable
            slots = (each.type.slots for each, _ in self._function.handoffs.values())
            self._for(loop, state, changing, math.lcm(*slots) if handoffs else 0)
        except Uncountable:
            if handoffs:
                raise
            state.variables |= {name: self.evaluator.fresh() for name in changing}

    def _for(self, loop: n.For, state: State, changing: list[str], period: int) -> None:
        """Every `period` iterations, the slots are likely to repeat. So those are summed together."""
        values, outer = self.values, list(self.evaluator.indices)
        start, stop, step = map(
            self.evaluator.scalar, (loop.start, loop.stop, loop.step)
        )
        sign = 1 if step.range[0] > 0 else -1
        if (step * sign).range[0] <= 0:
            raise Uncountable
        trips = values.trips((stop - start) * sign, step * sign)

        def iteration(
            index: Term, number: Term, variables: dict[str, Term]
        ) -> tuple[list[Count], State | None]:
            counter = {loop.var.name: start + values.apply("*", number, step)}
            self.evaluator.indices.append(index)
            try:
                return self._inside(
                    loop.body, State(state.variables | variables | counter, ())
                )
            finally:
                self.evaluator.indices.pop()

        carried = _Carried(
            values, self._index("any"), {k: state.variables[k] for k in changing}
        )
        if changing and not contains(loop, n.Continue):
            _, end = iteration(carried.index, carried.index, carried.before)
            carried.after = end.variables if end else {}
        index, period = self._index("period"), period if period <= _MAX_PERIOD else 1
        for phase in range(period):
            number = index * period + phase
            counts, _ = iteration(index, number, carried.at(number, [*outer, index]))
            repeats = values.trips(trips - phase, term(period)) if period > 1 else trips
            self._add((values.summed(c, index, repeats, outer) for c in counts), state)
        state.variables |= carried.at(trips, outer)

    def _index(self, role: str) -> Term:
        """Loops at one depth share it, so that their sums can be equal."""
        key = role, len(self.evaluator.indices)
        return self._indices.setdefault(key, unknown((0, math.inf)))


class _Carried:
    """The variables that a loop changes. Iteration `index` turns their values `before` into `after`."""

    def __init__(self, values: Arithmetic, index: Term, first: dict[str, Term]) -> None:
        self._values, self.index, self._first = values, index, first
        self.before = {name: values.shared((index, name), [index]) for name in first}
        self.after: dict[str, Term] = {}

    def at(self, number: Term, sources: list[Term]) -> dict[str, Term]:
        """Their values after `number` iterations."""
        return {name: self._value(name, number, sources) for name in self._first}

    def _value(self, name: str, number: Term, sources: list[Term]) -> Term:
        if not self.after:
            return unknown(ANY, sources)
        first, before, after = self._first[name], self.before[name], self.after[name]
        if not depends(gain := after - before, self.index):
            return first + self._values.apply("*", number, gain)
        if not depends(total := after + before, self.index):  # as in slot = 1 - slot
            is_even = equal(self._values.apply("%", number, term(2)), 0)
            return self._values.choose(is_even, first, total - first)
        names = [name]
        for each in names:
            others = (k for k in self._first if k not in names)
            names += [k for k in others if depends(self.after[each], self.before[k])]
        rule = tuple((self.before[k], self._first[k], self.after[k]) for k in names)
        return self._values.shared((rule, number), sources)
