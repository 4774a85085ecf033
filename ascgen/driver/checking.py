"""All that `ascgen check` and `ascgen build` do to a file, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from ascgen.analysis.verdicts import Verdict
from ascgen.driver import static
from ascgen.driver.compiled import Compiled
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome
from ascgen.driver.timeout import time_limit
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc, listing
from ascgen.ir.walk import find

if TYPE_CHECKING:
    from ascgen.driver.running.sweep import Sweep
    from ascgen.driver.running.targets import Target

# Takes a file, how many of its cases are done, exist and failed, and the one that starts.
Progress = Callable[[str, int, int, int, str], None]


def check(
    compiled: Compiled, outcome: Outcome, options: Options, progress: Progress | None
) -> None:
    from ascgen.driver.running import targets  # a static build never needs them

    chosen = targets.scheduled(compiled, options.chip, options.seed)
    sweep = run_cases(compiled, outcome, chosen, options, progress)
    verdicts = check_statically(compiled, outcome, options.chip)
    ran = {each.symbol for each in sweep.launched if each.completes}
    judged = {e.symbol for e in sweep.launched if e.completes and e.compares}
    for name, verdict in verdicts.items():
        if not (verdict.data_dependent or outcome.has_errors):
            variants = {code.kernel.symbol for code in compiled.variants(name)}
            ranks = [each.ranks for each in sweep.launched if each.symbol in variants]
            ran |= _check_boundary_sizes(
                compiled, outcome, name, options.chip, ranks, judged
            )
    if outcome.has_errors:
        return
    outcome.diagnostics += map(compiled.locate, _never_ran(compiled, ran))
    if not not_run(compiled, ran) and (lines := sweep.unreached()):
        places = listing([compiled.place(line) for line in lines])
        outcome.remarks.append(f"no launch reached {places}")


def run_cases(
    compiled: Compiled,
    outcome: Outcome,
    chosen: Sequence[Target],
    options: Options,
    progress: Progress | None,
) -> Sweep:
    from ascgen.driver.running.sweep import Sweep

    owners = [*compiled.kernels, *compiled.builders]
    cases = [(owner, maker) for owner in owners for maker in owner.cases]
    sweep = Sweep(compiled, cases, chosen, options.processes)
    outcome.schedules, outcome.cases = len(chosen), len(cases)
    try:
        sweep.run(progress and functools.partial(progress, outcome.path))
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
    return sweep


def check_statically(
    compiled: Compiled, outcome: Outcome, chip: Chip
) -> dict[str, Verdict]:
    with time_limit(outcome.path):
        verdicts, found = static.check_kernels(compiled, chip)
    outcome.diagnostics += found
    if compiled.pipeline_stages:
        with time_limit(outcome.path):
            found, proved = compiled.pipeline_stages.check(compiled)
        outcome.diagnostics += found
        outcome.remarks += proved
    for name, verdict in verdicts.items():
        if verdict.proved:
            outcome.remarks.append(static.statement(name, verdict))
        elif not outcome.has_errors:  # an error is likely what the analysis suspected
            outcome.diagnostics += static.doubts(compiled, name, verdict)
    if compiled.module.windows or any(find(compiled.module, n.Epoch)):
        _check_growth(compiled, outcome)
    return verdicts


def _check_growth(compiled: Compiled, outcome: Outcome) -> None:
    from ascgen.analysis.growth.launch_limits import ENOUGH, launch_limits

    with time_limit(outcome.path):
        limits = launch_limits(compiled.module)
    for limit in limits:
        if limit.launch < ENOUGH:
            outcome.diagnostics.append(compiled.locate(limit.warning()))
        else:
            outcome.remarks.append(limit.remark(compiled.place(limit.loc)))


def _check_boundary_sizes(
    compiled: Compiled,
    outcome: Outcome,
    name: str,
    chip: Chip,
    ranks: Sequence[int],
    judged: Collection[str],
) -> set[str]:
    """Gives the variants of the kernel that ran to their end at some boundary size.

    `judged` are the variants whose outputs a case compares, and so also those of its replays.
    """
    ran = set()
    for symbol, tried in static.at_boundary_sizes(
        compiled, name, chip, max(ranks, default=None)
    ):
        outcome.diagnostics += tried.found
        outcome.boundary_sizes += tried.finished
        outcome.remarks += [
            f"not fully checked, because it reached the limit of work: {launch}"
            for launch in tried.stopped
        ]
        if tried.finished:
            ran.add(symbol)
            if tried.contested and symbol not in judged:
                warning = _not_replayed(compiled, name, tried.contested[0])
                outcome.diagnostics.append(compiled.locate(warning))
    return ran


def _not_replayed(compiled: Compiled, name: str, wait: Loc) -> Diagnostic:
    return Diagnostic(
        "unchecked",
        f"this wait may give a later value, and {name} never ran with that",
        wait,
        notes=("another core may write the word again before this one reads it",),
        help=_how_to_run(compiled, name, "that compares the outputs"),
        severity="warning",
    )


def _how_to_run(compiled: Compiled, name: str, kind: str) -> str:
    if compiled.kernels or compiled.builders:
        return f"add a case with @{name}.case() {kind}"
    return "an IR file has no cases: check its Python source, or build with --static"


def _variants(compiled: Compiled) -> dict[str, list[n.Kernel]]:
    variants: dict[str, list[n.Kernel]] = {}
    for kernel in compiled.module.kernels:
        variants.setdefault(kernel.name, []).append(kernel)
    return variants


def not_run(compiled: Compiled, ran: Collection[str]) -> list[str]:
    """The kernels of which no variant is among `ran`, and the pipelines that are not."""
    kernels = [
        name
        for name, variants in _variants(compiled).items()
        if not any(variant.symbol in ran for variant in variants)
    ]
    return kernels + [each.name for each in compiled.pipelines if each.name not in ran]


def _never_ran(compiled: Compiled, ran: Collection[str]) -> Iterator[Diagnostic]:
    def warning(message: str, loc: Loc, name: str) -> Diagnostic:
        note = "bounds, values, and the order between cores and ranks are checked only on launches"
        advice = _how_to_run(compiled, name, "that expects no error")
        return Diagnostic(
            "unchecked", message, loc, notes=(note,), help=advice, severity="warning"
        )

    for name, variants in _variants(compiled).items():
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
