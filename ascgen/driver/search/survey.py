"""What the listed calls of a case function are like. The search measures its tries against them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ascgen.driver.running.case_calls import seed_for
from ascgen.driver.search.maker import Made, Maker, fixed_sizes
from ascgen.driver.search.rounding import Magnitudes, largest
from ascgen.driver.search.tries import Call, CaseFunction, Reason, Skip, Try
from ascgen.ir import nodes as n
from ascgen.sim.to_python.program import KernelCode


@dataclass(eq=False)
class Sample:
    """One listed call."""

    call: Call
    seed: int  # that gives its listed data
    codes: list[KernelCode]  # of each launch
    sizes: dict[str, int]  # of its first launch, on rank 0
    fixed: dict[str, object]
    work: int  # of making it, in operations

    @property
    def attempt(self) -> Try:
        return Try((self.call,), self.seed)

    @property
    def trivial(self) -> int:
        """How many of its sizes are 0 or 1. Such a call shows little."""
        return sum(size < 2 for size in self.sizes.values())

    @property
    def kernels(self) -> frozenset[str]:
        return frozenset(code.kernel.name for code in self.codes)

    @property
    def keeps_state(self) -> bool:
        return any(code.usage.keeps_state for code in self.codes)

    @property
    def windows(self) -> set[str]:
        return {each.ref.name for code in self.codes for each in code.usage.windows}


@dataclass
class Survey:
    """With no samples, the function is not searched, and `excuse` says why."""

    samples: list[Sample] = field(default_factory=list)
    excuse: str = ""
    has_errors: bool = False  # some listed calls expect one, and are left out
    has_state: bool = False
    counts_calls: bool = False  # its state shows only in the scalars
    draws: bool = False  # from a distribution that has edges
    lines: int = 0  # the most that a call runs
    casts_nan: bool = False
    not_finite: set[str] = field(default_factory=set)  # the arrays with NaN or inf
    repeating: set[str] = field(default_factory=set)  # the inputs with an id twice
    magnitudes: Magnitudes = Magnitudes(0, {})

    def note(self, made: Made) -> None:
        self.draws |= made.drawn > 0
        self.lines = max(self.lines, made.lines)
        self.casts_nan |= made.casts_nan
        self.not_finite.update(not_finite(made))
        self.repeating.update(repeating(made))
        size, outputs = self.magnitudes.size, dict(self.magnitudes.outputs)
        for launch, request in zip(made.launches, made.trial.requests, strict=True):
            given = (value for own in launch.inputs for value in own.values())
            size = max([size, *map(np.size, given)])
            for name, wanted in request.hints[0].items():
                if most := largest([wanted]):
                    outputs[name] = min(most, outputs.get(name, most))
        self.magnitudes = Magnitudes(size, outputs)


def not_finite(made: Made) -> Iterator[str]:
    for name, value in made.arrays():
        array = np.ma.filled(value, 0)
        if array.dtype.kind not in "iub" and not np.isfinite(array).all():
            yield name


def repeating(made: Made) -> Iterator[str]:
    """The integer inputs that hold a value twice, and that a kernel with asc.distinct gets."""
    for launch in (each for each in made.launches if each.code.usage.has(n.Distinct)):
        for name, value in (item for own in launch.inputs for item in own.items()):
            array = np.asarray(value)
            if array.dtype.kind in "iu" and len(np.unique(array)) < array.size:
                yield name


def survey(maker: Maker, function: CaseFunction) -> Survey:
    found = _listed_calls(maker, function)
    if function not in maker.with_state and _is_unsteady(maker, found):
        maker.with_state.add(function)
        found = _listed_calls(maker, function)
    if function not in maker.with_state or not found.samples:
        return found
    found.has_state, sample = True, found.samples[0]
    try:
        once, again = (maker.make(sample.attempt).digest() for _ in range(2))
        second = maker.make(sample.attempt, warm=True).digest()
    except Skip as skip:
        return Survey(excuse=f"it fails when it is called again: {skip.detail}")
    if once != again:
        return Survey(excuse="its data does not follow from rng and its parameters")
    found.counts_calls = once.rest == second.rest
    return found


def _listed_calls(maker: Maker, function: CaseFunction) -> Survey:
    found = Survey()
    for listed in function.listed:
        call, seed, before = Call(function, listed.params), seed_for(listed), maker.work
        try:
            made = maker.make(Try((call,), seed))
        except Skip as skip:
            by_host = function.expects_error and skip.reason is Reason.REFUSED
            if not (by_host or skip.reason is Reason.EXPECTS_ERROR):
                return Survey(excuse=f"it fails when it is called again: {skip.detail}")
            found.has_errors = True
            continue
        if function.expects_error and not any(each.error for each in made.trial.cases):
            continue
        found.note(made)
        codes, sizes = [each.code for each in made.launches], made.launches[0].sizes[0]
        fixed, work = fixed_sizes(made.launches), maker.work - before
        found.samples.append(Sample(call, seed, codes, sizes, fixed, work))
    return found


def _is_unsteady(maker: Maker, found: Survey) -> bool:
    """Whether two calls with the same arguments differ."""
    if not found.samples:
        return bool(found.excuse)
    attempt = min(found.samples, key=lambda each: (each.trivial, each.work)).attempt
    try:
        return maker.make(attempt).digest() != maker.make(attempt).digest()
    except Skip:
        return True
