"""Finds the expression by which a loop picks the part of a buffer, so that an event can use it too."""

from __future__ import annotations

from collections import defaultdict

from ascgen.analysis.one_core.blocks import uses
from ascgen.analysis.one_core.selectors import part_of_buffer
from ascgen.ir import nodes as n
from ascgen.ir.walk import find, remembered, statements
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTIN_SIZES


@remembered
def changing(stmt: n.Stmt) -> set[str]:
    """The names that may have another value each time that it runs."""
    names = {each.var.name for each in find(stmt, n.Target)}
    names |= {each.var.name for each in find(stmt, n.For)}
    return names | {each.ref.name for each in find(stmt, n.NameView)}


def own_slot(
    function: n.Function, loop: n.For | n.While, first: int, last: int, slots: int
) -> n.Expr | None:
    """The one index by which the statement at `first` rotates, if it holds until `last` ends.

    Whether it tells the parts apart is for the analysis to prove.
    """
    body = loop.body
    names, views = set(uses(body[first]).names), [body[first]]
    for stmt in reversed(body[:first]):
        if isinstance(stmt, n.NameView) and stmt.ref.name in names:
            names |= uses(stmt).names
            views.append(stmt)
    found = {
        slot
        for slot in map(part_of_buffer, find(views, n.Index))
        if slot and uses(slot).names & changing(loop) - changing(body[first])
    }
    if len(found) != 1:
        return None
    slot = found.pop()
    if any(uses(slot).names & changing(stmt) for stmt in body[first : last + 1]):
        return None
    return (
        slot if _always_has_value(slot) and _is_below(function, slot, slots) else None
    )


def _always_has_value(expr: n.Expr) -> bool:
    """The event is used even if a branch skips the index."""
    for each in find(expr, n.Apply):
        divides = each.op in ("//", "%")
        if divides and not (each.args[1] in BUILTIN_SIZES or constant(each.args[1])):
            return False
        if not divides and each.op not in ("+", "-", "*"):
            return False
    return not uses(expr).loads


def _is_below(function: n.Function, expr: n.Expr, slots: int) -> bool:
    """Whether it is in range(slots). A wrong index has to be reported at the buffer, not at the event."""

    def keeps_range(value: n.Expr) -> bool:
        match value:
            case n.Apply("%", (_, divisor)):
                return constant(divisor) == slots
            case n.Apply("-", (top, n.Var() as var)):
                return var == expr and constant(top) == slots - 1
        return constant(value) in range(slots)

    if not isinstance(expr, n.Var):
        return isinstance(expr, n.Apply) and expr.op == "%" and keeps_range(expr)
    return all(each and keeps_range(each) for each in _values(function)[expr.name])


@remembered
def _values(function: n.Function) -> dict[str, set[n.Expr | None]]:
    """What each variable may be given. None is a value that no expression shows."""
    found: dict[str, set[n.Expr | None]] = defaultdict(set)
    for param in function.params:
        found[param.name].add(None)
    for stmt in statements(function.body):
        if isinstance(stmt, n.Assign):
            found[stmt.target.var.name].add(stmt.value)
        elif isinstance(stmt, n.For):
            found[stmt.var.name].add(None)
        elif isinstance(stmt, (n.Op, n.Call)):
            for target in find(stmt, n.Target):
                found[target.var.name].add(None)
    return found
