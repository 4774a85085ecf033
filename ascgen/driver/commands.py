"""What the commands do, apart from their arguments and their printing."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ascgen.driver import static as static_checks
from ascgen.driver.compiler import Compiled
from ascgen.driver.loader import UsageError, load, users_line
from ascgen.driver.options import Options
from ascgen.driver.patience import patiently
from ascgen.ir.diagnostics import Diagnostic, HazardError, counted, distinct, listing
from ascgen.native import CPU_SOURCES, NativeError

if TYPE_CHECKING:
    from ascgen.driver.sweep import Sweep
    from ascgen.driver.targets import Target
    from ascgen.frontend.functions import Kernel
    from ascgen.pipelines.dsl import Pipeline

__all__ = ["CPU_SOURCES", "Outcome", "UsageError", "counted", "listing"]

# Takes a file, how many of its cases are done, exist and failed, and the one that starts.
Progress = Callable[[str, int, int, int, str], None]


@dataclass
class Outcome:
    """What a command found in one file."""

    path: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    cases: int = 0
    passed: int = 0
    failed: int = 0
    skipped: int = 0  # cases that expect a hazard, where none can be found
    schedules: int = 1
    not_run: list[str] = field(default_factory=list)  # kernels that no case launches
    files: dict[Path, bytes] = field(default_factory=dict)
    ir: str = ""
    edges: int = 0  # launches at sizes that ascgen chose
    # What was proved, and what never ran.
    remarks: list[str] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found in the file by then."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _once_each(paths: Sequence[str]) -> list[str]:
    """Without other spellings of a path that came before."""
    first: dict[str, str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        first.setdefault(os.path.join(os.path.realpath(folder), name), path)
    return list(first.values())


def _each_file(
    paths: Sequence[str], work: Callable[[Compiled, Outcome], None]
) -> Iterator[Outcome]:
    for path in _once_each(paths):
        outcome = Outcome(path)
        try:
            with load(path) as compiled:
                work(compiled, outcome)
        except HazardError as error:
            outcome.diagnostics += error.diagnostics
        except NativeError as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt as stop:
            outcome.diagnostics = distinct(outcome.diagnostics)
            if place := users_line(stop, path):
                outcome.remarks = [f"Python was at {place.file}:{place.line}"]
            else:
                outcome.remarks = []
            raise Interrupted(outcome) from None
        errors_first = sorted(outcome.diagnostics, key=lambda each: each.severity)
        outcome.diagnostics = distinct(errors_first)
        yield outcome


def _run_cases(
    compiled: Compiled,
    outcome: Outcome,
    chosen: Sequence[Target],
    jobs: int,
    progress: Progress | None,
    first_only: bool = False,
) -> Sweep:
    from ascgen.driver.sweep import Sweep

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
    from ascgen.driver import targets  # a static build may never need the interpreter

    return targets.target(
        compiled, options.on, options.chip, options.flavor, options.ipc_mode == "thread"
    )


def ir(path: str) -> Outcome:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        outcome.ir = compiled.text

    return next(_each_file([path], work))


def check(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    from ascgen.driver import targets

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

    return _each_file(paths, work)


def test(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        chosen = [target_for(compiled, options)]
        _run_cases(compiled, outcome, chosen, options.processes, progress)

    return _each_file(paths, work)


def build(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> list[Outcome]:
    """The outcomes hold the files. Nothing is written yet."""
    from ascgen.driver.generated import licensed
    from ascgen.emit.files import emit

    chip, folder, static = options.chip, options.folder, options.static
    stems = [Path(path).stem for path in _once_each(paths)]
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

    return list(_each_file(paths, work))


def run(
    path: str,
    options: Options,
    kernel: str | None,
    ranks: int,
    assignments: Sequence[str],
    suffix: str,
) -> Outcome:
    from ascgen.driver import run_files, simulator

    if not 1 <= ranks <= simulator.MAX_RANKS:
        raise UsageError(f"--ranks must be from 1 to {simulator.MAX_RANKS}")

    def work(compiled: Compiled, outcome: Outcome) -> None:
        target = target_for(compiled, options)
        files = run_files.run_files(
            compiled, target, kernel, ranks, assignments, suffix
        )
        outcome.files = {
            Path(options.folder, name): data for name, data in files.items()
        }

    return next(_each_file([path], work))
