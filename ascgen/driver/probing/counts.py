"""Tries the numbers of ranks or of cores that the host accepts and that no case has."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from ascgen.analysis.bounds.launches import most_cores
from ascgen.analysis.bounds.witnesses import Counts
from ascgen.analysis.inputs import Inputs
from ascgen.driver.probing.constraints import Condition, fit
from ascgen.driver.probing.variant import Variant
from ascgen.driver.running.generated_inputs import Run, has_peers, is_spent
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, counted, listing
from ascgen.ir.walk import find
from ascgen.sizes.evaluator import constant
from ascgen.sizes.operators import cdiv

_MAX_COUNT = 256
_MAX_WORK = 2000  # of a launch that is repeated with other counts
_MAX_FITS = 4
# Of the budget for boundary sizes: until a count has failed, and after that.
_SHARE, _LATER_SHARE = 0.4, 4


@dataclass
class OtherCounts:
    """`unit` is "rank", "core" or "cube". The kernel's cases and its default have the counts `usual`."""

    variant: Variant
    usual: Counts
    unit: str
    effort: int
    passed: set[int] = field(default_factory=set)
    failed: dict[int, Diagnostic] = field(default_factory=dict)
    _runs: list[Run] = field(default_factory=list)

    def warning(self, elsewhere: Collection[int]) -> Diagnostic | None:
        """Other kernels of the file need the counts `elsewhere`."""
        code, of_ranks = self.variant.launcher.code, self.unit == "rank"
        own = self.usual.ranks if of_ranks else self._counts(self.usual.cores)
        if of_ranks:
            step = code.kernel.ranks_per_server or 1
            every = range(step, _MAX_COUNT + 1 if has_peers(code) else 0, step)
            near = list(every[:4])
        else:
            most = most_cores(code.usage, self.variant.launcher.chip)
            every = range(1, min(most // self._cores_each, _MAX_COUNT) + 1)
            default = self.variant.launcher.cores // self._cores_each
            near = [default + 1, default - 1, 1, 3]
            elsewhere = self._counts(elsewhere)
        unknown = [count for count in every if count not in own]
        self._repeat([count for count in near if count in unknown], _SHARE)
        if not self.failed:
            self._aim(unknown)
        if not self.failed:
            return None

        self.passed.update(own)
        self._repeat(
            [*every[:8], *(2 * c for c in own if 2 * c in every)], _LATER_SHARE
        )
        admitted = unknown
        for _ in range(_MAX_FITS):
            # The count before one that fails may be the largest that passes.
            self._repeat(
                [c for c in admitted if c < max(self.failed)][-1:], _LATER_SHARE
            )
            admitted = list(filter(self._fit().holds, unknown))
            if not self._aim(admitted):
                break
        return self._worded(self._fit(), elsewhere)

    @property
    def _cores_each(self) -> int:
        return VECTORS_PER_CUBE if self.unit == "cube" else 1

    def _counts(self, cores: Iterable[int]) -> set[int]:
        return {cdiv(each, self._cores_each) for each in cores}

    def _with_count(self, inputs: Inputs, count: int) -> Inputs:
        if self.unit == "rank":
            return replace(inputs, ranks=count)
        return replace(inputs, cores=count * self._cores_each)

    def _repeat(self, counts: Iterable[int], share: float) -> None:
        """Runs inputs that have passed again, with each of `counts`."""
        light = _samples(self.variant.runs)
        for count in dict.fromkeys(counts):
            if count in self.passed or count in self.failed:
                continue
            ended = 0  # the host may refuse some sizes with this count
            for earlier in light:
                if is_spent(self._runs, share * self.effort):
                    return
                run = self._try(self._with_count(earlier.inputs, count), count)
                ended += bool(run and run.passed)
                if ended == 2 or count in self.failed:
                    break
            if ended and count not in self.failed:
                self.passed.add(count)

    def _try(self, inputs: Inputs, count: int) -> Run | None:
        if run := self.variant.launcher.run(inputs):
            self._runs.append(run)
            if faults := self.variant.faults(run):
                self.failed.setdefault(count, faults[0])
                self.passed.discard(count)
        return run

    def _aim(self, counts: list[int]) -> bool:
        """Whether the solver finds one of `counts` that fails."""
        allowed, before = [c for c in counts if c not in self.failed], len(self.failed)
        usual = self.usual
        wanted = (
            Counts(allowed, usual.cores)
            if self.unit == "rank"
            else Counts(usual.ranks, [count * self._cores_each for count in allowed])
        )
        for unproved in self.variant.worth_showing() if allowed else ():
            for inputs in self.variant.breaking(unproved, wanted):
                count = inputs.ranks if self.unit == "rank" else inputs.cores
                assert count
                self._try(inputs, count // self._cores_each)
                if len(self.failed) > before:
                    return True
        return False

    def _fit(self) -> Condition:
        functions = self.variant.launcher.code.usage.functions
        numbers = {constant(each) or 0 for each in find(functions, n.Const)}
        return fit(self.passed, self.failed, [each for each in numbers if each > 1])

    def _worded(self, condition: Condition, elsewhere: Collection[int]) -> Diagnostic:
        name, unit = self.variant.launcher.code.kernel.name, self.unit
        size, count = f"asc.{unit.upper()}S", min(self.failed)
        advice = f"add asc.constrain({condition.spelled(size, ', ')})"
        # A constraint holds for the whole file.
        if not all(map(condition.holds, elsewhere)):
            test = condition.spelled(size, " and ").replace(" | ", " or ")
            advice = f'start it with asc.require({test}, "wrong number of {unit}s")'
            if self.variant.launcher.code.kernel.has_cubes:
                advice += (
                    " on the vector cores, and let the cube cores return if that fails"
                )
        fault = self.failed[count]
        passed, failed = (listing(sorted(each)) for each in (self.passed, self.failed))
        note = (
            f"no case has these numbers of {unit}s, but the host accepts them: {failed}"
        )
        return replace(
            fault,
            severity="warning",
            message=f"{name} fails with {counted(count, unit)}: {fault.message}",
            notes=(*fault.notes, f"{note}; no fault was found with {passed}"),
            help=f"if {name} is not meant for them, {advice}",
        )


def _samples(runs: Iterable[Run]) -> list[Run]:
    """The short runs that passed. The longest and the shortest come first, and empty ones last."""
    light = [r for r in runs if r.passed and max(r.operations, r.work) <= _MAX_WORK]
    empty = [run for run in light if not all(run.inputs.dims.values())]
    others = sorted((r for r in light if r not in empty), key=lambda r: r.operations)
    return others[-1:] + others[:-1] + empty
