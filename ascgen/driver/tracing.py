"""Runs one case or one launch in the interpreter, and estimates its timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ascgen.base.garbage import seldom_collected
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.emitted_code import emitted_code
from ascgen.driver.running import cases, run_files
from ascgen.driver.running.targets import Found, Interpreter
from ascgen.driver.trace_inputs import Inputs, chosen_case, one_round
from ascgen.emit.transports.table import SHMEM, Transport
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import HazardError, listing
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sim.ordering.schedules import IN_STEP
from ascgen.sim.to_python.program import Program
from ascgen.trace.costs import Costs
from ascgen.trace.recording import Recording
from ascgen.trace.report import Report
from ascgen.trace.timeline import Timeline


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


def estimate(
    compiled: Compiled,
    inputs: Inputs,
    chip: Chip,
    costs: Costs,
    transport: Transport = SHMEM,
) -> Report:
    """Raises HazardError on any report that the case does not expect."""
    tracer, origin = Tracer(chip, costs, transport), "inputs from the command line"
    if chosen := chosen_case(compiled, inputs):
        if inputs.ranks is not None:
            raise UsageError(
                "--ranks goes with inputs from files; "
                "set a case's parameters as NAME=VALUE"
            )
        maker = one_round(compiled, *chosen, inputs.values)
        if found := cases.run_case(compiled, chosen[0], maker, [tracer], set()):
            raise HazardError(found)
        named = {"cores", "cubes", *maker.params}  # by the label or the setting
        others = [v for v in inputs.values if v.partition("=")[0] not in named]
        origin = ", ".join([f"case {maker.label}", *others])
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
