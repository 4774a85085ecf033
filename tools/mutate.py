"""Breaks the examples in one place at a time, and counts how often ascgen notices."""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import mutant_check
from mutant_mistakes import KINDS
from mutant_order import keeps_order
from mutant_reasons import reasons, site_of
from mutants import Edit, applied, as_written, mutants

from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.loader import load
from ascgen.driver.project.settings import options_for
from ascgen.driver.running import cases, targets
from ascgen.frontend.api.kernels import CaseMaker, Kernel
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import for_each_kind
from ascgen.ir.diagnostics import HazardError, Loc
from ascgen.passes.allocate import allocate
from ascgen.passes.scalar_loads import order_scalar_loads
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sim.ordering.schedules import IN_STEP

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES, PROTOCOLS = ROOT / "dsl_examples", ROOT / "docs" / "protocols.md"
SYNC, MISTAKES = "sync", "mistakes"
VERDICTS = REPORTED, DIFFERS, PROVED, LISTED, UNEXPLAINED = (
    "reported",
    "differs",
    "proved",
    "listed",
    "unexplained",
)
M = TypeVar("M")


@dataclass(frozen=True)
class Mutant:
    """`users` are the kernel files that have this line, which may be in a module they share."""

    file: str
    line: int
    kind: str
    change: str
    # Its name in the table of reasons, which outlives a change of line numbers.
    site: str
    users: tuple[tuple[str, Loc], ...] = ()


class Witness(targets.Interpreter):
    """Keeps the errors that a case expects, since a case need not say on which ranks, or with what values."""

    def __init__(self, chip: Chip) -> None:
        super().__init__(chip, IN_STEP)
        self.expected: list[object] = []

    def run(
        self, launches: Sequence[Launch], collect: Collect
    ) -> tuple[targets.Found, bool]:
        found, halted = super().run(launches, collect)
        self.expected = [(each.message, each.notes, launch) for each, launch in found]
        return found, halted


def _numbered(module: n.Module) -> n.Module:
    return order_scalar_loads(allocate(module))


class Subject:
    """A kernel file, its mutants, and its cases with the cheapest first."""

    def __init__(self, path: str) -> None:
        self._errors: dict[int, list[object]] = {}
        self.chip = options_for(path).chip
        with load(path, self.chip.arch) as self.compiled:
            self.module = as_written(self.compiled.module)
            self.edits = mutants(self.module)
            self.cases = [
                (k, maker) for k in self.compiled.kernels for maker in k.cases
            ]

    @functools.cached_property
    def by_cost(self) -> list[tuple[Kernel, CaseMaker]]:
        def cost(case: tuple[Kernel, CaseMaker]) -> int:
            trial = cases.prepare(self.compiled, *case)
            launches = cases.bind(trial, self.chip)[1]
            values = (
                v for r in trial.requests for own in r.values for v in own.values()
            )
            size = sum(getattr(value, "size", 1) for value in values)
            return size + 100 * trial.ranks * sum(each.cores for each in launches)

        return sorted(self.cases, key=cost)

    def run(self, edits: list[Edit], thorough: bool) -> tuple[str, str] | None:
        """The first sign that something is wrong, as a verdict and its detail.

        Unless `thorough`, only the first case of each case function runs.
        """
        try:
            module = for_each_kind(applied(self.module, edits), _numbered)
        except HazardError as error:
            return REPORTED, error.diagnostics[0].code
        mutant = Compiled(module, self.compiled.paths, self.compiled.kernels)
        first = {maker.function: maker for _, maker in reversed(self.cases)}
        for index, (kernel, maker) in enumerate(self.by_cost):
            if not (thorough or first[maker.function] is maker):
                continue
            witness = Witness(self.chip)
            if found := cases.run_case(mutant, kernel, maker, [witness], set()):
                return REPORTED, found[0].code
            if witness.expected and witness.expected != self._expected(index):
                return DIFFERS, f"{maker.label} fails otherwise"
        return None

    def _expected(self, index: int) -> list[object]:
        if index not in self._errors:
            witness, (kernel, maker) = Witness(self.chip), self.by_cost[index]
            cases.run_case(self.compiled, kernel, maker, [witness], set())
            self._errors[index] = witness.expected
        return self._errors[index]


subject = functools.cache(Subject)


def every_mutant(paths: Sequence[str]) -> list[Mutant]:
    users: dict[Mutant, list[tuple[str, Loc]]] = {}
    for path in paths:
        for loc, kind, change in subject(path).edits:
            file = loc.file  # as it stands, if it is one of the library
            if file in (paths_of := subject(path).compiled.paths):
                file = str(Path(paths_of[file]).resolve())
            site = site_of(file, loc.line, kind)
            mutant = Mutant(file, loc.line, kind, change, site)
            users.setdefault(mutant, []).append((path, loc))
    found = [replace(mutant, users=tuple(each)) for mutant, each in users.items()]
    return sorted(found, key=lambda mutant: (mutant.file, mutant.line))


