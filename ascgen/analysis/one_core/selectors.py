"""The variables that pick an event's slot or a part of a buffer.

The analysis follows their values one by one, so that it can tell the halves of a double buffer apart.
"""

from __future__ import annotations

from ascgen.analysis.symbols import MAX_CHOICES
from ascgen.ir import nodes as n
from ascgen.ir.views import view_type
from ascgen.ir.walk import contains, find, remembered, statements, walk
from ascgen.sizes.evaluator import constant


@remembered
def part_of_buffer(view: n.Index) -> n.Expr | None:
    """The expression by which `view` picks one of a few parts of a buffer, if it does."""
    kind = view_type(view.base)
    if not kind.space.is_local or not view.items:
        return None
    first = view.items[0]
    if isinstance(first, n.Slice):
        return first.start
    few = (constant(kind.shape[0]) or MAX_CHOICES + 1) <= MAX_CHOICES
    return first if few and len(kind.shape) > 1 else None


def _sources(stmt: n.Assign | n.Call) -> set[str]:
    values = [stmt.value] if isinstance(stmt, n.Assign) else stmt.args
    plain = [v for v in values if isinstance(v, n.Expr) and not contains(v, n.Load)]
    return {var.name for var in find(plain, n.Var)}


@remembered
def selectors(module: n.Module) -> dict[int, frozenset[str]]:
    """The names for each function, by its id."""
    found: dict[int, frozenset[str]] = {}
    for function in module.functions:
        picks: list[object] = []
        for node in walk(function.body):
            if isinstance(node, n.EventRef):
                picks.append(node.slot)
            elif isinstance(node, n.Index):
                picks.append(part_of_buffer(node))
            elif isinstance(node, n.Call):
                helper = module.helper(node.name)
                pairs = zip(helper.params, node.args, strict=True)
                picks += [arg for p, arg in pairs if p.name in found[id(helper)]]
        names = {var.name for var in find(picks, n.Var)}
        flows = [
            ({target.var.name for target in find(stmt, n.Target)}, _sources(stmt))
            for stmt in statements(function.body)
            if isinstance(stmt, (n.Assign, n.Call))
        ]
        for _ in flows:  # enough rounds for the longest chain of assignments
            more = [used for targets, used in flows if targets & names]
            if all(used <= names for used in more):
                break
            names = names.union(*more)
        found[id(function)] = frozenset(names)
    return found
