"""What a pipeline must satisfy to be built at all. Every later stage relies on it."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, counted, listing, suggestion
from ascgen.pipelines import tasks, wiring
from ascgen.pipelines.nodes import (
    Name,
    Pipeline,
    Step,
    TensorType,
    check_integer,
    value_text,
)
from ascgen.pipelines.signature import signature_of
from ascgen.pipelines.tasks import TASKS, U32, Element

_KINDS = {"number": int, "text": str, "tensor type": TensorType}


def validate(module: n.Module, pipelines: Sequence[Pipeline]) -> None:
    """Raises HazardError at the first stage of checks that finds anything."""
    seen: set[str] = set()
    for pipeline in pipelines:
        if pipeline.name in seen:
            twice = Invalid(f"there are two pipelines called {pipeline.name}")
            raise twice.at(pipeline.loc)
        seen.add(pipeline.name)
        names = _declare(pipeline)
        for task in pipeline.tasks:
            with blaming(task.loc):
                _check_task(task, names)
        building_order(pipeline)
        wiring.check(pipeline, signature_of(module, pipeline))


def check_depths(pipeline: Pipeline) -> None:
    """Apart from `validate`, so that a stored file with too deep a queue still opens."""
    for queue in pipeline.queues.values():
        with blaming(queue.loc):
            check_integer("depth", queue["depth"], tasks.MIN_DEPTH, tasks.MAX_DEPTH)


def building_order(pipeline: Pipeline) -> list[Step]:
    """The tasks, each after those whose slots it is given, and otherwise as written."""
    order: dict[Step, None] = {}
    needs = {
        task: [pipeline.slot_owners[slot] for slot in task.slots_used]
        for task in pipeline.tasks
    }
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        task = error.args[1][0]
        message = f"the slots of {task} can only be filled from themselves"
        raise Invalid(message, code="uninitialized").at(task.loc) from None
    pending = list(reversed(pipeline.tasks))
    while pending:
        if missing := [each for each in needs[pending[-1]] if each not in order]:
            pending += reversed(missing)
        else:
            order[pending.pop()] = None
    return list(order)


def _declare(pipeline: Pipeline) -> dict[str, str]:
    """What each name stands for."""
    names: dict[str, str] = {}

    def declare(results: Sequence[str], what: str) -> None:
        for name in results:
            if name in names:
                raise Invalid(f"{pipeline.name} has a {names[name]} {name} already")
            names[name] = what

    for step in pipeline.declarations:
        with blaming(step.loc):
            _check_declaration(step)
            declare(step.results, "notify" if step.op == "notify" else "queue")
    for step in pipeline.declarations:
        if step.op == "executor" and step is not pipeline.executor:
            raise Invalid(f"{pipeline.name} has an executor already").at(step.loc)
    for stream in pipeline.streams:
        with blaming(stream.loc):
            declare([stream.name], "stream")
        for task in stream.tasks:
            with blaming(task.loc):
                declare(task.results, "slot")
    return names


def _check_declaration(step: Step) -> None:
    match step.op:
        case "queue":
            _check_names(step, ["depth"], 1)
            check_integer("depth", step["depth"], tasks.MIN_DEPTH, U32.largest)
        case "notify":
            _check_names(step, ["id"] if "id" in step.args else [], 1)
            check_integer("id", step.args.get("id", 0), 0, U32.largest)
        case "executor":
            optional = ["cleared"] if "cleared" in step.args else []
            _check_names(step, ["kernel", "local", "values", *optional], 2)
            lists, values = [step[k] for k in ("local", *optional)], step["values"]
            if not (
                isinstance(step["kernel"], Name)
                and all(isinstance(each, tuple) for each in lists)
                and all(isinstance(name, Name) for each in lists for name in each)
                and isinstance(values, Mapping)
            ):
                raise Invalid("write executor(kernel=k, local=[w], values={n=4})")
        case op:
            hint = "a task belongs in a stream" if op in TASKS else ""
            raise Invalid(f"expected queue, notify, executor or stream, not {op}", hint)


def _check_names(step: Step, wanted: Sequence[str], results: int | None = None) -> None:
    for name in step.args:
        if name not in wanted:
            raise Invalid(f"{step.op} has no argument {name}", suggestion(name, wanted))
    if missing := [name for name in wanted if name not in step.args]:
        raise Invalid(f"{step.op} needs {listing(missing)}")
    if results is not None and len(step.results) != results:
        gives = counted(results, "result")
        raise Invalid(f"this {step.op} has {gives}, not {len(step.results)}")


def _check_task(task: Step, names: Mapping[str, str]) -> None:
    if task.op not in TASKS:
        raise Invalid(f"there is no task {task.op}", suggestion(task.op, TASKS))
    layout = TASKS[task.op]
    given = [each for each in layout.parameters if each.element.ir_kind]
    wanted = [each.name for each in given] + (["version"] if layout.versions else [])
    if task.op == "batch_dequeue" and "leak_skipped" in task.args:
        wanted.append("leak_skipped")  # for the check alone, so it is in no blob
        check_integer("leak_skipped", task["leak_skipped"], 0, 1)
    _check_names(task, wanted)
    for each in given:
        if each.count and not isinstance(task[each.name], tuple):
            raise Invalid(f"{each.name} must be a list")
        for value in task[each.name] if each.count else [task[each.name]]:
            _check_value(each.name, value, each.element, names)
    for part in (each for each in given if each.count):
        first = layout.first_list(part.count).name
        length, needed = len(task[part.name]), len(task[first])
        if length != needed and (length or not part.optional):
            raise Invalid(
                f"{task.op} needs as many {part.name} as {first}, "
                f"but has {length} and {needed}"
            )
    slots = (part.count for part in layout.trailer if part.is_slots)
    count = sum(len(task[layout.first_list(c).name]) if c else 1 for c in slots)
    _check_names(task, wanted, count)
    _check_limits(task)


def _check_value(
    name: str, value: Any, element: Element, names: Mapping[str, str]
) -> None:
    what = element.ir_kind
    if what == "number":
        check_integer(name, value, 0, element.largest)
    elif type(value) is not _KINDS.get(what, Name):
        raise Invalid(f"{name} takes a {what}, not {value_text(value)}")
    elif isinstance(value, Name) and names.get(value) != what:
        others = [each for each, kind in names.items() if kind == what]
        raise Invalid(f"there is no {what} {value}", suggestion(value, others))


def _check_limits(task: Step) -> None:
    check_integer("version", task.args.get("version", 1), 1, 2)
    match task.op:
        case "batch_dequeue" | "gather":
            queues = task["queues"]
            if not queues:
                raise Invalid(f"{task.op} needs a queue")
            if twice := [name for name in queues if queues.count(name) > 1]:
                raise Invalid(
                    f"{task.op} names {twice[0]} twice",
                    "dequeue it once, and give prepare its slot twice, with fusion offsets",
                )
            check_integer("drop_out", task.args.get("drop_out", 0), 0, 1)
            timeout = task.args.get("timeout_ms", 0)
            check_integer("timeout_ms", timeout, 0, tasks.MAX_TIMEOUT_MS)
        case "postprocess":
            for flag in task["flags"]:
                check_integer("a flag", flag, tasks.STATIC, tasks.UNBOUNDED)
            static, given = task["flags"].count(tasks.STATIC), len(task["descriptors"])
            if static != given:
                raise Invalid(
                    f"postprocess has {counted(static, 'static output')}, "
                    f"but {counted(given, 'descriptor')}"
                )
        case "mark_step":
            check_integer("groups", task["groups"], 1, U32.largest)
            check_integer("index", task["index"], 0, task["groups"] - 1)
            room = TASKS[task.op].header[-1].length - 1
            if re.search("[\0\ud800-\udfff]", task["dump_step"]):
                raise Invalid("dump_step cannot hold a NUL or a lone surrogate")
            if (length := len(task["dump_step"].encode())) > room:
                raise Invalid(f"dump_step has {length} bytes, but {room} fit")
