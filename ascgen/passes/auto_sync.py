"""sync="auto": adds the events and barriers that a core is missing.

Each round finds hazards and mends some, and the last one finds none, which is the proof. A hazard
gets a plain sync, unless a loop reuses the parts of a buffer in turn. Then it gets an event with a slot
for each part, so that one turn waits only for the turn that last used its part.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ascgen.analysis.one_core.flag_words import FlagWords
from ascgen.analysis.one_core.state import Access
from ascgen.analysis.one_core.walker import TooComplex
from ascgen.base.names import unused_name
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.scalars import INT, negation
from ascgen.ir.walk import contains, find, rewrite, statements, walk
from ascgen.passes.sync_plan import Lines, Pair, Planner, free_ids, parts
from ascgen.sizes.nodes import ONE, ZERO

Insertions = Mapping[int, Sequence[n.Stmt]]  # by the id of a statement


def separate_helpers(module: n.Module) -> n.Module:
    """Copies the helpers that both kinds of kernel use, so that manual ones get nothing added."""
    used = [
        {
            f.name
            for k in module.kernels
            if k.auto_sync == auto
            for f in reachable(module, k)[1:]
        }
        for auto in (False, True)
    ]
    taken = _names(module)
    copies = {name: unused_name(f"{name}_auto", taken) for name in used[0] & used[1]}

    def renamed(node: Any) -> Any:
        if isinstance(node, (n.Call, n.Helper)) and node.name in copies:
            return replace(node, name=copies[node.name])
        return node

    helpers: list[n.Helper] = []
    for helper in module.helpers:
        helpers += [helper] * (helper.name in used[0] or helper.name not in used[1])
        helpers += [rewrite(helper, renamed)] * (helper.name in used[1])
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
                module = _complete(module, index, flags)
            except TooComplex:
                module = _serial(module, module.kernels[index])
    return module


def _serial(module: n.Module, kernel: n.Kernel) -> n.Module:
    """Drains the pipes before every access, which needs no analysis to be right."""

    def accesses(stmt: n.Stmt) -> bool:
        if isinstance(stmt, n.If):
            return contains(stmt.condition, n.Load)
        if isinstance(stmt, n.For):
            return contains([stmt.start, stmt.stop, stmt.step], n.Load)
        if isinstance(stmt, (n.Op, n.Store)):
            return True
        return not isinstance(stmt, n.While) and contains(stmt, n.Load)

    why = f"Added because {kernel.name} has too many paths to find what it needs."
    before: Insertions = {
        id(stmt): [n.Comment(why), n.Barrier(None, stmt.loc)]
        for function in reachable(module, kernel)
        for stmt in statements(function.body)
        if not isinstance(stmt, n.Comment) and accesses(stmt)
    }
    return _inserted(module, before, {})


def _names(module: n.Module) -> set[str]:
    return {getattr(node, "name", "") for node in walk(module)}


def _with_plain_conditions(module: n.Module, kernel: n.Kernel) -> n.Module:
    """Moves a load out of a while loop's condition, where no sync could precede it."""

    def opened(node: Any) -> Any:
        if not (isinstance(node, n.While) and contains(node.condition, n.Load)):
            return node
        leave = n.If(negation(node.condition), (n.Break(node.loc),), (), node.loc)
        return n.While(n.Const(True), (leave, *node.body), node.loc)

    own = set(map(id, reachable(module, kernel)))
    helpers = tuple(rewrite(h, opened) if id(h) in own else h for h in module.helpers)
    kernels = tuple(rewrite(k, opened) if id(k) in own else k for k in module.kernels)
    return replace(module, helpers=helpers, kernels=kernels)


def _planned(
    module: n.Module, index: int, flags: FlagWords, plain: set[Lines] | None = None
) -> Planner:
    planner = Planner(module, module.kernels[index], flags, plain)
    planner.run()
    return planner


def _complete(module: n.Module, index: int, flags: FlagWords) -> n.Module:
    plain: set[Lines] = set()
    written = list(statements(sum((f.body for f in module.functions), ())))
    plan = _planned(module, index, flags)
    while plan.fixes or plan.carried:
        if not plan.fixes and (better := _overlapping(plan, index, plain)):
            module, plan = better.module, better
            continue
        if not plan.fixes:
            plan = _planned(module, index, flags, plain)
        before = {
            key: [
                s
                for pair, why in syncs.items()
                for s in _sync(pair, plan.place((key,)), why)
            ]
            for key, syncs in plan.fixes.items()
        }
        module = _inserted(module, before, {})
        plan = _planned(module, index, flags)
    # A sync may have been planned before an earlier one made it needless.
    idle = {key for key, useful in plan.findings.syncs.items() if not useful}
    return _inserted(module, {}, {}, idle - set(map(id, written)))


def _sync(pair: Pair, loc: Loc, why: str) -> list[n.Stmt]:
    if pair[0] is pair[1]:
        return [n.Comment(f"Added because {why}."), n.Barrier(pair[0], loc)]
    return [n.Sync(*pair, loc, why=why)]


