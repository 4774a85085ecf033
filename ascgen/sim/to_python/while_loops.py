"""What a while loop does, and what its state consists of, so that an endless one can be recognised."""

from __future__ import annotations

from collections import defaultdict

from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import assigned, contains, find, head, statements
from ascgen.ops.table import effects_of, is_poll, is_polling_load, written
from ascgen.sim.site import WhileLoop
from ascgen.sim.units.loops import COMPUTING, WAITING, WORKING
from ascgen.sizes.evaluator import constant


def describe(module: n.Module, loop: n.While) -> WhileLoop:
    body = reached(module, loop.body)
    ops = [s for s in body if isinstance(s, n.Op)]
    targets = [s.view for s in body if isinstance(s, n.Store)]
    targets += [view for op in ops for view in written(op)]
    writes_local = any(views.view_type(view).space.is_local for view in targets)

    work = [op for op in ops if not is_poll(op) or is_polling_load(op)]
    weight = WAITING if any(effects_of(op).blocks for op in work) else WORKING
    if any(isinstance(s, (n.SetHandoff, n.WaitHandoff)) for s in body):
        weight = WAITING
    elif not work:
        weight = COMPUTING
    if _counts_to_a_bound(loop):
        weight = COMPUTING

    has_exit = contains(loop.body, n.Break, n.Return)
    has_exit |= any(isinstance(s, n.Require) for s in body)
    never_ends = not has_exit and _heading(loop.condition, loop, True) in (0, -1)
    return WhileLoop(loop.loc, never_ends, writes_local, weight)


def retried(module: n.Module) -> set[int]:
    """The ids of the statements in loops that seem to try until something changes, with no wait or poll."""
    loops: list[n.For | n.While] = [
        *(loop for loop in find(module, n.While) if not _counts_to_a_bound(loop)),
        *(
            loop
            for loop in find(module, n.For)
            if contains(loop.body, n.Break, n.Return)
        ),
    ]
    bodies = (reached(module, loop.body) for loop in loops)
    return {
        id(stmt)
        for body in bodies
        if not any(effects_of(s).blocks or isinstance(s, n.WaitHandoff) for s in body)
        for stmt in body
    }


def state_variables(loop: n.While) -> list[str]:
    """The variables that an iteration hands to the next, without those that merely count along."""
    body = [s for s in statements(loop.body) if not isinstance(s, n.Print)]
    sums = [s for s in body if isinstance(s, n.Assign) and not contains(s, n.Load)]
    summing = set(map(id, sums))
    others = [head(s) for s in (loop, *body) if id(s) not in summing]
    needed = {var.name for var in find(others, n.Var)}
    values = defaultdict(list)
    for stmt in sums:
        values[stmt.target.var.name].append(stmt.value)
    todo = list(needed)
    while todo:
        new = {var.name for var in find(values.pop(todo.pop(), ()), n.Var)} - needed
        needed |= new
        todo += new
    inner = {target.var.name for target in find(loop.body, n.Target) if target.new}
    return sorted(needed & assigned(loop.body) - inner)


def _drift(expr: n.Expr, loop: n.While, surely: bool) -> int | None:
    """1 if the iterations only raise `expr`, -1 if they only lower it, and 0 if they leave it alone.

    Unless `surely`, a step that is not constant is taken to be positive.
    """
    changed = assigned(loop.body)
    if contains(expr, n.Load):
        return None
    if not any(var.name in changed for var in find(expr, n.Var)):
        return 0
    signs = set()
    for stmt in map(head, statements(loop.body)):
        match stmt:
            case n.Assign(
                target, n.Apply("+" | "-" as op, (old, step))
            ) if target.var == old == expr and (constant(step) or not surely):
                signs.add(1 if (op == "+") == ((constant(step) or 1) > 0) else -1)
            case _ if any(target.var == expr for target in find(stmt, n.Target)):
                return None
    return signs.pop() if len(signs) == 1 else None


def _heading(test: n.Expr, loop: n.While, surely: bool) -> int | None:
    """1 if the iterations bring `test` nearer to being false, -1 if further, and 0 if neither."""
    match test:
        case n.Apply("<" | "<=" | ">" | ">=" as op, (left, right)):
            a, b = _drift(left, loop, surely), _drift(right, loop, surely)
            if a is None or b is None or a and b:
                return None
            return a - b if op[0] == "<" else b - a
    return 0 if _drift(test, loop, surely) == 0 else None


def _counts_to_a_bound(loop: n.While) -> bool:
    tests = [loop.condition]
    for test in tests:
        if isinstance(test, n.Apply) and test.op == "and":
            tests += test.args
    return any(_heading(test, loop, surely=False) == 1 for test in tests)
