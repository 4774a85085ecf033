"""The search of one file, as tasks that give the same result in any process and any order."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ascgen.analysis.verdicts import Verdict, check_module
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.options import Options
from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.running.generated_replay import command
from ascgen.driver.search import replay
from ascgen.driver.search.explorer import STARVED, Explorer, Share
from ascgen.driver.search.groundwork import Groundwork, Listed
from ascgen.driver.search.judge import Finding
from ascgen.driver.search.maker import Maker
from ascgen.driver.search.tally import Tally
from ascgen.driver.search.tries import CaseFunction, Reason, Skip, Try, case_functions
from ascgen.ir.diagnostics import Diagnostic, distinct
from ascgen.sim.ordering.schedules import seeds

# The operations for a file with small cases, at each step of the effort.
WORK = 70_000
# Many small tries take longer than one large case, so this share of its work takes as long as it.
_OF_LISTED = 0.8
_JOINED = 5  # shares
_ALONE = (
    "the listed case passes only because a later launch of another rank ends this wait"
)


class Task(NamedTuple):
    function: int
    share: int


class Search:
    """`path` is how the replay command names the file."""

    def __init__(
        self,
        compiled: Compiled,
        options: Options,
        path: str,
        verdicts: Mapping[str, Verdict] | None = None,
    ) -> None:
        self._compiled, self._options, self._path = compiled, options, path
        self._verdicts, self.functions = verdicts, case_functions(compiled)

    @functools.cached_property
    def _ground(self) -> Groundwork:
        verdicts = self._verdicts or check_module(self._compiled.module)[0]
        maker = Maker(self._compiled, self._options.chip)
        return Groundwork(maker, self.functions, verdicts)

    def run(self, progress: Callable[[str], None] | None = None) -> Tally:
        """Each function is searched up to its first error."""
        done: dict[Task, Tally] = {}

        def tasks() -> Iterator[Task]:
            for function in range(len(self.functions)):
                for share in range(self._options.effort):
                    earlier = (done.get(Task(function, k)) for k in range(share))
                    if any(each and each.has_errors for each in earlier):
                        break
                    if progress:
                        progress(self._name(Task(function, share)))
                    yield Task(function, share)

        with contextlib.closing(self._results(tasks())) as results:
            for task, tally in results:
                done[task] = tally
        total, failed = Tally(), set()
        for task, tally in sorted(done.items(), key=lambda each: each[0]):
            if task.function not in failed:
                total.add(tally)
            if tally.has_errors:
                failed.add(task.function)
        self._note_gaps(total)
        total.found = distinct(sorted(total.found, key=lambda each: each.severity))
        return total

    def _note_gaps(self, total: Tally) -> None:
        compiled = self._compiled
        samples = (s for own in self._ground.surveys.values() for s in own.samples)
        launched = {name for sample in samples for name in sample.kernels}
        windows = {
            code.kernel.name: {each.ref.name for each in code.usage.windows}
            for code in compiled.program.kernels
        }
        for name in (each for each in windows if each not in launched):
            total.excuses[name] = "no searched case launches it"
        for builder in compiled.builders:
            total.excuses[builder.name] = "the search takes no pipeline"
        pairs = itertools.combinations((k for k in windows if k in launched), 2)
        total.sharing = [(a, b) for a, b in pairs if windows[a] & windows[b]]

    def _results(self, tasks: Iterator[Task]) -> Generator[tuple[Task, Tally]]:
        jobs = min(self._options.processes, len(self.functions) * self._options.effort)
        if jobs <= 1:
            yield from ((task, self.work(task)) for task in tasks)
            return
        from ascgen.driver.running.processes import spread

        _ = self._ground  # before the fork, so that the workers share it
        yield from spread(self.work, tasks, jobs, self._name)

    def _name(self, task: Task) -> str:
        return f"the search with {self.functions[task.function].name}"

    def work(self, task: Task) -> Tally:
        ground, function, tally = self._ground, self.functions[task.function], Tally()
        parts = [each for each in (function, ground.with_errors.get(function)) if each]
        for part in parts:
            if hang := ground.hangs.get(part):
                # There is no case to paste, since ascgen would call that three times too.
                found = self._report(hang)
                found = [replace(d, paste="", notes=(*d.notes, _ALONE)) for d in found]
                return Tally(found=found)
        searched = [part for part in parts if part in ground.subjects]
        for part in searched:
            if not tally.has_errors and (share := self._share(part, task.share)):
                tally.add(Explorer(ground, part, share, self._report).explore())
        if not searched:
            excuse = ground.surveys[parts[-1]].excuse
            tally.excuses[function.name] = (
                excuse or "its errors come from no asc.require"
            )
        return tally

    def _share(self, function: CaseFunction, number: int) -> Share | None:
        """If calls are costly, one share takes the work of the next ones, or no sequence would fit."""
        work, effort = self._allowance(function), self._options.effort
        usual = self._ground.subjects[function].bases[0].work
        joined = _JOINED if work < STARVED * usual else 1
        if number % joined:
            return None
        work *= min(joined, effort - number)
        return Share(number // joined, -(-effort // joined), work)

    def _allowance(self, function: CaseFunction) -> int:
        """The search with its groundwork takes about as long as the listed cases, or else does WORK.

        A third is shared by the work of the listed calls, and the rest by the sizes to vary.
        """
        subjects, schedules = self._ground.subjects, len(seeds(self._compiled.module))

        def work(call: Listed) -> int:
            # Of a case that runs under every schedule, half is enough.
            runs = 1 if call.result.is_settled else schedules // 2
            return ROUNDS * (call.sample.work + runs * call.result.work)

        works = {each: sum(map(work, own.listed)) for each, own in subjects.items()}
        weights = {
            each: 1 + 2 * sum(bool(parameter.sizes) for parameter in own.parameters)
            for each, own in subjects.items()
        }
        total = max(WORK, int(_OF_LISTED * sum(works.values())) - self._ground.work)
        by_work = total * works[function] // sum(works.values())
        return (by_work + 2 * total * weights[function] // sum(weights.values())) // 3

    def _report(self, finding: Finding) -> list[Diagnostic]:
        attempt, made, result, seed = finding
        function, text = attempt.calls[0].function, replay.text_of(attempt)
        options = ["--seed", str(seed)] if seed else []
        has_state = self._ground.surveys[function].has_state
        paste = replay.case_to_paste(attempt, made.singles, has_state)
        return distinct(
            replace(
                self._compiled.locate(each),
                case=f"{text}, launch {launch}, which the search made",
                replay=command(self._path, text, self._options.chip, *options),
                paste=paste,
            )
            for each, launch in result.found
        )

    def replay(self, text: str) -> list[Diagnostic]:
        """The reports of one try, under the first schedule that gives any."""
        chosen = self._options.seed
        if chosen is not None and chosen < 0:
            raise UsageError("--seed must be 0 or more")
        attempt = self._parsed(text)
        judge = self._ground.judge(attempt.calls[0].function)
        try:
            made = self._ground.maker.make(attempt)
            every = seeds(self._compiled.module) if chosen is None else [chosen]
            for seed in every:
                judge.prints = seed == every[0]
                if (result := judge.run(attempt, made, seed, None)).found:
                    return self._report(Finding(attempt, made, result, seed))
        except Skip as skip:
            detail = f": {skip.detail}" if skip.detail else ""
            raise UsageError(
                f"the search skips a try {skip.reason.value}, such as this one{detail}"
            ) from None
        return []

    def _parsed(self, text: str) -> Try:
        """The text does not say whether its call expects an error."""
        attempt, ground = replay.parse(text, self.functions), self._ground
        function = attempt.calls[0].function
        if len(attempt.calls) > 1 or function not in ground.with_errors:
            return attempt
        with_errors = replay.parse(text, [ground.with_errors[function]])
        try:
            ground.maker.make(attempt)
        except Skip as skip:
            return with_errors if skip.reason is Reason.EXPECTS_ERROR else attempt
        return attempt if function in ground.subjects else with_errors
