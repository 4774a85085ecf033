"""The tries that every search makes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.search.edges import KINDS, Edges
from ascgen.driver.search.groundwork import Groundwork
from ascgen.driver.search.maker import agree
from ascgen.driver.search.mixing import partners
from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.tries import Call, CaseFunction, Try
from ascgen.ir import nodes as n
from ascgen.ir.walk import contains, find
from ascgen.sizes.evaluator import try_evaluate

T = TypeVar("T")

_LONG, _LONGEST = 9, 1100  # launches in a row


def in_turn(*sources: Iterable[T]) -> Iterator[T]:
    gone = object()
    for group in itertools.zip_longest(*sources, fillvalue=gone):
        yield from (each for each in group if each is not gone)  # type: ignore[misc]


class Plan:
    """For one case function. If it `is_tight`, the budget is for few calls."""

    def __init__(
        self, ground: Groundwork, function: CaseFunction, is_tight: bool
    ) -> None:
        self._ground, self._function, self.is_tight = ground, function, is_tight
        subject, self.survey = ground.subjects[function], ground.surveys[function]
        self.bases = [each.sample for each in subject.bases]
        self.base, self.parameters = self.bases[0], subject.parameters
        # Only the case knows whether another launch may follow one that was refused.
        self._has_sequences = self.base.keeps_state and not function.expects_error
        repeats = self._has_sequences and not is_tight
        self.calls = -(-ROUNDS // len(self.base.codes)) if repeats else 1
        self._seeds = itertools.count(1)

    @property
    def changeable(self) -> list[Parameter]:
        """The parameters that may change on one set of windows, where that can matter."""
        if self.survey.has_state or not self._has_sequences:
            return []
        free = (
            p for p in self.parameters if not p.sizes.keys() & self.base.fixed.keys()
        )
        return [each for each in free if each.is_integer and each.values]

    def of(self, call: Call, edges: Edges = None) -> Try:
        return Try((call,) * self.calls, next(self._seeds), edges)

    def alternating(self, a: Call, b: Call) -> tuple[Call, ...]:
        """Each follows the other, if the budget allows after an odd launch and an even one."""
        return (a, b, a) * (1 if self.is_tight else 2)

    def kinds(self) -> list[list[Try]]:
        """The tries of each kind, the likeliest first. Each parameter makes a kind."""
        kinds = [self._edges(), *map(self._values, self.parameters), self._extremes()]
        if self._has_sequences:
            kinds = [
                self._mixed(),
                self._long(),
                self._changing(),
                self._graph(),
                *kinds,
            ]
        return list(map(list, kinds))

    def _values(self, parameter: Parameter) -> Iterator[Try]:
        new = (each for each in parameter.values if each not in parameter.listed)
        for value, base in zip(new, itertools.cycle(self.bases)):
            call = base.call
            if parameter.is_large(value):
                call = self._small(call, 2)  # which saves work
            yield self.of(parameter.set(call, value))

    def _edges(self) -> Iterator[Try]:
        if not self.survey.draws:
            return
        if self._function.expects_error:
            # Each call has a fault of its own, and these move it to the ends of its tensor.
            for edges in "low", "high", "ends":
                yield from (self.of(each.call, edges) for each in self.survey.samples)
        # Each function starts with another kind, in case none gets far.
        start = list(self._ground.subjects).index(self._function) % len(KINDS)
        if self._ground.judge(self._function).data_chooses_index:
            start = KINDS.index("low" if start % 2 else "high")  # the extreme indices
        kinds = (*KINDS[start:], *KINDS[:start], "mixed")
        for edges, base in zip(kinds, itertools.cycle(self.bases)):
            yield self.of(base.call, edges)

    def _extremes(self) -> Iterator[Try]:
        """The bounds of the dims, one at a time and all at once."""
        base, dims = self.base.call, [each for each in self.parameters if each.is_dim]
        bounded = [each for each in dims if each.bound is not None]
        for each in bounded:
            yield self.of(each.set(base, each.bound))
        if len(dims) < 2:
            return
        # The constraints, or the budget, may allow only a part of each.
        for part in 1, 2, 8:
            call = base
            for each in dims:
                top = 8 * max(each.listed) if each.bound is None else each.bound
                call = each.set(call, max(top // part, each.least))
            yield self.of(call)
        yield self.of(self._small(base, 0))
        for each in bounded:
            yield self.of(each.set(self._small(base, 1), each.bound))
        # The kernel may cut the product of the dims into tiles, so make that one past a tile.
        for each in dims:
            large = (v for v in each.values if v % 2 and each.is_large(v))
            if value := next(large, None):
                yield self.of(each.set(self._small(base, 1), value))

    def _small(self, call: Call, least: int) -> Call:
        """`call` with all dims as small as they can be, from `least` on."""
        for each in (each for each in self.parameters if each.is_dim):
            values = [v for v in (*each.values, *each.listed) if v >= least]
            call = each.set(call, min(values, default=each.of(call)))
        return call

    def _long(self) -> Iterator[Try]:
        """Launches until every slot that an epoch picks has been used again."""
        usages = [code.usage for code in dict.fromkeys(self.base.codes)]
        periods = {
            period + (apply.op == "&")
            for apply in find([each.functions for each in usages], n.Apply)
            if apply.op in ("%", "&")
            for arg in apply.args[apply.op == "%" :]
            if type(period := try_evaluate(arg, self.base.sizes)) is int
        }
        # A modulus may reach a helper as an argument, but it still shapes a window.
        shapes = (each.ref.type.shape[:1] for u in usages for each in u.windows)
        firsts = (
            try_evaluate(size, self.base.sizes) for each in shapes for size in each
        )
        periods |= {each for each in firsts if each and each <= 64}
        counts = {_LONG, *(period + 2 for period in periods)}
        # The rarest kernel of a call has to be launched that often.
        names = [code.kernel.name for code in self.base.codes]
        each_call = min(map(names.count, names))
        left = sorted(each for each in counts if _LONG <= each <= _LONGEST)
        while left:
            # A sequence also stands for those that are a little shorter.
            count = max(each for each in left if 2 * each <= 3 * left[0])
            left = [each for each in left if each > count]
            yield Try((self.base.call,) * -(-count // each_call), next(self._seeds))

    def _changing(self) -> Iterator[Try]:
        """Different values in a row. A function with state may keep it for each value."""
        if self.survey.has_state:
            return
        base, kept = self.base, self.base.call.function.kept
        listed = (
            each.call
            for each in sorted(self.survey.samples, key=lambda each: each.work)
            if each is not base and agree(each.fixed, base.fixed)
            if all(each.call.params[name] is base.call.params[name] for name in kept)
        )
        unlisted = (
            each.set(base.call, value)
            for each in self.changeable
            for old in [each.of(base.call)]
            for value in each.allowed([2 * old + 1, old // 2, *each.values[:2]])
            if value != old
        )
        for other in in_turn(itertools.islice(listed, 4), unlisted):
            yield Try(self.alternating(base.call, other), next(self._seeds))

    def _mixed(self) -> Iterator[Try]:
        """Whole calls of this function and another, if their kernels share a window."""
        if not self.survey.has_state:
            for own, other in partners(self._ground, self._function):
                yield Try(self.alternating(own, other), next(self._seeds))

    def _graph(self) -> Iterator[Try]:
        params = [code.kernel.params for code in self.base.codes]
        draws = self.survey.draws and not self.survey.has_state
        if (draws or self.survey.counts_calls) and contains(params, n.ScalarParam):
            yield Try((self.base.call,) * ROUNDS, next(self._seeds), graph=True)
