"""Runs generated test inputs, and makes those at the edges of a kernel's bounds and constants."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ascgen.analysis.inputs import Inputs
from ascgen.analysis.verdicts import WITHIN_A_CORE
from ascgen.driver.compiled import Compiled
from ascgen.driver.running import generated_cases, generated_replay
from ascgen.driver.running.edge_sizes import (
    edges_of,
    element_counts_in,
    numbers_in,
    tile_sides_in,
)
from ascgen.hw.arch import Chip
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Loc
from ascgen.ir.views import byte_size
from ascgen.ir.walk import contains, find
from ascgen.sim.launch import Binder, Launch
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import KernelCode
from ascgen.sim.units.context import Budget
from ascgen.sizes.evaluator import fixed_value, try_evaluate
from ascgen.sizes.nodes import RANK, RANKS, SERVER
from ascgen.sizes.operators import align_up, cdiv

_SMALL = 2, 1, 0, 3, 7, 8
_MAX_SIZE = 1 << 20
_MAX_BYTES = 32 << 20  # of one rank's tensors
_MAX_RANKS = 64
_MAX_LAUNCHES = 60
_MAX_OPERATIONS = 30_000  # after these, no further launch starts
_BUDGET = 150_000  # after this much work, a launch is stopped and no other starts

Sizes = dict[str, int]


@dataclass(frozen=True)
class Run:
    """What the interpreter made of one input. `found` has the reports with their launches."""

    inputs: Inputs
    found: list[tuple[Diagnostic, int]]
    finished: bool  # it ran to its end, and no requirement failed
    stopped: bool  # it used up its budget
    # The waits that could have given a later value. Only a case can judge that outcome.
    contested: list[Loc]
    operations: int
    work: int

    @property
    def passed(self) -> bool:
        return self.finished and not self.found


@dataclass(frozen=True)
class Launcher:
    """Runs one dtype variant of a kernel. Each run has new windows."""

    compiled: Compiled
    code: KernelCode
    chip: Chip
    # Whether a while loop that runs long at small sizes goes on, to be reported as endless.
    finds_endless_loops: bool = True
    # If given, this much work ends a launch, and twice as much ends the boundary sizes.
    brief: int | None = None
    effort: int = 1  # multiplies each limit of work
    prints: bool = False

    @property
    def _limit(self) -> int:
        return (self.brief or _BUDGET) * self.effort

    @property
    def cores(self) -> int:
        """Of a launch that names none: the kernel's default, or all of a chip that has fewer."""
        default = self.code.kernel.cores
        return min(default, self.chip.cores) if self.code.needs_real_cores else default

    def run(self, inputs: Inputs) -> Run | None:
        """None if the host would refuse `inputs`, or they are too large."""
        if inputs.cores is None and self.cores != self.code.kernel.cores:
            inputs = replace(inputs, cores=self.cores)
        if not (launches := self._launches(inputs)):
            return None
        code, limit = self.code, self._limit
        readings, budget = Readings(), Budget(limit)
        machine = Machine(code.program.module.arch, inputs.ranks)
        machine.context.readings, machine.context.prints = readings, self.prints
        machine.context.has_generated_data = True
        is_endless = self.finds_endless_loops and code.usage.has(n.While)
        if not (is_endless and _is_small(code, inputs)):
            machine.context.budget = budget
        found = machine.run(launches, lambda *outputs: None)
        refused = any(diagnostic.code == "requirement" for diagnostic, _ in found)
        if refused:  # all else may follow from that
            found = [each for each in found if each[0].code in WITHIN_A_CORE]
        work = limit - budget.left
        return Run(
            inputs,
            found,
            finished=not (refused or machine.halted),
            stopped=budget.left < 0,
            contested=[read.site.loc for read in readings.contested],
            operations=max(machine.operations, work - budget.extra),
            work=work,
        )

    def is_too_large(self, inputs: Inputs) -> bool:
        sizes = generated_cases.sizes_of(self.code.kernel, inputs)
        in_gm = (ref for ref, _ in self.code.usage.tensors if ref.type.space is GM)
        needed = (try_evaluate(byte_size(ref.type), sizes) or 0 for ref in in_gm)
        return sum(map(abs, needed)) > _MAX_BYTES

    def _launches(self, inputs: Inputs) -> list[Launch]:
        keeps_state = self.code.usage.keeps_state
        rounds = max(inputs.epochs, generated_cases.ROUNDS) if keeps_state else 1
        try:
            if self.is_too_large(inputs):
                return []
            values = [
                generated_cases.values_of(self.code.kernel, inputs)
            ] * inputs.ranks
            request = Request([self.code], values, inputs.cores)
            return Binder(inputs.ranks, self.chip).bind([request] * rounds)
        except (HazardError, ArithmeticError, ValueError):
            return []

    def label(self, inputs: Inputs, shows_data: bool) -> str:
        return generated_cases.label(self.code.kernel, inputs, shows_data)

    def reports(
        self, run: Run, wanted: Callable[[Diagnostic], bool], shows_data: bool
    ) -> list[Diagnostic]:
        """The `wanted` reports of `run`, each with what it takes to repeat it."""
        compiled, label = self.compiled, self.label(run.inputs, shows_data)
        return [
            replace(
                compiled.locate(diagnostic),
                case=f"{label}, launch {launch}" if launch > 1 else label,
                replay=self._command(run.inputs),
                paste=generated_cases.case_to_paste(
                    compiled, self.code.kernel, run.inputs
                ),
            )
            for diagnostic, launch in run.found
            if wanted(diagnostic)
        ]

    def _command(self, inputs: Inputs) -> str:
        text = generated_replay.text_of(self.code.kernel, inputs)
        effort = cdiv(self._limit, _BUDGET)  # that lets the replay get as far
        options = ("--effort", str(effort)) if effort > 1 else ()
        return generated_replay.command(self.compiled.path, text, self.chip, *options)

    def at_boundary_sizes(
        self,
        wanted: Callable[[Diagnostic], bool],
        vary_data: bool,
        ranks: int | None = None,
    ) -> list[Run]:
        """Soon after a `wanted` report, no further launch starts."""
        runs: list[Run] = []
        absences = _absences(self.code.kernel)
        counts = [ranks] if ranks else rank_counts(self.code)
        enough = _MAX_LAUNCHES
        for inputs in _boundary_inputs(self.code, absences, vary_data):
            if any(run.stopped and _covers(inputs, run.inputs) for run in runs):
                continue
            attempts = (self.run(replace(inputs, ranks=count)) for count in counts)
            if not (run := next(filter(None, attempts), None)):
                continue
            runs.append(run)
            # A fault ends its launch and may hide another, so all the small sizes are tried.
            if any(wanted(diagnostic) for diagnostic, _ in run.found):
                enough = len(_SMALL)
            if len(runs) >= enough * len(absences) or is_spent(runs, self.effort):
                break
            if self.brief and sum(each.operations for each in runs) > 2 * self._limit:
                break
        return runs


