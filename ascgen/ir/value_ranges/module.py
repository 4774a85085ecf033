"""The ranges of a whole module: arguments go down to the helpers, and results come back up.

All copies of one Python function get the same ranges for their parameters and results, so that
they compute in the same widths, and can be one template.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import usage
from ascgen.ir.scalars import INT
from ascgen.ir.value_ranges.facts import Facts, element_range, hull
from ascgen.ir.value_ranges.function import Findings, Follower, add_visit
from ascgen.ir.walk import find, remembered
from ascgen.sizes import nodes as sizes
from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.ranges import Bounds, upper_limits

K = TypeVar("K")
Source = tuple[bool, Loc]

# No transport has more: this is AICPU_MAX_RANK_NUM in HCCL's aicpu_operator_pub.h.
MOST_RANKS = 128 * 1024
# Each round starts from sound ranges and gives sound ones. More rounds only narrow them.
_ROUNDS = 5


@remembered
def value_ranges(module: n.Module) -> ValueRanges:
    return ValueRanges(module)


def source_of(function: n.Function) -> Source:
    """Equal for the copies of one Python function."""
    return isinstance(function, n.Kernel), function.loc


class ValueRanges:
    """Statements are told apart by their ids. `sizes` has the ranges that hold everywhere."""

    def __init__(self, module: n.Module) -> None:
        self.sizes = _sizes(module)
        self._copies: dict[Source, list[n.Function]] = defaultdict(list)
        self._calls: dict[Source, list[tuple[int, int]]] = defaultdict(list)
        for function in module.functions:
            self._copies[source_of(function)].append(function)
            for call in find(function, n.Call):
                called = source_of(module.helper(call.name))
                self._calls[called].append((id(function), id(call)))
        self._found: dict[int, Findings] = {}
        self._results: dict[tuple[Source, int], Range] = {}
        self._follow(module)
        self._at: dict[int, dict[n.Expr, Range]] = {}
        for found in self._found.values():
            for key, known in found.at.items():
                add_visit(self._at, key, known)

    def at(self, stmt: n.Stmt) -> Facts:
        """What holds whenever the expressions of `stmt` itself are evaluated."""
        return Facts(self.sizes, self._at.get(id(stmt), {}))

    def held(self, function: n.Function, place: object, name: n.Expr) -> Range:
        """All values of the variable that `place` declares. For a parameter, that is `function`."""
        return self._found[id(function)].held.get((id(place), name), ANY)

    def results(self, helper: n.Helper) -> list[Range]:
        source, count = source_of(helper), len(helper.results)
        return [self._results.get((source, index), ANY) for index in range(count)]

    def _assigned(self, helper: n.Helper) -> dict[n.Expr, Range] | None:
        return self._found[id(helper)].assigned if id(helper) in self._found else None

    def _results_for(
        self, helper: n.Helper, passed: Mapping[n.Expr, Range]
    ) -> list[Range]:
        """A helper that moves a slot on gives back its argument, or a value that it assigned."""
        results, assigned = self.results(helper), self._assigned(helper)
        returned = zip(*(each.values for each in find(helper, n.Return)), strict=True)
        for index, (first, *others) in enumerate(returned):
            if assigned is not None and first in passed and set(others) <= {first}:
                results[index] = hull(passed[first], assigned.get(first, passed[first]))
        return results

    def _follow(self, module: n.Module) -> None:
        follower = Follower(module, self.sizes, self._results_for)
        place = {id(each): index for index, each in enumerate(module.functions)}
        order = sorted(self._copies, key=lambda key: place[id(self._copies[key][-1])])
        inputs: dict[int, object] = {}
        for _ in range(_ROUNDS):
            order.reverse()
            is_settled = True
            for source in order:
                passed = self._arguments(source)
                for function in self._copies[source]:
                    params = _parameters(function, passed)
                    called = (module.helper(c.name) for c in find(function, n.Call))
                    given = params, [
                        (self.results(h), self._assigned(h)) for h in called
                    ]
                    if inputs.get(id(function)) != given:
                        inputs[id(function)], is_settled = given, False
                        self._found[id(function)] = follower.follow(function, params)
                returned = (self._found[id(f)].results for f in self._copies[source])
                for index, limits in _joined(returned).items():
                    self._results[source, index] = limits
            if is_settled:
                return

    def _arguments(self, source: Source) -> dict[n.Expr, Range]:
        """Nothing is known until all the calls have been seen."""
        calls = self._calls[source]
        if not all(caller in self._found for caller, _ in calls):
            return {}
        return _joined(self._found[caller].passed[call] for caller, call in calls)


def _joined(tables: Iterable[dict[K, Range]]) -> dict[K, Range]:
    every = defaultdict(list)
    for table in tables:
        for key, limits in table.items():
            every[key].append(limits)
    return {key: functools.reduce(hull, each) for key, each in every.items()}


def _parameters(
    function: n.Function, passed: dict[n.Expr, Range]
) -> dict[n.Expr, Range]:
    params: dict[n.Expr, Range] = {}
    for param in function.params:
        if isinstance(param, n.ScalarParam) and param.dtype.scalar is INT:
            params[n.Var(param.name, INT)] = element_range(param.dtype)
        elif isinstance(param, n.Var) and param.type is INT:
            params[param] = passed.get(param, ANY)
        elif isinstance(param, n.Ref):
            for measure in views.measures(param):
                params[measure] = passed.get(measure, measure.limits)
    return params


def _sizes(module: n.Module) -> Bounds:
    """The ranges of the dims and the built-ins, in every launch that the host lets through."""
    constraints = list(module.constraints)
    for used in (usage(module, kernel) for kernel in module.kernels):
        own = {*sizes.BUILTIN_SIZES, *(n.Dim(dim.name) for dim in used.dims)}
        constraints = [
            each
            for each in constraints
            if each in used.constraints
            or own.isdisjoint(size for size, _, _ in upper_limits(each.condition))
        ]
    bounds = Bounds(module.dims, constraints)
    cores = min(bounds.of(sizes.CORES)[1], module.arch.max_cores)
    ranks = min(bounds.of(sizes.RANKS)[1], MOST_RANKS)
    declared = (kernel.ranks_per_server or 1 for kernel in module.kernels)
    bounds.known |= {
        sizes.CORES: (1, cores),
        sizes.CORE: (0, cores - 1),
        sizes.RANKS: (1, ranks),
        sizes.RANK: (0, ranks - 1),
        sizes.SERVER: (0, ranks - 1),
        sizes.RANKS_PER_SERVER: (1, max([ranks, *declared])),
    }
    for named in module.constants:  # or each use would go through its formula
        bounds.known[named] = bounds.of(named)
    return bounds
