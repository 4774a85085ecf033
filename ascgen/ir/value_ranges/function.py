"""Follows the ranges of one function's integers through its branches and loops."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.scalars import INT, negation, type_of
from ascgen.ir.value_ranges.facts import INT32, Facts, hull, is_distance
from ascgen.ir.walk import contains, find, head, remembered, walk
from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.operators import MIRRORED
from ascgen.sizes.ranges import Bounds

Known = ChainMap[n.Expr, Range]  # one map for each open block
_NAMES = n.Var, n.Measure, n.Dim, n.Builtin, n.Named
# Each pass goes through the function once, however deep its loops are. The ranges at the head of a
# loop grow freely at first, then in steps to 32 and 64 bits, and at last they are given up.
_FREE_PASSES, _MOST_PASSES = 2, 7


@dataclass
class Findings:
    """`at` is by the id of a statement. `held` has all values of each variable that one declares."""

    at: dict[int, dict[n.Expr, Range]] = field(default_factory=dict)
    held: dict[tuple[int, n.Expr], Range] = field(default_factory=dict)
    passed: dict[int, dict[n.Expr, Range]] = field(default_factory=dict)  # by each call
    results: dict[int, Range] = field(default_factory=dict)
    assigned: dict[n.Expr, Range] = field(default_factory=dict)  # after the declaration


def add_visit(
    visits: dict[int, dict[n.Expr, Range]], key: int, own: dict[n.Expr, Range]
) -> None:
    """A pass may have put one statement in two places. Then only what holds in both counts."""
    if (old := visits.get(key)) is not None:
        own = {name: hull(own[name], old[name]) for name in own if name in old}
    visits[key] = own


class Follower:
    """`results_of` gives the ranges of what a helper returns, for these arguments."""

    def __init__(
        self,
        module: n.Module,
        sizes: Bounds,
        results_of: Callable[[n.Helper, Mapping[n.Expr, Range]], Sequence[Range]],
    ) -> None:
        self._module, self._sizes, self._results_of = module, sizes, results_of
        self._found = Findings()
        # The id of each name's latest declaration.
        self._declared: dict[n.Expr, int] = {}
        self._heads: dict[int, dict[n.Expr, Range]] = {}  # of what each loop assigns
        self._loops: list[dict[n.Expr, Range]] = []
        self._passes, self._grew = 0, False

    def follow(self, function: n.Function, params: Mapping[n.Expr, Range]) -> Findings:
        self._heads, self._passes, self._grew = {}, 0, True
        while self._grew:
            self._found, self._grew = Findings(), False
            known = Known()
            for param, limits in params.items():
                self._declare(known, function, param, limits)
            self._block(function.body, known)
            self._passes += 1
        return self._found

    def _declare(
        self, known: Known, place: object, name: n.Expr, limits: Range
    ) -> None:
        self._declared[name] = id(place)
        key, known[name] = (id(place), name), limits
        self._found.held[key] = hull(self._found.held.get(key, limits), limits)

    def _assign(self, known: Known, stmt: n.Stmt, to: n.Target, limits: Range) -> None:
        if to.var.type is not INT:
            return
        if to.new:
            self._declare(known, stmt, to.var, limits)
        else:
            key, known[to.var] = (self._declared[to.var], to.var), limits
            self._found.held[key] = hull(self._found.held[key], limits)
            assigned = self._found.assigned
            assigned[to.var] = hull(assigned.get(to.var, limits), limits)

    def _note(self, stmt: n.Stmt, known: Known) -> Facts:
        # A ChainMap would hash each name twice for each open block.
        names, own = _read_by(stmt), dict[n.Expr, Range]()
        for block in filter(None, reversed(known.maps)):
            own.update({name: block[name] for name in names if name in block})
        add_visit(self._found.at, id(stmt), own)
        return Facts(self._sizes, own)

    def _block(self, block: n.Block, known: Known) -> bool:
        """Whether control may reach the end of `block`."""
        reached = True
        for stmt in block:
            reached &= self._statement(stmt, known)
        return reached

    def _statement(self, stmt: n.Stmt, known: Known) -> bool:
        if isinstance(stmt, n.While):
            self._loop(stmt, known)
            return True
        facts = self._note(stmt, known)
        match stmt:
            case n.Assign(target, value) if target.var.type is INT:
                self._assign(known, stmt, target, facts.of(value))
            case n.Op(target=n.Target() as target):
                self._assign(known, stmt, target, ANY)
            case n.NameView(ref, view):
                for measure, limits in _measured(ref, view, facts):
                    self._declare(known, stmt, measure, limits)
            case n.Call():
                self._call(stmt, known, facts)
            case n.Require(condition):
                self._assume(condition, known)
            case n.If():
                return self._if(stmt, known)
            case n.For():
                self._loop(stmt, known)
            case n.Break() | n.Continue():
                self._go_round(known)
                return False
            case n.Return(values):
                results = self._found.results
                for index, value in enumerate(values):
                    limits = facts.of(value) if type_of(value) is INT else ANY
                    results[index] = hull(results.get(index, limits), limits)
                return False
        return True

    def _call(self, call: n.Call, known: Known, facts: Facts) -> None:
        helper, passed = self._module.helper(call.name), dict[n.Expr, Range]()
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(param, n.Ref) and isinstance(arg, n.View):
                passed.update(_measured(param, arg, facts))
            elif isinstance(param, n.Var) and param.type is INT:
                assert isinstance(arg, n.Expr)
                passed[param] = facts.of(arg)
        add_visit(self._found.passed, id(call), passed)
        results = self._results_of(helper, passed)
        for target, limits in zip(call.targets, results, strict=False):
            self._assign(known, call, target, limits)

    def _if(self, stmt: n.If, known: Known) -> bool:
        ends = []
        tests = stmt.condition, negation(stmt.condition)
        for test, block in zip(tests, (stmt.then, stmt.otherwise), strict=True):
            self._assume(test, inner := known.new_child())
            if self._block(block, inner):
                ends.append(inner)
        for name in {name for end in ends for name in end.maps[0]}:
            if name in known or not isinstance(name, (n.Var, n.Measure)):
                first, last = (Facts(self._sizes, ends[i]).of(name) for i in (0, -1))
                known[name] = hull(first, last)
        return bool(ends)

    def _loop(self, loop: n.For | n.While, known: Known) -> None:
        assigned = _assigned_in(loop)
        carried = self._heads.setdefault(id(loop), {})
        for var in filter(known.__contains__, assigned):
            entry = known[var] if self._passes < _MOST_PASSES else ANY
            known[var] = carried[var] = hull(carried.get(var, entry), entry)
        inner = known.new_child()
        if isinstance(loop, n.While):
            self._note(loop, known)
            self._assume(loop.condition, inner)
        else:
            self._count(loop, inner, assigned)
        self._loops.append(carried)
        if self._block(loop.body, inner):
            self._go_round(inner)
        self._loops.pop()
        known.update(carried)

    def _count(self, loop: n.For, inner: Known, assigned: Sequence[n.Var]) -> None:
        facts = Facts(self._sizes, self._found.at[id(loop)])
        start, stop, step = map(facts.of, (loop.start, loop.stop, loop.step))
        low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
        high = start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
        if step[0] >= 0:
            high = max(low, stop[1] - 1)
        elif step[1] <= 0:
            low = min(high, stop[0] + 1)
        self._declare(inner, loop, loop.var, (low, high))
        # In C++ the variable also takes the value that ends the loop.
        after = low + min(step[0], 0), high + max(step[1], 0)
        self._found.held[id(loop), loop.var] = hull(start, after)
        varies = contains(loop.stop, n.Load) or set(assigned) & set(walk(loop.stop))
        if step[0] >= 0 and not varies:
            inner[n.Apply("-", (loop.stop, loop.var))] = 1, math.inf

    def _go_round(self, known: Known) -> None:
        """The values here can reach the head of the loop, or the code after it."""
        carried = self._loops[-1]
        for var, old in carried.items():
            low, high = hull(old, known[var])
            if (low, high) == old:
                continue
            if self._passes >= _FREE_PASSES and low < old[0]:
                low = INT32[0] if low >= INT32[0] else -math.inf
            if self._passes >= _FREE_PASSES and high > old[1]:
                high = INT32[1] if high <= INT32[1] else math.inf
            carried[var], self._grew = (low, high), True

    def _assume(self, condition: n.Expr, known: Known) -> None:
        match condition:
            case n.Apply("and", parts):
                for part in parts:
                    self._assume(part, known)
            case n.Apply("not", [n.Apply("or", parts)]):
                for part in parts:
                    self._assume(negation(part), known)
            case n.Apply(op, [a, b]) if op in MIRRORED and type_of(a) is INT:
                facts = Facts(self._sizes, known)
                for name, sign, other in (a, op, b), (b, MIRRORED[op], a):
                    if isinstance(name, _NAMES):
                        known[name] = _narrowed(facts.of(name), sign, facts.of(other))


def _narrowed(own: Range, op: str, other: Range) -> Range:
    """The part of `own` for which the comparison can hold. If it never does, all of it."""
    low, high = own
    if op in ("<", "<=", "=="):
        high = min(high, other[1] - 1 if op == "<" else other[1])
    if op in (">", ">=", "=="):
        low = max(low, other[0] + 1 if op == ">" else other[0])
    if op == "!=" and other[0] == other[1]:
        low = low + 1 if low == other[0] else low
        high = high - 1 if high == other[0] else high
    return (low, high) if low <= high else own


def _measured(ref: n.Ref, view: n.View, facts: Facts) -> Iterator[tuple[n.Expr, Range]]:
    """A slice with a negative length is out of bounds, so a measure is not negative."""
    for measure, size in views.measures(ref, views.view_type(view)).items():
        low, high = facts.of(size)
        yield measure, (max(low, 0), max(high, 0))


@remembered
def _read_by(stmt: n.Stmt) -> set[n.Expr]:
    """The expressions in `stmt` itself that `Facts` looks up."""
    nodes = find(head(stmt), n.Expr)
    return {each for each in nodes if isinstance(each, _NAMES) or is_distance(each)}


@remembered
def _assigned_in(loop: n.For | n.While) -> list[n.Var]:
    targets = find(loop, n.Target)
    return list(dict.fromkeys(each.var for each in targets if not each.new))