def _covers(inputs: Inputs, other: Inputs) -> bool:
    """Whether `inputs` is at least half as large as `other` in each size."""
    ours, theirs = ({**each.dims, **each.scalars} for each in (inputs, other))
    return all(2 * ours[name] >= size for name, size in theirs.items())


def is_spent(runs: Iterable[Run], effort: float = 1) -> bool:
    """Whether no further launch is to start after `runs`."""
    operations = work = 0
    for run in runs:
        operations, work = operations + run.operations, work + run.work
    return operations > _MAX_OPERATIONS * effort or work > _BUDGET * effort


def _limits(code: KernelCode) -> dict[str, tuple[int, int, int]]:
    """The least and the most of each dim and integer scalar, and what it is a multiple of."""
    limits = {
        dim.name: (dim.min, _MAX_SIZE if dim.max is None else dim.max, dim.multiple_of)
        for dim in code.usage.dims
    }
    for param in code.kernel.params:
        if isinstance(param, n.ScalarParam) and not param.dtype.is_float:
            limits[param.name] = 0, param.dtype.limits[1], 1
    return limits


def _fitted(value: int, low: int, high: int, multiple: int) -> int:
    return min(align_up(max(value, low), multiple), high // multiple * multiple)


def _is_small(code: KernelCode, inputs: Inputs) -> bool:
    sizes = {**inputs.dims, **inputs.scalars}
    return all(
        sizes.get(name, 1) <= _fitted(max(_SMALL), *limits)
        for name, limits in _limits(code).items()
    )


def _scenarios(code: KernelCode) -> Iterator[tuple[Sizes, int]]:
    """Sizes, each with the number that fills the inputs. Small ones come first."""
    limits, cores = _limits(code), code.kernel.cores

    def fitted(name: str, value: int) -> int:
        return _fitted(value, *limits[name])

    for value in _SMALL:
        yield {name: fitted(name, value) for name in limits}, value
    # A product has a tail on each of its axes, and they meet only in its last tile.
    for t in edges_of(tile_sides_in(code.usage.functions), cores)[:1]:
        for size in t.past_one, t.one, t.past_two:
            yield {name: fitted(name, size) for name in limits}, 1
    numbers = (each for each in numbers_in(code.usage.functions) if each <= _MAX_SIZE)
    largest_first = sorted(numbers, reverse=True)
    element_counts = element_counts_in(code.usage.functions)
    tiles = edges_of(
        (each for each in largest_first if each not in element_counts), cores
    )
    edges = [edge for t in tiles for edge in (t.past_one, t.past_three_each)]
    edges += [edge for t in tiles for edge in (t.one, t.short_of_one, t.two)]
    # So many rows fill several tiles. They may take all the work that is left.
    last = edges_of((each for each in largest_first if each in element_counts), cores)
    edges += [edge for t in last for edge in (t.past_one, t.past_three_each)]
    # None stands for the maximum, whose launch may take all the work that is left.
    for edge in [*edges, None]:
        for name in limits:
            sizes = {other: fitted(other, 2) for other in limits}
            sizes[name] = fitted(name, limits[name][1] if edge is None else edge)
            yield sizes, 1
        if edge and not limits:
            yield {}, edge


def _boundary_inputs(
    code: KernelCode, absences: list[tuple[str, ...]], vary_data: bool
) -> Iterable[Inputs]:
    dims = {dim.name for dim in code.usage.dims}
    found: dict[Inputs, None] = {}
    for sizes, fill in _scenarios(code):
        fills: list[int | None] = [fill if vary_data else 1]
        # One repeated number is likely to break an asc.distinct, which ends the launch.
        if vary_data and code.usage.has(n.Distinct):
            fills.append(None)
        own = {name: size for name, size in sizes.items() if name in dims}
        scalars = {name: size for name, size in sizes.items() if name not in dims}
        for integers, absent in itertools.product(fills, absences):
            found[Inputs(own, scalars, absent, integers)] = None
    return found


def _absences(kernel: n.Kernel) -> list[tuple[str, ...]]:
    """Which optional tensors to leave out: none, all, each one, and all but each one."""
    names = tuple(p.name for p in find(kernel.params, n.TensorParam) if p.optional)
    others = [tuple(each for each in names if each != name) for name in names]
    return list(dict.fromkeys([(), names, *((name,) for name in names), *others]))


def has_peers(code: KernelCode) -> bool:
    usage = code.usage
    builtins = set(find([usage.functions, usage.windows], n.Builtin))
    return bool(builtins & {RANK, RANKS, SERVER}) or contains(usage.functions, n.At)


def rank_counts(code: KernelCode) -> list[int]:
    """The counts to try, in order, until the kernel's constraints take one."""
    servers = (2, 1, 3, 4, 8) if has_peers(code) else (1, 2, 3, 4, 8)
    counts = [count * (code.kernel.ranks_per_server or 1) for count in servers]
    on_ranks = [c for c in code.usage.constraints if RANKS in find(c, n.Builtin)]
    named = {v for v in map(fixed_value, find(on_ranks, n.Const)) if type(v) is int}
    near = {count + step for count in named for step in (0, 1)}
    return counts + sorted(near.intersection(range(1, _MAX_RANKS + 1)) - set(counts))
