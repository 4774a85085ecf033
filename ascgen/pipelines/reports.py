"""The words for a pipeline's hazards, which the static check and the interpreter both use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ascgen.ir.diagnostics import Diagnostic, Label, Loc, listing
from ascgen.pipelines.nodes import Pipeline, Step


def _also(main: Step, other: Step, message: str) -> tuple[Label, ...]:
    """The tasks of a standard chain all have one line, which is shown once."""
    return () if other.loc == main.loc else (Label(other.loc, message),)


def unfilled(pipeline: Pipeline, task: Step, slot: str) -> Diagnostic:
    owner = pipeline.slot_owners[slot]
    advice = f"have {task.stream} wait for a notify that {owner.stream} records after its {owner.op}"
    if pipeline.producer(slot).args.get("version") == 2:
        advice += "; a dynamic output of version 2 is filled only by postprocess"
    return Diagnostic(
        "uninitialized",
        f"{task} may read {slot} before it is filled",
        task.loc,
        "read here",
        _also(task, owner, "filled here"),
        help=advice if owner.stream != task.stream else "",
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
    users = (each for each in pipeline.tasks if slot in each.slots_used)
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
        pipeline.slot_owners[slot].loc,
    )


def gone(task: Step, verb: str, slot: str, by: Step) -> Diagnostic:
    fate = "enqueued" if by.queues_written else "freed"
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may {verb} the mbuf in {slot} after {by} has {fate} it",
        task.loc,
        "used here",
        _also(task, by, f"{fate} here"),
        notes=("a slot keeps its stale handle until it is filled again",),
    )


def shared_placeholder(gather: Step, task: Step) -> Diagnostic:
    return Diagnostic(
        "mbuf-misuse",
        f"{task} may {'enqueue' if task.queues_written else 'free'} an mbuf that is gone already",
        task.loc,
        "used here",
        _also(task, gather, "gathered here"),
        notes=("a gather that gives up a group fills all its gaps with one mbuf",),
        help="gather with drop_out=True, or give all its slots to one postprocess",
    )


def fused_placeholder(gather: Step, task: Step, slot: str) -> Diagnostic:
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
    wait = next(t for t in pipeline.tasks_of("wait") if t["notify"] == name)
    return Diagnostic(
        "lost-signal",
        f"{task.stream} may record {name} again before {wait.stream} has waited for it",
        task.loc,
        "recorded here",
        _also(task, wait, "waited for here"),
        notes=("a notify is one bit, so two records count as one",),
        help=f"have {task.stream} wait for a second notify, which {wait.stream} records after its wait",
    )


def _warning(code: str, message: str, loc: Loc, help: str, *notes: str) -> Diagnostic:
    return Diagnostic(code, message, loc, notes=notes, help=help, severity="warning")


def wrong_status(pipeline: Pipeline, task: Step) -> Diagnostic:
    message = f"in {pipeline.name}, {task} may send a message with the code, null or eos of another, or without its own"
    note = "a model has one status: each dequeue adds to it, each enqueue sends it, and only prepare clears it"
    advice = "pass each message through a prepare, and dequeue the next only when the outputs have left"
    if pipeline.executor and pipeline.executor.loc == task.loc:
        advice = "serve it with overlap=False"
    return _warning("wrong-value", message, task.loc, advice, note)


def skipped_leak(pipeline: Pipeline, task: Step) -> Diagnostic:
    message = (
        f"each mbuf that {task} skips stays allocated until {pipeline.name} is unloaded"
    )
    advice = (
        "match the inputs by transaction id, with a cache; or, if few are skipped "
        "between two loads, declare leak_skipped=True"
    )
    return _warning("mbuf-leak", message, task.loc, advice)


def unchecked_input(task: Step, name: str) -> Diagnostic:
    message = f"{task} passes only the address of {name}, so the executor cannot refuse a message of another dtype or shape"
    advice = "build it from its Python source, or set each of the task's flags to 1"
    return _warning("unchecked", message, task.loc, advice)


def uncleared_output(executor: Step, name: str) -> Diagnostic:
    message = f"the output {name} counts as partial and is not cleared, so what the kernel leaves unwritten holds old bytes"
    advice = "build it from its Python source"
    return _warning("uninitialized", message, executor.loc, advice)


def too_many_states(pipeline: Pipeline, states: int) -> Diagnostic:
    message = f"{pipeline.name} has too many states to prove anything; there is no fault in the first {states}"
    advice = "give the queues between its streams a smaller depth"
    return _warning("unchecked", message, pipeline.loc, advice)


class Wait(NamedTuple):
    """The task at which a stream stands, and its queue or notify."""

    task: Step
    name: str

    def __str__(self) -> str:
        if self.task.op == "wait":
            return f"{self.task.stream} waits for the notify {self.name}"
        what = "room" if self.task.queues_written else "an mbuf"
        return f"{self.task.stream} waits for {what} in {self.name}"


def deadlock(pipeline: Pipeline, waits: Sequence[Wait]) -> Diagnostic:
    first, *others = waits
    labels = (label for w in others for label in _also(first.task, w.task, str(w)))
    stuck = {wait.task.stream for wait in waits}
    ended = [s.name for s in pipeline.streams if not (s.repeats or s.name in stuck)]
    message = f"{pipeline.name} is stuck: {listing(waits)}"
    notes = tuple(map(ends, ended))
    return Diagnostic(
        "deadlock", message, first.task.loc, str(first), tuple(labels), notes
    )
