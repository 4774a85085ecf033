"""Finds calls of two case functions that can run on one set of windows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ascgen.driver.search.groundwork import Groundwork
from ascgen.driver.search.maker import agree
from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.survey import Sample
from ascgen.driver.search.tries import Call, CaseFunction


def partners(ground: Groundwork, function: CaseFunction) -> Iterator[tuple[Call, Call]]:
    """A call of `function` and one of each other function, first of those with other kernels."""
    surveys = {f: ground.surveys[f] for f in ground.subjects if not f.expects_error}
    every = [sample for each in surveys.values() for sample in each.samples]
    alone = {name for s in every if len(s.kernels) == 1 for name in s.kernels}

    def fit(own: Sample, other: Sample) -> bool:
        # A kernel that is only launched with others may be a step of their protocol.
        a, b = own.kernels, other.kernels
        whole = a == b or not a & b or a | b <= alone
        return whole and bool(own.windows & other.windows)

    bases = [each.sample for each in ground.subjects[function].bases]
    others = (f for f in surveys if f is not function and not surveys[f].has_state)
    for other in sorted(others, key=lambda each: each.kernel is function.kernel):
        samples = sorted(surveys[other].samples, key=lambda s: (s.trivial, s.work))
        pairs = [each for each in itertools.product(bases, samples) if fit(*each)]
        pairs.sort(key=lambda each: not agree(each[0].fixed, each[1].fixed))
        free = [p for f in (function, other) for p in ground.subjects[f].parameters]
        matches = (_matched(*each, free) for each in pairs)
        yield from itertools.islice(filter(None, matches), 1)


def _matched(
    own: Sample, other: Sample, parameters: Sequence[Parameter]
) -> tuple[Call, Call] | None:
    """Their calls with the same fixed dims, if parameters can give them those."""
    calls = {own: own.call, other: other.call}
    for name in (each for each in own.fixed if each in other.fixed):
        a, b = own.fixed[name], other.fixed[name]
        if a == b:
            continue
        if not (isinstance(a, int) and isinstance(b, int)):
            return None
        # The smaller size is the cheaper one.
        changes = [(own, b), (other, a)] if b < a else [(other, a), (own, b)]
        for sample, size in changes:
            if call := _with_size(calls[sample], name, size, parameters):
                calls[sample] = call
                break
        else:
            return None
    return calls[own], calls[other]


def _with_size(
    call: Call, name: str, size: int, parameters: Sequence[Parameter]
) -> Call | None:
    for each in parameters:
        if each.function is call.function and (line := each.sizes.get(name)):
            if each.allowed([value := line.value(size)]) and line.size(value) == size:
                return each.set(call, value)
    return None
