"""Compares the sets and the waits of a kernel's hand-offs, and finds inputs at which they may go wrong."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascgen.analysis.bounds.formulas import (
    Formula,
    all_of,
    any_of,
    equal,
    less,
    negated,
)
from ascgen.analysis.bounds.launches import unknowns_of
from ascgen.analysis.bounds.paths import Paths
from ascgen.analysis.bounds.solver import Solver
from ascgen.analysis.bounds.witnesses import Witnesses
from ascgen.analysis.handoffs.sums import Count
from ascgen.analysis.handoffs.walker import Counter, Uncountable
from ascgen.hw.arch import Chip
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import parts
from ascgen.ir.kernel_usage import usage
from ascgen.ir.walk import find
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS
from ascgen.sizes.polynomial import Term, term


@dataclass
class Balance:
    """Of one dtype variant. It holds for the launches in which no requirement fails."""

    witnesses: Witnesses
    unproved: list[n.Handoff] = field(default_factory=list)
    # Conditions on which the counts differ.
    doubts: list[Formula] = field(default_factory=list)
    # Conditions on which a slot is set more often than it can count. Only a launch can show that
    # each set is ordered after the wait that makes room for it.
    many: list[tuple[n.Handoff, Formula]] = field(default_factory=list)


def balance_of(module: n.Module, kernel: n.Kernel, chip: Chip, effort: int) -> Balance:
    used, handoffs = usage(module, kernel), list(find(kernel, n.Handoff))
    paths = Paths(kernel, unknowns_of(module, kernel, used, chip))
    counter, sizes = Counter(paths), paths.unknowns.sizes
    constraints = (counter.evaluator.condition(c.condition) for c in used.constraints)
    first = sizes[CORE].divisible_part(VECTORS_PER_CUBE) * VECTORS_PER_CUBE
    paths.accepted = (
        less(first, sizes[CORES]),
        less(sizes[RANK], sizes[RANKS]),
        *constraints,
    )
    balance, solver = Balance(Witnesses(paths, Solver(effort))), Solver(effort)
    vector, cube = parts(module, kernel)
    cores = []
    try:
        for part, offset in (cube, 0), *((vector, i) for i in range(VECTORS_PER_CUBE)):
            sizes[CORE] = first + offset
            cores.append(counter.count(part))
    except (Uncountable, RecursionError):
        balance.unproved = handoffs
        return balance

    def total(counts: list[Count], handoff: n.Handoff, slot: int) -> Term:
        own = (c for c in counts if (c.handoff, c.slot) == (handoff.name, slot))
        each = (
            counter.values.choose(all_of(*c.conditions), c.times, term(0)) for c in own
        )
        return sum(each, term(0))

    for handoff in handoffs:
        slots = range(handoff.type.slots)
        totals = [[total(counts, handoff, slot) for counts in cores] for slot in slots]
        goals = (equal(own, other) for own, *others in totals for other in others)
        for goal in dict.fromkeys(goals):
            if goal is not True and not solver.follows(paths.accepted, goal):
                balance.unproved.append(handoff)
                balance.doubts.append(negated(goal))
                break
        full = (less(module.arch.handoff_depth, own) for own, *_ in totals)
        balance.many.append((handoff, any_of(*full)))
    return balance
