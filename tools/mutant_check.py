"""Runs what `ascgen check` runs on each planted mistake, without the search and then with it."""

from __future__ import annotations

import contextlib
import functools
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from mutant_mistakes import KINDS, Mistake, Replacements, mistakes, planted
from mutant_reasons import reasons, site_in, site_of

from ascgen.driver import UsageError
from ascgen.driver.checking import Checker
from ascgen.driver.compiled import Compiled
from ascgen.driver.compiler import CHECKS, short_places
from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome
from ascgen.driver.project.settings import options_for
from ascgen.driver.running.cases import run_case
from ascgen.driver.running.targets import Interpreter, scheduled
from ascgen.driver.search.searching import Search
from ascgen.frontend.api.kernels import CaseMaker, Kernel
from ascgen.frontend.lower.module import lower
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Loc
from ascgen.ir.parser import parse
from ascgen.ir.printer import print_module
from ascgen.ir.walk import rewrite
from ascgen.passes.order import run_passes
from ascgen.sim.units.context import Budget

TARGET = 0.95
FEW = 50  # a file with no more mutants than this is never sampled
VERDICTS = REFUSED, HARMLESS, BY_CASE, BY_STATIC, BY_SEARCH, WARNED, MISSED = (
    "does not compile",
    "harmless",
    "found by a listed case",
    "found by static checks or generated inputs",
    "found by the search",
    "only a warning",
    "missed",
)
FOUND = BY_CASE, BY_STATIC, BY_SEARCH
_UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Mutant:
    """A mistake in the kernel file `path`. Its line may be in a module that the file imports."""

    path: str
    mistake: Mistake
    site: str

    def __str__(self) -> str:
        name, (loc, kind, change) = Path(self.path).name, self.mistake
        place = f"{Path(loc.file).name}:{loc.line}"
        user = "" if Path(loc.file).name == name else f" in {name}"
        return f"{place}{user}: {kind}, {change}"


class _CaseFailed(Exception):
    """Ends a check, since one report is enough."""


def _stop_if_failed(path: str, done: int, total: int, failed: int, case: str) -> None:
    if failed:
        raise _CaseFailed


class _Run(NamedTuple):
    kernel: Kernel
    maker: CaseMaker
    reached: set[Loc]
    work: int  # in operations


def _first_schedule(compiled: Compiled, options: Options) -> Interpreter:
    target = scheduled(compiled, options.chip, None)[0]
    assert isinstance(target, Interpreter)
    return target


class Subject:
    """A kernel file as its author wrote it, so that the passes see each mistake."""

    def __init__(self, path: str) -> None:
        self.path, self.options = path, Options(soc=options_for(path).soc)
        with load(path, self.options.chip.arch) as self.compiled:
            self.module = self._read_back(self._lowered())
        self.mistakes = mistakes(self.module)

    def _lowered(self) -> n.Module:
        done, place = self.compiled.module, short_places(
            self.path, dict(self.compiled.paths)
        )

        def shorten(node: Any) -> Any:
            loc = getattr(node, "loc", None)
            return replace(node, loc=place(loc)) if isinstance(loc, Loc) else node

        return rewrite(
            lower(self.compiled.kernels, done.source, done.arch, ""), shorten
        )

    def _read_back(self, module: n.Module) -> n.Module:
        text = print_module(module)
        return parse(text, module.source, module.arch, CHECKS)

    def compile(self, replacements: Replacements) -> Compiled:
        module = self._read_back(planted(self.module, replacements))
        return replace(self.compiled, module=run_passes(module, whole_file=True))

    @functools.cached_property
    def _runs(self) -> list[_Run]:
        """Each listed case of the unchanged file, the cheapest first."""
        runs = []
        for kernel in self.compiled.kernels:
            for maker in kernel.cases:
                target = _first_schedule(self.compiled, self.options)
                target.budget = budget = Budget(_UNLIMITED)
                with self.compiled.program.recording() as reached:
                    run_case(self.compiled, kernel, maker, [target], set())
                runs.append(_Run(kernel, maker, reached, _UNLIMITED - budget.left))
        return sorted(runs, key=lambda each: each.work)

    def quick_report(self, compiled: Compiled, line: Loc) -> str:
        """The code of an error that the whole check would give too, if a cheap case shows one.

        Of each case function, the cheapest case that reaches `line` runs under one schedule.
        """
        runs = [each for each in self._runs if line in each.reached] or self._runs
        target, done = _first_schedule(compiled, self.options), set()
        for kernel, maker, _, _ in runs:
            if maker.function not in done:
                done.add(maker.function)
                if found := run_case(compiled, kernel, maker, [target], set()):
                    return found[0].code
        return ""

    def check(self, compiled: Compiled) -> tuple[str, str]:
        """The verdict, and the code of the first report."""
        outcome, no_search = Outcome(self.path), replace(self.options, effort=0)
        try:
            with contextlib.suppress(_CaseFailed):
                Checker(compiled, outcome, no_search, _stop_if_failed).check()
        except HazardError as error:
            outcome.diagnostics += error.diagnostics
        verdict = BY_CASE if outcome.failed else BY_STATIC
        if not outcome.has_errors:
            # The search is all that the default effort adds.
            outcome.diagnostics += Search(compiled, self.options, self.path).run().found
            verdict = BY_SEARCH if outcome.has_errors else WARNED
        reports = sorted(outcome.diagnostics, key=lambda each: each.severity)
        return (verdict, reports[0].code) if reports else (MISSED, "")

    def need_clean(self) -> None:
        verdict, code = self.check(self.compile({}))
        if verdict != MISSED:
            raise UsageError(f"{self.path} fails before any mutation: {code}")


