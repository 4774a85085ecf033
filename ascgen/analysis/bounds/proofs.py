"""Proves a kernel's obligations, as far as the solver can."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.bounds.data_flow import Cause, DataFlow
from ascgen.analysis.bounds.formulas import Formula
from ascgen.analysis.bounds.invariants import prove_invariants
from ascgen.analysis.bounds.paths import Conditions, Obligation, Paths, Site
from ascgen.analysis.bounds.solver import Solver


class Unproved(NamedTuple):
    obligation: Obligation
    cause: Cause
    gave_up: bool  # otherwise it does not follow from what is known of the path


@dataclass
class Proof:
    """Of one dtype variant. The steps are in the order in which they are taken."""

    paths: Paths
    flow: DataFlow
    solver: Solver
    _proved: set[Obligation] = field(default_factory=set)

    def start(self) -> None:
        """Proves the easy ones of the bounds that a launch could show, in case the budget does not last."""
        self._prove_invariants(thorough=False)
        for cause, path, group in self._groups(arithmetic=False):
            if cause is not Cause.DATA:
                proved = self.solver.following_linearly(path, (o.goal for o in group))
                self._proved.update(each for each in group if each.goal in proved)

    def bounds(self) -> list[Unproved]:
        """What remains. With nothing, a launch leaves no bound before an integer overflows."""
        self._prove_invariants(thorough=True)
        return list(self._remaining(arithmetic=False))

    def arithmetic(self) -> list[Unproved]:
        """What remains of the integers that decide an address or a branch."""
        return list(self._remaining(arithmetic=True))

    def _prove_invariants(self, thorough: bool) -> None:
        for nest in self.paths.nests:
            if thorough and self.solver.is_spent:
                return  # a second attempt would only lose what `start` has proved
            prove_invariants(nest, self.solver, thorough)

    def _groups(
        self, arithmetic: bool
    ) -> Iterator[tuple[Cause, Conditions, list[Obligation]]]:
        """The obligations with one cause and one path. Those that a launch could show come first."""
        groups: dict[tuple[Cause, int], dict[tuple[Site, Formula], Obligation]] = {}
        for each in self.paths.obligations:
            if each.arithmetic == arithmetic:
                group = groups.setdefault((self.flow.cause(each), id(each.path)), {})
                group.setdefault((each.site, each.goal), each)
        start = self.paths.addressable if arithmetic else ()
        for (cause, _), group in sorted(groups.items(), key=lambda item: item[0][0]):
            if left := [each for each in group.values() if each not in self._proved]:
                yield cause, start + left[0].path, left

    def _remaining(self, arithmetic: bool) -> Iterator[Unproved]:
        solver = self.solver
        for cause, path, group in self._groups(arithmetic):
            goals = dict.fromkeys(each.goal for each in group)
            proved = solver.following_linearly(path, goals)
            if not arithmetic:
                left = [goal for goal in goals if goal not in proved]
                proved |= solver.following_by_factors(path, left)
            answers = {g: g in proved or solver.follows(path, g) for g in goals}
            for each in group:
                if not answers[each.goal]:
                    yield Unproved(each, cause, gave_up=answers[each.goal] is None)
