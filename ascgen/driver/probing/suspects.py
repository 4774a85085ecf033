"""Looks for a generated test input that shows what the static checks suspect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ascgen.analysis.bounds.formulas import Formula, at_most, negated
from ascgen.analysis.bounds.paths import Paths, Visit
from ascgen.analysis.bounds.solver import Solver
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.bounds.witnesses import Counts, Witnesses
from ascgen.analysis.inputs import Inputs
from ascgen.analysis.verdicts import Verdict
from ascgen.driver.running.generated_inputs import Launcher, Run, is_spent, rank_counts
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc, distinct
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import contains

_ORDERING = n.Sync, n.Barrier, n.WaitEvent
_MAX_CALLS = 4  # of a helper with a suspected line, that are aimed at


def show_suspects(
    launcher: Launcher, verdict: Verdict, effort: int
) -> list[Diagnostic]:
    def shown(runs: list[Run]) -> list[Diagnostic]:
        wanted, varies = verdict.foresees, verdict.data_dependent
        return distinct(
            d for run in runs for d in launcher.reports(run, wanted, varies)
        )

    runs = launcher.at_boundary_sizes(verdict.foresees, verdict.data_dependent)
    if found := shown(runs):
        return found
    runs, tried = [], set[Inputs]()
    aimed = replace(launcher, finds_endless_loops=False)
    for inputs in _aimed_inputs(launcher, verdict, effort):
        if inputs not in tried and (run := aimed.run(inputs)):
            tried.add(inputs)
            runs.append(run)
            if (found := shown([run])) or is_spent(runs, effort):
                break
    return found


def _aimed_inputs(
    launcher: Launcher, verdict: Verdict, effort: int
) -> Iterator[Inputs]:
    code, module = launcher.code, launcher.compiled.module
    if not (
        verdict.suspects and (paths := walk_kernel(module, code.kernel, launcher.chip))
    ):
        return
    witnesses = Witnesses(paths, Solver(effort))
    counts = Counts(rank_counts(code), [launcher.cores])
    branches = [visit for visit in paths.visits if visit.condition is not None]
    skipping = [wish for visit in branches for wish in _without_order(module, visit)]
    repeating = [at_most(2, count) for count in paths.repeats]
    ways = [way for _, lines in verdict.suspects for way in _ways_to(paths, lines)]
    # Most faults of one core lie on the path that skips its events, some in a later iteration.
    goals = [
        (way, wishes) for wishes in (skipping, skipping + repeating) for way in ways
    ]
    for visit in branches:
        assert visit.condition is not None
        for side in visit.condition, negated(visit.condition):
            goals += [([*way, *visit.path, side], repeating) for way in ways]
    for way, wishes in goals:
        if inputs := witnesses.reaching(way, counts, wishes):
            yield inputs
            if inputs.patches:  # the other iterations may have to take the same branch
                yield _spread(inputs)
            if code.usage.has(n.Distinct):
                yield replace(inputs, integers=None)


def _spread(inputs: Inputs) -> Inputs:
    """With the value of the first patch in all other elements of its kind."""
    _, _, dtype, value = inputs.patches[0]
    if dtype.is_float:
        return replace(inputs, floats=value)
    return replace(inputs, integers=int(value))


def _ways_to(paths: Paths, lines: frozenset[Loc]) -> Iterator[list[Formula]]:
    """Conditions on which all of `lines` run, and then each of them."""
    visits = [
        [v.path for v in paths.visits if getattr(v.stmt, "loc", None) == line][
            :_MAX_CALLS
        ]
        for line in sorted(lines, key=lambda loc: (loc.file, loc.line))
    ]
    for together in zip(*visits, strict=False):
        yield [condition for path in together for condition in path]
    for each in visits if len(visits) > 1 else ():
        yield from map(list, each[:1])


def _without_order(module: n.Module, visit: Visit) -> Iterator[Formula]:
    """The condition for the side of a branch that orders nothing, if only one side does."""
    assert isinstance(visit.stmt, n.If) and visit.condition is not None
    then, otherwise = (
        contains(reached(module, block), *_ORDERING)
        for block in (visit.stmt.then, visit.stmt.otherwise)
    )
    if then != otherwise:
        yield negated(visit.condition) if then else visit.condition
