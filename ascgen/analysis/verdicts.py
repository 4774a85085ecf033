"""Turns the analysis of a module into proofs, suspects and warnings."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.analysis.idle_syncs import IdleSyncs
from ascgen.analysis.one_core.budget import (
    MAX_OPERATIONS,
    PER_STATEMENT,
    Budget,
    TooComplex,
)
from ascgen.analysis.one_core.context import Context, Findings, Tables
from ascgen.analysis.one_core.races import RaceChecker
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import Part, parts
from ascgen.ir.diagnostics import Diagnostic
from ascgen.ir.walk import find, statements

# The faults that one core has by itself, whatever the others do.
WITHIN_A_CORE = ("pipe-race", "event-misuse", "misaligned")


@dataclass
class Verdict(Findings):
    """What holds of one kernel, over all its dtypes.

    With no suspects, no size within the dims' bounds gives a race within a core, a misused event, a
    misaligned operand, or a `sync_cores` that only some cores reach. A suspect is a code with its
    lines. It may be a weakness of the analysis, so it is no error until a run shows it.
    """

    gave_up: bool = False
    # The symbols of the variants that order their work exactly as an earlier one does.
    same_as_earlier: set[str] = field(default_factory=set)

    @property
    def proved(self) -> bool:
        return not (self.suspects or self.gave_up)

    def add(self, findings: Findings) -> None:
        self.suspects |= findings.suspects
        self.reused_rows |= findings.reused_rows
        self.assumes_rows |= findings.assumes_rows
        self.data_dependent |= findings.data_dependent
        self.uses_tiles |= findings.uses_tiles
        self.unproved_shapes |= findings.unproved_shapes

    def foresees(self, diagnostic: Diagnostic) -> bool:
        if self.gave_up:
            return diagnostic.code in WITHIN_A_CORE
        if diagnostic.code == "pipe-race":
            return diagnostic.key in self.suspects
        places = (locs for code, locs in self.suspects if code == diagnostic.code)
        return any(diagnostic.loc in locs for locs in places)


def check_module(module: n.Module) -> tuple[dict[str, Verdict], list[Diagnostic]]:
    """The verdict on each kernel by name, and the warnings."""
    verdicts: dict[str, Verdict] = {}
    idle, groups = IdleSyncs(module), alike_variants(module)
    each_kind = [parts(module, kernel) for kernel, *_ in groups]
    walks = iter(_walks(module, [part for own in each_kind for part in own]))
    for (kernel, *others), own in zip(groups, each_kind, strict=True):
        verdict = verdicts.setdefault(kernel.name, Verdict())
        verdict.same_as_earlier.update(other.symbol for other in others)
        syncs: dict[int, bool] = {}
        for walk in itertools.islice(walks, len(own)):
            verdict.add(walk.findings)
            syncs |= walk.syncs
            if not walk.finished:
                verdict.gave_up = verdict.data_dependent = True
        idle.note([kernel, *others], syncs, verdict.proved)
    warnings = [*_fallbacks(module), *idle.warnings()]
    if any(find(module, n.Require)):
        from ascgen.analysis.early_require import early_requirements

        warnings += early_requirements(module)
    return verdicts, warnings


class _WithoutUnrolling(RaceChecker):
    """As auto sync walks a kernel. The joins of an unrolled loop can lose a condition that it used."""

    def unrolls(self, loop: n.For) -> bool:
        return False


class _Walk(NamedTuple):
    findings: Findings
    syncs: dict[int, bool]
    finished: bool


def _has_gaps(walk: _Walk) -> bool:
    return bool(walk.findings.suspects or walk.findings.unproved_shapes)


def _walks(module: n.Module, kernels: list[Part]) -> list[_Walk]:
    """A quick walk of each kernel, on each kind of core. What is left of the budget goes to those that it does not prove."""
    length = sum(1 for each in module.functions for _ in statements(each.body))
    budget = Budget(max(MAX_OPERATIONS, PER_STATEMENT * length))

    def walk(
        part: Part, others: int, thorough: bool, races: type[RaceChecker] = RaceChecker
    ) -> _Walk:
        tables = Tables(part.module, budget)
        context = Context(part.module, part.kernel, tables, thorough)
        try:
            with budget.sharing(others):
                walk_kernel(context, races(context))
        except TooComplex:
            return _Walk(context.findings, context.syncs, finished=False)
        return _Walk(context.findings, context.syncs, finished=True)

    walks = [walk(k, len(kernels) - done, False) for done, k in enumerate(kernels, 1)]
    unproved = [i for i, w in enumerate(walks) if w.finished and _has_gaps(w)]
    for done, index in enumerate(unproved, 1):
        if (better := walk(kernels[index], len(unproved) - done, True)).finished:
            walks[index] = better
        if kernels[index].kernel.auto_sync and walks[index].findings.suspects:
            rolled = walk(
                kernels[index], len(unproved) - done, False, _WithoutUnrolling
            )
            if rolled.finished and not rolled.findings.suspects:
                walks[index] = rolled
    return walks


def _fallbacks(module: n.Module) -> Iterator[Diagnostic]:
    for name, loc in {k.name: k.loc for k in module.kernels if k.serial}.items():
        yield Diagnostic(
            "unchecked",
            f"{name} has too many paths for auto sync, which put a barrier before every access",
            loc,
            notes=("that orders all its work, but its pipes cannot overlap",),
            help="use fewer branches that pick a slot, split the kernel or its file, or write the sync by hand",
            severity="warning",
        )
