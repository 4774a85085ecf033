"""Varies the tries that reached something new, towards unreached lines and suspected ones."""

from __future__ import annotations

import itertools
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from ascgen.driver.search.edges import KINDS
from ascgen.driver.search.plan import Plan, in_turn
from ascgen.driver.search.tries import Try
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import statements
from ascgen.sizes.evaluator import fixed_value

T = TypeVar("T")

_NEW_LINES = 4  # how much likelier such a try is varied than one with only a new path


class Steering:
    """It does not aim at the lines that are `settled`."""

    def __init__(
        self,
        plan: Plan,
        suspects: Collection[frozenset[Loc]],
        settled: set[Loc],
        seed: int,
    ) -> None:
        self._plan, self._suspects = plan, suspects
        self.turns = 1 if plan.is_tight else 4  # for each one of a planned kind
        # Python promises to keep only the sequence of `random`.
        self._random = random.Random(seed).random
        codes = dict.fromkeys(code for base in plan.bases for code in base.codes)
        self._branches = [
            (stmt, _lines(stmt) - settled)
            for code in codes
            for stmt in code.usage.statements
            if isinstance(stmt, (n.If, n.While))
        ]
        self._reached: set[Loc] = set()
        self._paths: set[frozenset[Loc]] = set()
        self._kept: list[Try] = []
        self._aimed: set[Loc] = set()
        self._queue: list[Iterator[Try]] = []

    def note(self, attempt: Try, reached: frozenset[Loc]) -> None:
        if reached in self._paths:
            return
        self._paths.add(reached)
        if len(attempt.variety) == 1 and not attempt.graph:
            attempt = replace(attempt, calls=attempt.calls[:1] * self._plan.calls)
            weight = 1 if reached <= self._reached else _NEW_LINES
            weight *= 1 + any(places <= reached for places in self._suspects)
            self._kept += [attempt] * weight
            self._reached |= reached
            for branch in self._open(reached):
                if branch.loc not in self._aimed:
                    self._aimed.add(branch.loc)
                    self._queue.append(self._towards(attempt, branch))
        self._reached |= reached

    def _open(self, reached: Collection[Loc]) -> list[n.If | n.While]:
        """The branches among `reached` that guard an unreached line, or may hide a suspect."""
        suspected = any(places <= self._reached for places in self._suspects)
        return [
            branch
            for branch, lines in self._branches
            if branch.loc in reached and (suspected or not lines <= self._reached)
        ]

    @property
    def has_goal(self) -> bool:
        return bool(self._open(self._reached))

    def _towards(self, attempt: Try, branch: n.If | n.While) -> Iterator[Try]:
        """`attempt` with the numbers of the condition, in its parameters and in its data."""
        numbers, call = _numbers([branch]), attempt.calls[0]
        values = [
            [attempt.replacing(call, each.set(call, v)) for v in each.near(numbers)]
            for each in self._plan.parameters
        ]
        old = attempt.edges if isinstance(attempt.edges, tuple) else ()
        data = [
            replace(attempt, edges=(*old, *near), seed=attempt.seed + index)
            for index, step in enumerate((0, 1, -1, 0, 0, 0) * 6)
            if (near := [each + step for each in numbers]) and self._plan.survey.draws
        ]
        lines = _lines(branch)
        tries = in_turn(*values, data)
        return itertools.takewhile(
            lambda _: bool(self._suspects) or not lines <= self._reached, tries
        )

    def aimed(self) -> Try | None:
        """The next try that aims at a branch, if one is left."""
        while self._queue:
            source = self._queue.pop(0)
            if attempt := next(source, None):
                self._queue.append(source)
                return attempt
        return None

    def varied(self) -> Try:
        """A try that was kept, or a listed call, with a few changes at random."""
        plan = self._plan
        if self._kept and self._random() < 0.7:
            attempt = self._pick(self._kept)
        else:
            attempt = plan.of(self._pick(plan.survey.samples).call)
        numbers = _numbers(self._open(self._reached))
        call, edges = attempt.calls[0], attempt.edges
        for parameter in plan.parameters:
            values = parameter.near(numbers) if self._random() < 0.3 else []
            if self._random() < 0.5 and (values := values or parameter.values):
                call = parameter.set(call, self._pick(values))
        if plan.survey.draws and self._random() < 0.6:
            if numbers and self._random() < 0.5:
                old = edges[-2:] if isinstance(edges, tuple) else ()
                edges = (*old, self._pick(numbers))
            else:
                edges = self._pick([None, "mixed", *KINDS])
        calls = (call,) * plan.calls
        if (changeable := plan.changeable) and self._random() < 0.3:
            parameter = self._pick(changeable)
            calls = plan.alternating(
                call, parameter.set(call, self._pick(parameter.values))
            )
        elif plan.calls > 1 and self._random() < 0.15:
            calls *= 3
        return Try(calls, int(self._random() * 10_000), edges)

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(self._random() * len(choices))]


def _numbers(branches: Sequence[n.If | n.While]) -> list[float]:
    """Those that the conditions compute with. An index is none of them."""
    found, left = [], [each.condition for each in branches]
    for expr in left:
        if type(value := fixed_value(expr)) in (int, float):
            found.append(value)
        elif isinstance(expr, n.Apply):
            left += expr.args
    return [each for each in dict.fromkeys(found) if abs(each) < 1 << 62]


def _lines(branch: n.If | n.While) -> set[Loc]:
    body = (
        branch.body if isinstance(branch, n.While) else branch.then + branch.otherwise
    )
    return {stmt.loc for stmt in statements(body) if not isinstance(stmt, n.Comment)}
