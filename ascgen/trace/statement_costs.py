"""What a statement is called in a timeline, and what pipe S spends on it."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.walk import head
from ascgen.sim.site import Site
from ascgen.sizes.evaluator import constant
from ascgen.trace.steps import Statement

_FREE = n.Buffer, n.Workspace, n.Event, n.Profile, n.Distinct


class Statements(dict[Site, Statement]):
    """Each is made on first use. A loop has a second one, for each of its iterations."""

    def __init__(self, operator_ns: float) -> None:
        self._operator_ns = operator_ns

    def __missing__(self, site: Site) -> Statement:
        stmt = site.stmt
        assert stmt
        count = 0 if isinstance(stmt, _FREE) else 1 + _operators(head(stmt))
        if site.is_iteration:
            count = 1 + (_operators(stmt.condition) if isinstance(stmt, n.While) else 1)
        self[site] = Statement(site.loc, _name(stmt), count * self._operator_ns)
        return self[site]


def _operators(node: object) -> int:
    """The operators and run-time indexes that `node` is written with."""
    match node:
        case tuple():
            return sum(map(_operators, node))
        case n.Apply(_, args):
            return 0 if constant(node) is not None else 1 + _operators(args)
        case n.Index(base, items):
            starts = [i.start if isinstance(i, n.Slice) else i for i in items]
            indexes = [i for i in starts if i is not None and constant(i) is None]
            return len(indexes) + _operators((base, *items))
        case n.At(base, rank):
            return 1 + _operators((base, rank))
        case n.Slice(start, stop):
            return _operators((start, stop))
        case n.For(_, start, stop, step):
            return _operators((start, stop, step))
        case n.Named():  # a size, which is worked out once
            return 0
    inner = ("args", "base", "condition", "value", "values", "view")
    return sum(_operators(getattr(node, name)) for name in inner if hasattr(node, name))


def _name(stmt: n.Stmt) -> str:
    match stmt:
        case n.Op(name) | n.Call(name) | n.Profile(name):
            return name
        case n.SetEvent(event):
            return f"set {event.name}"
        case n.WaitEvent(event):
            return f"wait {event.name}"
        case n.Sync(src, dst):
            return f"sync {src} to {dst}"
        case n.Barrier():
            return "barrier"
    return "scalar"
