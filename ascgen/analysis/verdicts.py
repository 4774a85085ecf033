"""Turns the analysis of a module into proofs, suspects and warnings."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.analysis.idle_syncs import IdleSyncs
from ascgen.analysis.one_core.budget import Budget, TooComplex
from ascgen.analysis.one_core.context import Context, Findings, Tables
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic
from ascgen.ir.walk import find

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
    idle, budget, groups = IdleSyncs(module), Budget(), alike_variants(module)
    for done, (kernel, *others) in enumerate(groups, 1):
        verdict = verdicts.setdefault(kernel.name, Verdict())
        verdict.same_as_earlier.update(other.symbol for other in others)
        with budget.sharing(others=len(groups) - done):
            context, finished = _analysed(module, kernel, budget)
        verdict.add(context.findings)
        if not finished:
            verdict.gave_up = verdict.data_dependent = True
        idle.note([kernel, *others], context.syncs, verdict.proved)
    warnings = [*_fallbacks(module), *idle.warnings()]
    if any(find(module, n.Require)):
        from ascgen.analysis.early_require import early_requirements

        warnings += early_requirements(module)
    return verdicts, warnings


def _analysed(
    module: n.Module, kernel: n.Kernel, budget: Budget
) -> tuple[Context, bool]:
    """The walk that proves most, and whether it came to its end."""
    quick = Context(module, kernel, Tables(module, budget))
    try:
        walk_kernel(quick)
    except TooComplex:
        return quick, False
    if quick.findings.suspects:
        thorough = Context(module, kernel, Tables(module, budget), thorough=True)
        with contextlib.suppress(TooComplex):
            walk_kernel(thorough)
            return thorough, True
    return quick, True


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
