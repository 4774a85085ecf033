"""A file's cases one by one, for a test runner that decides which to run, and where."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ascgen.driver import UsageError
from ascgen.driver.commands import target_for
from ascgen.driver.compiled import Compiled
from ascgen.driver.loader import load
from ascgen.driver.native import NativeError
from ascgen.driver.options import Options
from ascgen.driver.project.kernel_detection import declares_kernels, imports_kernels
from ascgen.driver.project.settings import options_for, settings_for
from ascgen.driver.running import targets
from ascgen.driver.running.cases import Launched, compares_nothing
from ascgen.driver.running.sweep import run_either
from ascgen.driver.search.searching import Search, Task
from ascgen.driver.search.tries import case_functions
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
    run: Callable[[], list[Diagnostic] | Skipped]  # with no error, it has passed


def cases_in(
    path: str, on: str, effort: int | None
) -> list[tuple[str, list[ListedCase]]]:
    """The name of each kernel and pipeline, with its cases, and then the parts of its search."""
    options = replace(options_for(path), on=on)
    if effort is not None:
        options = replace(options, effort=effort)
    with load(path, options.chip.arch) as compiled:
        if on == "sim":
            chosen = targets.scheduled(compiled, options.chip, None)
        else:
            chosen = [target_for(compiled, options)]

    def run(owner: CaseOwner, maker: CaseMaker) -> list[Diagnostic] | Skipped:
        launched: set[Launched] = set()
        with importing_beside(path):
            found = run_either(compiled, owner, maker, chosen, launched)
        if found is None:
            return Skipped("only the interpreter finds the hazard that it expects")
        if not found and compares_nothing(launched):
            return Skipped("it ran with no report, but compared no output")
        return by_cause(found)

    def listed(owner: CaseOwner) -> Iterator[ListedCase]:
        seen = Counter[str]()
        for maker in owner.cases:
            label = " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", maker.label).split())
            name, _, params = label[:-1].replace(", ", ",").partition("(")
            seen[label] += 1
            if seen[label] > 1:
                params += f"#{seen[label]}"
            name = f"{name}[{params}]" if params else name
            yield ListedCase(name, maker.loc, functools.partial(run, owner, maker))

    searches = list(_searches(compiled, path, options)) if on == "sim" else []
    return [
        (each.name, [*listed(each), *(part for k, part in searches if k is each)])
        for each in compiled.case_owners
    ]


def _searches(
    compiled: Compiled, path: str, options: Options
) -> Iterator[tuple[CaseOwner, ListedCase]]:
    @functools.cache
    def search() -> Search:
        # On a load of its own, so that it changes no state that a listed case has.
        with load(path, options.chip.arch) as own:
            return Search(own, options, path)

    def run(task: Task) -> list[Diagnostic] | Skipped:
        loaded = search()
        with importing_beside(path):
            tally = loaded.work(task)
        if tally.excuses:
            return Skipped("; ".join(tally.lines()))
        found = by_cause(tally.found)
        return [replace(d, severity="error") if options.strict else d for d in found]

    for index, function in enumerate(case_functions(compiled)):
        for share in range(options.effort):
            name = f"search[{function.name}{f',{share + 1}' if share else ''}]"
            work = functools.partial(run, Task(index, share))
            yield function.kernel, ListedCase(name, function.listed[0].loc, work)
