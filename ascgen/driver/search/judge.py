"""Runs one try, and tells a fault of the kernel from a fault of the case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ascgen.driver.running import cases
from ascgen.driver.running.targets import Interpreter
from ascgen.driver.search.maker import Limits, Made, Maker
from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.refusals import accepts_bad_input, may_be_good_input
from ascgen.driver.search.rounding import Magnitudes, widened
from ascgen.driver.search.survey import Survey, not_finite, repeating
from ascgen.driver.search.tries import CaseFunction, Reason, Skip, Try, literal
from ascgen.frontend.api.kernels import Case
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc
from ascgen.sim.ordering.schedules import schedule
from ascgen.sim.replays import Found
from ascgen.sim.units.context import Budget

_UNLIMITED = 1 << 62
_GRAPH = (
    "this happens if a launch has the same scalars as an earlier one, as in a replayed graph",
    "count the launches with asc.epoch(), which is kept on the device",
)
_LEFT_OVER = (
    "each of these calls may pass alone: the outputs depend on what an earlier launch left",
    "if that is meant, launch these steps together in one case, and not alone",
)
_TIES = "edge data has equal values; if several results are right for those, as in a top-k, reject them with asc.assume"


@dataclass
class Result:
    found: Found  # the reports, each with the number of its launch
    reached: frozenset[Loc]
    work: int  # of the run, in operations
    is_settled: bool  # for a listed call: its run stands for every schedule

    @property
    def first(self) -> Diagnostic:
        return self.found[0][0]


class Finding(NamedTuple):
    attempt: Try
    made: Made
    result: Result
    seed: int  # of the schedule


@dataclass
class Judge:
    maker: Maker
    surveys: dict[CaseFunction, Survey]
    data_chooses_index: bool
    parameters: Sequence[Parameter]
    prints: bool = False

    def run(self, attempt: Try, made: Made, seed: int, limits: Limits | None) -> Result:
        """Runs under the schedule `seed`. Raises Skip if that says nothing about the kernel."""
        surveys = [self.surveys[call.function] for call in attempt.variety]
        _check_data(made, surveys)
        trial = replace(made.trial, cases=_tolerant(made, surveys, bool(attempt.edges)))
        most = limits.work if limits else _UNLIMITED
        budget = Budget(most)
        target = Interpreter(
            self.maker.chip, schedule(seed), prints=self.prints, budget=budget
        )
        target.replays_polls, target.watches = not seed, limits is None
        with self.maker.compiled.program.recording() as reached:
            found = cases.explored(trial, made.launches, target)
        work = most - budget.left + made.setup
        self.maker.work += work
        if budget.left < 0:
            # A requirement that comes later may have ruled these inputs out.
            may_require = any(each.code.usage.has(n.Require) for each in made.launches)
            if may_require or not found:
                raise Skip(Reason.TOO_LARGE)
        if found:
            self._check_blame(attempt, made, found)
        found = sorted(found, key=lambda each: each[1])
        found = self._weighed(attempt, made, found)
        is_settled = bool(target.watch and not target.watch.cause())
        return Result(found, frozenset(reached), work, is_settled)

    def _check_blame(self, attempt: Try, made: Made, found: Found) -> None:
        codes = {each.code for each, _ in found}
        if "requirement" in codes:
            raise Skip(Reason.REQUIREMENT)
        if may_be_good_input(attempt.calls[0], made, found, self.parameters):
            raise Skip(Reason.ACCEPTED)
        # An id that two cores share is a race, which asc.distinct itself does not report.
        usual = (self.surveys[call.function].repeating for call in attempt.variety)
        repeats = set(repeating(made)).difference(*usual) or (
            "not-distinct" in codes and (self.data_chooses_index or attempt.edges)
        )
        if repeats and not accepts_bad_input(made, found):
            raise Skip(Reason.REPEATS)
        # A kernel can bound its dims, but not its scalars and inputs.
        beyond = [
            each.of(call) > max(each.listed)
            for call in attempt.variety
            for each in self.parameters
            if each.is_integer and each.is_unlisted_value(call)
        ]
        is_index = "out-of-bounds" in codes and self.data_chooses_index and any(beyond)
        if is_index or ("int-overflow" in codes and beyond):
            raise Skip(Reason.OUT_OF_RANGE)

    def _weighed(self, attempt: Try, made: Made, found: Found) -> Found:
        """A warning in place of an error, where the kernel may be meant for other uses only."""
        if attempt.graph:
            note, advice = _GRAPH
        elif all(d.code == "wrong-value" for d, _ in found) and not self._is_uniform(
            attempt, made
        ):
            note, advice = _LEFT_OVER
        elif attempt.edges and all(d.code == "wrong-value" for d, _ in found):
            return [(replace(d, help=d.help or _TIES), at) for d, at in found]
        else:
            return found
        return [
            (replace(d, severity="warning", notes=(*d.notes, note), help=advice), at)
            for d, at in found
        ]

    def _is_uniform(self, attempt: Try, made: Made) -> bool:
        """Whether the calls differ only in their sizes, so that none is a step towards another."""
        first, *others = attempt.variety
        if others and len({each.code.kernel.name for each in made.launches}) > 1:
            return False
        sizes = {each.name for each in self.parameters if each.sizes}
        return all(
            call.function is first.function
            and all(
                _same(v, first.params[k])
                for k, v in call.params.items()
                if k not in sizes
            )
            for call in others
        )


def _same(a: object, b: object) -> bool:
    return a is b or (literal(a) is not None and literal(a) == literal(b))


def _check_data(made: Made, surveys: Sequence[Survey]) -> None:
    usual = {name for each in surveys for name in each.not_finite}
    if set(not_finite(made)) - usual:
        raise Skip(Reason.NOT_FINITE)
    if made.casts_nan and not any(each.casts_nan for each in surveys):
        raise Skip(Reason.NOT_FINITE)


def _tolerant(made: Made, surveys: Sequence[Survey], at_edges: bool) -> list[Case]:
    listed = [each.magnitudes for each in surveys]
    outputs = {name: value for each in listed for name, value in each.outputs.items()}
    magnitudes = Magnitudes(min(each.size for each in listed), outputs)
    parts = zip(made.trial.cases, made.trial.requests, made.launches, strict=True)
    return [widened(*each, magnitudes, at_edges) for each in parts]
