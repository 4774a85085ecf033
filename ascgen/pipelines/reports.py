"""The words for a pipeline's hazards, which the static check and the interpreter both use."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.ir.diagnostics import Diagnostic, Label, listing
from ascgen.pipelines.nodes import Pipeline, Step, given_to, slots_used


def _also(main: Step, other: Step, message: str) -> tuple[Label, ...]:
    """The tasks of a standard chain all have one line, which is shown once."""
    return () if other.loc == main.loc else (Label(other.loc, message),)


def unfilled(pipeline: Pipeline, task: Step, slot: str) -> Diagnostic:
    home = pipeline.homes[slot]
    advice = f"have {task.stream} wait for a notify that {home.stream} records after its {home.op}"
    if pipeline.homes[pipeline.origin(slot)].args.get("version") == 2:
        advice += "; a dynamic output of version 2 is filled only by postprocess"
    return Diagnostic(
        "uninitialized",
        f"{task} may read {slot} before it is filled",
        task.loc,
        "read here",
        _also(task, home, "filled here"),
        help=advice * (home.stream != task.stream),
    )


def undescribed(task: Step, slot: str) -> Diagnostic:
    return Diagnostic(
        "uninitialized",
        f"{task} may send the output in {slot} before it has a descriptor",
        task.loc,
        help="postprocess it first",
    )


def overwritten(pipeline: Pipeline, task: Step, slot: str) -> Diagnostic:
    """`task` stores to the only slot that holds some mbuf."""
    users = (each for each in pipeline.tasks if slot in slots_used(each))
    if reader := next((each for each in users if each.stream != task.stream), None):
        advice = f"have {task.stream} wait for a notify that {reader.stream} records after its zero_copy"
        if reader.op != "zero_copy":
            advice = f"give {reader.stream} a zero_copy of the slot, and {advice}"
        return Diagnostic(
            "slot-race",
            f"{task} may overwrite {slot} while {reader.stream} still needs it",
            task.loc,
            "overwritten here",
            _also(task, reader, f"needed here, by {reader.op}"),
            help=advice,
        )
    return Diagnostic(
        "mbuf-leak",
        f"{task} overwrites {slot}, whose mbuf has been neither enqueued nor freed",
        task.loc,
        help="enqueue it, or give it to postprocess as an input, which frees it",
    )


def left_at_end(pipeline: Pipeline, slot: str) -> Diagnostic:
    return Diagnostic(
        "mbuf-leak",
        f"the streams end, but the mbuf in {slot} has been neither enqueued nor freed",
        pipeline.homes[slot].loc,
    )


def gone(task: Step, verb: str, slot: str, by: Step) -> Diagnostic:
    fate = "enqueued" if given_to(by) else "freed"
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may {verb} the mbuf in {slot} after {by} has {fate} it",
        task.loc,
        "used here",
        _also(task, by, f"{fate} here"),
        notes=("a slot keeps its stale handle until it is filled again",),
    )


def shared_stand_in(gather: Step, task: Step) -> Diagnostic:
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may {'enqueue' if given_to(task) else 'free'} an mbuf that is gone already",
        task.loc,
        "used here",
        _also(task, gather, "gathered here"),
        notes=("a gather that gives up a group fills all its gaps with one mbuf",),
        help="gather with drop_out=True, or give all its slots to one postprocess",
    )


def fused_stand_in(gather: Step, task: Step, slot: str) -> Diagnostic:
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may find no tensor at the fusion offset of {slot}, and then leaves its last request in place",
        task.loc,
        "read here",
        _also(task, gather, "gathered here"),
        notes=("a gather that gives up a group fills each gap with one empty tensor",),
        help="gather with drop_out=True, or give each tensor a queue of its own",
    )


def ends(stream: str) -> str:
    return f"{stream} has no repeat, so it ends"


def still_needed(task: Step, verb: str, slot: str) -> Diagnostic:
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may {verb} the mbuf in {slot} while the executor still needs it",
        task.loc,
        help="dequeue the response to its request first",
    )


def lost_notify(pipeline: Pipeline, task: Step) -> Diagnostic:
    name = task["notify"]
    wait = next(t for t in pipeline.tasks if t.op == "wait" and t["notify"] == name)
    return Diagnostic(
        "lost-signal",
        f"{task.stream} may record {name} again before {wait.stream} has waited for it",
        task.loc,
        "recorded here",
        _also(task, wait, "waited for here"),
        notes=("a notify is one bit, so two records count as one",),
        help=f"have {task.stream} wait for a second notify, which {wait.stream} records after its wait",
    )


def wrong_status(pipeline: Pipeline, task: Step) -> Diagnostic:
    advice = "pass each message through a prepare, and dequeue the next only when the outputs have left"
    if pipeline.executor and pipeline.executor.loc == task.loc:
        advice = "serve it with overlap=False"
    return Diagnostic(
        "wrong-value",
        f"in {pipeline.name}, {task} may send a message with the code, null or eos of another, or without its own",
        task.loc,
        notes=(
            "a model has one status: each dequeue adds to it, each enqueue sends it, and only prepare clears it",
        ),
        help=advice,
        severity="warning",
    )


def skipped_leak(pipeline: Pipeline, task: Step) -> Diagnostic:
    return Diagnostic(
        "mbuf-leak",
        f"each mbuf that {task} skips stays allocated until {pipeline.name} is unloaded",
        task.loc,
        help="match the inputs by transaction id, with a cache; or, if few are skipped "
        "between two loads, declare leak_skipped=True",
        severity="warning",
    )


def unchecked_input(task: Step, name: str) -> Diagnostic:
    return Diagnostic(
        "unchecked",
        f"{task} passes only the address of {name}, so the executor cannot refuse a message of another dtype or shape",
        task.loc,
        help="build it from its Python source, or set each of the task's flags to 1",
        severity="warning",
    )


def uncleared_output(executor: Step, name: str) -> Diagnostic:
    return Diagnostic(
        "uninitialized",
        f"the output {name} counts as partial and is not cleared, so what the kernel leaves unwritten holds old bytes",
        executor.loc,
        help="build it from its Python source",
        severity="warning",
    )


def too_many_states(pipeline: Pipeline, states: int) -> Diagnostic:
    return Diagnostic(
        "unchecked",
        f"{pipeline.name} has too many states to prove anything; there is no fault in the first {states}",
        pipeline.loc,
        help="give the queues between its streams a smaller depth",
        severity="warning",
    )


def waits_for(task: Step, name: str) -> str:
    if task.op == "wait":
        return f"{task.stream} waits for the notify {name}"
    return (
        f"{task.stream} waits for {'room' if given_to(task) else 'an mbuf'} in {name}"
    )


def deadlock(pipeline: Pipeline, waits: Sequence[tuple[Step, str]]) -> Diagnostic:
    """`waits` holds the task of each stream that is stuck, and its queue or notify."""
    first = waits[0][0]
    others = (_also(first, task, waits_for(task, name)) for task, name in waits[1:])
    stuck = {task.stream for task, _ in waits}
    ended = [s.name for s in pipeline.streams if not (s.repeats or s.name in stuck)]
    return Diagnostic(
        "deadlock",
        f"{pipeline.name} is stuck: {listing([waits_for(*each) for each in waits])}",
        first.loc,
        waits_for(*waits[0]),
        tuple(label for labels in others for label in labels),
        notes=tuple(map(ends, ended)),
    )
