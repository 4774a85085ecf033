"""What the commands do, apart from their arguments and their printing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING

from ascgen.driver.checking import Checker, Progress, not_run
from ascgen.driver.compiled import Compiled
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome, each_file, once_each
from ascgen.driver.project import run_outputs
from ascgen.driver.timeout import time_limit
from ascgen.ir.diagnostics import by_cause, counted, listing
from ascgen.runtime import CPU_SOURCES

if TYPE_CHECKING:
    from ascgen.driver.running.targets import Target

# For the command line, which imports only the driver.
__all__ = ["CPU_SOURCES", "Progress", "by_cause", "counted", "listing"]


def target_for(
    compiled: Compiled, options: Options, poisons_partial: bool = True
) -> Target:
    # A static build may never need the interpreter.
    from ascgen.driver.running.targets import target

    on, chip, threads = options.on, options.chip, options.ipc_mode == "thread"
    return target(compiled, on, chip, options.emit_options, threads, poisons_partial)


def ir(path: str, options: Options) -> Outcome:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        outcome.ir = compiled.text

    return next(each_file([path], options, work))


def check(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        checker = Checker(compiled, outcome, options.for_file(outcome.path), progress)
        if options.replay is None:
            checker.check()
        else:
            checker.replay(options.replay)

    return each_file(paths, options, work)


def test(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Iterator[Outcome]:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        own = options.for_file(outcome.path)
        checker = Checker(compiled, outcome, own, progress)
        sweep = checker.run_cases([target_for(compiled, own)])
        outcome.not_run = not_run(compiled, {each.symbol for each in sweep.launched})

    return each_file(paths, options, work)


def build(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> list[Outcome]:
    """The outcomes hold the files. Nothing is written yet."""
    from ascgen.driver.project.generated import check_stems, licensed
    from ascgen.emit.files import emit

    folder = options.folder
    check_stems(once_each(paths), Path(folder))

    def work(compiled: Compiled, outcome: Outcome) -> None:
        own = options.for_file(outcome.path)
        checker = Checker(compiled, outcome, own, progress)
        if options.static:
            checker.check_statically()
        else:
            checker.check()
        stem = Path(outcome.path).stem
        with time_limit(outcome.path), compiled.locating():
            if stages := compiled.pipeline_stages:
                files = stages.emit(compiled, stem, own.chip, own.emit_options)
            else:
                files = emit(compiled.module, stem, own.chip, own.emit_options)
        for name, text in files.items():
            path = Path(folder, stem, name)
            # An IR file may lie where its own copy would go. It is the source, so it stays as it is.
            if name != f"{stem}.ir" or realpath(path) != realpath(outcome.path):
                outcome.files[path] = licensed(
                    name, text, options.license_header
                ).encode()

    return list(each_file(paths, options, work))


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
        target = target_for(compiled, options, poisons_partial=False)
        outputs = run_files.run_files(
            compiled, target, kernel, ranks, assignments, suffix
        )
        inputs = run_files.input_paths(assignments, ranks)
        outcome.changes = run_outputs.changes(Path(options.folder), outputs, inputs)

    return next(each_file([path], options, work))
