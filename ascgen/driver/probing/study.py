"""Runs each dtype variant of a kernel on symbols, and proves its bounds."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ascgen.analysis.bounds.data_flow import Cause, DataFlow
from ascgen.analysis.bounds.invariants import share_refutations
from ascgen.analysis.bounds.paths import Paths, Site
from ascgen.analysis.bounds.proofs import Proof, Unproved
from ascgen.analysis.bounds.solver import Solver
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.bounds.witnesses import Witnesses
from ascgen.analysis.dtype_variants import alike_variants
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n


@dataclass
class Study:
    """What the symbolic run of a variant has given."""

    paths: Paths
    flow: DataFlow
    witnesses: Witnesses
    unproved: list[Unproved]

    def cause_at(self, site: Site) -> Cause:
        """A report does not say which check of its line failed, so the least certain one counts."""
        here = (u for u in self.unproved if u.obligation.site == site)
        causes = (u.cause for u in here if not u.obligation.arithmetic)
        return max(causes, default=Cause.SIZES)


def study_kernel(
    module: n.Module, name: str, chip: Chip, effort: int
) -> dict[str, Study | None]:
    """By the symbol of each variant. Those that are alike share a study, and one that is too long has none."""
    own = replace(module, kernels=tuple(k for k in module.kernels if k.name == name))
    prover, finder = Solver(effort), Solver(effort)
    groups, proofs = alike_variants(own), dict[str, Proof]()
    for kernel, *_ in groups:
        if paths := walk_kernel(module, kernel, chip):
            proofs[kernel.symbol] = Proof(paths, DataFlow(paths), prover)
            proofs[kernel.symbol].start()
    studies: dict[str, Study] = {}
    for symbol, proof in proofs.items():
        for earlier in studies.values():
            share_refutations(earlier.paths, proof.paths)
        witnesses = Witnesses(proof.paths, finder)
        studies[symbol] = Study(proof.paths, proof.flow, witnesses, proof.bounds())
    if len(studies) == len(groups) and not any(s.unproved for s in studies.values()):
        for symbol, study in studies.items():
            study.unproved += proofs[symbol].arithmetic()
    return {k.symbol: studies.get(group[0].symbol) for group in groups for k in group}
