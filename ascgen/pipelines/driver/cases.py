"""Runs a pipeline's cases, and holds what its queues deliver against what they expect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ascgen.driver.compiled import Compiled
from ascgen.driver.loader import users_code
from ascgen.driver.running.cases import (
    MAX_LAUNCHES,
    Launched,
    check_parameters,
    launches_in,
    rng_for,
)
from ascgen.driver.running.compare import compare
from ascgen.driver.running.targets import Interpreter, Target
from ascgen.frontend.api.kernels import CaseMaker
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import (
    Diagnostic,
    HazardError,
    Invalid,
    Label,
    Loc,
    blaming,
    counted,
)
from ascgen.pipelines.messages import (
    HEAD,
    STATUS,
    Burst,
    Message,
    Rest,
    checked,
    dtype_of,
)
from ascgen.pipelines.nodes import Pipeline, TensorType
from ascgen.pipelines.signature import Signature
from ascgen.pipelines.sim.executor import Executor
from ascgen.pipelines.sim.run import Run, schedule_name
from ascgen.pipelines.states import explore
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
    if pipeline.executor:
        kernel = Signature(compiled.module, pipeline.executor).kernel
        launched.add(Launched(kernel.symbol, compares=compares))
    for target in targets:
        done = 0
        try:
            rests = serve(compiled, pipeline, bursts, target)
            for burst, rest in zip(bursts, rests, strict=True):
                _compare(pipeline, maker, burst, rest)
                done += 1
        except HazardError as error:
            number = min(done + 1, len(bursts))
            case = f"{maker.label}, burst {number}{_label(target)}"
            return [replace(compiled.locate(d), case=case) for d in error.diagnostics]
    return []


def _label(target: Target) -> str:
    if not (isinstance(target, Interpreter) and target.label):
        return f", {target.label}" * bool(target.label)
    seed = target.schedule.seed
    return f", schedule: {schedule_name(seed)}; replay with ascgen check --seed {seed}"


def make_bursts(
    compiled: Compiled, pipeline: Pipeline, maker: CaseMaker
) -> list[Burst]:
    rng = rng_for(maker)

    def made() -> Iterator[Any]:
        with users_code(maker.loc):
            check_parameters(maker)
            result = maker.function(rng, **maker.params)
            for count, burst in enumerate(launches_in(result)):
                if count == MAX_LAUNCHES:
                    raise Invalid(
                        f"{maker.function.__name__} gives over {MAX_LAUNCHES} bursts",
                        "does its loop end?",
                    ).at(maker.loc)
                yield burst

    with blaming(maker.loc):
        bursts = _checked(compiled, pipeline, made())
    return [*bursts[:-1], replace(bursts[-1], left=bursts[-1].left or 0)]


def _checked(
    compiled: Compiled, pipeline: Pipeline, made: Iterable[Any]
) -> list[Burst]:
    executor, bursts = pipeline.executor, list[Burst]()
    ports = Signature(compiled.module, executor).residents if executor else []
    for given in made:
        if not isinstance(given, Burst):
            raise Invalid(f"expected an asc.Burst, not {type(given).__name__}")
        burst = checked(
            given, pipeline.inputs, [p.name for p in ports], pipeline.outputs
        )
        for port in ports:
            if (array := burst.inputs.get(port.name)) is None:
                if not bursts:
                    raise Invalid(
                        f"{port.name} is on no queue, so the first burst must give it"
                    )
            elif (kind := TensorType(dtype_of(array), array.shape)) != port.static:
                raise Invalid(f"{port.name} must be {port.static}, not {kind}")
        bursts.append(burst)
    if not bursts:
        raise Invalid("expected an asc.Burst, or several, but there is none")
    return bursts


def serve(
    compiled: Compiled, pipeline: Pipeline, bursts: Sequence[Burst], target: Target
) -> Iterator[Rest]:
    """How each burst ends. Raises HazardError in the one that meets a hazard."""
    if not isinstance(target, Interpreter):
        from ascgen.driver.running.native_run import Native
        from ascgen.pipelines.driver.native import serve_natively

        assert isinstance(target, Native)
        return serve_natively(compiled, pipeline, bursts, target)
    executor = None
    if declared := pipeline.executor:
        signature = Signature(compiled.module, declared)
        executor = Executor(
            declared, signature, compiled.program, target.chip, target.schedule
        )
        executor.machine.context.prints = target.prints
    return map(Run(pipeline, executor, target.schedule.seed).feed, bursts)


def _compare(pipeline: Pipeline, maker: CaseMaker, burst: Burst, rest: Rest) -> None:
    def wrong(step: Any, error: Invalid, notes: Sequence[str] = ()) -> HazardError:
        related = (Label(maker.loc, "expected by this case"),)
        found = Diagnostic(
            error.code, error.message, step.loc, "", related, tuple(notes)
        )
        return HazardError([replace(found, help=error.help)])

    for name, wanted in burst.expect.items():
        queue, given = pipeline.queues[name], rest.delivered[name]
        for index, pair in enumerate(zip(given, wanted, strict=False)):
            try:
                _compare_head(pipeline, f"{name}[{index}]", *pair)
                _compare_data(f"{name}[{index}]", *pair, burst)
            except Invalid as error:
                raise wrong(queue, error, rest.refusals[:1]) from None
        if len(given) != len(wanted):
            message = f"{name} delivers {counted(len(given), 'message')}, but the case expects {len(wanted)}"
            notes = rest.waits if len(given) < len(wanted) else ()
            raise wrong(queue, Invalid(message, code="wrong-value"), notes)
    if burst.left is not None and rest.left is not None and rest.left != burst.left:
        message = f"{pipeline.name} is left with {counted(rest.left, 'message')}, but the case expects {burst.left}"
        advice = f"if that is meant, as for lack of a partner, give the burst left={rest.left}"
        raise wrong(pipeline, Invalid(message, advice, "mbuf-leak"), rest.waits)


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
    for index, (array, expected) in enumerate(
        zip(given.tensors, wanted.tensors, strict=True)
    ):
        label = f"{name}.data" + f"[{index}]" * (len(given.tensors) > 1)
        compare(label, {label: array}, expected, burst.rtol, burst.atol, "")


def simulate(compiled: Compiled, inputs: Any, loc: Loc) -> dict[str, list[Message]]:
    """What the one pipeline, which is declared at `loc`, delivers for `inputs`."""
    [pipeline] = compiled.pipelines
    made = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    with blaming(loc):
        given = (Burst(each) if isinstance(each, Mapping) else each for each in made)
        bursts = _checked(compiled, pipeline, given)
    with compiled.locating():
        rests = list(
            serve(compiled, pipeline, bursts, Interpreter(DEFAULT_CHIP, IN_STEP))
        )
    return {
        name: [message for rest in rests for message in rest.delivered[name]]
        for name in pipeline.outputs
    }
