"""The search with one case function: which try comes next, and when to stop."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.search.judge import Judge, Result
from ascgen.driver.search.maker import Limits, Made
from ascgen.driver.search.parameters import learn, predicted_setup
from ascgen.driver.search.plan import Plan, keeps_state
from ascgen.driver.search.shrinking import shrunk
from ascgen.driver.search.steering import Steering
from ascgen.driver.search.survey import Sample
from ascgen.driver.search.tally import Tally
from ascgen.driver.search.tries import Reason, Skip, Try
from ascgen.ir.diagnostics import Diagnostic, Loc
from ascgen.sim.ordering.schedules import seeds

_RANDOM = 12  # tries after the plan, at the default effort with nothing to aim at
_REPEATS = 40  # tries in a row that give only launches that have run
_TIGHT = 100  # calls; with a budget for fewer, a try does not repeat its call
_MARGIN = 4  # by which an estimate of work may be too high
_SHRINKS = 16  # runs of a finding, for which there is always a budget
_PASSING = 5  # the work of any try, even if it does not run, so that the search ends
_LINES = 100_000  # that any call of a case function may run
_BASES = 4  # listed calls to vary


class Finding(NamedTuple):
    attempt: Try
    made: Made
    result: Result
    seed: int  # of the schedule


class Share(NamedTuple):
    """One part of the search with a function. Each has a budget of its own."""

    number: int
    shares: int
    work: int  # in operations


class Listed(NamedTuple):
    """A listed call, after one run."""

    sample: Sample
    sizes: Tally
    result: Result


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


class Explorer:
    """`report` words a finding."""

    def __init__(
        self,
        judge: Judge,
        listed: Sequence[Listed],
        share: Share,
        report: Callable[[Finding], list[Diagnostic]],
    ) -> None:
        self.judge, self._maker, self._report = judge, judge.maker, report
        self._listed, self._bases, self._share = listed, _bases(listed), share
        self._base = self._bases[0].sample
        self._usual = self._base.work + self._bases[0].result.work  # of one call
        self.function, self.tally = self._base.call.function, Tally()
        lines = max(_LINES, 16 * judge.surveys[self.function].lines)
        self._limits = Limits(max(share.work // 3, 4 * self._usual), lines)
        self._seen: set[object] = set()
        self._repeats = 0
        self._too_large: list[list[int]] = []  # the sizes of the tries that were

    def explore(self, suspects: Collection[frozenset[Loc]]) -> Tally:
        share, schedules = self._share, seeds(self._maker.compiled.module)
        end, plan = self._maker.work + share.work, self._plan()
        steering = Steering(plan, suspects, share.number)
        for each in [*self._bases, *self._listed]:
            self.tally.add(each.sizes)
            steering.note(each.sample.attempt, each.result.reached)
        own = itertools.islice(plan.tries(), share.number, None, share.shares)
        planned = sorted(own, key=self._delay)
        waiting = set(planned)
        for number, attempt in enumerate(_next_tries(planned, steering, share)):
            seed, left = schedules[number % len(schedules)], end - self._maker.work
            if left < self._usual or self._repeats > _REPEATS:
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

    def _plan(self) -> Plan:
        judge = self.judge
        others = (each.sample for each in self._listed if each.sample is not self._base)
        judge.parameters = learn(
            self._maker, [self._base, *others], self._limits, judge.data_chooses_index
        )
        is_tight = self._share.work < _TIGHT * self._usual
        samples = [each.sample for each in self._bases]
        return Plan(samples, judge.parameters, judge.surveys, is_tight)

    def _delay(self, attempt: Try) -> int:
        """Costly tries come last, so that they leave the others their turn. A mix may cost more."""
        part = 3 if len(attempt.variety) > 1 else 8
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
        limits = self._limits_for(attempt, left)
        try:
            made = self._make(attempt, limits)
            if (key := made.digest()) in self._seen:
                self._repeats += 1
                return None
            self._repeats = 0
            self._seen.add(key)
            result = self.judge.run(attempt, made, seed, limits)
        except Skip as skip:
            self.tally.skipped[skip.reason] += 1
            is_short = len(attempt.calls) <= ROUNDS and len(attempt.variety) == 1
            is_plain = is_short and not attempt.edges
            if skip.reason is Reason.TOO_LARGE and is_plain and limits == self._limits:
                self._too_large.append(self._sizes(attempt))
            return None
        self.tally.note(attempt, made.launches)
        self.tally.note_launches(made.launches, keeps_state(self._base))
        if any(p.is_unlisted_value(attempt.calls[0]) for p in self.judge.parameters):
            self.tally.kinds.add("other scalars or options")
        self.tally.reached |= result.reached
        return Finding(attempt, made, result, seed)

    def _limits_for(self, attempt: Try, left: int) -> Limits:
        """A long sequence is as costly as foreseen, so it may take all that is left."""
        most = max(self._limits.work, 2 * len(attempt.calls) * self._usual)
        return self._limits._replace(work=min(most, left))

    def _sizes(self, attempt: Try) -> list[int]:
        call = attempt.calls[0]
        return [each.of(call) for each in self.judge.parameters if each.sizes]

    def _estimate(self, attempt: Try) -> int:
        """The work of `attempt`, if that grows as its tensors do."""
        base, parameters = self._base, self.judge.parameters
        own = [c if c.function is self.function else base.call for c in attempt.calls]
        setups = sum(predicted_setup(base, call, parameters) for call in own)
        return self._usual * setups // predicted_setup(base, base.call, parameters)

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
        return self._maker.make(attempt, limits)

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


def _next_tries(
    planned: Sequence[Try], steering: Steering, share: Share
) -> Iterator[Try]:
    """Planned tries and aimed ones take turns. Random ones follow."""
    for attempt in planned:
        yield attempt
        if aimed := steering.aimed():
            yield aimed
    for count in itertools.count():
        aimed = steering.aimed()
        if not (aimed or count < _RANDOM or share.shares > 1 or steering.has_goal):
            return
        yield aimed or steering.varied()
