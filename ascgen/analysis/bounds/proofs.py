"""Proves a kernel's obligations, as far as the solver can."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ascgen.analysis.bounds.data_flow import Cause, DataFlow
from ascgen.analysis.bounds.formulas import Formula
from ascgen.analysis.bounds.invariants import prove_invariants
from ascgen.analysis.bounds.paths import Obligation, Paths, Site
from ascgen.analysis.bounds.solver import Solver


class Unproved(NamedTuple):
    obligation: Obligation
    cause: Cause
    gave_up: bool  # otherwise it does not follow from what is known of the path


def prove_bounds(paths: Paths, flow: DataFlow, solver: Solver) -> list[Unproved]:
    """What remains. With nothing, a launch leaves no bound before an integer overflows."""
    for nest in paths.nests:
        prove_invariants(nest, solver)
    return list(_remaining(paths, flow, solver, arithmetic=False))


def prove_arithmetic(paths: Paths, flow: DataFlow, solver: Solver) -> list[Unproved]:
    """What remains of the integers that decide an address or a branch. Call it second."""
    return list(_remaining(paths, flow, solver, arithmetic=True))


def _remaining(
    paths: Paths, flow: DataFlow, solver: Solver, arithmetic: bool
) -> Iterator[Unproved]:
    groups: dict[tuple[Cause, int], dict[tuple[Site, Formula], Obligation]] = {}
    for each in paths.obligations:
        if each.arithmetic == arithmetic:
            group = groups.setdefault((flow.cause(each), id(each.path)), {})
            group.setdefault((each.site, each.goal), each)
    # The budget goes first to those that a launch could show.
    for (cause, _), group in sorted(groups.items(), key=lambda item: item[0][0]):
        obligations = list(group.values())
        path = (paths.addressable if arithmetic else ()) + obligations[0].path
        goals = dict.fromkeys(each.goal for each in obligations)
        proved = solver.following_linearly(path, goals)
        answers = {goal: goal in proved or solver.follows(path, goal) for goal in goals}
        for each in obligations:
            if not answers[each.goal]:
                yield Unproved(each, cause, gave_up=answers[each.goal] is None)
