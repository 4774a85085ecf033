"""sync="auto": adds the events and barriers that a core is missing.

Each round finds hazards and fixes some, and the last one finds none, which is the proof. A hazard
gets a plain sync, unless a loop reuses the parts of a buffer one after another. Then it gets an event
with a slot for each part, so that an iteration waits only for the one that last used its part.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ascgen.analysis.one_core.context import Context, Findings, TooComplex
from ascgen.analysis.one_core.flag_words import FlagWords
from ascgen.analysis.one_core.state import Access
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.base.names import unused_name
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable, reached
from ascgen.ir.scalars import INT, negation
from ascgen.ir.walk import (
    contains,
    expand_all,
    find,
    head,
    map_bodies,
    names_in,
    rewrite,
    statements,
)
from ascgen.passes.sync_plan import Lines, Pair, Planner, free_ids, parts
from ascgen.sizes.nodes import ONE, ZERO

Insertions = Mapping[int, Sequence[n.Stmt]]  # by the id of a statement


def separate_helpers(module: n.Module) -> n.Module:
    """Copies the helpers that both kinds of kernel use, so that manual ones get nothing added."""
    manual, auto = set[str](), set[str]()
    for kernel in module.kernels:
        _, *called = reachable(module, kernel)
        (auto if kernel.auto_sync else manual).update(each.name for each in called)
    taken = names_in(module)
    copies = {name: unused_name(f"{name}_auto", taken) for name in manual & auto}

    def renamed(node: Any) -> Any:
        if isinstance(node, (n.Call, n.Helper)) and node.name in copies:
            return replace(node, name=copies[node.name])
        return node

    helpers: list[n.Helper] = []
    for helper in module.helpers:
        if helper.name in copies:
            helpers.append(helper)
        helpers.append(rewrite(helper, renamed) if helper.name in auto else helper)
    kernels = tuple(rewrite(k, renamed) if k.auto_sync else k for k in module.kernels)
    return replace(module, helpers=tuple(helpers), kernels=kernels)


def insert_sync(module: n.Module, whole_file: bool) -> n.Module:
    """`module`, whose buffers are placed already, with no race within a core in its auto kernels.

    Nor can a flag overtake earlier work on GM. `whole_file` is whether `module` has every kernel
    that may wait for one.
    """
    flags = FlagWords(module, whole_file)
    for index, kernel in enumerate(module.kernels):
        if kernel.auto_sync:
            module = _with_plain_conditions(module, module.kernels[index])
            try:
                module = _Rounds(index, flags).completed(module)
            except TooComplex:
                module = _serial(module, module.kernels[index])
    return module


def _serial(module: n.Module, kernel: n.Kernel) -> n.Module:
    """Drains the pipes before every access, which needs no analysis to be right."""
    why = f"Added because {kernel.name} has too many paths to find what it needs."
    before: Insertions = {
        id(stmt): [n.Comment(why), n.Barrier(None, stmt.loc)]
        for stmt in reached(module, kernel.body)
        if not isinstance(stmt, n.Comment)
        and contains(head(stmt), n.Op, n.Store, n.Load)
    }
    return _inserted(module, before, {})


def _with_plain_conditions(module: n.Module, kernel: n.Kernel) -> n.Module:
    """Moves a load out of a while loop's condition, where no sync could precede it."""

    def opened(node: Any) -> Any:
        if not (isinstance(node, n.While) and contains(node.condition, n.Load)):
            return node
        leave = n.If(negation(node.condition), (n.Break(node.loc),), (), node.loc)
        return n.While(n.Const(True), (leave, *node.body), node.loc)

    own = set(map(id, reachable(module, kernel)))
    return map_bodies(
        module, lambda f: rewrite(f.body, opened) if id(f) in own else f.body
    )


