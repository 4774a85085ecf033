"""Warns of a sync, a barrier or an event that orders nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc
from ascgen.ir.kernel_usage import reachable, reached
from ascgen.ir.walk import find, statements


class IdleSyncs:
    def __init__(self, module: n.Module) -> None:
        self._module = module
        self._useful: dict[int, bool] = {}  # by the id of a statement

    def note(
        self, variants: Sequence[n.Kernel], orders: Mapping[int, bool], proved: bool
    ) -> None:
        """`orders` is what the analysis of the first variant found. The others are alike."""
        functions = reachable(self._module, variants[0])
        keeps_all = variants[0].auto_sync or not proved
        # The compiler would put back a sync from S that follows a load, so that one has its use.
        results = (op.target for op in find(functions, n.Op))
        loads = any(find(functions, n.Load)) or any(results)
        bodies = (reached(self._module, each.body) for each in variants)
        for stmt, *same in zip(*bodies, strict=True):
            kept = keeps_all or (loads and _source(stmt) in (None, S))
            if kept or id(stmt) in orders:
                useful = kept or orders[id(stmt)]
                for key in map(id, (stmt, *same)):
                    self._useful[key] = useful or self._useful.get(key, False)

    def warnings(self) -> Iterator[Diagnostic]:
        """A line may stand for several statements, one for each dtype. All have to be idle."""
        lines: dict[tuple[str, Loc], list[n.Stmt]] = {}
        for function in self._module.functions:
            for what, loc, stmt in _syncs(function):
                if id(stmt) in self._useful:
                    lines.setdefault((what, loc), []).append(stmt)
        for (what, loc), found in lines.items():
            if not any(self._useful[id(stmt)] for stmt in found):
                pipe = _source(found[0])
                work = "all earlier work" + ("" if pipe is None else f" of {pipe}")
                yield Diagnostic(
                    "event-misuse",
                    f"this {what} orders nothing",
                    loc,
                    notes=(f"on every path, {work} is ordered already",),
                    help="remove it, or check that it names the pipes that you mean",
                    severity="warning",
                )


def _source(stmt: n.Stmt) -> Pipe | None:
    """The pipe whose work `stmt` waits for. None for all of them, or if it is no sync."""
    if isinstance(stmt, n.WaitEvent):
        return stmt.event.type.src
    if isinstance(stmt, n.Sync):
        return stmt.src
    return stmt.pipe if isinstance(stmt, n.Barrier) else None


def _syncs(function: n.Function) -> Iterator[tuple[str, Loc, n.Stmt]]:
    """Each sync, barrier and wait, with what to call it and where to point.

    A wait stands for its event, since one that only clears a slot at the end orders nothing
    and is needed all the same. An event that helpers get is left alone.
    """
    passed = {ref.name for ref in find(list(find(function, n.Call)), n.EventRef)}
    events: dict[str, Loc] = {}
    for stmt in statements(function.body):
        if isinstance(stmt, n.Event) and stmt.name not in passed:
            events[stmt.name] = stmt.loc
        elif isinstance(stmt, n.WaitEvent) and stmt.event.name in events:
            yield "event", events[stmt.event.name], stmt
        elif isinstance(stmt, (n.Sync, n.Barrier)):
            yield "sync" if isinstance(stmt, n.Sync) else "barrier", stmt.loc, stmt