def _inserted(
    module: n.Module,
    before: Insertions,
    after: Insertions,
    without: Container[int] = (),
) -> n.Module:
    def block(old: n.Block) -> n.Block:
        new: list[n.Stmt] = []
        for stmt in old:
            if id(stmt) in without and isinstance(stmt, (n.Sync, n.Barrier)):
                if isinstance(stmt, n.Barrier):
                    new.pop()  # its reason
                continue
            inner = stmt
            if isinstance(stmt, n.If):
                inner = replace(
                    stmt, then=block(stmt.then), otherwise=block(stmt.otherwise)
                )
            elif isinstance(stmt, (n.For, n.While)):
                inner = replace(stmt, body=block(stmt.body))
            new += [*before.get(id(stmt), ()), inner, *after.get(id(stmt), ())]
        return tuple(new)

    helpers = tuple(replace(h, body=block(h.body)) for h in module.helpers)
    kernels = tuple(replace(k, body=block(k.body)) for k in module.kernels)
    return replace(module, helpers=helpers, kernels=kernels)


def _loop_of(
    plan: Planner, earlier: Access, later: Access
) -> tuple[n.For | n.While, int, int]:
    """The loop that carries a hazard, and where the two accesses are in its body."""
    loop, depth = plan.nodes[earlier.carried[-1]], len(earlier.carried)
    assert isinstance(loop, (n.For, n.While))
    order = list(map(id, loop.body))
    return loop, order.index(earlier.trail[depth]), order.index(later.trail[depth])


def _overlapping(plan: Planner, index: int, plain: set[Lines]) -> Planner | None:
    """The plan after one hazard is mended without ending the overlap. Others go to `plain`."""

    # The first user of a part waits for its last one, which usually orders those between.
    def urgency(lines: Lines) -> tuple[int, int, bool, int, int, int]:
        earlier, later = plan.carried[lines]
        _, last, first = _loop_of(plan, earlier, later)
        same = earlier.pipe is later.pipe
        return -len(earlier.carried), first, same, -last, lines[1].line, -lines[0].line

    def misuses(each: Planner) -> int:
        return sum(code == "event-misuse" for code, _, _ in each.findings.suspects)

    for lines in sorted(set(plan.carried) - plain, key=lambda k: (urgency(k), str(k))):
        plain.add(lines)
        for module in _candidates(plan, *plan.carried[lines]):
            trial = _planned(module, index, plan.flags)
            if lines not in trial.carried and misuses(trial) <= misuses(plan):
                return trial
        if parts(plan.carried[lines][1]) > 1:
            return None
    return None


def _candidates(plan: Planner, earlier: Access, later: Access) -> Iterator[n.Module]:
    module, pair = plan.module, (earlier.pipe, later.pipe)
    loop, last, first = _loop_of(plan, earlier, later)
    why = plan.reason(earlier, later)
    spare = free_ids(module, plan.kernel, pair) - 1  # one id is kept for plain syncs
    if parts(later) < 2 or pair[0] is pair[1] or spare < 0:
        return
    if last < first:
        # A part is filled a turn ahead. Waiting before the next one is started waits for no more.
        yield _inserted(module, {id(loop.body[last]): _sync(pair, loop.loc, why)}, {})
        return
    function = next(
        f for f in module.functions if any(s is loop for s in statements(f.body))
    )
    taken, loc = _names(module), loop.loc
    turn = n.Var(unused_name("part", taken), INT)
    for slots in range(parts(later), 1, -1):
        kind = n.EventType(*pair, slots)
        name = f"{pair[0]}_{pair[1]}_parts".lower()
        # Loops that follow each other can share an event, and its ids.
        options = [
            (e.name, False)
            for e in find(function.body, n.Event)
            if e.type == kind and e.name.startswith(name)
        ]
        options += [(unused_name(name, taken), True)] * (slots <= spare)
        for name, new in options:
            each = [n.EventRef(name, kind, n.Const(slot)) for slot in range(slots)]
            current = n.EventRef(name, kind, turn)
            following = n.Apply("%", (n.Apply("+", (turn, ONE)), n.Const(slots)))
            before: dict[int, list[n.Stmt]] = {
                id(function.body[0]): [n.Event(name, kind, loc)] * new
            }
            before.setdefault(id(loop), []).extend(
                [
                    *(n.SetEvent(ref, loc) for ref in each),
                    n.Assign(n.Target(turn, True), ZERO, loc),
                ]
            )
            before[id(loop.body[first])] = [
                n.Comment(f"Added because {why}."),
                n.WaitEvent(current, loc),
            ]
            after: Insertions = {
                id(loop.body[last]): [
                    n.SetEvent(current, loc),
                    n.Assign(n.Target(turn, False), following, loc),
                ],
                id(loop): [n.WaitEvent(ref, loc) for ref in each],
            }
            yield _inserted(module, before, after)
