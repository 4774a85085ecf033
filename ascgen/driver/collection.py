"""A file's cases one by one, for a test runner that decides which to run, and where."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ascgen.driver import UsageError
from ascgen.driver.commands import target_for
from ascgen.driver.loader import load
from ascgen.driver.native import NativeError
from ascgen.driver.options import Options
from ascgen.driver.project.kernel_detection import declares_kernels, imports_kernels
from ascgen.driver.project.settings import settings_for
from ascgen.driver.running import targets
from ascgen.driver.running.cases import Launched, compares_nothing
from ascgen.driver.running.sweep import run_either
from ascgen.driver.user_imports import importing_beside
from ascgen.frontend.api.kernels import CaseMaker, CaseOwner
from ascgen.ir.diagnostics import Diagnostic, HazardError, Loc, by_cause

# What ends a run with a message for the user, and needs no traceback.
REFUSALS = HazardError, NativeError, UsageError


def looks_like_kernels(path: Path) -> bool:
    """Told without running it, since a project has other scripts too."""
    if not (settings := settings_for([str(path)])).patterns:
        return declares_kernels(path)
    listed = path.resolve() in {Path(each).resolve() for each in settings.files()}
    return listed and (declares_kernels(path) or imports_kernels(path))


class Skipped(NamedTuple):
    """A case that has neither passed nor failed."""

    reason: str


class ListedCase(NamedTuple):
    name: str  # unlike any other of its kernel, and the same in every process
    loc: Loc
    run: Callable[[], list[Diagnostic] | Skipped]  # with no report, it has passed


class CaseFile:
    def __init__(self, path: str, on: str) -> None:
        values = settings_for([path]).values
        self._path, options = path, Options(**values, on=on)
        with load(path, options.chip.arch) as compiled:
            self._compiled = compiled
        if on == "sim":
            self._targets = targets.scheduled(compiled, options.chip, None)
        else:
            self._targets = [target_for(compiled, options)]
        owners: list[CaseOwner] = [*compiled.kernels, *compiled.builders]
        self.cases = [(each.name, list(self._listed(each))) for each in owners]

    def _listed(self, kernel: CaseOwner) -> Iterator[ListedCase]:
        seen = Counter[str]()
        for maker in kernel.cases:
            label = " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", maker.label).split())
            name, _, params = label[:-1].replace(", ", ",").partition("(")
            seen[label] += 1
            if seen[label] > 1:
                params += f"#{seen[label]}"
            run = functools.partial(self._run, kernel, maker)
            yield ListedCase(f"{name}[{params}]" if params else name, maker.loc, run)

    def _run(self, kernel: CaseOwner, maker: CaseMaker) -> list[Diagnostic] | Skipped:
        launched: set[Launched] = set()
        with importing_beside(self._path):
            found = run_either(self._compiled, kernel, maker, self._targets, launched)
        if found is None:
            return Skipped("only the interpreter finds the hazard that it expects")
        if not found and compares_nothing(launched):
            return Skipped("it ran with no report, but compared no output")
        return by_cause(found)
