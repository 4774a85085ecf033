"""Finds the expression by which a loop picks the part of a buffer, so that an event can use it too."""

from __future__ import annotations

from ascgen.analysis.one_core.blocks import uses
from ascgen.analysis.one_core.selectors import part_of_buffer
from ascgen.ir import nodes as n
from ascgen.ir.walk import find, remembered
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
    targets = [each for each in find(function, n.Target) if each.var == expr]
    values = [
        each.value for each in find(function, n.Assign) if each.target.var == expr
    ]
    is_counter = any(loop.var == expr for loop in find(function, n.For))
    is_local = any(each.new for each in targets) and not is_counter
    return is_local and len(values) == len(targets) and all(map(keeps_range, values))
