"""Runs a kernel's cases, and compares the results with what they expect."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.compiled import Compiled
from ascgen.driver.running.case_calls import one_call, rng_for
from ascgen.driver.running.compare import (
    Mismatch,
    check_tolerance,
    compare,
    compares,
    tolerance,
)
from ascgen.driver.running.simulator import MAX_RANKS, per_rank, rank_count
from ascgen.driver.running.targets import Interpreter, Target
from ascgen.frontend.api.kernels import Case, CaseMaker, Kernel
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import (
    CODES,
    Diagnostic,
    HazardError,
    Invalid,
    Label,
    Loc,
    blaming,
    distinct,
)
from ascgen.sim.launch import Binder, Launch
from ascgen.sim.memory.shortage import is_out_of_memory
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.schedules import IN_STEP, Schedule
from ascgen.sim.outputs import Outputs
from ascgen.sim.replays import Found, Replays
from ascgen.sim.request import Arrays, Request
from ascgen.sim.schedule_watch import Cause, ScheduleWatch

# A flag or a row that is left over shows only if the next launch has other data.
ROUNDS = 3


class Launched(NamedTuple):
    """What a launch of a case has shown."""

    symbol: str  # of a dtype variant, or the name of a pipeline
    ranks: int = 1
    completes: bool = True  # no requirement is to end it, and no hazard to spoil it
    compares: bool = True  # it expects a value or an error
    cores: int = 0  # if they are known
    is_settled: bool = False  # its first schedule stood for all, so no other ran
    cause: Cause | None = None  # or else why not, if its run has shown that


def compares_nothing(launched: Collection[Launched]) -> bool:
    """For one case. If it has no launch, the host has refused them all, as the case expects."""
    return bool(launched) and not any(each.compares for each in launched)


def is_settled(launched: Collection[Launched]) -> bool:
    """For one case, after its first target: whether the others have nothing to add."""
    return all(each.is_settled for each in launched)


@dataclass
class Wrong:
    """An output that is not as expected. `element` is the flat index of its first wrong value."""

    diagnostic: Diagnostic
    launch: int
    rank: int
    name: str
    element: int | None

    def blame(self, outputs: Outputs) -> None:
        """Moves the report to the line that wrote the element."""
        if self.element is None:
            return
        old = self.diagnostic
        if writers := outputs.writers(self.name, self.element):
            first, related = writers[0], (*old.related, *writers[1:])
            self.diagnostic = replace(
                old, loc=first.loc, label=first.message, related=related
            )
        else:
            self.diagnostic = replace(old, label="no line of it wrote that element")


@dataclass(frozen=True)
class Trial:
    """The launches of one case function, which all run on the same windows."""

    compiled: Compiled
    maker: CaseMaker
    cases: list[Case]
    requests: list[Request]
    numbers: list[int]  # of each launch, counting those that the host refused

    @property
    def ranks(self) -> int:
        return len(self.requests[0].values)

    @property
    def hazards(self) -> set[str]:
        """The codes that the cases expect, apart from those that any target can give."""
        expected = {case.error or "" for case in self.cases}
        return expected & set(CODES) - {"requirement", "wrong-value"}

    def without(self, index: int) -> Trial:
        cases, requests, numbers = self.cases[:], self.requests[:], self.numbers[:]
        del cases[index], requests[index], numbers[index]
        return replace(self, cases=cases, requests=requests, numbers=numbers)

    def launched(
        self, launches: Sequence[Launch], watch: ScheduleWatch | None
    ) -> Iterator[Launched]:
        cause = watch.cause() if watch else None
        for case, request, launch in zip(
            self.cases, self.requests, launches, strict=True
        ):
            expected = (each for own in request.hints for each in own.values())
            yield Launched(
                launch.code.kernel.symbol,
                self.ranks,
                completes=not (self.hazards or _expects_requirement(case)),
                compares=case.error is not None or any(map(compares, expected)),
                cores=launch.cores,
                is_settled=bool(watch and not cause),
                cause=cause,
            )

    def wrong_values(self, index: int, rank: int, outputs: Arrays) -> list[Wrong]:
        case, expected = self.cases[index], self.requests[index].hints[rank]
        kernel = self.requests[index].variants[0].kernel
        where = f" on rank {rank}" if self.ranks > 1 else ""
        found = []
        for name, wanted in expected.items():
            try:
                rtol, atol = (tolerance(each, name) for each in (case.rtol, case.atol))
                compare(name, outputs, wanted, rtol, atol, where)
            except Invalid as error:
                diagnostic = unmet(self.maker, error, kernel.loc)
                element = error.element if isinstance(error, Mismatch) else None
                found.append(Wrong(diagnostic, index, rank, name, element))
        return found

    def unexpected(self, found: Found, ran: int, met: set[str]) -> Found:
        """`found` without the errors that the first `ran` cases expect, plus those they miss."""
        for number, case in enumerate(self.cases[:ran], 1):
            if case.error is not None and case.error not in met:
                rest = [
                    (d, at) for d, at in found if at != number or not _is(d, case.error)
                ]
                came = [each[0] for each in found if each not in rest]
                if fault := _missed(case, came):
                    message = f"this case expects the error {case.error!r}{fault}"
                    rest.append(
                        (Diagnostic("wrong-value", message, self.maker.loc), number)
                    )
                found = rest
        return found

    def labelled(self, found: Found, label: str) -> list[Diagnostic]:
        suffix = f", {label}" if label else ""
        return distinct(
            replace(
                self.compiled.locate(d),
                case=f"{self.maker.label}, launch {self.numbers[number - 1]}{suffix}",
            )
            for d, number in sorted(found, key=lambda each: each[1])
        )


def unmet(maker: CaseMaker, error: Invalid, loc: Loc) -> Diagnostic:
    """The report that the kernel or queue at `loc` does not give what a case expects."""
    related = (Label(maker.loc, "expected by this case"),)
    return Diagnostic(error.code, error.message, loc, "", related, help=error.help)


def _missed(case: Case, came: Sequence[Diagnostic]) -> str:
    """How the errors that came fall short of the one that `case` expects."""
    if not came:
        return ", which did not come"
    ranks = sorted({rank for each in came for rank in each.ranks})
    if case.error_ranks is None or ranks == (
        wanted := sorted(set(map(int, case.error_ranks)))
    ):
        return ""
    return f" on ranks {wanted}, but it came on ranks {ranks}"


def _expects_requirement(case: Case) -> bool:
    return case.error is not None and case.error not in set(CODES) - {"requirement"}


def _is(diagnostic: Diagnostic, error: str) -> bool:
    if is_out_of_memory(diagnostic):
        return False
    if error in CODES:
        return diagnostic.code == error
    return diagnostic.code == "requirement" and error in diagnostic.message


def run_case(
    compiled: Compiled,
    kernel: Kernel,
    maker: CaseMaker,
    targets: Sequence[Target],
    launched: set[Launched],
) -> list[Diagnostic] | None:
    """The reports of one case, on the first of `targets` that gives any.

    None if the case expects a hazard, and they do not find it. What it launches
    is added to `launched`.
    """
    try:
        trial, launches = bind(prepare(compiled, kernel, maker), targets[0].chip)
    except HazardError as error:
        return [
            replace(compiled.locate(d), case=maker.label) for d in error.diagnostics
        ]
    if not launches:
        return []
    first, *others = targets
    found = _reports(trial, launches, first)
    # A hazard makes values depend on the schedule, and a case must show it under each.
    watch = (
        first.watch if isinstance(first, Interpreter) and not trial.hazards else None
    )
    own = set(trial.launched(launches, watch))
    launched |= own
    for target in () if is_settled(own) else others:
        if found != []:
            break
        found = _reports(trial, launches, target)
    return found


def _reports(
    trial: Trial, launches: Sequence[Launch], target: Target
) -> list[Diagnostic] | None:
    if trial.hazards and not target.finds_hazards:
        return [] if _confirms(target, trial.hazards, launches) else None
    return trial.labelled(explored(trial, launches, target), target.label)


def _confirms(target: Target, hazards: set[str], launches: Sequence[Launch]) -> bool:
    """Whether a target that finds only some hazards finds these. If not, that says nothing."""
    if not hazards <= target.may_find:
        return False
    found, _ = target.run(launches, lambda index, rank, outputs: None)
    return hazards <= {diagnostic.code for diagnostic, _ in found}


def explored(trial: Trial, launches: Sequence[Launch], target: Target) -> Found:
    """The reports of one run, or else of its replays with the later values of waits."""
    if trial.hazards or not isinstance(target, Interpreter):
        return _run(trial, launches, target)

    def replay(schedule: Schedule, readings: Readings) -> Found:
        again = replace(target, schedule=schedule, prints=False, readings=readings)
        again.watches = False
        return _run(trial, launches, again)

    target.readings = readings = Readings(target.replays_polls)
    found, target.readings = _run(trial, launches, target), None
    contested = list(readings.contested.values())
    return found or Replays(replay, target.schedule).search(contested)


def prepare(compiled: Compiled, kernel: Kernel, maker: CaseMaker) -> Trial:
    rng = rng_for(maker)
    cases = [case for _ in range(ROUNDS) for case in one_call(maker, rng)]
    return assemble(compiled, kernel, maker, cases)


def assemble(
    compiled: Compiled, kernel: Kernel, maker: CaseMaker, cases: list[Any]
) -> Trial:
    with blaming(maker.loc):
        if not cases or not all(isinstance(case, Case) for case in cases):
            raise Invalid(f"{maker.name} must return an asc.Case, or a list of them")
        ranks = max(
            rank_count(each) for c in cases for each in (c.inputs, c.expect, c.dims)
        )
        if ranks > MAX_RANKS:
            raise Invalid(f"this case has {ranks} ranks, and the limit is {MAX_RANKS}")
        requests = [_request(compiled, kernel, case, ranks) for case in cases]
    return Trial(compiled, maker, cases, requests, list(range(1, len(cases) + 1)))


def _request(compiled: Compiled, kernel: Kernel, case: Case, ranks: int) -> Request:
    kernel = kernel if case.kernel is None else case.kernel
    if not any(kernel is each for each in compiled.kernels):
        raise Invalid(f"{kernel!r} is not a kernel of this file")
    if case.error is not None and not (isinstance(case.error, str) and case.error):
        raise Invalid(
            "error= takes a diagnostic code, or text from the message of an asc.require"
        )
    if (failing := case.error_ranks) is not None:
        fits = _expects_requirement(case) and isinstance(
            failing, (Sequence, np.ndarray)
        )
        if not (fits and all(rank in range(ranks) for rank in failing)):
            raise Invalid(
                "error_ranks= takes a list of the ranks on which the asc.require of error= fails"
            )
    inputs = per_rank("inputs", case.inputs, ranks)
    dims = per_rank("dims", {} if case.dims is None else case.dims, ranks)
    values = [{**a, **b} for a, b in zip(inputs, dims, strict=True)]
    expect = per_rank("expect", case.expect, ranks)
    for name, bound in ("rtol", case.rtol), ("atol", case.atol):
        check_tolerance(name, bound, {output for each in expect for output in each})
    for name, wanted in (item for each in expect for item in each.items()):
        try:
            np.shape(wanted)
        except (TypeError, ValueError):
            raise Invalid(f"the case's {name} is not an array") from None
    return Request(compiled.variants(kernel.name), values, case.cores, expect)


def bind(trial: Trial, chip: Chip) -> tuple[Trial, list[Launch]]:
    """The launches of `trial`. One that the host refuses, as its case expects, is left out."""
    while trial.requests:
        try:
            return trial, Binder(trial.ranks, chip).bind(trial.requests)
        except HazardError as error:
            index = _first_refused(trial, chip, error)
            wanted = trial.cases[index].error
            if not (wanted and _is(error.diagnostics[0], wanted)):
                raise
            trial = trial.without(index)
    return trial, []


def _first_refused(trial: Trial, chip: Chip, error: HazardError) -> int:
    for count in range(1, len(trial.requests)):
        try:
            Binder(trial.ranks, chip).bind(trial.requests[:count])
        except HazardError as again:
            if again.diagnostics == error.diagnostics:
                return count - 1
    return len(trial.requests) - 1


def _run(trial: Trial, launches: Sequence[Launch], target: Target) -> Found:
    mismatches: list[Wrong] = []

    def collect(index: int, rank: int, outputs: Arrays) -> None:
        for each in trial.wrong_values(index, rank, outputs):
            if isinstance(outputs, Outputs):
                each.blame(outputs)
            mismatches.append(each)

    found, halted = target.run(launches, collect)
    if mismatches and not (found or target.finds_hazards):
        _ask_the_interpreter(trial, launches, target.chip, mismatches)
    wrong = [(each.diagnostic, each.launch + 1) for each in mismatches]
    ran = max((number for _, number in found), default=0) if halted else len(launches)
    # A hazard shows in whichever launch first meets it, so a case that expects one takes any.
    met = trial.hazards & {diagnostic.code for diagnostic, _ in found}
    found = [each for each in found if each[0].code not in met]
    wanted = [each for each in wrong if trial.cases[each[1] - 1].error == "wrong-value"]
    # After a hazard, wrong values are only its symptom.
    others = [] if met else [each for each in wrong if each not in wanted]
    return trial.unexpected(found + wanted, ran, met) or others


def _ask_the_interpreter(
    trial: Trial, launches: Sequence[Launch], chip: Chip, mismatches: list[Wrong]
) -> None:
    """Compiled code keeps no record of its writes, so the interpreter makes the same launches."""

    def collect(index: int, rank: int, outputs: Arrays) -> None:
        assert isinstance(outputs, Outputs)
        also = {each.name for each in trial.wrong_values(index, rank, outputs)}
        for each in mismatches:
            if (each.launch, each.rank) == (index, rank):
                each.blame(outputs)
                if each.name not in also:
                    note = f"in the interpreter, {each.name} is as expected"
                    advice = "ascgen check looks for a race or an undefined value"
                    each.diagnostic = replace(
                        each.diagnostic, notes=(note,), help=advice
                    )

    Interpreter(chip, IN_STEP).run(launches, collect)
