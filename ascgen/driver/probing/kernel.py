"""Launches one kernel at boundary sizes, and wherever the proof of its bounds fails."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from ascgen.analysis.bounds.data_flow import Cause
from ascgen.analysis.bounds.formulas import Formula
from ascgen.analysis.bounds.paths import Site
from ascgen.analysis.bounds.proofs import Unproved
from ascgen.analysis.bounds.witnesses import Counts
from ascgen.analysis.inputs import Inputs
from ascgen.analysis.verdicts import Verdict
from ascgen.driver.compiled import Compiled
from ascgen.driver.probing.counts import OtherCounts
from ascgen.driver.probing.study import Study, study_kernel
from ascgen.driver.probing.summary import Gap, Summary
from ascgen.driver.probing.variant import Variant
from ascgen.driver.running.cases import Launched
from ascgen.driver.running.generated_inputs import Launcher, Run, is_spent, rank_counts
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc, distinct
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.walk import contains, find
from ascgen.sim.to_python.program import KernelCode
from ascgen.sizes.evaluator import try_evaluate

_BRIEF = 6000  # the work of a launch, for a kernel that branches on data


@dataclass
class KernelProbe:
    """`launched` is what the cases of the whole file have run."""

    compiled: Compiled
    name: str
    verdict: Verdict
    chip: Chip
    effort: int
    launched: Collection[Launched]
    summary: Summary = field(default_factory=Summary)
    _too_large: set[Site] = field(default_factory=set)
    _unpaced: dict[str, Diagnostic] = field(default_factory=dict)  # by hand-off

    def find_errors(self, unreached: Callable[[], Collection[Loc]]) -> list[Diagnostic]:
        """`unreached` gives the lines that no launch has reached so far."""
        ranks = max((each.ranks for each in self._own_launches), default=None)
        for variant in self.variants:
            if variant.takes_any_sizes:
                launcher = variant.launcher
                if self.verdict.data_dependent:
                    # Plain data takes few of its paths, so long launches are not worth their time.
                    work = _BRIEF // min(len(self.variants), 2)
                    launcher = replace(launcher, brief=work, effort=self.effort)
                variant.runs += launcher.at_boundary_sizes(variant.counts, False, ranks)
                variant.boundary_sizes = sum(run.passed for run in variant.runs)
            found = variant.all_faults()
            if not found and variant in self._studied:
                found = (
                    self._show_unproved(variant)
                    or self._check_handoffs(variant)
                    or self._steer(variant, unreached)
                )
            if found:
                return found
        self._summarise()
        return []

    def passed(self) -> Iterator[tuple[str, Run]]:
        """The launches that ran to their end with no report, each with its variant's symbol."""
        for variant in self.variants:
            symbol = variant.launcher.code.kernel.symbol
            yield from ((symbol, run) for run in variant.runs if run.passed)

    def count_warnings(self) -> Iterator[Diagnostic]:
        """For the numbers of ranks and of cores that fail and that no case has, and for hand-offs that may overflow."""
        yield from map(self.compiled.locate, self._unpaced.values())
        others = [k for k in self.compiled.module.kernels if k.name != self.name]
        cases = [e for e in self.launched if e.symbol in {k.symbol for k in others}]
        elsewhere = {
            "rank": {each.ranks for each in cases},
            "cube" if self._kernel.has_cubes else "core": {
                each.cores for each in cases if each.cores
            }
            | {k.cores for k in others},
        }
        for unit, needed in elsewhere.items():
            trials = (
                OtherCounts(v, self._usual(v), unit, self.effort) for v in self._studied
            )
            if warning := next(
                filter(None, (each.warning(needed) for each in trials)), None
            ):
                yield warning

    @functools.cached_property
    def variants(self) -> list[Variant]:
        studies = study_kernel(self.compiled.module, self.name, self.chip, self.effort)
        codes = self.compiled.variants(self.name)
        return [self._variant(code, studies[code.kernel.symbol]) for code in codes]

    @property
    def _kernel(self) -> n.Kernel:
        return self.variants[0].launcher.code.kernel

    def _variant(self, code: KernelCode, study: Study | None) -> Variant:
        # If data decides the condition of a loop, it may be what keeps that from ending.
        trusts_loops = not self.verdict.data_dependent or bool(
            study and not study.flow.decides_protocol
        )
        launcher = Launcher(self.compiled, code, self.chip, trusts_loops)
        others = (c for c in code.program.kernels if c.kernel.name != self.name)
        shared = [window for each in others for window in each.usage.windows]
        is_alone = not any(window in shared for window in code.usage.windows)
        return Variant(launcher, self.verdict, study, is_alone)

    @functools.cached_property
    def _studied(self) -> list[Variant]:
        """One of each group of variants that are alike."""
        return [
            each
            for each in self.variants
            if not each.study or each.study.paths.kernel is each.launcher.code.kernel
        ]

    @functools.cached_property
    def _own_launches(self) -> list[Launched]:
        symbols = {code.kernel.symbol for code in self.compiled.variants(self.name)}
        return [each for each in self.launched if each.symbol in symbols]

    def _usual(self, variant: Variant) -> Counts:
        """The counts that the kernel is meant for. With no case, one rank count stands in."""
        code = variant.launcher.code
        launches = [each for each in self._own_launches if each.completes]
        ranks = {each.ranks for each in launches} or {
            r.inputs.ranks for r in variant.runs
        }
        if not ranks:
            tests = [
                c.condition
                for c in code.usage.constraints
                if size_names(c) == {"ranks"}
            ]
            counts = rank_counts(code)
            fitting = (
                k for k in counts if all(try_evaluate(t, {"ranks": k}) for t in tests)
            )
            ranks = {next(fitting, counts[0])}
        cores = {each.cores for each in launches if each.cores}
        return Counts(ranks, cores | {variant.launcher.cores})

    def _show_unproved(self, variant: Variant) -> list[Diagnostic]:
        runs: list[Run] = []
        for unproved in variant.worth_showing():
            for inputs in variant.breaking(unproved, self._usual(variant)):
                if variant.launcher.is_too_large(inputs):
                    self._too_large.add(unproved.obligation.site)
                elif run := variant.launcher.run(inputs):
                    runs.append(run)
                    if found := variant.faults(run, unproved.cause):
                        return distinct(found)
                    if run.stopped:
                        self._too_large.add(unproved.obligation.site)
                    if is_spent(runs, self.effort):
                        return []
        return []

    def _check_handoffs(self, variant: Variant) -> list[Diagnostic]:
        """Proves their counts. It launches where those may differ, and where a counter could overflow."""
        launcher, usual = variant.launcher, self._usual(variant)
        if not launcher.code.usage.has(n.Handoff):
            return []
        from ascgen.analysis.handoffs.balance import balance_of

        module, kernel = self.compiled.module, launcher.code.kernel
        balance = balance_of(module, kernel, self.chip, self.effort)
        self.summary.unpaired.update(dict.fromkeys(h.name for h in balance.unproved))
        # With few cubes, small sizes give each of them many turns.
        counts = usual._replace(cores={*usual.cores, *range(1, max(usual.cores))})
        launch = functools.cache(launcher.run)
        questions: list[tuple[n.Handoff | None, Formula]] = [
            *((None, each) for each in balance.doubts),
            *balance.many,
        ]
        for handoff, condition in questions:
            too_large = None
            for inputs in balance.witnesses.of_each_shape([condition], counts):
                run = launch(inputs)
                found = variant.faults(run) if run else []
                # With a number of cubes that no case has, other faults are warnings.
                if inputs.cores not in usual.cores:
                    found = [each for each in found if each.code == "handoff-misuse"]
                if found:
                    return distinct(found)
                if run and not run.stopped:
                    break
                too_large = too_large or inputs
            else:
                if handoff and too_large:
                    self._note_untried(variant, handoff, too_large)
        return []

    def _note_untried(
        self, variant: Variant, handoff: n.Handoff, inputs: Inputs
    ) -> None:
        """`inputs` would set `handoff` more often than it can count, but they are too large to run."""
        setter = next(
            k.name for k in self.compiled.module.arch.kinds if k.name != handoff.type.to
        )
        if any(each.type.to == setter for each in find(self._kernel, n.Handoff)):
            self.summary.untried[handoff.name] = None
            return
        depth = self.compiled.module.arch.handoff_depth
        self._unpaced[handoff.name] = Diagnostic(
            "handoff-misuse",
            f"{handoff.name} may count past {depth}, since no hand-off holds the {setter} cores back",
            handoff.loc,
            notes=(
                f"{variant.launcher.label(inputs, False)} may set it {depth + 1} times, but is too large to run",
            ),
            help="answer with a second hand-off in the other direction, or limit the sizes with asc.constrain",
            severity="warning",
        )

    def _steer(
        self, variant: Variant, unreached: Callable[[], Collection[Loc]]
    ) -> list[Diagnostic]:
        """Launches towards each line that no launch has reached."""
        if not (variant.study and variant.takes_any_sizes):
            return []
        lines, first, tried = set(unreached()), len(variant.runs), set()
        for stmt, path, _ in variant.study.paths.visits:
            if (
                isinstance(stmt, n.Comment)
                or stmt.loc not in lines
                or id(path) in tried
            ):
                continue
            tried.add(id(path))
            inputs = variant.study.witnesses.reaching(path, self._usual(variant))
            if inputs and (run := variant.launcher.run(inputs)):
                variant.runs.append(run)
                lines = set(unreached())
                if variant.faults(run) or is_spent(variant.runs[first:], self.effort):
                    break
        return variant.all_faults()

    def _summarise(self) -> None:
        summary = self.summary
        summary.is_complete = True
        summary.has_handoffs = contains(self._kernel, n.Handoff)
        summary.unproved_shapes = self.verdict.unproved_shapes
        for variant in self.variants:
            launcher, study = variant.launcher, variant.study
            for each in study.unproved if study else ():
                summary.note(self._gap(each), each.obligation.site.caller)
            if not study:
                summary.note(Gap.TOO_LONG, launcher.code.kernel.loc)
            summary.shares_window |= not variant.is_alone
            if study and variant.is_alone and not variant.takes_any_sizes:
                summary.chosen_address = (
                    summary.chosen_address or study.flow.chosen_address
                )
            for run in variant.runs:
                if run.stopped and not self.verdict.data_dependent:
                    summary.stopped.append(launcher.label(run.inputs, False))
                for report, _ in run.found:
                    summary.discounted.setdefault(report.code, report.loc)

    def _gap(self, unproved: Unproved) -> Gap:
        if unproved.obligation.arithmetic:
            return Gap.OVERFLOW
        if unproved.cause is Cause.DATA:
            return Gap.DATA_AND_GAVE_UP if unproved.gave_up else Gap.DATA
        if unproved.gave_up:
            return Gap.GAVE_UP
        is_large = unproved.obligation.site in self._too_large
        return Gap.TOO_LARGE if is_large else Gap.NOT_SHOWN
