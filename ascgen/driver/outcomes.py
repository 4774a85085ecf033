"""What a command found in each of its files, whatever ended the work on one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.constants import Constants
from ascgen.driver.loader import load, users_line
from ascgen.driver.native import NativeError
from ascgen.driver.options import Options
from ascgen.ir.diagnostics import Diagnostic, HazardError, distinct


@dataclass
class Outcome:
    """What a command found in one file."""

    path: str
    diagnostics: list[Diagnostic] = field(default_factory=list)
    cases: int = 0
    passed: int = 0
    failed: int = 0
    uncompared: int = 0  # cases that gave no report, but expect no value and no error
    skipped: int = 0  # cases that expect a hazard, where none can be found
    schedules: int = 1
    settled: int = 0  # cases that passed, and needed only the first schedule
    # For `test`: the kernels and pipelines that no case launches.
    not_run: list[str] = field(default_factory=list)
    files: dict[Path, bytes] = field(default_factory=dict)
    # For `run`: the files with their lists, and None for what an earlier run left.
    changes: dict[Path, bytes | None] = field(default_factory=dict)
    ir: str = ""
    boundary_sizes: int = 0  # launches at sizes that ascgen chose
    replayed: bool = False  # only one try or generated test input ran
    # What was proved, what was searched, and what never ran.
    remarks: list[str] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)

    def fails(self, strict: bool) -> bool:
        """With `strict`, a warning is enough."""
        return bool(self.diagnostics) if strict else self.has_errors


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found in the file by then."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def once_each(paths: Sequence[str]) -> list[str]:
    """Without other spellings of a path that came before."""
    first: dict[str, str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        first.setdefault(os.path.join(os.path.realpath(folder), name), path)
    return list(first.values())


def each_file(
    paths: Sequence[str],
    options: Options,
    work: Callable[[Compiled, Outcome], None],
    constants: Constants | None = None,
) -> Iterator[Outcome]:
    for path in once_each(paths):
        outcome, sources = Outcome(path), {path}
        chip = options.for_file(path).chip
        try:
            with load(path, chip.arch, options.pipeline_stages, constants) as compiled:
                sources |= set(compiled.paths.values())
                work(compiled, outcome)
        except HazardError as error:
            outcome.diagnostics += error.diagnostics
        except NativeError as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt as stop:
            outcome.diagnostics = distinct(outcome.diagnostics)
            at = users_line(stop, path)
            outcome.remarks = [f"Python was at {at.file}:{at.line}"] if at else []
            raise Interrupted(outcome) from None
        finally:
            if path.lower().endswith(".ir"):  # it can name any file as its source
                outcome.diagnostics = [
                    replace(each, quotable=frozenset(sources))
                    for each in outcome.diagnostics
                ]
        errors_first = sorted(outcome.diagnostics, key=lambda each: each.severity)
        outcome.diagnostics = distinct(each.on_chip(chip.name) for each in errors_first)
        yield outcome
