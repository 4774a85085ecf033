"""All that `ascgen check` and `ascgen build` do to a file, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ascgen.analysis.verdicts import Verdict
from ascgen.driver import UsageError, static
from ascgen.driver.compiled import Compiled
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome
from ascgen.driver.timeout import time_limit
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc, listing
from ascgen.ir.walk import find

if TYPE_CHECKING:
    from ascgen.driver.probing.kernel import KernelProbe
    from ascgen.driver.running.sweep import Sweep
    from ascgen.driver.running.targets import Target

# Takes a file, how many of its cases are done, exist and failed, and the one that starts.
Progress = Callable[[str, int, int, int, str], None]


@dataclass
class Checker:
    """Adds what it finds in `compiled` to `outcome`."""

    compiled: Compiled
    outcome: Outcome
    options: Options
    progress: Progress | None

    def check(self) -> None:
        # A static build never needs them.
        from ascgen.driver import schedules_covered
        from ascgen.driver.running import targets

        compiled, outcome, options = self.compiled, self.outcome, self.options
        sweep = self.run_cases(targets.scheduled(compiled, options.chip, options.seed))
        ran = {each.symbol for each in sweep.launched if each.completes}
        uncompared = [] if not_run(compiled, ran) else sweep.unreached()
        verdicts = self._analyse()
        probes = self._probe(verdicts, sweep)
        ran |= {symbol for probe in probes for symbol, _ in probe.passed()}
        if outcome.has_errors:
            return
        outcome.remarks += _assumed(compiled, options.chip, sweep.granule_writes)
        outcome.remarks += schedules_covered.remarks(
            compiled.module, ran, sweep.launched
        )
        reached = self._search(verdicts)
        if outcome.has_errors:
            return
        for probe in probes:
            outcome.diagnostics += probe.count_warnings()
        outcome.diagnostics += map(compiled.locate, _never_ran(compiled, ran))
        lines = [line for line in sweep.unreached() if line not in reached]
        if lines and not not_run(compiled, ran):
            places = listing([compiled.place(line) for line in lines])
            outcome.remarks.append(f"no launch reached {places}")
        seen = reached | set(sweep.unreached())
        if lines := [line for line in uncompared if line not in seen]:
            places = listing([compiled.place(line) for line in lines])
            outcome.remarks.append(f"only generated test inputs reached {places}")

    def _search(self, verdicts: dict[str, Verdict]) -> set[Loc]:
        """Gives the lines that it reached."""
        compiled, outcome = self.compiled, self.outcome
        if not any(kernel.cases for kernel in compiled.kernels):
            return set()
        if not self.options.effort:
            outcome.remarks.append("no search, because the effort is 0")
            return set()
        from ascgen.driver.search.searching import Search

        counts = outcome.path, outcome.cases, outcome.cases, 0
        progress = self.progress and functools.partial(self.progress, *counts)
        tally = Search(compiled, self.options, outcome.path, verdicts).run(progress)
        outcome.diagnostics += tally.found
        outcome.remarks += tally.lines()
        return tally.reached

    def replay(self, text: str) -> None:
        from ascgen.driver.running.generated_replay import is_generated
        from ascgen.driver.search.searching import Search

        if is_generated(text):
            self._replay_generated(text)
        else:
            search = Search(self.compiled, self.options, self.outcome.path)
            self.outcome.diagnostics += search.replay(text)
        self.outcome.replayed = True

    def _replay_generated(self, text: str) -> None:
        from ascgen.driver.running.generated_inputs import Launcher
        from ascgen.driver.running.generated_replay import parse

        code, inputs = parse(text, self.compiled)
        chip, effort = self.options.chip, max(self.options.effort, 1)
        launcher = Launcher(self.compiled, code, chip, effort=effort, prints=True)
        if not (run := launcher.run(inputs)):
            raise UsageError(
                "the host refuses the launch of --replay, or it is too large"
            )
        self.outcome.diagnostics += launcher.reports(run, lambda _: True, True)
        if not run.finished:
            end = "the limit of work" if run.stopped else "a requirement"
            self.outcome.remarks.append(f"not fully checked, because {end} ended it")

    def run_cases(self, targets: Sequence[Target]) -> Sweep:
        from ascgen.driver.running.sweep import Sweep

        outcome = self.outcome
        sweep = Sweep(self.compiled, targets, self.options.processes)
        outcome.schedules, outcome.cases = len(targets), len(sweep.cases)
        try:
            sweep.run(self.progress and functools.partial(self.progress, outcome.path))
        finally:
            for case, found in sorted(sweep.verdicts.items()):
                if found is None:
                    outcome.skipped += 1
                elif found:
                    outcome.failed += 1
                    outcome.diagnostics += found
                elif case in sweep.uncompared:
                    outcome.uncompared += 1
                else:
                    outcome.passed += 1
                    outcome.settled += case in sweep.settled
        return sweep

    def check_statically(self) -> None:
        for name, verdict in self._analyse().items():
            self._state(name, verdict)

    def _analyse(self) -> dict[str, Verdict]:
        compiled, outcome = self.compiled, self.outcome
        with time_limit(outcome.path):
            chip, effort = self.options.chip, max(self.options.effort, 1)
            verdicts, found = static.check_kernels(compiled, chip, effort)
        outcome.diagnostics += found
        outcome.remarks += static.defaults_too_large(compiled, chip)
        if compiled.pipeline_stages:
            with time_limit(outcome.path), compiled.locating():
                for found, proved in compiled.pipeline_stages.check(compiled):
                    outcome.diagnostics += map(compiled.locate, found)
                    outcome.remarks += proved
        for name, verdict in verdicts.items():
            if not outcome.has_errors:  # an error is likely what was suspected
                outcome.diagnostics += static.doubts(compiled, name, verdict)
        if compiled.module.windows or any(find(compiled.module, n.Epoch)):
            self._check_growth()
        return verdicts

    def _check_growth(self) -> None:
        from ascgen.analysis.growth.launch_limits import ENOUGH, launch_limits

        compiled, outcome = self.compiled, self.outcome
        with time_limit(outcome.path):
            limits = launch_limits(compiled.module)
        for limit in limits:
            if limit.launch < ENOUGH:
                outcome.diagnostics.append(compiled.locate(limit.warning()))
            else:
                outcome.remarks.append(limit.remark(compiled.place(limit.loc)))

    def _probe(self, verdicts: dict[str, Verdict], sweep: Sweep) -> list[KernelProbe]:
        """Proves bounds and runs generated test inputs, up to the first kernel with an error."""
        from ascgen.driver.probing.kernel import KernelProbe

        compiled, outcome, probes = self.compiled, self.outcome, []
        chip, effort = self.options.chip, max(self.options.effort, 1)
        # A case that compares a variant's outputs also compares those of its replays.
        judged = {e.symbol for e in sweep.launched if e.completes and e.compares}
        for name, verdict in verdicts.items():
            if outcome.has_errors:
                break
            probe = KernelProbe(compiled, name, verdict, chip, effort, sweep.launched)
            probes.append(probe)
            outcome.diagnostics += probe.find_errors(sweep.unreached)
            self._state(name, verdict, probe.summary.claims)
            outcome.remarks += probe.summary.lines(name, compiled.place)
            outcome.boundary_sizes += sum(v.boundary_sizes for v in probe.variants)
            for symbol, run in probe.passed():
                if run.contested and symbol not in judged:
                    judged.add(symbol)
                    warning = _not_replayed(compiled, name, run.contested[0])
                    outcome.diagnostics.append(compiled.locate(warning))
        return probes

    def _state(self, name: str, verdict: Verdict, more: Sequence[str] = ()) -> None:
        if proved := static.statement(name, verdict, more):
            self.outcome.remarks.append(proved)


def _not_replayed(compiled: Compiled, name: str, wait: Loc) -> Diagnostic:
    return Diagnostic(
        "unchecked",
        f"this wait may give a later value, and {name} never ran with that",
        wait,
        notes=("another core may write the word again before this one reads it",),
        help=_how_to_run(compiled, name, "that compares the outputs"),
        severity="warning",
    )


def _assumed(compiled: Compiled, chip: Chip, copies: Collection[Loc]) -> Iterator[str]:
    if copies:
        lines = sorted(copies, key=lambda loc: (loc.file, loc.line))
        places = listing(list(dict.fromkeys(map(compiled.place, lines))))
        size = chip.family.copy_granule
        yield f"assumed: {chip.name} copies whole granules of {size} bytes at {places}"


def _how_to_run(compiled: Compiled, name: str, kind: str) -> str:
    if compiled.case_owners:
        return f"add a case with @{name}.case() {kind}"
    return "an IR file has no cases: check its Python source, or build with --static"


def not_run(compiled: Compiled, ran: Collection[str]) -> list[str]:
    """The kernels of which no variant is among `ran`, and the pipelines that are not."""
    kernels = compiled.module.kernels
    done = {kernel.name for kernel in kernels if kernel.symbol in ran}
    names = dict.fromkeys(kernel.name for kernel in kernels if kernel.name not in done)
    return [*names, *(each.name for each in compiled.pipelines if each.name not in ran)]


def _never_ran(compiled: Compiled, ran: Collection[str]) -> Iterator[Diagnostic]:
    def warning(message: str, loc: Loc, name: str) -> Diagnostic:
        note = "values, and the order between cores and ranks, are checked only on launches"
        advice = _how_to_run(compiled, name, "that expects no error")
        return Diagnostic(
            "unchecked", message, loc, notes=(note,), help=advice, severity="warning"
        )

    for name in dict.fromkeys(kernel.name for kernel in compiled.module.kernels):
        variants = [code.kernel for code in compiled.variants(name)]
        missed = [variant.dtypes for variant in variants if variant.symbol not in ran]
        if len(missed) == len(variants):
            yield warning(f"{name} never ran", variants[0].loc, name)
        elif missed:
            choices = [", ".join(f"{v}={t}" for v, t in each) for each in missed]
            message = f"{name} never ran with {listing(choices, 'or')}"
            yield warning(message, variants[0].loc, name)
    for each in compiled.pipelines:
        if each.name not in ran:
            yield warning(f"{each.name} never ran", each.loc, each.name)
