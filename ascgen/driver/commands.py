"""What the commands do, apart from their arguments and their printing."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ascgen.driver import UsageError
from ascgen.driver import static as static_checks
from ascgen.driver.compiler import Compiled
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome, each_file, once_each
from ascgen.driver.patience import patiently
from ascgen.ir.diagnostics import by_cause, counted, listing
from ascgen.native import CPU_SOURCES

if TYPE_CHECKING:
    from ascgen.driver.running.sweep import Sweep
    from ascgen.driver.running.targets import Target
    from ascgen.frontend.functions import Kernel
    from ascgen.pipelines.dsl import Pipeline

# For the command line, which imports only the driver.
__all__ = ["CPU_SOURCES", "by_cause", "counted", "listing"]

# Takes a file, how many of its cases are done, exist and failed, and the one that starts.
Progress = Callable[[str, int, int, int, str], None]


def _run_cases(
    compiled: Compiled,
    outcome: Outcome,
    chosen: Sequence[Target],
    jobs: int,
    progress: Progress | None,
    first_only: bool = False,
) -> Sweep:
    from ascgen.driver.running.sweep import Sweep

    owners: list[Kernel | Pipeline] = [*compiled.kernels, *compiled.builders]
    cases = [
        (owner, maker)
        for owner in owners
        for maker in owner.cases[: 1 if first_only else None]
    ]
    sweep = Sweep(compiled, cases, chosen, jobs)
    outcome.schedules, outcome.cases = len(chosen), len(cases)
    try:
        sweep.run(progress and functools.partial(progress, outcome.path))
    finally:
        for _, found in sorted(sweep.verdicts.items()):
            outcome.diagnostics += found or []
            outcome.skipped += found is None
            outcome.failed += bool(found)
            outcome.passed += found == []
    names = dict.fromkeys(kernel.name for kernel in compiled.module.kernels)
    names |= dict.fromkeys(pipeline.name for pipeline in compiled.pipelines)
    outcome.not_run = [name for name in names if name not in dict(sweep.launched)]
    return sweep


def target_for(compiled: Compiled, options: Options) -> Target:
    # A static build may never need the interpreter.
    from ascgen.driver.running import targets

    return targets.target(
        compiled, options.on, options.chip, options.flavor, options.ipc_mode == "thread"
    )


def ir(path: str) -> Outcome:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        outcome.ir = compiled.text

    return next(each_file([path], work))


def check(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    from ascgen.driver.running import targets

    chip = options.chip

    def work(compiled: Compiled, outcome: Outcome) -> None:
        chosen = targets.scheduled(compiled, chip, options.seed)
        sweep = _run_cases(compiled, outcome, chosen, options.processes, progress)
        ranks = dict(sorted(sweep.launched))  # the most that each kernel had
        with patiently(outcome.path):
            verdicts, found = static_checks.check_statically(compiled, chip)
        outcome.diagnostics += found
        if compiled.pipelines:
            from ascgen.driver import pipelines

            pipelines.check(compiled, outcome)
        for name, verdict in verdicts.items():
            if outcome.has_errors:
                return
            outcome.remarks.append(static_checks.statement(compiled, name, verdict))
            if not verdict.steered:
                found, ran = static_checks.check_edges(
                    compiled, name, chip, ranks.get(name)
                )
                outcome.diagnostics += found
                outcome.edges += ran
                if ran and name in outcome.not_run:
                    outcome.not_run.remove(name)
        if not (outcome.not_run or outcome.has_errors):
            lines = list(map(compiled.place, sweep.unreached()))
            outcome.remarks += [f"no launch reached {listing(lines)}"] * bool(lines)

    return each_file(paths, work)


def test(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        chosen = [target_for(compiled, options)]
        _run_cases(compiled, outcome, chosen, options.processes, progress)

    return each_file(paths, work)


def build(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> list[Outcome]:
    """The outcomes hold the files. Nothing is written yet."""
    from ascgen.driver.project.generated import licensed
    from ascgen.emit.files import emit

    chip, folder, static = options.chip, options.folder, options.static
    stems = [Path(path).stem for path in once_each(paths)]
    for stem in stems:
        if stems.count(stem) > 1:
            raise UsageError(f"two files would both be built into {Path(folder, stem)}")
        if not re.fullmatch(r"\w[\w .+-]*", stem):
            raise UsageError(
                f"{stem!r} cannot name C++ files; use letters, digits, spaces and _.+-"
            )

    def work(compiled: Compiled, outcome: Outcome) -> None:
        if not static:
            chosen = [target_for(compiled, options)]
            _run_cases(compiled, outcome, chosen, 1, progress, first_only=True)
        with patiently(outcome.path):
            verdicts, found = static_checks.check_statically(compiled, chip)
        outcome.diagnostics += found
        if static:
            outcome.remarks += [
                static_checks.statement(compiled, *each) for each in verdicts.items()
            ]
        stem = Path(outcome.path).stem
        with patiently(outcome.path), compiled.locating():
            if compiled.pipelines:
                from ascgen.driver import pipelines

                pipelines.check(compiled, outcome, remark=static)
                files = pipelines.emit(compiled, stem, chip, options.flavor)
            else:
                files = emit(compiled.module, stem, chip, options.flavor)
        outcome.files = {
            Path(folder, stem, name): licensed(text, options.license_header).encode()
            for name, text in files.items()
        }
        # An IR file may lie where its own copy would go. It is the source, so it stays as it is.
        copy = Path(folder, stem, f"{stem}.ir")
        if os.path.realpath(copy) == os.path.realpath(outcome.path):
            del outcome.files[copy]

    return list(each_file(paths, work))


def run(
    path: str,
    options: Options,
    kernel: str | None,
    ranks: int,
    assignments: Sequence[str],
    suffix: str,
) -> Outcome:
    from ascgen.driver.running import run_files

    run_files.check_ranks(ranks)

    def work(compiled: Compiled, outcome: Outcome) -> None:
        target = target_for(compiled, options)
        files = run_files.run_files(
            compiled, target, kernel, ranks, assignments, suffix
        )
        outcome.files = {
            Path(options.folder, name): data for name, data in files.items()
        }

    return next(each_file([path], work))
