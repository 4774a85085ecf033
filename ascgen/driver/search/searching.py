"""The search of one file, as tasks that give the same result in any process and any order."""

from __future__ import annotations

import contextlib
import functools
import itertools
import shlex
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ascgen.analysis.bounds.data_flow import DataFlow
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.verdicts import Verdict, check_module
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.options import Options
from ascgen.driver.running.cases import ROUNDS
from ascgen.driver.search import replay
from ascgen.driver.search.explorer import Explorer, Finding, Listed, Share
from ascgen.driver.search.judge import Judge
from ascgen.driver.search.maker import Limits, Maker
from ascgen.driver.search.parameters import learn
from ascgen.driver.search.plan import keeps_state
from ascgen.driver.search.survey import Survey, survey
from ascgen.driver.search.tally import Tally
from ascgen.driver.search.tries import CaseFunction, Skip, case_functions
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, distinct
from ascgen.ir.walk import contains
from ascgen.ops.table import OPS
from ascgen.sim.ordering.schedules import seeds

# The operations for a file with small cases, at each step of the effort.
WORK = 70_000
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
        self._given, self._maker = verdicts, Maker(compiled, options.chip)
        self.functions = case_functions(compiled)
        # Listed calls in which a rank waits for a launch that its peer makes only in the next call.
        self._hangs: dict[CaseFunction, Finding] = {}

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
        samples = (each.sample for own in self._listed.values() for each in own)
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

        _ = self._listed  # before the fork, so that the workers share it
        yield from spread(self.work, tasks, jobs, self._name)

    def _name(self, task: Task) -> str:
        return f"the search with {self.functions[task.function].name}"

    def work(self, task: Task) -> Tally:
        function = self.functions[task.function]
        listed = self._listed[function]
        if hang := self._hangs.get(function):
            # There is no case to paste, since ascgen would call that three times too.
            found = self._report(hang)
            return Tally(
                found=[replace(d, paste="", notes=(*d.notes, _ALONE)) for d in found]
            )
        if not listed:
            excuse = self._surveys[function].excuse or "errors are expected"
            return Tally(excuses={function.name: excuse})
        kernels = {name for each in listed for name in each.sample.kernels}
        suspects = [
            places for name in kernels for _, places in self._verdicts[name].suspects
        ]
        share = Share(task.share, self._options.effort, self._allowance(function))
        return Explorer(self._judge(function), listed, share, self._report).explore(
            suspects
        )

    def _allowance(self, function: CaseFunction) -> int:
        """A listed case runs three calls under every schedule. The search does half of that work.

        Most of it is shared evenly, since a function with cheap calls makes more tries of it.
        """
        runs = ROUNDS * len(seeds(self._compiled.module)) // 2
        works = {
            each: sum(call.sample.work + runs * call.result.work for call in listed)
            for each, listed in self._listed.items()
            if listed
        }
        even = max(WORK, sum(works.values())) - sum(works.values()) // 3
        return even // len(works) + works[function] // 3

    @functools.cached_property
    def _verdicts(self) -> Mapping[str, Verdict]:
        return self._given or check_module(self._compiled.module)[0]

    @functools.cached_property
    def _surveys(self) -> dict[CaseFunction, Survey]:
        return {each: survey(self._maker, each) for each in self.functions}

    def _judge(self, function: CaseFunction) -> Judge:
        kernels = {k for each in self._surveys[function].samples for k in each.kernels}
        return Judge(self._maker, self._surveys, bool(kernels & self._indexed_by_data))

    @functools.cached_property
    def _indexed_by_data(self) -> set[str]:
        """The kernels in which data or a scalar chooses an address, or an element of a gather."""
        found, module = set(), self._compiled.module
        for name, verdict in self._verdicts.items():
            code = self._compiled.variants(name)[0]
            operands = (each for op in code.usage.ops for each in OPS[op.name].operands)
            if any(each.dtype and each.dtype.itemsize > 1 for each in operands):
                found.add(name)
            elif verdict.data_dependent or contains(code.kernel.params, n.ScalarParam):
                paths = walk_kernel(module, code.kernel, self._options.chip)
                if not paths or DataFlow(paths).chosen_address:
                    found.add(name)
        return found

    @functools.cached_property
    def _listed(self) -> dict[CaseFunction, list[Listed]]:
        """One run of each listed call. One that fails may need the state that the file starts with."""
        found = {}
        for function in self.functions:
            listed = self._once_each(function)
            if listed is None and function not in self._maker.with_state:
                self._maker.with_state.add(function)
                self._surveys[function] = survey(self._maker, function)
                if (listed := self._once_each(function)) is not None:
                    self._hangs.pop(function, None)
            if listed is None:
                self._surveys[function] = Survey(excuse="a listed call fails alone")
            found[function] = listed or []
        return found

    def _once_each(self, function: CaseFunction) -> list[Listed] | None:
        judge, own, listed = self._judge(function), self._surveys[function], []
        for sample in own.samples:
            try:
                made = self._maker.make(sample.attempt)
                result = judge.run(sample.attempt, made, 0, None)
            except Skip:
                return None
            if result.found:
                # With state, the later calls may be the other steps of a protocol.
                if result.first.code == "deadlock" and not own.has_state:
                    self._hangs[function] = Finding(sample.attempt, made, result, 0)
                return None
            (sizes := Tally()).note_launches(made.launches, keeps_state(sample))
            listed.append(Listed(sample, sizes, result))
        return listed

    def _report(self, finding: Finding) -> list[Diagnostic]:
        attempt, made, result, seed = finding
        function, text = attempt.calls[0].function, replay.text_of(attempt)
        words = ["ascgen", "check", self._path, "--replay", text]
        words += ["--seed", str(seed)] * bool(seed)
        words += ["--soc", self._options.chip.name] * (
            self._options.chip != DEFAULT_CHIP
        )
        has_state = self._surveys[function].has_state
        paste = replay.case_to_paste(attempt, made.singles, has_state)
        return distinct(
            replace(
                self._compiled.locate(each),
                case=f"{text}, launch {launch}, which the search made",
                replay=shlex.join(words),
                paste=paste,
            )
            for each, launch in result.found
        )

    def replay(self, text: str) -> list[Diagnostic]:
        """The reports of one try, under the first schedule that gives any."""
        attempt = replay.parse(text, self.functions)
        function, chosen = attempt.calls[0].function, self._options.seed
        if chosen is not None and chosen < 0:
            raise UsageError("--seed must be 0 or more")
        _ = self._listed  # it tells which functions have state
        judge, own = self._judge(function), self._surveys[function]
        try:
            if own.samples:
                limits = Limits(1 << 62, 1 << 62)
                judge.parameters = learn(
                    self._maker, own.samples, limits, judge.data_chooses_index
                )
            made = self._maker.make(attempt)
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
