"""One dtype variant of a kernel: what is proved of its bounds, and which reports are its own fault."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ascgen.analysis.bounds.data_flow import Cause
from ascgen.analysis.bounds.paths import Site
from ascgen.analysis.bounds.proofs import Unproved
from ascgen.analysis.bounds.witnesses import Counts
from ascgen.analysis.inputs import Inputs
from ascgen.analysis.verdicts import Verdict
from ascgen.driver.probing.study import Study
from ascgen.driver.running.generated_inputs import Launcher, Run
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, distinct
from ascgen.ir.walk import contains

BOUNDS = "out-of-bounds", "unreachable-peer", "tile-shape", "unsupported-chip"


def site_of(fault: Diagnostic) -> Site:
    caller = fault.related[0].loc if fault.related else fault.loc
    return Site(fault.loc, caller, of_chip=fault.code == "unsupported-chip")


@dataclass(eq=False)
class Variant:
    """Generated data may break a promise that the kernel's callers keep, such as ids in range.

    So a report counts only if that data cannot be its cause. Without a `study`, the kernel was too long.
    """

    launcher: Launcher
    verdict: Verdict
    study: Study | None
    is_alone: bool  # no other kernel shares a window, so this is a whole protocol
    runs: list[Run] = field(default_factory=list)  # at boundary sizes, then steered
    boundary_sizes: int = 0  # how many of the first have passed

    @property
    def takes_any_sizes(self) -> bool:
        """Whether a launch on plain data is one that a caller could make."""
        if not self.verdict.data_dependent:
            return self.is_alone
        return bool(self.is_alone and self.study and not self.study.flow.chosen_address)

    @property
    def _sizes_cause_overflows(self) -> bool:
        """A kernel can bound its dims, but not its scalars and inputs."""
        code = self.launcher.code
        sources = [code.kernel.params, code.usage.functions]
        return self.is_alone and not contains(sources, n.ScalarParam, n.Load)

    def counts(self, report: Diagnostic, cause: Cause = Cause.SIZES) -> bool:
        """Whatever the data is. With the `cause` SWITCHES, it was chosen to be harmless."""
        code, study = self.launcher.code, self.study
        if report.code in BOUNDS and study:
            return study.cause_at(site_of(report)) <= cause
        if report.code == "int-overflow":
            return self._sizes_cause_overflows
        if not self.takes_any_sizes:
            return False
        if not self.verdict.data_dependent:
            return True
        # Data that takes no branch may leave a buffer undefined. It cannot leave an output unwritten.
        is_undefined = report.code == "uninitialized" and report.loc != code.kernel.loc
        return bool(study and not study.flow.decides_protocol and not is_undefined)

    def faults(self, run: Run, cause: Cause = Cause.SIZES) -> list[Diagnostic]:
        """The reports that count. If data only sets switches, it is enough that it passes at other sizes."""
        is_harmless = (
            self.takes_any_sizes
            and self.study is not None
            and self.study.flow.only_switches
            and any(
                other.passed
                and other.inputs.data == run.inputs.data
                and all(other.inputs.dims.values())
                for other in (self.runs if run.found else ())
            )
            and all(run.inputs.dims.values())
        )

        def wanted(report: Diagnostic) -> bool:
            is_checked = report.code in (*BOUNDS, "int-overflow")
            return self.counts(report, cause) or (is_harmless and not is_checked)

        return self.launcher.reports(run, wanted, self.verdict.data_dependent)

    def all_faults(self) -> list[Diagnostic]:
        return distinct(fault for run in self.runs for fault in self.faults(run))

    def breaking(self, unproved: Unproved, counts: Counts) -> Iterator[Inputs]:
        """Inputs at which an obligation may fail. They differ in the data that other lines see."""
        assert self.study
        if inputs := self.study.witnesses.breaking(unproved, counts):
            yield inputs
            if self.study.flow.chosen_address:
                yield from (replace(inputs, integers=fill) for fill in (0, None))

    def worth_showing(self) -> list[Unproved]:
        """The obligations whose failure would count. Those that the solver gave up on come last."""
        if not (study := self.study):
            return []
        overflows = self._sizes_cause_overflows
        found = (
            each
            for each in study.unproved
            if (overflows or not each.obligation.arithmetic)
            and max(each.cause, study.cause_at(each.obligation.site)) < Cause.DATA
        )
        return sorted(found, key=lambda each: each.gave_up)
