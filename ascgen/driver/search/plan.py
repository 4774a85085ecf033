"""The tries that every search makes, with the kinds taking turns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.search.edges import KINDS, Edges
from ascgen.driver.search.maker import agree
from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.survey import Sample, Survey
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


def keeps_state(sample: Sample) -> bool:
    """Whether one launch can leave anything to the next."""
    return any(code.usage.keeps_state for code in sample.codes)


@dataclass
class Plan:
    """For one case function. Its `bases` are the listed calls to vary, the best first."""

    bases: Sequence[Sample]
    parameters: Sequence[Parameter]
    surveys: dict[CaseFunction, Survey]
    is_tight: bool  # the budget is for few calls

    def __post_init__(self) -> None:
        self.base = self.bases[0]
        self.survey = self.surveys[self.base.call.function]
        repeats = keeps_state(self.base) and not self.is_tight
        self.calls = -(-ROUNDS // len(self.base.codes)) if repeats else 1
        self._seeds = itertools.count(1)

    @property
    def changeable(self) -> list[Parameter]:
        """The parameters that may change on one set of windows, where that can matter."""
        if self.survey.has_state or not keeps_state(self.base):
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

    def tries(self) -> Iterator[Try]:
        sequences = in_turn(
            self._changing(), self._mixed(), self._long(), self._graph()
        )
        return in_turn(
            self._values(),
            self._edges(),
            sequences if keeps_state(self.base) else (),
            self._extremes(),
        )

    def _values(self) -> Iterator[Try]:
        """One parameter at a time."""

        def vary(parameter: Parameter) -> Iterator[Try]:
            new = (each for each in parameter.values if each not in parameter.listed)
            for value, base in zip(new, itertools.cycle(self.bases)):
                call = base.call
                if parameter.is_dim and value > 8 * max(parameter.listed):
                    call = self._small(call, 2)  # which saves work
                yield self.of(parameter.set(call, value))

        return in_turn(*map(vary, self.parameters))

    def _edges(self) -> Iterator[Try]:
        # Each function starts with another kind, in case none gets far.
        start = list(self.surveys).index(self.base.call.function) % len(KINDS)
        kinds = (*KINDS[start:], *KINDS[:start], "mixed") if self.survey.draws else ()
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
            large = (v for v in each.values if v % 2 and v > 8 * max(each.listed))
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
        for count in sorted(each for each in counts if _LONG <= each <= _LONGEST):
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
        steady = [each for each in self.surveys.values() if not each.has_state]
        if self.survey.has_state:
            return
        every = [sample for each in self.surveys.values() for sample in each.samples]
        alone = {name for s in every if len(s.kernels) == 1 for name in s.kernels}

        def fit(own: Sample, other: Sample) -> bool:
            # A kernel that is only launched with others may be a step of their protocol.
            a, b = own.kernels, other.kernels
            whole = a == b or not a & b or a | b <= alone
            meet = bool(own.windows & other.windows)
            return whole and meet and agree(own.fixed, other.fixed)

        for survey in (each for each in steady if each is not self.survey):
            others = sorted(survey.samples, key=lambda each: (each.trivial, each.work))
            pairs = itertools.product(self.bases, others)
            if pair := next((each for each in pairs if fit(*each)), None):
                yield Try(
                    self.alternating(pair[0].call, pair[1].call), next(self._seeds)
                )

    def _graph(self) -> Iterator[Try]:
        params = [code.kernel.params for code in self.base.codes]
        draws = self.survey.draws and not self.survey.has_state
        if (draws or self.survey.counts_calls) and contains(params, n.ScalarParam):
            yield Try((self.base.call,) * ROUNDS, next(self._seeds), graph=True)