subject = functools.cache(Subject)


def every_mutant(paths: Sequence[str], kinds: Sequence[str]) -> list[Mutant]:
    found = []
    for path in paths:
        own = subject(path)
        for mistake in own.mistakes:
            if mistake.kind in kinds:
                file = own.compiled.paths.get(mistake.loc.file, mistake.loc.file)
                found.append(Mutant(path, mistake, site_of(file, mistake.loc.line)))
    return found


def sampled(every: list[Mutant], per_file: int | None, seed: int) -> list[Mutant]:
    """At most `per_file` of each large file.

    A mutant's draw depends only on its name, so an edit elsewhere hardly changes the sample.
    """
    if not per_file:
        return every

    def draw(mutant: Mutant) -> float:
        name = seed, Path(mutant.path).name, mutant.site, mutant.mistake.change
        return random.Random(repr(name)).random()

    in_file, taken = Counter(each.path for each in every), Counter[str]()
    kept = set()
    for mutant in sorted(every, key=draw):
        taken[mutant.path] += 1
        if in_file[mutant.path] <= FEW or taken[mutant.path] <= per_file:
            kept.add(mutant)
    return [mutant for mutant in every if mutant in kept]


def judge(mutant: Mutant, run_harmless: bool = False) -> tuple[str, str]:
    """The verdict, and the code, the reason or the site."""
    own = subject(mutant.path)
    sites = mutant.site, site_in(mutant.path, mutant.site)
    listed = (reasons().get((site, mutant.mistake.change)) for site in sites)
    reason = next(filter(None, listed), None)
    if reason and not run_harmless:
        return HARMLESS, reason
    try:
        compiled = own.compile(own.mistakes[mutant.mistake])
    except HazardError as error:
        return REFUSED, error.diagnostics[0].code
    code = own.quick_report(compiled, mutant.mistake.loc)
    verdict, code = (BY_CASE, code) if code else own.check(compiled)
    if reason and verdict in FOUND:
        raise UsageError(
            f"{mutant} is listed as harmless, but gets {code}: "
            "the reason is wrong, or this is a false alarm"
        )
    return (HARMLESS, reason) if reason else (verdict, code or mutant.site)


def need_clean_files(verdicts: Mapping[Mutant, str]) -> None:
    """A file that fails as it is makes every mutant fail. So one that passes saves this check."""
    passing = {each.path for each, verdict in verdicts.items() if verdict == MISSED}
    for path in dict.fromkeys(mutant.path for mutant in verdicts):
        if path not in passing:
            subject(path).need_clean()


def meets_target(verdicts: Iterable[str]) -> bool:
    counts = Counter(verdicts)
    return sum(counts[each] for each in FOUND) >= TARGET * _harmful(counts)


def tables(every: Sequence[Mutant], verdicts: Mapping[Mutant, str]) -> str:
    """In Markdown, by kind and by file. A sample plants fewer than are possible."""

    def row(name: str, mutants: Sequence[Mutant]) -> list[object]:
        counts = Counter(verdicts[each] for each in mutants if each in verdicts)
        without, harmful = counts[BY_CASE] + counts[BY_STATIC], _harmful(counts)
        found = without, without + counts[BY_SEARCH]
        shares = (f"{each / harmful:.1%}" if harmful else "none" for each in found)
        by_verdict = (counts[verdict] for verdict in VERDICTS)
        return [name, len(mutants), counts.total(), *by_verdict, *shares]

    def table(
        title: str, groups: Iterable[str], group_of: Callable[[Mutant], str]
    ) -> str:
        shares = "share without search", "share with search"
        head = [title, "possible", "planted", *VERDICTS, *shares]
        members = {name: [m for m in every if group_of(m) == name] for name in groups}
        rows = (row(name, mutants) for name, mutants in members.items() if mutants)
        return markdown(head, [*rows, row("All", every)])

    def file_of(mutant: Mutant) -> str:
        return f"`{Path(mutant.path).name}`"

    by_kind = table("kind", KINDS.values(), lambda each: KINDS[each.mistake.kind])
    by_file = table("file", dict.fromkeys(map(file_of, every)), file_of)
    return f"{by_kind}\n\n{by_file}"


def markdown(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[each.capitalize() for each in head], ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _harmful(counts: Counter[str]) -> int:
    """A mutant that compiles changes behaviour, unless it is listed as harmless."""
    return counts.total() - counts[REFUSED] - counts[HARMLESS]
