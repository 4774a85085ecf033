"""What the search learns from the listed calls, before its first try."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ascgen.analysis.bounds.data_flow import DataFlow
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.verdicts import Verdict
from ascgen.driver.search.judge import Finding, Judge, Result
from ascgen.driver.search.maker import Limits, Maker
from ascgen.driver.search.parameters import Parameter, learn
from ascgen.driver.search.survey import Sample, Survey, survey
from ascgen.driver.search.tally import Tally
from ascgen.driver.search.tries import CaseFunction, Skip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import contains
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS

_BASES = 4  # listed calls to vary
_LINES = 100_000  # that any call of a case function may run
_PROBE = 24_000  # operations that a call may take which shows what a parameter feeds


class Listed(NamedTuple):
    """A listed call, after one run."""

    sample: Sample
    sizes: Tally
    result: Result

    @property
    def work(self) -> int:
        return self.sample.work + self.result.work


@dataclass
class Subject:
    """A case function that is searched. Its `bases` are the listed calls to vary, the best first."""

    listed: list[Listed]
    bases: list[Listed]
    lines: int  # that one call may run
    parameters: list[Parameter]


class Groundwork:
    """A function that has calls which expect an error is here twice: once for each kind of call."""

    def __init__(
        self,
        maker: Maker,
        functions: Sequence[CaseFunction],
        verdicts: Mapping[str, Verdict],
    ) -> None:
        self.maker, self.verdicts = maker, verdicts
        self.surveys: dict[CaseFunction, Survey] = {}
        self.subjects: dict[CaseFunction, Subject] = {}
        self.with_errors: dict[CaseFunction, CaseFunction] = {}
        # Listed calls in which a rank waits for a launch that its peer makes only in the next call.
        self.hangs: dict[CaseFunction, Finding] = {}
        self._indexed_by_data = set(filter(self._is_indexed_by_data, verdicts))
        for function in functions:
            self._add(function)
            if self.surveys[function].has_errors:
                self.with_errors[function] = replace(function, expects_error=True)
                self._add(self.with_errors[function])
        self.work = maker.work  # of all this, in operations

    def judge(self, function: CaseFunction) -> Judge:
        kernels = {k for each in self.surveys[function].samples for k in each.kernels}
        parameters = own.parameters if (own := self.subjects.get(function)) else []
        by_data = bool(kernels & self._indexed_by_data)
        return Judge(self.maker, self.surveys, by_data, parameters)

    @property
    def reached(self) -> set[Loc]:
        listed = (each for own in self.subjects.values() for each in own.listed)
        return {loc for each in listed for loc in each.result.reached}

    def _is_indexed_by_data(self, name: str) -> bool:
        """Whether data or a scalar chooses an address of that kernel, or an element of a gather."""
        compiled = self.maker.compiled
        code = compiled.variants(name)[0]
        operands = (each for op in code.usage.ops for each in OPS[op.name].operands)
        read = (each.dtype for each in operands if each.use is Use.READ)
        if any(dtype and dtype.itemsize > 1 for dtype in read):
            return True
        has_scalar = contains(code.kernel.params, n.ScalarParam)
        if not (self.verdicts[name].data_dependent or has_scalar):
            return False
        paths = walk_kernel(compiled.module, code.kernel, self.maker.chip)
        return not paths or bool(DataFlow(paths).chosen_address)

    def _add(self, function: CaseFunction) -> None:
        """A listed call that fails may need the state that the file starts with."""
        listed = self._once_each(function)
        if listed is None and function not in self.maker.with_state:
            self.maker.with_state.add(function)
            if (listed := self._once_each(function)) is not None:
                self.hangs.pop(function, None)
        if listed is None:
            self.surveys[function] = Survey(excuse="a listed call fails alone")
        if not listed:
            return
        bases, lines = _bases(listed), max(_LINES, 16 * self.surveys[function].lines)
        first = bases[0].sample
        samples = [first, *(each.sample for each in listed if each.sample is not first)]
        limits = Limits(max(_PROBE, 4 * bases[0].work), lines)
        by_data = self.judge(function).data_chooses_index
        parameters = learn(self.maker, samples, limits, by_data)
        self.subjects[function] = Subject(listed, bases, lines, parameters)

    def _once_each(self, function: CaseFunction) -> list[Listed] | None:
        own = self.surveys[function] = survey(self.maker, function)
        judge, listed = self.judge(function), []
        for sample in own.samples:
            try:
                made = self.maker.make(sample.attempt)
                result = judge.run(sample.attempt, made, 0, None)
            except Skip:
                return None
            if result.found:
                # With state, the later calls may be the other steps of a protocol.
                if result.first.code == "deadlock" and not own.has_state:
                    self.hangs[function] = Finding(sample.attempt, made, result, 0)
                return None
            (sizes := Tally()).note_sizes(sample.attempt, made.launches)
            listed.append(Listed(sample, sizes, result))
        return listed


def _bases(listed: Sequence[Listed]) -> list[Listed]:
    """The listed calls that show the most for the least work, with other dtypes and such."""

    def merit(each: Listed) -> tuple[int, int, int]:
        return each.sample.trivial, -len(each.result.reached), each.result.work

    def kind(each: Listed) -> list[object]:
        values = each.sample.call.params.values()
        return [id(v) for v in values if not isinstance(v, (int, tuple, list))]

    best: dict[object, Listed] = {}
    cheapest = min(listed, key=lambda each: (each.sample.trivial, each.result.work))
    for each in sorted(listed, key=merit):
        if each.result.work <= 4 * cheapest.result.work:
            best.setdefault((*kind(each), each.result.reached), each)
    return list(best.values())[:_BASES]
