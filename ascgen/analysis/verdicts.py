"""Turns the analysis of a module into proofs, suspects and warnings."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.analysis.idle_syncs import IdleSyncs
from ascgen.analysis.one_core.context import Context, Findings, TooComplex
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
    idle = IdleSyncs(module)
    for kernel, *others in alike_variants(module):
        verdict = verdicts.setdefault(kernel.name, Verdict())
        verdict.same_as_earlier.update(other.symbol for other in others)
        context = Context(module, kernel, verdict)
        try:
            walk_kernel(context)
        except TooComplex:
            verdict.gave_up = verdict.data_dependent = True
        idle.note([kernel, *others], context.syncs, verdict.proved)
    warnings = list(idle.warnings())
    if any(find(module, n.Require)):
        from ascgen.analysis.early_require import early_requirements

        warnings += early_requirements(module)
    return verdicts, warnings
