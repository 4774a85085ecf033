"""What a statement is called in a timeline, and what pipe S spends on it."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.value_ranges.facts import DIVISIONS, Division
from ascgen.ir.value_ranges.module import value_ranges
from ascgen.ir.walk import head
from ascgen.sim.site import Site
from ascgen.sizes.evaluator import constant
from ascgen.trace.costs import Costs
from ascgen.trace.emitted import Emitted
from ascgen.trace.steps import Statement

_FREE = n.Buffer, n.Workspace, n.Event, n.Handoff, n.Profile, n.Distinct
LOOP_OPERATORS = 2  # in each iteration: the step and the test
# A compiler divides by a constant with a product and shifts.
_RECIPROCAL_OPERATORS = 4
# FloorDiv and its kin: the remainder, two tests and the correction.
_FLOOR_OPERATORS = 4


class Statements(dict[Site, Statement]):
    """Each is made on first use. A loop has a second one, for each of its iterations."""

    def __init__(
        self, module: n.Module, costs: Costs, cycle: float, emitted: Emitted
    ) -> None:
        self._costs, self._cycle, self._emitted = costs, cycle, emitted
        self._ranges = value_ranges(module)  # as the emitter has them

    def __missing__(self, site: Site) -> Statement:
        stmt, operator = site.stmt, self._costs.scalar_cycles
        assert stmt
        if isinstance(stmt, _FREE):
            cycles = 0.0
        elif site.is_iteration and isinstance(stmt, n.For):
            cycles = LOOP_OPERATORS * operator
        else:
            cycles = operator + self._cycles(stmt, head(stmt))
        publishes = not site.is_iteration and self._emitted.publishes_before(stmt)
        self[site] = Statement(site.loc, _name(stmt), cycles * self._cycle, publishes)
        return self[site]

    def _cycles(self, stmt: n.Stmt, node: object) -> float:
        """For the operators and run-time indexes in `node`, which is a part of `stmt`."""
        own, operator = 0.0, self._costs.scalar_cycles
        parts: tuple[object, ...]
        match node:
            case tuple():
                parts = node
            case n.Apply(_, parts):
                if constant(node) is not None:
                    return 0
                own = self._operator(stmt, node)
            case n.Index(base, items):
                starts = [i.start if isinstance(i, n.Slice) else i for i in items]
                indexes = [i for i in starts if i is not None and constant(i) is None]
                own, parts = len(indexes) * operator, (base, *items)
            case n.At(base, rank):
                lookups = self._emitted.actions.lookups * self._costs.access_cycles
                own, parts = operator + lookups, (base, rank)
            case n.Slice(start, stop):
                parts = start, stop
            case n.For(_, start, stop, step):
                parts = start, stop, step
            case n.Named():  # a size, which is worked out once
                return 0
            case _:
                names = "args", "base", "condition", "value", "values", "view"
                parts = tuple(getattr(node, k) for k in names if hasattr(node, k))
        return own + sum(self._cycles(stmt, part) for part in parts)

    def _operator(self, stmt: n.Stmt, apply: n.Apply) -> float:
        if apply.op in DIVISIONS:
            division = self._ranges.at(stmt).division(apply)
            return self._division(division, constant(apply.args[1]) is not None)
        if apply.op in ("/", "sqrt"):
            return self._costs.divide_float_cycles
        return self._costs.scalar_cycles

    def _division(self, division: Division, by_constant: bool) -> float:
        costs, operator = self._costs, self._costs.scalar_cycles
        if division.power_of_two:
            cycles = operator
        elif by_constant:
            cycles = _RECIPROCAL_OPERATORS * operator
        elif division.bits == 32:
            cycles = costs.divide32_cycles
        else:
            cycles = costs.divide64_cycles
        return cycles + _FLOOR_OPERATORS * operator if division.floors else cycles


def _name(stmt: n.Stmt) -> str:
    match stmt:
        case n.Op(name) | n.Call(name) | n.Profile(name):
            return name
        case n.SetEvent(event) | n.SetHandoff(event):
            return f"set {event.name}"
        case n.WaitEvent(event) | n.WaitHandoff(event):
            return f"wait {event.name}"
        case n.Sync(src, dst):
            return f"sync {src} to {dst}"
        case n.Barrier():
            return "barrier"
    return "scalar"
