"""What the state of a while loop consists of, so that a repeat of it can be recognised."""

from __future__ import annotations

from collections.abc import Iterator

from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.types import Space
from ascgen.ir.walk import assigned, contains, find, head, statements
from ascgen.ops.table import OPS, written


def steering(loop: n.While) -> list[str]:
    """The variables that a lap hands to the next, without those that merely count along."""
    body = [s for s in statements(loop.body) if not isinstance(s, n.Print)]
    sums = [s for s in body if isinstance(s, n.Assign) and not contains(s, n.Load)]
    others = [head(s) for s in (loop, *body) if not any(s is each for each in sums)]
    needed = {var.name for var in find(others, n.Var)}
    for _ in sums:
        feeding = [stmt.value for stmt in sums if stmt.target.var.name in needed]
        if (more := {var.name for var in find(feeding, n.Var)}) <= needed:
            break
        needed |= more
    inner = {target.var.name for target in find(loop.body, n.Target) if target.new}
    return sorted(needed & assigned(loop.body) - inner)


def _reached(module: n.Module, block: n.Block, called: set[str]) -> Iterator[n.Stmt]:
    for stmt in statements(block):
        yield stmt
        if isinstance(stmt, n.Call) and stmt.name not in called:
            called.add(stmt.name)
            yield from _reached(module, module.helper(stmt.name).body, called)


def is_poll(stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.Op) and stmt.name == "poll"


def polls(module: n.Module, loop: n.While) -> bool:
    return any(map(is_poll, _reached(module, loop.body, set())))


def waits(module: n.Module, loop: n.While) -> bool:
    ops = (s for s in _reached(module, loop.body, set()) if isinstance(s, n.Op))
    return any(OPS[op.name].blocks and not is_poll(op) for op in ops)


def works(module: n.Module, loop: n.While) -> bool:
    """Whether it runs an operation, and not only scalar code and polls."""
    ops = (s for s in _reached(module, loop.body, set()) if isinstance(s, n.Op))
    return not all(map(is_poll, ops))


def writes_ub(module: n.Module, loop: n.While) -> bool:
    targets: list[n.View] = []
    for stmt in _reached(module, loop.body, set()):
        if isinstance(stmt, n.Store):
            targets.append(stmt.view)
        elif isinstance(stmt, n.Op):
            targets += written(stmt)
    return any(views.view_type(view).space is Space.UB for view in targets)
