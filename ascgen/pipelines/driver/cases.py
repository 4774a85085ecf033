"""Runs a pipeline's cases, and compares what its queues deliver with what they expect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ascgen.driver.compiled import Compiled
from ascgen.driver.running.case_calls import call_case, rng_for
from ascgen.driver.running.cases import Launched, unmet
from ascgen.driver.running.compare import compare
from ascgen.driver.running.targets import Interpreter, Target
from ascgen.frontend.api.kernels import CaseMaker
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import (
    Diagnostic,
    HazardError,
    Invalid,
    Loc,
    blaming,
    counted,
)
from ascgen.pipelines.messages import (
    HEAD,
    STATUS,
    Burst,
    BurstResult,
    Message,
    checked,
    dtype_of,
)
from ascgen.pipelines.nodes import Pipeline, TensorType
from ascgen.pipelines.signature import signature_of
from ascgen.pipelines.sim.executor import Executor
from ascgen.pipelines.sim.scheduler import Scheduler, schedule_name
from ascgen.pipelines.state_search import explore
from ascgen.sim.ordering.schedules import IN_STEP


def run_case(
    compiled: Compiled,
    pipeline: Pipeline,
    maker: CaseMaker,
    targets: Sequence[Target],
    launched: set[Launched],
) -> list[Diagnostic]:
    try:
        bursts = make_bursts(compiled, pipeline, maker)
    except HazardError as error:
        return [replace(each, case=maker.label) for each in error.diagnostics]
    compares = any(burst.expect for burst in bursts)
    launched.add(Launched(pipeline.name, compares=compares))
    if signature := signature_of(compiled.module, pipeline):
        launched.add(Launched(signature.kernel.symbol, compares=compares))
    for target in targets:
        done = 0
        try:
            results = serve(compiled, pipeline, bursts, target)
            for burst, result in zip(bursts, results, strict=True):
                _compare(pipeline, maker, burst, result)
                done += 1
        except HazardError as error:
            number = min(done + 1, len(bursts))
            case = f"{maker.label}, burst {number}{_label(target)}"
            return [replace(compiled.locate(d), case=case) for d in error.diagnostics]
    return []


def _label(target: Target) -> str:
    if not (isinstance(target, Interpreter) and target.label):
        return f", {target.label}" if target.label else ""
    seed = target.schedule.seed
    return f", schedule: {schedule_name(seed)}; replay with ascgen check --seed {seed}"


def make_bursts(
    compiled: Compiled, pipeline: Pipeline, maker: CaseMaker
) -> list[Burst]:
    made = call_case(maker, rng_for(maker), "bursts")
    with blaming(maker.loc):
        bursts = _checked(compiled, pipeline, made)
    return [*bursts[:-1], replace(bursts[-1], left=bursts[-1].left or 0)]


def _checked(
    compiled: Compiled, pipeline: Pipeline, made: Iterable[Any]
) -> list[Burst]:
    signature, bursts = signature_of(compiled.module, pipeline), list[Burst]()
    ports = signature.residents if signature else []
    residents = [port.name for port in ports]
    for given in made:
        if not isinstance(given, Burst):
            raise Invalid(f"expected an asc.Burst, not {type(given).__name__}")
        burst = checked(given, pipeline.inputs, residents, pipeline.outputs)
        for port in ports:
            if (array := burst.inputs.get(port.name)) is None:
                if not bursts:
                    why = "is on no queue, so the first burst must give it"
                    raise Invalid(f"{port.name} {why}")
            elif (kind := TensorType(dtype_of(array), array.shape)) != port.static:
                raise Invalid(f"{port.name} must be {port.static}, not {kind}")
        bursts.append(burst)
    if not bursts:
        raise Invalid("expected an asc.Burst, or several, but there is none")
    return bursts


def serve(
    compiled: Compiled, pipeline: Pipeline, bursts: Sequence[Burst], target: Target
) -> Iterator[BurstResult]:
    """How each burst ends. Raises HazardError in the one that meets a hazard."""
    if not isinstance(target, Interpreter):
        from ascgen.driver.running.native_run import Native
        from ascgen.pipelines.driver.native import serve_natively

        assert isinstance(target, Native)
        return serve_natively(compiled, pipeline, bursts, target)
    executor = None
    if signature := signature_of(compiled.module, pipeline):
        executor = Executor(signature, compiled.program, target.chip, target.schedule)
        executor.machine.context.prints = target.prints
    return map(Scheduler(pipeline, executor, target.schedule.seed).feed, bursts)


def _compare(
    pipeline: Pipeline, maker: CaseMaker, burst: Burst, result: BurstResult
) -> None:
    def wrong(step: Any, error: Invalid, notes: Sequence[str] = ()) -> HazardError:
        return HazardError([replace(unmet(maker, error, step.loc), notes=tuple(notes))])

    for name, wanted in burst.expect.items():
        queue, given = pipeline.queues[name], result.delivered[name]
        for index, pair in enumerate(zip(given, wanted, strict=False)):
            try:
                _compare_head(pipeline, f"{name}[{index}]", *pair)
                _compare_data(f"{name}[{index}]", *pair, burst)
            except Invalid as error:
                raise wrong(queue, error, result.refusals[:1]) from None
        if len(given) != len(wanted):
            message = f"{name} delivers {counted(len(given), 'message')}, but the case expects {len(wanted)}"
            notes = result.waits if len(given) < len(wanted) else ()
            raise wrong(queue, Invalid(message, code="wrong-value"), notes)
    if burst.left is not None and result.left is not None and result.left != burst.left:
        message = f"{pipeline.name} is left with {counted(result.left, 'message')}, but the case expects {burst.left}"
        advice = f"if that is meant, as for lack of a partner, give the burst left={result.left}"
        raise wrong(pipeline, Invalid(message, advice, "mbuf-leak"), result.waits)


def _compare_head(
    pipeline: Pipeline, name: str, given: Message, wanted: Message
) -> None:
    for field in HEAD:
        value, expected = getattr(given, field), getattr(wanted, field)
        if expected is not None and value != expected:
            advice = ""
            if field in STATUS and (warning := explore(pipeline).wrong_status):
                advice = f"its requests share one status; {warning.help}"
            message = f"{name} has {field}={value}, but the case expects {expected}"
            raise Invalid(message, advice, "wrong-value")


def _compare_data(name: str, given: Message, wanted: Message, burst: Burst) -> None:
    if wanted.data is None:
        return
    if len(given.tensors) != len(wanted.tensors):
        count = counted(len(given.tensors), "tensor")
        message = f"{name} has {count}, but the case expects {len(wanted.tensors)}"
        raise Invalid(message, code="wrong-value")
    pairs = zip(given.tensors, wanted.tensors, strict=True)
    for index, (array, expected) in enumerate(pairs):
        label = f"{name}.data[{index}]" if len(given.tensors) > 1 else f"{name}.data"
        compare(label, {label: array}, expected, burst.rtol, burst.atol, "")


def simulate(
    compiled: Compiled, inputs: Any, loc: Loc, chip: Chip
) -> dict[str, list[Message]]:
    """What the one pipeline, which is declared at `loc`, delivers for `inputs`."""
    [pipeline] = compiled.pipelines
    made = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    with blaming(loc):
        given = (Burst(each) if isinstance(each, Mapping) else each for each in made)
        bursts = _checked(compiled, pipeline, given)
    with compiled.locating():
        target = Interpreter(chip, IN_STEP)
        results = list(serve(compiled, pipeline, bursts, target))
    return {
        name: [message for result in results for message in result.delivered[name]]
        for name in pipeline.outputs
    }
