"""From what a file built to IR: prepare and postprocess get what the kernel's tensors imply."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc, blaming
from ascgen.pipelines.nodes import Name, Pipeline, Step, Stream
from ascgen.pipelines.signature import Signature


def lower(draft: Pipeline, module: n.Module, place: Callable[[Loc], Loc]) -> Pipeline:
    """`place` gives a line as the IR names it."""

    def placed(steps: Iterable[Step]) -> tuple[Step, ...]:
        return tuple(replace(step, loc=place(step.loc)) for step in steps)

    declarations = placed(draft.declarations)
    streams = [Stream(s.name, placed(s.tasks), place(s.loc)) for s in draft.streams]
    draft = Pipeline(draft.name, declarations, tuple(streams), place(draft.loc))
    if not draft.executor:
        return draft
    with blaming(draft.executor.loc):
        executor = _clearing(draft.executor, module)
        signature = Signature(module, executor)
    declarations = tuple(executor if s is draft.executor else s for s in declarations)
    for index, stream in enumerate(streams):
        tasks = tuple(_completed(draft, task, signature) for task in stream.tasks)
        streams[index] = replace(stream, tasks=tasks)
    return replace(draft, declarations=declarations, streams=tuple(streams))


def _clearing(executor: Step, module: n.Module) -> Step:
    """What the kernel leaves unwritten in a partial output must not be an earlier request's."""
    outputs = Signature(module, executor).outputs
    if partial := tuple(Name(port.name) for port in outputs if not port.whole):
        return replace(executor, args={**executor.args, "cleared": partial})
    return executor


def _completed(draft: Pipeline, task: Step, signature: Signature) -> Step:
    if task.op not in ("prepare", "postprocess"):
        return task
    owners = [draft.producer(s) for s in task.args.get("outputs", ())]
    prepares = (each for each in (task, *owners, *draft.tasks) if each.op == "prepare")
    version = next((each["version"] for each in prepares), None)
    version = signature.version if version is None else version
    args, ports = dict(task.args), signature.outputs
    with blaming(task.loc):
        if task.op == "prepare":
            signature.check_count(task, "inputs")
            # A static input comes with its descriptor too, so that the executor can check it.
            args["flags"] = (1,) * len(signature.inputs)
            args["sizes"] = tuple(port.size(version) for port in ports)
        else:
            signature.check_count(task, "outputs")
            args["flags"] = tuple(port.flag(version) for port in ports)
            args["descriptors"] = tuple(port.static for port in ports if port.static)
    return replace(task, args=args | {"version": version})
