"""Joins the paths through a function, unless they differ in their set events or in a selector."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from ascgen.analysis.one_core.budget import MANY_NAMES, TooComplex
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.one_core.selectors import selectors
from ascgen.analysis.one_core.state import State
from ascgen.analysis.symbols import Made, Trail
from ascgen.ir import nodes as n
from ascgen.sizes.polynomial import Term


class Joiner:
    def __init__(self, context: Context, function: n.Function) -> None:
        self._symbols, self._budget = context.symbols, context.budget
        self.selectors = selectors(context.module, function)

    def key(self, state: State) -> object:
        """States with one key can be joined."""
        picked = [
            (name, value.constant)
            for name in self.selectors.intersection(state.names)
            if isinstance(value := state.names[name], Term)
        ]
        choices = frozenset(state.choices.items())
        return frozenset(picked), frozenset(state.pending), choices

    def join(self, states: list[State], trail: Trail, visible: int) -> list[State]:
        """At the end of the statement at `trail`, after which the first `visible` names are left.

        A name with several values gets a new symbol.
        """
        self._budget.spend(len(states) * visible // MANY_NAMES)
        for state in states:
            state.keep_names(visible)
        joined = []
        for group in self._groups(states):
            first, *rest = group
            differing = {
                name
                for each in rest
                if each.names != first.names
                for name, _ in each.names.items() - first.names.items()
            }
            # In the order of declaration, so that new symbols are the same on every run.
            for name in [k for k in first.names if k in differing] if differing else ():
                values = [each.names[name] for each in group]
                first.names[name] = self.one_of(values, group, Made(trail, name))
            joined.append(functools.reduce(State.joined, group))
        return joined

    def _groups(self, states: list[State]) -> Iterable[list[State]]:
        if len(states) == 1:
            return [states]
        groups: dict[object, list[State]] = {}
        for state in states:
            groups.setdefault(self.key(state), []).append(state)
        return groups.values()

    def join_equal(self, states: list[State]) -> list[State]:
        """Joins only those whose names have the same values."""
        self._budget.spend(len(states) * len(states[0].names) // MANY_NAMES)
        kept: dict[object, State] = {}
        for state in states:
            choices = frozenset(state.choices.items())
            key = tuple(state.names.values()), frozenset(state.pending), choices
            kept[key] = kept[key].joined(state) if key in kept else state
        return list(kept.values())

    def one_of(self, values: Sequence[object], states: list[State], made: Made) -> Term:
        terms = [value for value in values if isinstance(value, Term)]
        if len(terms) < len(values):  # a view or an event that differs between paths
            raise TooComplex
        return self._symbols.one_of(made, terms, any(each.diverged for each in states))
