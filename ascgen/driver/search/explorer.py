"""The search with one case function: which try comes next, and when to stop."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ascgen.analysis.bounds.launches import core_step
from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.search.groundwork import Groundwork
from ascgen.driver.search.judge import Finding, Result
from ascgen.driver.search.maker import Limits, Made
from ascgen.driver.search.parameters import predicted_setup
from ascgen.driver.search.plan import Plan
from ascgen.driver.search.replay import text_of
from ascgen.driver.search.shrinking import shrunk
from ascgen.driver.search.steering import Steering
from ascgen.driver.search.tally import Tally
from ascgen.driver.search.tries import Call, CaseFunction, Reason, Skip, Try
from ascgen.driver.search.turns import Turns
from ascgen.ir.diagnostics import Diagnostic
from ascgen.sim.ordering.schedules import seeds
from ascgen.sizes.operators import align_up

_REPEATS = 40  # tries in a row that give only launches that have run
_TIGHT = 100  # calls; with a budget for fewer, a try does not repeat its call
_MARGIN = 4  # by which an estimate of work may be too high
_SHRINKS = 16  # runs of a finding, for which there is always a budget
_PASSING = 5  # the work of any try, even if it does not run, so that the search ends
STARVED = 30  # calls; with a budget for fewer, the planned tries may run on few cores
_FEW_CORES = 3


class Share(NamedTuple):
    """One part of the search with a function. Each has a budget of its own."""

    number: int
    shares: int
    work: int  # in operations


class Explorer:
    """`report` words a finding."""

    def __init__(
        self,
        ground: Groundwork,
        function: CaseFunction,
        share: Share,
        report: Callable[[Finding], list[Diagnostic]],
    ) -> None:
        self._ground, self._subject = ground, ground.subjects[function]
        self.judge, self._maker = ground.judge(function), ground.maker
        self.function, self.tally = function, Tally()
        self._share, self._report = share, report
        self._base = self._subject.bases[0].sample
        self._usual = self._subject.bases[0].work  # of one call
        self._cores: int | None = None  # the most that a launch gets at first
        self._seen: set[object] = set()  # the texts of tries, and their launches
        self._repeats = 0
        self._too_large: list[list[int]] = []  # the sizes of the tries that were

    @property
    def _limits(self) -> Limits:
        return Limits(max(self._share.work // 3, 4 * self._usual), self._subject.lines)

    def explore(self) -> Tally:
        share, schedules = self._share, seeds(self._maker.compiled.module)
        end = self._maker.work + share.work
        self._try_few_cores()
        plan = Plan(self._ground, self.function, share.work < _TIGHT * self._usual)
        steering = self._steering(plan)
        kinds = [
            kind[(share.number + index) % share.shares :: share.shares]
            for index, kind in enumerate(plan.kinds())
        ]
        turns = Turns(kinds, self._delay)
        waiting = set(turns.planned)
        tries = turns.tries(steering, lambda: self._maker.work, share.shares > 1)
        for number, attempt in enumerate(tries):
            seed, left = schedules[number % len(schedules)], end - self._maker.work
            if not waiting:
                self._use_all_cores()
            if left < self._usual or (self._repeats > _REPEATS and not waiting):
                break
            if len(attempt.calls) * self._usual > 3 * left // 2:
                self._maker.work += _PASSING
                continue
            waiting.discard(attempt)
            if finding := self._counted(attempt, seed, left):
                steering.note(attempt, finding.result.reached)
                if self._is_new(finding.result):
                    self.tally.found += self._report(self._shrunk(finding))
                    if self.tally.has_errors:
                        break
        self.tally.left = len(waiting)
        return self.tally

    def _steering(self, plan: Plan) -> Steering:
        ground, listed = self._ground, self._subject.listed
        kernels = {name for each in listed for name in each.sample.kernels}
        suspects = [
            places for name in kernels for _, places in ground.verdicts[name].suspects
        ]
        # On a tight budget, it is enough that another function reaches a line.
        settled = ground.reached if plan.is_tight else set()
        steering = Steering(plan, suspects, settled, self._share.number)
        for each in [*self._subject.bases, *listed]:
            self.tally.add(each.sizes)
            steering.note(each.sample.attempt, each.result.reached)
        return steering

    def _try_few_cores(self) -> None:
        """Goes on with few cores if the listed call passes with them, for half of its work."""
        base, before = self._base, self._maker.work
        if self._share.work > STARVED * self._usual:
            return
        if base.sizes["cores"] <= 2 * _FEW_CORES:
            return
        if any("cores" in each.sizes for each in self.judge.parameters):
            return
        limits = self._limits._replace(work=self._usual)
        few = max(align_up(_FEW_CORES, core_step(code.kernel)) for code in base.codes)
        with contextlib.suppress(Skip):
            made = self._maker.make(base.attempt, limits, cores=few)
            found = self.judge.run(base.attempt, made, 0, limits).found
            if not found and 2 * (work := self._maker.work - before) <= self._usual:
                self._cores, self._usual = few, work

    def _use_all_cores(self) -> None:
        self._cores, self._usual = None, self._subject.bases[0].work

    def _delay(self, attempt: Try) -> int:
        """Costly tries come last, so that they leave the others their turn. A sequence may cost more."""
        if len({call.function.kernel for call in attempt.calls}) > 1:
            part = 1  # no other kind of try shows how two kernels get along
        elif len(attempt.variety) > 1 or len(attempt.calls) > ROUNDS:
            part = 3
        else:
            part = 8
        work = self._estimate(attempt)
        return work if work > self._share.work // part else 0

    def _is_new(self, result: Result) -> bool:
        if not result.found:
            return False
        is_error = result.first.severity == "error"
        return is_error or not any(
            d.help == result.first.help for d in self.tally.found
        )

    def _counted(self, attempt: Try, seed: int, left: int) -> Finding | None:
        """Runs `attempt`, unless it has run before, and adds it to the tally."""
        if self._is_repeat(text_of(attempt)):
            return None
        limits = self._limits_for(attempt, left)
        try:
            made = self._make(attempt, limits)
            if self._is_repeat(made.digest()):
                return None
            self._repeats = 0
            made, result = self._run(attempt, made, seed, limits)
        except Skip as skip:
            self.tally.skipped[skip.reason] += 1
            is_short = len(attempt.calls) <= ROUNDS and len(attempt.variety) == 1
            is_plain = is_short and not attempt.edges
            if skip.reason is Reason.TOO_LARGE and is_plain and limits == self._limits:
                self._too_large.append(self._sizes(attempt))
            return None
        self.tally.note(attempt, made.launches)
        if self._cores:
            self.tally.kinds.add("fewer cores to save work")
        if any(p.is_unlisted_value(attempt.calls[0]) for p in self.judge.parameters):
            self.tally.kinds.add("other scalars or options")
        self.tally.reached |= result.reached
        return Finding(attempt, made, result, seed)

    def _run(
        self, attempt: Try, made: Made, seed: int, limits: Limits
    ) -> tuple[Made, Result]:
        """With fewer cores only a pass counts, since the try may need the case's own."""
        if self._cores:
            try:
                if not (result := self.judge.run(attempt, made, seed, limits)).found:
                    return made, result
            except Skip as skip:
                if skip.reason is not Reason.REQUIREMENT:
                    raise
            saving = self._subject.bases[0].work // self._usual + 1
            limits = limits._replace(work=saving * limits.work)
            self._use_all_cores()
            made = self._make(attempt, limits)
        return made, self.judge.run(attempt, made, seed, limits)

    def _is_repeat(self, key: object) -> bool:
        if key in self._seen:
            self._repeats += 1
            return True
        self._seen.add(key)
        return False

    def _limits_for(self, attempt: Try, left: int) -> Limits:
        """A long sequence is as costly as foreseen, so it may take all that is left."""
        most = max(self._limits.work, 2 * len(attempt.calls) * self._usual)
        return self._limits._replace(work=min(most, left))

    def _sizes(self, attempt: Try) -> list[int]:
        call = attempt.calls[0]
        return [each.of(call) for each in self.judge.parameters if each.sizes]

    def _estimate(self, attempt: Try) -> int:
        """The work of `attempt`, if that grows as its tensors do."""

        def setup(call: Call) -> int:
            call = call if call.function is self.function else self._base.call
            return predicted_setup(self._base, call, self.judge.parameters, self._cores)

        return self._usual * sum(map(setup, attempt.calls)) // setup(self._base.call)

    def _make(self, attempt: Try, limits: Limits) -> Made:
        """What is sure to be too large is not even made."""
        self._maker.work += _PASSING
        is_larger = attempt.calls[0].function is self.function and any(
            other
            and all(a >= b for a, b in zip(self._sizes(attempt), other, strict=True))
            for other in self._too_large
        )
        if is_larger or self._estimate(attempt) > _MARGIN * limits.work:
            raise Skip(Reason.TOO_LARGE)
        return self._maker.make(attempt, limits, cores=self._cores)

    def _shrunk(self, finding: Finding) -> Finding:
        most = max(2 * self._share.work, _SHRINKS * finding.result.work)
        end, wanted = self._maker.work + most, finding.result.first
        self._too_large = []

        def fails(attempt: Try) -> bool:
            nonlocal finding
            if self._maker.work >= end:
                return False
            try:
                made = self._make(attempt, limits := self._limits_for(attempt, most))
                result = self.judge.run(attempt, made, finding.seed, limits)
            except Skip:
                return False
            same = any(
                d.key == wanted.key and d.severity == wanted.severity
                for d, _ in result.found
            )
            if same:
                finding = Finding(attempt, made, result, finding.seed)
            return same

        if finding.seed:
            scheduled, finding = finding, finding._replace(seed=0)
            if not fails(finding.attempt):
                finding = scheduled
        shrunk(finding.attempt, self.judge.parameters, fails)
        if wanted.severity == "warning":  # without its cause, it may be a plain error
            for call in finding.attempt.variety:
                if call.function is self.function:
                    count = sum(each is call for each in finding.attempt.calls)
                    alone = replace(finding.attempt, calls=(call,) * count, graph=False)
                    wanted = replace(wanted, severity="error")
                    if fails(alone):
                        break
        return finding
