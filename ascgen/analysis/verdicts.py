"""Turns the analysis of a module into proofs, suspects and warnings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ascgen.analysis.dtype_variants import families
from ascgen.analysis.one_core.loops import Flow
from ascgen.analysis.one_core.walker import TooComplex
from ascgen.hw.parts import Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import contains, find, statements

# The faults that one core has by itself, whatever the others do.
WITHIN_A_CORE = ("pipe-race", "event-misuse", "misaligned")


@dataclass
class Verdict:
    """What holds of one kernel, over all its dtypes.

    With no suspects, no size within the dims' bounds gives a race within a core, a misused event, a
    misaligned operand, or a `sync_cores` that only some cores reach. A suspect is a code with its
    lines. It may be a weakness of the analysis, so it is no error until a run shows it.
    """

    suspects: dict[tuple[str, frozenset[Loc]], None] = field(default_factory=dict)
    gave_up: bool = False
    # Whether the proof rests on an asc.distinct, and the lines of the races that one could rule out.
    assumes_rows: bool = False
    reused_rows: set[frozenset[Loc]] = field(default_factory=set)
    # Whether an address or a branch depends on values that the kernel is given.
    data_dependent: bool = False
    # The symbols of the variants that order their work exactly as an earlier one does.
    same_as_earlier: set[str] = field(default_factory=set)

    @property
    def proved(self) -> bool:
        return not (self.suspects or self.gave_up)

    def foresees(self, diagnostic: Diagnostic) -> bool:
        if self.gave_up:
            return diagnostic.code in WITHIN_A_CORE
        if diagnostic.code == "pipe-race":
            return diagnostic.key in self.suspects
        return any(
            code == diagnostic.code and diagnostic.loc in locs
            for code, locs in self.suspects
        )


def check_module(module: n.Module) -> tuple[dict[str, Verdict], list[Diagnostic]]:
    """The verdict on each kernel by name, and the warnings."""
    verdicts: dict[str, Verdict] = {}
    useful: dict[int, bool] = {}
    for kernel, *twins in families(module):
        verdict = verdicts.setdefault(kernel.name, Verdict())
        verdict.same_as_earlier.update(twin.symbol for twin in twins)
        flow = Flow(module, kernel)
        try:
            flow.run()
        except TooComplex:
            verdict.gave_up = verdict.data_dependent = True
        for code, *trails in flow.findings.suspects:
            places = (flow.place(trail) for trail in trails)
            verdict.suspects[code, frozenset(places)] = None
        for pair in flow.findings.reused_rows:
            verdict.reused_rows.add(frozenset(map(flow.place, pair)))
        verdict.assumes_rows |= flow.findings.assumes_rows
        verdict.data_dependent |= flow.steered
        functions = reachable(module, kernel)
        # The compiler would put back a sync from S that follows a load, so that one has its use.
        waits = (op.target for op in find(functions, n.Op))
        loads = contains(functions, n.Load) or any(waits)
        bodies = (_statements(module, each) for each in (kernel, *twins))
        for stmt, *same in zip(*bodies, strict=True):
            known = flow.findings.syncs.get(id(stmt))
            spared = (
                kernel.auto_sync
                or not verdict.proved
                or (loads and _source(stmt) in (None, S))
            )
            if known is not None or spared:
                for key in map(id, (stmt, *same)):
                    useful[key] = useful.get(key, False) or spared or bool(known)
    warnings = list(_idle_syncs(module, useful))
    if any(find(module, n.Require)):
        from ascgen.analysis.early_require import early_requirements

        warnings += early_requirements(module)
    return verdicts, warnings


def _statements(module: n.Module, kernel: n.Kernel) -> list[n.Stmt]:
    return [s for each in reachable(module, kernel) for s in statements(each.body)]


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


def _idle_syncs(module: n.Module, useful: dict[int, bool]) -> Iterator[Diagnostic]:
    """A line may stand for several statements, one for each dtype. All have to be idle."""
    lines: dict[tuple[str, Loc], list[n.Stmt]] = {}
    for function in module.functions:
        for what, loc, stmt in _syncs(function):
            if id(stmt) in useful:
                lines.setdefault((what, loc), []).append(stmt)
    for (what, loc), found in lines.items():
        if not any(useful[id(stmt)] for stmt in found):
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
