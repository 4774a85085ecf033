"""Follows one core through a kernel, on every path and for all sizes.

Paths join unless they differ in their set events or in a selector.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ascgen.analysis.one_core.evaluator import Choice, inputs
from ascgen.analysis.one_core.hazards import Effects
from ascgen.analysis.one_core.selectors import selectors
from ascgen.analysis.one_core.state import EventSlots, State
from ascgen.analysis.symbols import Made, Trail
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import statements
from ascgen.sizes.nodes import ANY
from ascgen.sizes.polynomial import Term

_STEPS = 200_000  # statements, counted once for each state


class TooComplex(Exception):
    """The analysis gave up."""


@dataclass
class Exits:
    """The states that leave a block other than at its end."""

    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)
    returns: list[tuple[State, list[Term]]] = field(default_factory=list)


class Paths(Effects):
    """`nodes` holds the statement for each id in a trail."""

    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        super().__init__(module, kernel)
        self.nodes: dict[int, n.Stmt] = {}
        self._selectors = selectors(module)
        self._picks = self._selectors[id(kernel)]
        self._steps = 0

    def run(self) -> None:
        state, exits = State(), Exits()
        for param in self.kernel.params:
            if isinstance(param, n.TensorParam):
                state.names[param.name] = self.tensor(param.ref, state)
            else:
                limits = ANY if param.dtype.is_float else param.dtype.limits
                state.names[param.name] = self.symbols.unknown(
                    Made((), param.name), True, False, limits
                )
        try:
            ends = self._block(self.kernel.body, [state], (), exits)
        except RecursionError:
            raise TooComplex from None
        for end in ends + [state for state, _ in exits.returns]:
            self.left_set(end)

    def place(self, trail: Trail) -> Loc:
        stmt = self.nodes[trail[-1]]
        assert not isinstance(stmt, n.Comment)
        return stmt.loc

    def enter(self, stmt: n.Stmt, state: State) -> None:
        """For auto sync to apply what it has planned for `stmt`."""

    # Joining paths

    def _key(self, state: State) -> object:
        values = ((name, state.names.get(name)) for name in self._picks)
        picked = frozenset(
            (name, value)
            for name, value in values
            if isinstance(value, Term) and value.constant is not None
        )
        return picked, frozenset(state.pending), frozenset(state.choices.items())

    def _joined(
        self, states: Iterable[State], trail: Trail, visible: Iterable[str]
    ) -> list[State]:
        groups: dict[object, list[State]] = {}
        keep = set(visible)
        for state in states:
            state.names = {
                name: value for name, value in state.names.items() if name in keep
            }
            groups.setdefault(self._key(state), []).append(state)
        joined = []
        for first, *rest in groups.values():
            for name, value in first.names.items():
                values = [value, *(each.names[name] for each in rest)]
                if any(each != value for each in values):
                    first.names[name] = self._either(
                        values, [first, *rest], Made(trail, name)
                    )
            for other in rest:
                first = first.absorb(other)
            joined.append(first)
        return joined

    def _either(
        self, values: Sequence[object], states: list[State], made: Made
    ) -> Term:
        terms = [value for value in values if isinstance(value, Term)]
        if len(terms) < len(values):  # a view or an event that differs between paths
            raise TooComplex
        return self.symbols.one_of(made, terms, any(each.diverged for each in states))

    def _uneven(self, code: object, state: State) -> bool:
        """Whether `code` may have another value on another core, though its term does not say so."""
        names, core = inputs(code)
        return core or not names.isdisjoint(state.uneven)

    # Statements

    def _block(
        self, block: n.Block, states: list[State], trail: Trail, exits: Exits
    ) -> list[State]:
        for stmt in block:
            if isinstance(stmt, n.Comment):
                continue
            self.nodes[id(stmt)], here = stmt, (*trail, id(stmt))
            waiting, states = states, []
            while waiting:
                before = waiting.pop()
                self._steps += 1
                if self._steps > _STEPS:
                    raise TooComplex
                self.trail, state = here, before.copy()
                try:
                    self.enter(stmt, state)
                    states += self._statement(stmt, state, exits)
                except Choice as choice:
                    for value in range(choice.count):
                        waiting.append(before.copy())
                        waiting[-1].choices[choice.key] = value
            if len(states) > 1:
                states = _without_twins(states, self._key)
        return states

    def _statement(self, stmt: n.Stmt, state: State, exits: Exits) -> list[State]:
        match stmt:
            case n.Assign(target, value):
                result = self.scalar(value, state)
                uneven = result.varying or self._uneven(value, state)
                state.mark(target.var.name, uneven)
                self._assign(state, target, result)
            case n.NameView(ref, view):
                state.mark(ref.name, self._uneven(view, state))
                self.effect(stmt, state)
            case n.If():
                return self._if(stmt, state, exits)
            case n.For() | n.While():
                return self._loop(stmt, state, exits)
            case n.Call():
                return self._call(stmt, state)
            case n.Require(condition, message):
                test = self.scalar(condition, state)
                for part in message:
                    if not isinstance(part, str):
                        self.scalar(part, state)
                state.diverged |= self._uneven(condition, state)
                held = self._assuming(state, test, True)
                return [held] if held else []
            case n.Return(values):
                for index, value in enumerate(values):
                    state.mark(f"result {index}", self._uneven(value, state))
                exits.returns.append(
                    (state, [self.scalar(value, state) for value in values])
                )
                return []
            case n.Break() | n.Continue():
                (exits.breaks if isinstance(stmt, n.Break) else exits.continues).append(
                    state
                )
                return []
            case _:
                self.effect(stmt, state)
        return [state]

    def _assign(
        self, state: State, target: n.Target, value: Term, insist: bool = True
    ) -> None:
        name = target.var.name
        state.names[name] = (
            self.chosen(value, state, insist) if name in self._picks else value
        )

    def _assuming(self, state: State, test: Term, truth: bool) -> State | None:
        known = self.truth(test, state)
        if known is not None and known != truth:
            return None
        state = state.copy()
        state.diverged |= test.varying
        if known is None:
            state.truths[test] = truth
        return state

    def _if(self, stmt: n.If, state: State, exits: Exits) -> list[State]:
        trail, test, ends = self.trail, self.steering(stmt.condition, state), []
        for truth, block in (True, stmt.then), (False, stmt.otherwise):
            if start := self._assuming(state, test, truth):
                start.diverged |= self._uneven(stmt.condition, state)
                ends += self._block(block, [start], trail, exits)
        return self._together(stmt, state, self._joined(ends, trail, state.names))

    def _together(self, stmt: n.Stmt, before: State, ends: list[State]) -> list[State]:
        """The cores that went in come out together, unless some of them can leave on the way."""
        if any(end.diverged for end in ends) and not before.diverged:
            if not self.once(self._is_left, stmt):
                for end in ends:
                    end.diverged = False
        return ends

    def _is_left(self, stmt: n.Stmt) -> bool:
        jumps = (n.Break, n.Continue) if isinstance(stmt, n.If) else ()
        return self._can_leave(stmt, n.Return, *jumps)

    def _can_leave(self, code: n.Stmt | n.Block, *jumps: type) -> bool:
        inside = list(statements(code if isinstance(code, tuple) else (code,)))
        helpers = (
            self.module.helper(each.name) for each in inside if isinstance(each, n.Call)
        )
        direct = any(isinstance(each, (n.Require, *jumps)) for each in inside)
        return direct or any(self._can_leave(helper.body) for helper in helpers)

    def _call(self, call: n.Call, state: State) -> list[State]:
        helper, trail, inner = self.module.helper(call.name), self.trail, state.copy()
        picks, inner.names = self._selectors[id(helper)], {}
        inner.uneven = frozenset()
        for param, arg in zip(helper.params, call.args, strict=True):
            inner.mark(param.name, self._uneven(arg, state))
            if isinstance(arg, n.EventRef):
                inner.names[param.name] = self.event(arg, state)
            elif isinstance(arg, n.View):
                inner.names[param.name] = self.region(arg, state)
            else:
                value = self.scalar(arg, state)
                inner.mark(param.name, value.varying or param.name in inner.uneven)
                inner.names[param.name] = (
                    self.chosen(value, state) if param.name in picks else value
                )
        inner.choices, inner.flight = dict(state.choices), state.flight
        outer, self._picks, exits = self._picks, picks, Exits()
        fallen = self._block(helper.body, [inner], trail, exits)
        exits.returns += [(end, []) for end in fallen]
        self._picks = outer
        own = {
            self.bit(
                EventSlots(
                    e.type.src,
                    e.type.dst,
                    id(e) if e.id is None else None,
                    e.id or 0,
                    1,
                ),
                slot,
            )
            for e in statements(helper.body)
            if isinstance(e, n.Event)
            for slot in range(e.type.slots)
        }
        for end, results in exits.returns:
            self.left_set(end, own)
            uneven, end.uneven, end.names = end.uneven, state.uneven, dict(state.names)
            for i, (target, value) in enumerate(
                zip(call.targets, results, strict=False)
            ):
                end.mark(target.var.name, value.varying or f"result {i}" in uneven)
                self._assign(end, target, value, insist=False)
        ends = [end for end, _ in exits.returns]
        names = [*state.names, *(target.var.name for target in call.targets)]
        return self._together(call, state, self._joined(ends, trail, names))

    def _loop(self, loop: n.For | n.While, state: State, exits: Exits) -> list[State]:
        raise NotImplementedError


def _without_twins(states: list[State], key: Callable[[State], object]) -> list[State]:
    """Joins the states that have the same key and the same names."""
    kept: dict[object, State] = {}
    for state in states:
        full = key(state), frozenset(state.names.items())
        kept[full] = kept[full].absorb(state) if full in kept else state
    return list(kept.values())
