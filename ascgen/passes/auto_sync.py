"""sync="auto": adds the events and barriers that a core is missing.

Each round finds hazards and fixes some, and the last one finds none, which is the proof. A hazard
gets a plain sync, unless a loop reuses the parts of a buffer one after another: see `sync_overlap`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.analysis.one_core.blocks import uses
from ascgen.analysis.one_core.budget import Budget, TooComplex
from ascgen.analysis.one_core.context import Context, Tables
from ascgen.analysis.one_core.flag_words import FlagWords
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reachable, reached
from ascgen.ir.scalars import negation
from ascgen.ir.walk import find, rewrite
from ascgen.passes.sync_across_calls import span_calls
from ascgen.passes.sync_edits import Edits, copied_sync, plain_sync, serial
from ascgen.passes.sync_overlap import Overlapper, misuses
from ascgen.passes.sync_plan import AllFound, Lines, Planner


class _File(NamedTuple):
    """What the rounds of all kernels share."""

    flags: FlagWords
    budget: Budget
    tables: dict[int, Tables]  # by a kernel's index, if its last walk did not give up


def insert_sync(module: n.Module, waiters: n.Module, whole_file: bool) -> n.Module:
    """`module`, whose buffers are placed already, with no race within a core in its auto kernels.

    Nor can a flag or a hand-off overtake earlier work on GM. `waiters` has the code that waits for
    flags, and `whole_file` is whether it has every kernel that may.
    """
    budget = Budget()
    flags = FlagWords(_with_plain_conditions(waiters), whole_file, budget)
    file = _File(flags, budget, {})
    module = given = _with_plain_conditions(module)
    indices = {id(kernel): index for index, kernel in enumerate(module.kernels)}
    groups = [
        [indices[id(kernel)] for kernel in group]
        for group in alike_variants(module)
        if group[0].auto_sync
    ]
    for done, group in enumerate(groups, 1):
        try:
            with budget.sharing(others=len(groups) - done):
                module = _completed_group(module, group, file)
        except TooComplex:
            for index in group:
                module = serial(module, index)
    return span_calls(given, module, functools.partial(_lacks_nothing, file))


def _lacks_nothing(file: _File, module: n.Module, helper: str) -> bool:
    """Whether the kernels that call `helper` are proved to need no more sync, and to misuse no event."""
    for index, kernel in enumerate(module.kernels):
        if helper in (each.name for each in reachable(module, kernel)[1:]):
            try:
                plan = _Rounds(module, index, file).plan(module)
            except TooComplex:
                return False
            if plan.fixes or plan.carried or misuses(plan):
                return False
    return True


def _completed_group(module: n.Module, group: list[int], file: _File) -> n.Module:
    """The other variants start from the sync of the first, so one round usually proves each."""
    first, *others = group
    start, rounds = module, _Rounds(module, first, file)
    module = rounds.completed(module)
    for index in others:
        module = copied_sync(rounds.tables.blocks, start, module, first, index)
    for index in others:
        module = _Rounds(module, index, file).completed(module)
    return module


def _with_plain_conditions(module: n.Module) -> n.Module:
    """Moves a load out of a while loop's condition, where no sync could precede it."""

    def loads(node: object) -> bool:
        return isinstance(node, n.While) and uses(node.condition).loads

    def opened(node: Any) -> Any:
        if not loads(node):
            return node
        leave = n.If(negation(node.condition), (n.Break(node.loc),), (), node.loc)
        return n.While(n.Const(True), (leave, *node.body), node.loc)

    def plain(function: Any) -> Any:
        changes = id(function) in auto and any(map(loads, find(function, n.While)))
        return rewrite(function, opened) if changes else function

    auto = {id(f) for k in module.kernels if k.auto_sync for f in reachable(module, k)}
    helpers, kernels = map(plain, module.helpers), map(plain, module.kernels)
    return replace(module, helpers=tuple(helpers), kernels=tuple(kernels))


class _Rounds:
    """The rounds for the kernel at `index`. Each works on a new module."""

    def __init__(self, module: n.Module, index: int, file: _File) -> None:
        self._index, self._kept = index, file.tables
        self.tables = file.tables.get(index) or Tables(module, file.budget)
        self._added_slots: dict[int, n.EventRef] = {}
        self._sets_flag = file.flags.test_for(module.kernels[index], self.tables)

    def completed(self, module: n.Module) -> n.Module:
        overlapper = Overlapper(self.plan)
        given = reached(module, module.kernels[self._index].body)
        plan = self.plan(module)
        while plan.fixes or plan.carried:
            if not plan.fixes:
                if better := overlapper.improved(plan):
                    plan = better
                    continue
                plan = self.plan(plan.context.module, plain=overlapper.tried)
                overlapper.waiting.clear()
            plan = self.plan(self._fixed(plan))
        return self._without_idle(plan.context, given)

    def plan(
        self,
        module: n.Module,
        sought: Iterable[Lines] = (),
        plain: set[Lines] | None = None,
    ) -> Planner:
        context = Context(module, module.kernels[self._index], self.tables)
        context.budget.spend(len(module.functions) // 4)  # to make the module
        planner = Planner(context, self._sets_flag, plain, sought, self._added_slots)
        self._kept.pop(self._index, None)
        with contextlib.suppress(AllFound):
            walk_kernel(context, planner)
        self._kept[self._index] = self.tables
        return planner

    def _fixed(self, plan: Planner) -> n.Module:
        context, edits = plan.context, Edits(self.tables.blocks)
        for key, syncs in plan.fixes.items():
            for pair, why in syncs.items():
                edits.before[key] += plain_sync(pair, context.loc((key,)), why)
        return edits.applied(context.module, context.kernel)

    def _without_idle(self, context: Context, given: list[n.Stmt]) -> n.Module:
        """A sync may have been planned before an earlier one made it needless."""
        idle = {key for key, orders in context.syncs.items() if not orders}
        idle -= set(map(id, given))
        edits = Edits(self.tables.blocks)
        code = reached(context.module, context.kernel.body)
        for index, stmt in enumerate(code):
            if id(stmt) in idle and isinstance(stmt, (n.Sync, n.Barrier)):
                edits.dropped.add(id(stmt))
                if isinstance(stmt, n.Barrier):
                    reason = code[index - 1]  # a comment
                    edits.dropped.add(id(reason))
        return edits.applied(context.module, context.kernel)
