"""What the commands do, apart from their arguments and their printing."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ascgen.driver.compiler import Compiled
from ascgen.driver.loader import UsageError, load
from ascgen.ir.diagnostics import Diagnostic, HazardError, counted, distinct, listing
from ascgen.native import CPU_SOURCES, NativeError
from ascgen.ops.chips import CHIPS, Chip, find_chip

__all__ = ["CPU_SOURCES", "Outcome", "UsageError", "counted", "listing"]


@dataclass
class Outcome:
    """What a command found in one file."""

    path: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    passed: int = 0
    failed: int = 0
    skipped: int = 0  # cases that expect a hazard, where none can be found
    schedules: int = 1
    not_run: list[str] = field(default_factory=list)  # kernels that no case launches
    files: dict[Path, bytes] = field(default_factory=dict)
    ir: str = ""


def chip_named(name: str) -> Chip:
    if chip := find_chip(name):
        return chip
    raise UsageError(f"unknown --soc {name}; the chips are {listing(sorted(CHIPS))}")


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
        outcome.diagnostics = distinct(outcome.diagnostics)
        yield outcome


def _run_cases(
    compiled: Compiled, outcome: Outcome, on: str, chip: Chip, first_only: bool = False
) -> None:
    """`on` is sim, cpu or npu, or empty for the interpreter under every schedule."""
    # A static build never needs the interpreter.
    from ascgen.driver import cases, targets

    chosen = (
        [targets.target(compiled, on, chip)] if on else targets.every_schedule(chip)
    )
    outcome.schedules, launched = len(chosen), set[str]()
    for kernel in compiled.kernels:
        for maker in kernel.cases[: 1 if first_only else None]:
            found = cases.run_case(compiled, kernel, maker, chosen, launched)
            outcome.diagnostics += found or []
            outcome.skipped += found is None
            outcome.failed += bool(found)
            outcome.passed += found == []
    names = dict.fromkeys(kernel.name for kernel in compiled.module.kernels)
    outcome.not_run = [name for name in names if name not in launched]


def ir(path: str) -> Outcome:
    def work(compiled: Compiled, outcome: Outcome) -> None:
        outcome.ir = compiled.text

    return next(_each_file([path], work))


def check(paths: Sequence[str], soc: str) -> Iterator[Outcome]:
    chip = chip_named(soc)
    return _each_file(
        paths,
        lambda compiled, outcome: _run_cases(compiled, outcome, "", chip),
    )


def test(paths: Sequence[str], on: str, soc: str) -> Iterator[Outcome]:
    chip = chip_named(soc)
    return _each_file(
        paths, lambda compiled, outcome: _run_cases(compiled, outcome, on, chip)
    )


def build(paths: Sequence[str], folder: str, soc: str, static: bool) -> list[Outcome]:
    """The outcomes hold the files. Nothing is written yet."""
    from ascgen.emit.files import emit

    chip, stems = chip_named(soc), [Path(path).stem for path in _once_each(paths)]
    for stem in stems:
        if stems.count(stem) > 1:
            raise UsageError(f"two files would both be built into {Path(folder, stem)}")
        if not re.fullmatch(r"\w[\w .+-]*", stem):
            raise UsageError(
                f"{stem!r} cannot name C++ files; use letters, digits, spaces and _.+-"
            )

    def work(compiled: Compiled, outcome: Outcome) -> None:
        if not static:
            _run_cases(compiled, outcome, "sim", chip, first_only=True)
        stem = Path(outcome.path).stem
        with compiled.locating():
            files = emit(compiled.module, stem, chip)
        outcome.files = {
            Path(folder, stem, name): text.encode() for name, text in files.items()
        }
        # An IR file may lie where its own copy would go. It is the source, so it stays as it is.
        copy = Path(folder, stem, f"{stem}.ir")
        if os.path.realpath(copy) == os.path.realpath(outcome.path):
            del outcome.files[copy]

    return list(_each_file(paths, work))


def run(
    path: str,
    on: str,
    soc: str,
    kernel: str | None,
    ranks: int,
    assignments: Sequence[str],
    folder: str,
    suffix: str,
) -> Outcome:
    from ascgen.driver import run_files, simulator, targets

    chip = chip_named(soc)
    if not 1 <= ranks <= simulator.MAX_RANKS:
        raise UsageError(f"--ranks must be from 1 to {simulator.MAX_RANKS}")

    def work(compiled: Compiled, outcome: Outcome) -> None:
        target = targets.target(compiled, on, chip)
        files = run_files.run_files(
            compiled, target, kernel, ranks, assignments, suffix
        )
        outcome.files = {Path(folder, name): data for name, data in files.items()}

    return next(_each_file([path], work))
