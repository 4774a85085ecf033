"""Joins the paths through a function, unless they differ in their set events or in a selector."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from ascgen.analysis.one_core.context import Context, TooComplex
from ascgen.analysis.one_core.selectors import selectors
from ascgen.analysis.one_core.state import State
from ascgen.analysis.symbols import Made, Trail
from ascgen.ir import nodes as n
from ascgen.sizes.polynomial import Term


class Joiner:
    def __init__(self, context: Context, function: n.Function) -> None:
        self._symbols = context.symbols
        self.selectors = selectors(context.module)[id(function)]

    def key(self, state: State) -> object:
        """States with one key can be joined."""
        values = map(state.names.get, self.selectors)
        picked = tuple(v.constant if isinstance(v, Term) else None for v in values)
        return picked, frozenset(state.pending), frozenset(state.choices.items())

    def join(
        self, states: Iterable[State], trail: Trail, visible: Iterable[str]
    ) -> list[State]:
        """At the end of the statement at `trail`. A name with several values gets a new symbol."""
        groups: dict[object, list[State]] = {}
        keep = set(visible)
        for state in states:
            state.names = {k: v for k, v in state.names.items() if k in keep}
            groups.setdefault(self.key(state), []).append(state)
        for group in groups.values():
            first, *rest = group
            for name, value in first.names.items() if rest else ():
                values = [each.names[name] for each in group]
                if any(each != value for each in values):
                    first.names[name] = self.one_of(values, group, Made(trail, name))
        return [functools.reduce(State.joined, group) for group in groups.values()]

    def join_equal(self, states: list[State]) -> list[State]:
        """Joins only those whose names have the same values."""
        kept: dict[object, State] = {}
        for state in states:
            key = self.key(state), frozenset(state.names.items())
            kept[key] = kept[key].joined(state) if key in kept else state
        return list(kept.values())

    def one_of(self, values: Sequence[object], states: list[State], made: Made) -> Term:
        terms = [value for value in values if isinstance(value, Term)]
        if len(terms) < len(values):  # a view or an event that differs between paths
            raise TooComplex
        return self._symbols.one_of(made, terms, any(each.diverged for each in states))