def judge(mutant: Mutant) -> tuple[str, str]:
    """The verdict, and the code or the reason."""
    work = [
        (subject(path), subject(path).edits[loc, mutant.kind, mutant.change])
        for path, loc in mutant.users
    ]
    proved = all(keeps_order(each.module, e) for each, edits in work for e in edits)
    for each, edits in work:
        if noticed := each.run(edits, thorough=not proved):
            return noticed
    if proved:
        return PROVED, "all that was ordered still is"
    if reason := reasons().get((mutant.site, mutant.change)):
        return LISTED, reason
    return UNEXPLAINED, mutant.site


def _judge_all(
    judge: Callable[[M], tuple[str, str]], chosen: Sequence[M], jobs: int
) -> Iterator[tuple[str, str]]:
    if jobs == 1:
        yield from map(judge, chosen)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(judge, chosen)


def _sample(chosen: list[M], args: argparse.Namespace) -> list[M]:
    if not args.sample:
        return chosen
    draw = random.Random(args.seed).random
    return sorted(chosen, key=lambda _: draw())[: args.sample]


def examples() -> list[str]:
    return [str(path) for path in sorted(EXAMPLES.glob("*.py"))]


def protocols(folder: str) -> list[str]:
    """Writes the kernel files of the page on protocols to `folder`."""
    page, paths = PROTOCOLS.read_text(encoding="utf-8"), []
    for text, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page, re.S):
        Path(folder, name).write_text(text, encoding="utf-8")
        paths.append(str(Path(folder, name)))
    return paths


def _break_sync(paths: Sequence[str], args: argparse.Namespace) -> bool:
    """Whether every mutant is explained."""
    chosen = _sample(every_mutant(paths), args)
    for path in paths:
        # Otherwise every mutant would count as reported. A sample checks fewer cases.
        if noticed := subject(path).run([], thorough=not args.sample):
            raise UsageError(f"{path} fails before any mutation: {noticed[1]}")
    counts, by_file = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for mutant, (verdict, why) in zip(
        chosen, _judge_all(judge, chosen, args.jobs), strict=True
    ):
        counts[verdict] += 1
        by_file[f"`{Path(mutant.file).name}`"][verdict] += 1
        place = f"{Path(mutant.file).name}:{mutant.line}"
        print(f"{place}: {mutant.kind}, {mutant.change}: {verdict} ({why})", flush=True)
    rows = [
        [name, each.total(), *(each[verdict] for verdict in VERDICTS)]
        for name, each in (*by_file.items(), ("All", counts))
    ]
    print(f"\n{mutant_check.markdown(['file', 'mutants', *VERDICTS], rows)}\n")
    print(f"{len(chosen)} mutants:", ", ".join(f"{counts[v]} {v}" for v in VERDICTS))
    return not counts[UNEXPLAINED]


def _plant_mistakes(
    paths: Sequence[str], kinds: Sequence[str], args: argparse.Namespace
) -> bool:
    """Whether the share that is found meets the target."""
    every = mutant_check.every_mutant(paths, kinds)
    chosen = _sample(mutant_check.sampled(every, args.per_file, args.seed), args)
    checked = functools.partial(mutant_check.judge, run_harmless=args.run_harmless)
    verdicts = {}
    for mutant, (verdict, why) in zip(
        chosen, _judge_all(checked, chosen, args.jobs), strict=True
    ):
        verdicts[mutant] = verdict
        print(f"{mutant}: {verdict} ({why})", flush=True)
    mutant_check.need_clean_files(verdicts)
    print(f"\n{mutant_check.tables(every, verdicts)}")
    return mutant_check.meets_target(verdicts.values())


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _kinds(text: str) -> set[str]:
    words, known = set(text.split(",")), [SYNC, MISTAKES, *KINDS]
    if unknown := sorted(words - set(known)):
        message = f"no kind is called {unknown[0]!r}; choose from {', '.join(known)}"
        raise argparse.ArgumentTypeError(message)
    return words


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help=f"default: the examples, and for {MISTAKES} also the kernels of {PROTOCOLS.name}",
    )
    parser.add_argument(
        "--kinds",
        type=_kinds,
        default={SYNC},
        metavar="KIND,…",
        help=f"{SYNC} (the default), {', '.join(KINDS)}, or {MISTAKES} for all but {SYNC}",
    )
    parser.add_argument("--sample", type=_positive, metavar="N", help="only N mutants")
    parser.add_argument(
        "--per-file",
        type=_positive,
        metavar="N",
        help=f"only N {MISTAKES} in a file that has over {mutant_check.FEW}",
    )
    parser.add_argument(
        "--run-harmless",
        action="store_true",
        help=f"also check the {MISTAKES} that are listed as harmless, which must get no error",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the samples")
    parser.add_argument("--jobs", type=_positive, default=1, help="processes")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args, passed = _parser().parse_args(argv), True
    try:
        if SYNC in args.kinds:
            passed &= _break_sync(args.files or examples(), args)
        if kinds := [kind for kind in KINDS if {kind, MISTAKES} & args.kinds]:
            with tempfile.TemporaryDirectory() as folder:
                paths = args.files or protocols(folder) + examples()
                passed &= _plant_mistakes(paths, kinds, args)
    except (UsageError, HazardError) as error:
        print(error, file=sys.stderr)
        return 2
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
