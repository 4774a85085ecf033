"""`ascgen trace`: runs one case or one launch in the interpreter, and estimates its timeline."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ascgen.base.garbage import seldom_collected
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.emitted_code import emitted_code
from ascgen.driver.options import Options
from ascgen.driver.outcomes import Outcome, each_file
from ascgen.driver.running import cases, run_files
from ascgen.driver.running.case_calls import launches_in
from ascgen.driver.running.targets import Found, Interpreter
from ascgen.emit.transports.table import SHMEM, Transport
from ascgen.frontend.api.kernels import Case, CaseMaker, Kernel
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import HazardError, listing
from ascgen.ir.types import DTYPES, DType
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sim.ordering.schedules import IN_STEP
from ascgen.sim.to_python.program import Program
from ascgen.trace.costs import Costs, costs_of
from ascgen.trace.html import html
from ascgen.trace.perfetto import perfetto
from ascgen.trace.recording import Recording
from ascgen.trace.report import Report
from ascgen.trace.timeline import Timeline

_FORMATS: dict[str, Callable[[Report], bytes]] = {".html": html, ".json": perfetto}
_SIGNATURES = b"<title>ascgen trace</title>", b'"ascgen_trace_version"'
_MIN, _MAX = 1e-3, 1e9  # of a parameter of the cost model


@dataclass(frozen=True)
class Inputs:
    """What to run: a case, with `values` for its parameters, or the files that they name."""

    kernel: str | None = None
    case: str | None = None
    ranks: int | None = None
    values: Sequence[str] = ()


@dataclass
class Tracer:
    """A target that keeps the timeline of its run, unless a hazard leaves it without one."""

    chip: Chip
    costs: Costs
    transport: Transport = SHMEM
    label: str = ""
    finds_hazards: bool = True
    may_find: frozenset[str] = frozenset()
    timeline: Timeline | None = None

    @seldom_collected()
    def run(self, launches: Sequence[Launch], collect: Collect) -> tuple[Found, bool]:
        module = launches[0].code.program.module
        emitted = emitted_code(module, self.chip, self.transport)
        recording = Recording(launches, self.chip, self.costs, emitted)
        program = Program(module, recording.observer)
        codes = {code.kernel.symbol: code for code in program.kernels}
        recorded = [
            replace(each, code=codes[each.code.kernel.symbol]) for each in launches
        ]
        found, halted = Interpreter(self.chip, IN_STEP).run(recorded, collect)
        if not halted and all(each.code == "requirement" for each, _ in found):
            self.timeline = Timeline(recording)
        return found, halted


def _costs(chip: Chip, assignments: Sequence[str]) -> Costs:
    names = [each.name for each in dataclasses.fields(Costs)]
    values: dict[str, float] = {}
    for name, text in run_files.pairs_of(assignments, names).items():
        least = 0 if name.endswith(("_ns", "_cycles", "_mib")) else _MIN
        with contextlib.suppress(ValueError):
            if least <= float(text) <= _MAX:
                values[name] = float(text)
        if name not in values:
            raise UsageError(
                f"--cost {name}={text}: expected a number from {least:g} to {_MAX:g}"
            )
    return costs_of(chip, **values)


def _parameter(name: str, text: str, old: Any) -> Any:
    """`text` as a value of the kind that the case has for `name`."""
    if isinstance(old, str):
        return text
    if isinstance(old, DType):
        if text not in DTYPES:
            raise UsageError(f"{name}={text}: expected {listing(list(DTYPES), 'or')}")
        return DTYPES[text]
    kinds = bool, numbers.Integral, numbers.Real, Sequence, object
    kind = next(each for each in kinds if isinstance(old, each))
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError):
        if isinstance(value := ast.literal_eval(text), kind):
            return value
    raise UsageError(f"{name}={text}: expected a value such as {old!r}")


def _one_round(maker: CaseMaker, assignments: Sequence[str]) -> CaseMaker:
    """`maker` with other parameters. It gives launches only the first time that it is called."""
    declared = list(inspect.signature(maker.function).parameters.values())[1:]
    old = {p.name: p.default for p in declared if p.default is not p.empty}
    old |= maker.params
    known = {"cores": 8} | old
    pairs = run_files.pairs_of(assignments, list(known))
    given = {name: _parameter(name, text, known[name]) for name, text in pairs.items()}
    cores = None if "cores" in old else given.pop("cores", None)
    rounds = iter([True])

    @functools.wraps(maker.function)
    def function(*args: Any, **params: Any) -> Iterator[Any]:
        made = maker.function(*args, **params) if next(rounds, False) else []
        for case in launches_in(made):
            sets_cores = cores is not None and isinstance(case, Case)
            yield replace(case, cores=cores) if sets_cores else case

    return replace(maker, function=function, params=maker.params | given)


def _case(compiled: Compiled, inputs: Inputs) -> tuple[Kernel, CaseMaker] | None:
    """None if the inputs come from files."""
    if inputs.kernel is not None:
        run_files.variants_of(compiled, inputs.kernel)
    kernels = [k for k in compiled.kernels if inputs.kernel in (None, k.name)]
    choices = [(kernel, maker) for kernel in kernels for maker in kernel.cases]
    if inputs.case is None:
        tensors = {t for k in compiled.module.kernels for t in run_files.tensors_of(k)}
        tensors -= set(choices[0][1].params if choices else ())
        files = any(value.partition("=")[0] in tensors for value in inputs.values)
        return None if files or not choices else choices[0]
    for kernel, maker in choices:
        if inputs.case in (maker.name, maker.label):
            return kernel, maker
    names = list(dict.fromkeys(maker.name for _, maker in choices))
    raise UsageError(
        f"--case must name {listing(names, 'or') or 'a case, and there is none'}"
    )


def estimate(
    compiled: Compiled,
    inputs: Inputs,
    chip: Chip,
    costs: Costs,
    transport: Transport = SHMEM,
) -> Report:
    """Raises HazardError on any report that the case does not expect."""
    tracer, origin = Tracer(chip, costs, transport), "inputs from the command line"
    if chosen := _case(compiled, inputs):
        if inputs.ranks is not None:
            raise UsageError(
                "--ranks goes with inputs from files; "
                "set a case's parameters as NAME=VALUE"
            )
        maker = _one_round(chosen[1], inputs.values)
        if found := cases.run_case(compiled, chosen[0], maker, [tracer], set()):
            raise HazardError(found)
        origin = f"case {maker.label}"
    else:
        ranks = 1 if inputs.ranks is None else inputs.ranks
        run_files.check_ranks(ranks)
        name = run_files.variants_of(compiled, inputs.kernel)[0].kernel.name
        try:
            run_files.run_files(compiled, tracer, name, ranks, inputs.values, "bin")
        except UsageError as error:
            if inputs.values:
                raise
            raise UsageError(
                f"{name} has no case, so give its inputs as NAME=VALUE: {error}"
            ) from None
    if not tracer.timeline:
        raise UsageError(f"the {origin} ends in the error that it expects; use --case")
    names = dict.fromkeys(each.code.kernel.name for each in tracer.timeline.launches)
    return Report(f"{listing(list(names))}, {origin}", tracer.timeline, compiled.paths)


def _may_replace(path: Path) -> bool:
    """Only an earlier trace, or an empty file, as mktemp makes."""
    if path.is_symlink() or not path.is_file():
        return False
    data = path.read_bytes()
    return not data or any(each in data for each in _SIGNATURES)


def trace(
    path: str,
    options: Options,
    inputs: Inputs,
    parameters: Sequence[str],
    out: str | None,
) -> Outcome:
    """The outcome holds the summary and the file. Nothing is written yet."""
    costs, suffix = _costs(options.chip, parameters), Path(out or "").suffix.lower()
    if out is not None and suffix not in _FORMATS:
        raise UsageError(
            f"-o {out}: expected a .html file, or a .json one for Perfetto"
        )
    if out and os.path.lexists(out) and not _may_replace(Path(out)):
        raise UsageError(f"{out} is not a trace of ascgen; move it, or use another -o")

    @seldom_collected()
    def work(compiled: Compiled, outcome: Outcome) -> None:
        transport = options.emit_options.transport
        report = estimate(compiled, inputs, options.chip, costs, transport)
        outcome.remarks.append(report.summary())
        if out:
            outcome.files[Path(out)] = _FORMATS[suffix](report)

    return next(each_file([path], options, work))