class _Rounds:
    """The rounds for the kernel at `index`. Each works on a new module."""

    def __init__(self, index: int, flags: FlagWords) -> None:
        self._index, self._flags = index, flags
        self._plain: set[Lines] = set()  # hazards that get only a plain sync

    def completed(self, module: n.Module) -> n.Module:
        plan = first = self._plan(module)
        while plan.fixes or plan.carried:
            if not plan.fixes and (better := self._overlapping(plan)):
                module, plan = better.context.module, better
                continue
            if not plan.fixes:
                plan = self._plan(module, self._plain)
            before: dict[int, list[n.Stmt]] = {key: [] for key in plan.fixes}
            for key, syncs in plan.fixes.items():
                for pair, why in syncs.items():
                    before[key] += _sync(pair, plan.context.loc((key,)), why)
            module = _inserted(module, before, {})
            plan = self._plan(module)
        # A sync may have been planned before an earlier one made it needless.
        idle = {key for key, orders in plan.context.syncs.items() if not orders}
        idle -= set(map(id, first.code))
        dropped = set()
        for index, stmt in enumerate(plan.code):
            if id(stmt) in idle and isinstance(stmt, (n.Sync, n.Barrier)):
                dropped.add(id(stmt))
                if isinstance(stmt, n.Barrier):
                    dropped.add(id(plan.code[index - 1]))  # the comment with its reason
        return expand_all(module, lambda stmt: [] if id(stmt) in dropped else [stmt])

    def _plan(self, module: n.Module, plain: set[Lines] | None = None) -> Planner:
        context = Context(module, module.kernels[self._index], Findings())
        walk_kernel(context, planner := Planner(context, self._flags, plain))
        return planner

    def _overlapping(self, plan: Planner) -> Planner | None:
        """The plan after one hazard is fixed without ending the overlap, if one can be."""

        # The first user of a part waits for its last one, which usually orders those between.
        def urgency(lines: Lines) -> tuple[object, ...]:
            earlier, later = plan.carried[lines]
            _, last, first = _carrier(plan, earlier, later)
            depth, same_pipe = len(earlier.carried), earlier.pipe is later.pipe
            ties = lines.later.line, -lines.earlier.line, str(lines)
            return -depth, first, same_pipe, -last, *ties

        def misuses(each: Planner) -> int:
            suspects = each.context.findings.suspects
            return sum(code == "event-misuse" for code, _ in suspects)

        for lines in sorted(set(plan.carried) - self._plain, key=urgency):
            self._plain.add(lines)
            earlier, later = plan.carried[lines]
            for module in _candidates(plan, earlier, later):
                trial = self._plan(module)
                if lines not in trial.carried and misuses(trial) <= misuses(plan):
                    return trial
            if parts(later) > 1:
                return None
        return None


def _sync(pair: Pair | None, loc: Loc, why: str) -> list[n.Stmt]:
    if pair and pair.src is not pair.dst:
        return [n.Sync(pair.src, pair.dst, loc, why=why)]
    pipe = pair.src if pair else None
    return [n.Comment(f"Added because {why}."), n.Barrier(pipe, loc)]


def _inserted(module: n.Module, before: Insertions, after: Insertions) -> n.Module:
    def surrounded(stmt: n.Stmt) -> list[n.Stmt]:
        return [*before.get(id(stmt), ()), stmt, *after.get(id(stmt), ())]

    return expand_all(module, surrounded)


class _Carrier(NamedTuple):
    """The loop that carries a hazard, and where in its body a part's use ends and starts again."""

    loop: n.For | n.While
    last: int
    first: int


def _carrier(plan: Planner, earlier: Access, later: Access) -> _Carrier:
    loop, depth = plan.context.statements[earlier.carried[-1]], len(earlier.carried)
    assert isinstance(loop, (n.For, n.While))
    position = list(map(id, loop.body)).index
    return _Carrier(loop, position(earlier.trail[depth]), position(later.trail[depth]))


def _candidates(plan: Planner, earlier: Access, later: Access) -> Iterator[n.Module]:
    """Modules in which the hazard may be gone, with the most overlap first."""
    module, pair = plan.context.module, Pair(earlier.pipe, later.pipe)
    loop, last, first = _carrier(plan, earlier, later)
    why = plan.reason(earlier, later)
    spare = free_ids(plan.context, pair) - 1  # one id is kept for plain syncs
    if parts(later) < 2 or spare < 0:
        return
    if last < first:
        # A part is filled an iteration ahead. Waiting before the next one is started waits for no more.
        yield _inserted(module, {id(loop.body[last]): _sync(pair, loop.loc, why)}, {})
        return
    function = next(
        f for f in module.functions if any(s is loop for s in statements(f.body))
    )
    taken, loc = names_in(module), loop.loc
    part = n.Var(unused_name("part", taken), INT)
    first_part = n.Assign(n.Target(part, True), ZERO, loc)
    stem = f"{earlier.pipe}_{later.pipe}_parts".lower()
    for slots in range(parts(later), 1, -1):
        kind = n.EventType(*pair, slots)
        following = n.Apply("%", (n.Apply("+", (part, ONE)), n.Const(slots)))
        next_part = n.Assign(n.Target(part, False), following, loc)
        # Loops that follow each other can share an event, and its ids.
        events = find(function.body, n.Event)
        names = [e.name for e in events if e.type == kind and e.name.startswith(stem)]
        if slots <= spare:
            names.append(unused_name(stem, taken))
        for name in names:
            each = [n.EventRef(name, kind, n.Const(slot)) for slot in range(slots)]
            current = n.EventRef(name, kind, part)
            start, end = id(loop.body[first]), id(loop.body[last])
            before: dict[int, list[n.Stmt]] = {
                id(loop): [*(n.SetEvent(ref, loc) for ref in each), first_part],
                start: [n.Comment(f"Added because {why}."), n.WaitEvent(current, loc)],
            }
            after: Insertions = {
                end: [n.SetEvent(current, loc), next_part],
                id(loop): [n.WaitEvent(ref, loc) for ref in each],
            }
            if name not in taken:
                top = before.setdefault(id(function.body[0]), [])
                top.insert(0, n.Event(name, kind, loc))
            yield _inserted(module, before, after)
