"""Plain `ascgen check` of the large examples, against the baseline's check of its own examples."""

from __future__ import annotations

from pathlib import Path

from benchmarks.baseline import COMMIT, baseline
from benchmarks.measure import ROOT, Figure
from benchmarks.processes import Commands, commands

NAMES = "dispatch", "combine", "collectives", "layered_moe"
_ROUNDS = 3


def _check(run: Commands, tree: Path, name: str) -> float:
    done = run.python("-m", "ascgen", "check", f"dsl_examples/{name}.py", tree=tree)
    assert " passed" in done.output and "warning" not in done.output, done.output
    assert tree != ROOT or "\n  searched " in done.output, done.output
    return done.seconds


def examples() -> list[Figure]:
    figures = []
    with baseline() as old, commands() as run:
        for tree in old, ROOT:  # for the bytecode and the caches
            _check(run, tree, "add")
        for name in NAMES:
            rounds = [
                [_check(run, tree, name) for tree in (old, ROOT)]
                for _ in range(_ROUNDS)
            ]
            before, seconds = map(min, zip(*rounds, strict=True))
            detail = f"{seconds:.1f} s against {before:.1f} s"
            what = f"{name}.py, against {COMMIT}"
            figures.append(Figure(what, seconds / before, "x", detail, at_most=1))
    return figures
