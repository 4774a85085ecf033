"""The rules for how tasks, queues, notifies and the executor are connected."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ascgen.ir.diagnostics import (
    Diagnostic,
    HazardError,
    Invalid,
    Label,
    counted,
    listing,
)
from ascgen.pipelines.nodes import Pipeline, Step, Stream, value_text
from ascgen.pipelines.signature import Signature
from ascgen.pipelines.tasks import MAX_NAME_BYTES, NOTIFY_LIMIT, UNBOUNDED

Found = Iterator[Diagnostic]


def check(pipeline: Pipeline, signature: Signature | None) -> None:
    """Raises HazardError. A later stage assumes that the earlier ones found nothing."""
    stages = (
        _streams(pipeline),
        _queues(pipeline),
        _shared_progress(pipeline),
        _notifies(pipeline),
        _contents(pipeline),
        _served(pipeline, signature),
        _driven(pipeline),
    )
    for stage in stages:
        if found := list(stage):
            raise HazardError(found)


def _refused(message: str, at: Step | Stream | Pipeline, help: str = "") -> Diagnostic:
    return Diagnostic("type", message, at.loc, help=help)


def _two_streams(tasks: Sequence[Step], message: str, code: str = "type") -> Found:
    for task in tasks:
        if task.stream != tasks[0].stream:
            both = f"{tasks[0].stream} and {task.stream} both {message}"
            yield Diagnostic(code, both, task.loc, "", (Label(tasks[0].loc, "also"),))
            return


def _streams(pipeline: Pipeline) -> Found:
    if not pipeline.streams:
        advice = "call .serve(kernel, queues), or add a .stream(name)"
        yield _refused(f"the pipeline {pipeline.name} has no stream", pipeline, advice)
    for stream in pipeline.streams:
        if not stream.tasks:
            yield _refused(f"{stream.name} has no task", stream)
        for task, after in zip(stream.tasks, stream.tasks[1:], strict=False):
            if task.op == "repeat":
                yield _refused(f"{after} comes after its repeat, so never runs", after)


def _queues(pipeline: Pipeline) -> Found:
    for name, step in pipeline.queues.items():
        if not (pipeline.readers(name) or pipeline.writers(name)):
            yield _refused(f"no task uses the queue {name}", step)
        if (size := len(f"{pipeline.name}.{name}".encode())) > MAX_NAME_BYTES:
            message = f"with the pipeline's, this queue's name has {size} bytes, but {MAX_NAME_BYTES} fit"
            yield _refused(message, step)
    if not (pipeline.inputs or pipeline.outputs):
        message = f"{pipeline.name} has neither an input queue nor an output queue"
        yield _refused(message, pipeline)
    messages = pipeline.executor.results if pipeline.executor else ()
    for name in (*pipeline.queues, *messages):
        reason = "but a queue can wake only one"
        yield from _two_streams(pipeline.readers(name), f"dequeue {name}, {reason}")
        yield from _two_streams(pipeline.writers(name), f"enqueue to {name}, {reason}")
    dequeued = [name for name in pipeline.queues if pipeline.readers(name)]
    for task in pipeline.tasks:
        queues = task.queues_read
        if pipeline.requests in queues:
            yield _refused(f"only the executor dequeues {pipeline.requests}", task)
        elif pipeline.responses in task.queues_written:
            yield _refused(f"only the executor enqueues to {pipeline.responses}", task)
        elif task.op == "batch_dequeue" and len(queues) != len(dequeued):
            yield _refused(
                f"{task} takes {counted(len(queues), 'queue')}, but the AICPU needs as many "
                f"as the pipeline dequeues, which are {listing(dequeued)}",
                task,
                "take them all in one batch, or each with a dequeue of its own",
            )
        elif task.op == "gather" or (queues and task.args.get("offsets")):
            if inner := [name for name in queues if name not in pipeline.inputs]:
                yield _refused(
                    f"{task} takes as many mbufs as it needs, so it reads only input queues, "
                    f"and {inner[0]} is none",
                    task,
                )


def _shared_progress(pipeline: Pipeline) -> Found:
    """A batch task keeps its progress in the model, not in its blob."""
    for op in "batch_dequeue", "batch_enqueue":
        reason = f"have a {op}, but would share its progress"
        yield from _two_streams(pipeline.tasks_of(op), reason)
    for task in pipeline.tasks_of("gather")[1:]:
        yield _refused("a model has one cache, so it can have only one gather", task)


def _notifies(pipeline: Pipeline) -> Found:
    code, ids = "event-misuse", set[int]()
    ignored = "the AICPU ignores such an id: its record does nothing, and its wait does not block"
    for count, (name, step) in enumerate(pipeline.notifies.items(), 1):
        number = step.args.get("id")
        if max(number or 0, count) >= NOTIFY_LIMIT:
            message = f"{name} would have the id {max(number or 0, count)}, but the last is {NOTIFY_LIMIT - 1}"
            yield Diagnostic(code, message, step.loc, notes=(ignored,))
        if number in ids:
            yield Diagnostic(code, f"another notify has the id {number}", step.loc)
        elif number is not None:
            ids.add(number)
        users = [task for task in pipeline.tasks if task.args.get("notify") == name]
        waits = [task for task in users if task.op == "wait"]
        if users and not waits:
            message = f"{users[0].stream} records {name}, but no stream waits for it"
            yield Diagnostic(code, message, users[0].loc)
        elif users and users == waits:
            message = f"{waits[0].stream} waits for {name}, but no stream records it"
            yield Diagnostic(code, message, waits[0].loc)
        yield from _two_streams(waits, f"wait for {name}, which wakes only one", code)


def slot_contents(pipeline: Pipeline, slot: str) -> str:
    """`a request`, `a response`, `output 0` and so on, or `a message`."""
    origin = pipeline.origin(slot)
    owner = pipeline.slot_owners[origin]
    index = owner.results.index(origin)
    if owner.op == "prepare":
        return "a request" if origin == owner.results[-1] else f"output {index}"
    answered = owner.queues_read[index] == pipeline.responses
    return "a response" if answered else "a message"


def _contents(pipeline: Pipeline) -> Found:
    """Each slot is given only to tasks that understand what it holds."""
    for task in pipeline.tasks:
        wanted = [(slot, "a tensor") for slot in task.args.get("inputs", ())]
        if task.op == "postprocess":
            wanted.append((task["response"], "a response"))
            wanted += [(s, f"output {i}") for i, s in enumerate(task["outputs"])]
        for queue, slot in zip(task.queues_written, task.slots_used, strict=False):
            is_request = queue == pipeline.requests
            wanted.append((slot, "a request" if is_request else "a tensor"))
        for slot, needs in wanted:
            held = slot_contents(pipeline, slot)
            is_tensor = held not in ("a request", "a response")
            if needs != held and not (needs == "a tensor" and is_tensor):
                yield _refused(f"{task} needs {needs}, but {slot} holds {held}", task)


def _served(pipeline: Pipeline, signature: Signature | None) -> Found:
    """Prepare and postprocess describe the tensors as the kernel has them."""
    for task in pipeline.tasks:
        if task.op not in ("prepare", "postprocess"):
            continue
        try:
            if signature is None:
                raise Invalid(f"{task.op} needs an executor")
            if task.op == "prepare":
                _check_prepare(pipeline, task, signature)
            else:
                _check_postprocess(pipeline, task, signature)
        except Invalid as error:
            yield _refused(error.message, task, error.help)


def _expect(task: Step, name: str, wanted: Sequence[object], why: str) -> None:
    if list(task[name]) != list(wanted):
        raise Invalid(
            f"{task} has {name} {value_text(task[name])}, but {why} needs {value_text(wanted)}"
        )


def _check_prepare(pipeline: Pipeline, task: Step, signature: Signature) -> None:
    kernel, version = signature.kernel.name, task["version"]
    signature.check_count(task, "inputs")
    # One executor reads the requests of every prepare. A static input need not be described.
    first = pipeline.tasks_of("prepare")[0]["flags"]
    flags = [
        0 if port.static and first[index : index + 1] == (0,) else 1
        for index, port in enumerate(signature.inputs)
    ]
    _expect(task, "flags", flags, kernel)
    _expect(task, "sizes", [port.size(version) for port in signature.outputs], kernel)
    for port in signature.outputs:
        if version == 2 and port.static and not port.max_bytes:
            raise Invalid(f"version 2 gives the empty output {port.name} no buffer")


def _check_postprocess(pipeline: Pipeline, task: Step, signature: Signature) -> None:
    kernel, ports = signature.kernel.name, signature.outputs
    signature.check_count(task, "outputs")
    versions = [pipeline.producer(s)["version"] for s in task["outputs"]]
    flags = [port.flag(version) for port, version in zip(ports, versions, strict=True)]
    why = f"{kernel} with a prepare of version {2 if UNBOUNDED in flags else 1}"
    _expect(task, "flags", flags, why)
    _expect(task, "descriptors", [port.static for port in ports if port.static], kernel)


def _driven(pipeline: Pipeline) -> Found:
    """A stream that repeats must come to rest when no input arrives."""
    resting = {stream.name for stream in pipeline.streams if not stream.repeats}

    def stops_without_input(task: Step) -> bool:
        if task.op == "wait":
            notify, records = task["notify"], pipeline.tasks_of("record")
            return all(t.stream in resting for t in records if t["notify"] == notify)
        sources = (
            pipeline.requests if queue == pipeline.responses else queue
            for queue in task.queues_read
        )
        return any(
            all(writer.stream in resting for writer in pipeline.writers(queue or ""))
            for queue in sources
        )

    for _ in pipeline.streams:
        resting |= {t.stream for t in pipeline.tasks if stops_without_input(t)}
    for stream in pipeline.streams:
        if stream.name not in resting:
            yield Diagnostic(
                "deadlock",
                f"{stream.name} repeats, but no input queue drives it, so it spins or hangs",
                stream.loc,
                help="have it dequeue an input, or wait for a stream that does",
            )
