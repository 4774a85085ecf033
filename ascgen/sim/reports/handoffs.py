"""The reports about hand-offs, and about the races that one should have ordered."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.hw.arch import Arch
from ascgen.hw.parts import VECTORS_PER_CUBE, S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Label, listing
from ascgen.sim.ordering.access import PER_KIND, Access, Agent
from ascgen.sim.ordering.handoffs import Queue
from ascgen.sim.reports.findings import Findings, line_of
from ascgen.sim.site import Site

_CODE = "handoff-misuse"


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _done(verb: str, what: str, count: int) -> str:
    return f"{verb} {what} {_times(count)}" if count else f"never {verb} {what}"


def _both_must(verb: str) -> str:
    return f"let both vector cores {verb} it on every turn, even one that has no work"


def too_deep(
    findings: Findings, queue: Queue, site: Site, wait: Site, number: int
) -> None:
    """The set at `site` has to follow that `number` of wait, and does not."""
    launch, depth = queue.sender.launch, queue.recent_waits.maxlen
    if not findings.is_new("too deep", site, wait, launch):
        return
    assert depth
    sender, receiver = findings.who(queue.sender.agent), queue.receiver.agent
    labels = Label(site.loc, "set here"), Label(wait.loc, "waited for here")
    findings.report(
        launch,
        _CODE,
        f"{sender} may set {queue.name} {depth + 1} times before {findings.who(receiver)} "
        f"waits for it, and a hand-off counts only to {depth}",
        labels,
        [f"nothing orders set {number + depth} after wait {number}"],
        f"answer with a second hand-off after the wait, and let the {queue.sender.agent.kind.name} "
        f"core wait for that answer before it is more than {depth} sets ahead",
    )


def left_over(findings: Findings, queues: Sequence[Queue]) -> None:
    """For the queues of one flag, once all their cores have ended."""
    queue = max(queues, key=lambda each: len(each.pending))
    other = min(queues, key=lambda each: len(each.pending))
    launch, name = queue.sender.launch, queue.name
    sender, receiver = (findings.who(c.agent) for c in (queue.sender, queue.receiver))
    labels = [Label(queue.pending[0].site.loc, "set here")]
    waits = [each.recent_waits[-1] for each in queues if each.recent_waits]
    labels += [Label(wait.site.loc, "waited for here") for wait in waits[:1]]
    if queue.waits != other.waits:
        message = f"{receiver} skips a turn: it {_done('waits for', name, queue.waits)}"
        message += f", but {sender} sets it {_times(queue.sets)}"
        note = "one set by a cube core counts on both of its vector cores"
        advice = _both_must("wait for")
    elif queue.sets != other.sets:
        message = f"{findings.who(other.sender.agent)} skips a turn: it "
        message += f"{_done('sets', name, other.sets)}, but {sender} sets it {_times(queue.sets)}"
        note = "a set counts on the cube core only once both vector cores have made it"
        advice = _both_must("set")
    else:
        message = f"{name} is still set when the kernel ends: {sender} sets it "
        message += f"{_times(queue.sets)}, but {receiver} {_done('waits for', 'it', queue.waits)}"
        note = "the count that is left would end a wait of the next kernel"
        advice = "wait for every set before the end, or leave out the last sets"
    if findings.has_failed_requirement(launch):
        advice = (
            "a failed asc.require ends its core alone: "
            "finish the hand-offs first, and call asc.require afterwards"
        )
    findings.report(launch, _CODE, message, labels, [note], advice)


# Deadlocks. In each function, a core is paused at a wait for `queues`.


def late_senders(queues: Sequence[Queue]) -> list[Agent]:
    return [queue.sender.agent for queue in queues if not queue.pending]


def waiting(findings: Findings, queues: Sequence[Queue]) -> str:
    late = next(queue for queue in queues if not queue.pending)
    senders = [findings.who(each) for each in late_senders(queues)]
    has = "has" if len(senders) == 1 else "have"
    sets = f"set it only {_times(late.sets)}" if late.sets else "never set it"
    which = f"set {late.sets + 1} of {late.name}" if late.sets else late.name
    who = findings.who(late.receiver.agent)
    return f"{who} waits for {which}, but {listing(senders)} {has} {sets}"


def cure(findings: Findings, queues: Sequence[Queue]) -> tuple[list[Label], str]:
    """Where the hand-off is set, and the advice."""
    for queue in queues:
        if queue.pending:
            text = f"{findings.who(queue.sender.agent)} has set it here"
            return [Label(queue.pending[0].site.loc, text)], _both_must("set")
    last = queues[0].last_set
    labels = [Label(last.loc, "it was last set here")] if last else []
    advice = (
        "each wait needs a set of the same slot, on every path; "
        "a slot that starts out free needs a set before the loop, or no wait on its first turn"
    )
    return labels, advice


# Races


def _are_partners(one: Agent, other: Agent) -> bool:
    vector, cube = sorted((one, other), key=lambda agent: agent.core)
    is_near = (
        vector.rank == cube.rank and vector.index // VECTORS_PER_CUBE == cube.index
    )
    return vector.kind is not cube.kind and is_near


def missed_by_set(flag: Site, early: Access, arch: Arch) -> tuple[list[str], str]:
    """The note and the advice, where the set `flag` comes after `early` but does not order it."""
    assert isinstance(flag.stmt, n.SetHandoff) and early.site.pipe is not None
    pipe, home = early.site.pipe, early.site.loc
    event, line = flag.stmt.event, line_of(flag.loc, home)
    note = f"the set on {line} waits only for {flag.pipe}, and {pipe} makes the access on {line_of(home, home)}"
    if pipe is S:
        return [
            note
        ], f"add asc.flush() and asc.sync(asc.S, {flag.pipe!r}) before {line}"
    to = arch.kind(event.type.to)
    assert to
    declared = f'{pipe!r}, to="{to.name}"' if pipe in to.pipes else repr(pipe)
    advice = f"set it from {pipe}: declare {event.name} with asc.handoff({declared})"
    if (pipe, flag.pipe) in early.agent.kind.events:
        advice += f", or add asc.sync({pipe!r}, {flag.pipe!r}) before {line}"
    return [note], advice


def with_cube_core(early: Access, late: Access) -> tuple[list[str], str] | None:
    """The note and the advice for a race between a cube core and another core."""
    first, second = early.agent, late.agent
    if max(first.core, second.core) < PER_KIND or min(first.core, second.core) < 0:
        return None
    one, other = (line_of(each.site.loc, early.site.loc) for each in (early, late))
    if _are_partners(first, second):
        note = (
            "neither of them waits for a hand-off that the other sets after its access"
        )
        advice = (
            "set a hand-off after the access that must come first, from its pipe, "
            "and wait for that before the other"
        )
        return [note], advice
    note = "a hand-off orders a cube core only with its own two vector cores"
    meet = "asc.sync_cores()" if first.rank == second.rank else "a signal and a wait"
    advice = f"order {one} and {other} through the vector cores: a hand-off to or from each cube core, and {meet}"
    if first.kind is second.kind:
        advice = f"give each cube core its own bytes, or {advice}"
    return [note], advice
