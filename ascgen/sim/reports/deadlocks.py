"""The report of a run in which no core can move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Label, Loc, counted, listing
from ascgen.sim.memory.memory import Memory, WordRead
from ascgen.sim.memory.polled_rows import PolledRows
from ascgen.sim.ordering.access import Agent
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.ordering.handoffs import Queue
from ascgen.sim.reports import handoffs
from ascgen.sim.reports.findings import Findings, line_of
from ascgen.sim.reports.misdirected_signals import Misdirected, likeliest

_EXAMINED = 32  # of the waits in a deadlock, to find a misdirected signal
_NAMED = 4  # of a list


@dataclass(slots=True)
class Blocked:
    """A core that waits for a word, or `spins` in a loop that polls `words`, or is in sync_cores.

    Or it waits for a `handoff`, which has a queue from each sender.
    """

    core: Clocks
    loc: Loc
    words: Sequence[WordRead] = ()
    spins: bool = False
    loads: Sequence[PolledRows] = ()  # that the loop polls with
    handoff: Sequence[Queue] = ()


def deadlock(
    findings: Findings,
    stuck: Sequence[Blocked],
    ended: Sequence[Agent],
    symmetric: Sequence[Memory],
    module: n.Module,
) -> None:
    lines: dict[Loc, list[Blocked]] = {}
    gone = set(ended)
    nearest = sorted(stuck, key=lambda each: _distance_from_cause(each, gone))
    for each in nearest:
        lines.setdefault(each.loc, []).append(each)
    labels = []
    for loc, (each, *rest) in lines.items():
        more = f" ({counted(len(rest), 'other core')} stuck here too)" if rest else ""
        labels.append(Label(loc, _doing(findings, each) + more))
    first, notes = nearest[0], []
    if ended:
        names = [
            findings.who(agent).removeprefix("the host of ") for agent in ended[:_NAMED]
        ]
        notes.append(
            f"{_some(names, len(ended))} {'has' if len(ended) == 1 else 'have'} ended"
        )
    advice = "every core has to call asc.sync_cores() equally often"
    if findings.has_failed_requirement(first.core.launch):
        advice = (
            "a failed asc.require ends its core alone: "
            "finish the handshake with the peers first, and call asc.require afterwards"
        )
    elif first.words:
        advice = "make sure that some core signals this word, on every path, before it waits or ends"
        words = [word for each in stuck for word in each.words][:_EXAMINED]
        word = words[0].word
        notes += _last_write(findings, words[0].memory, word.at, word.stop, first.loc)
        if signal := likeliest(words, symmetric, module):
            labels.append(_misdirected(findings, signal))
            line = line_of(labels[-1].loc, first.loc)
            advice = f"if {line} is meant to end the wait, check its flag, index and rank; or else {advice}"
    elif first.handoff:
        sets, advice = handoffs.cure(findings, first.handoff)
        labels += sets
    elif first.loads:
        advice = (
            "make sure that some core writes the values that end this loop, "
            "and that no later write replaces them before the loop has seen them"
        )
        load = first.loads[0]
        assert isinstance(load.memory, Memory)
        notes += _last_write(findings, load.memory, *load.hull, first.loc)
    elif first.spins:
        advice = "let the loop change its condition; to wait for another core, use asc.wait_until"
    message = f"no core can move: {_doing(findings, first)}"
    findings.report(first.core.launch, "deadlock", message, labels, notes, advice)


def _distance_from_cause(blocked: Blocked, ended: set[Agent]) -> int:
    """A core that waits for a word is nearer the cause than one that waits for that core."""
    if blocked.handoff:
        return 3 if ended.isdisjoint(handoffs.late_senders(blocked.handoff)) else 1
    if blocked.words or blocked.loads:
        return 2
    return 0 if blocked.spins else 4


def _some(names: list[str], count: int) -> str:
    """`names` are the first of `count`."""
    return listing([*names, f"{count - _NAMED} more"] if count > _NAMED else names)


def _doing(findings: Findings, blocked: Blocked) -> str:
    who, words = findings.who(blocked.core.agent), blocked.words
    if blocked.handoff:
        return handoffs.waiting(findings, blocked.handoff)
    if not words and (loads := blocked.loads):
        names = [str(each) for each in loads[:_NAMED]]
        return f"{who} keeps polling {_some(names, len(loads))}"
    if not words and blocked.spins:
        return f"{who} repeats this loop, which changes nothing"
    if not words:
        return f"{who} waits for the other cores"
    if wait := words[0].wait:
        wanted = f"{_name(words[0])} {wait.op} {wait.bound}"
        return f"{who} waits for {wanted}, but it is {words[0].word.value}"
    names = [f"{_name(each)} (which is {each.word.value})" for each in words[:_NAMED]]
    return f"{who} keeps polling {_some(names, len(words))}"


def _name(read: WordRead) -> str:
    word, rank = read.word, read.memory.rank
    return str(word) if rank == read.access.agent.rank else f"{word} of rank {rank}"


def _last_write(
    findings: Findings, memory: Memory, start: int, stop: int, home: Loc
) -> list[str]:
    writers = list(memory.shadow.writers(start, stop)) if memory.shadow else []
    return [
        f"{findings.who(write.agent)} wrote {memory.describe(low, high, element=True)} on "
        f"{line_of(write.site.loc, home)}, in launch {write.launch}"
        for write, low, high in writers[-1:]
    ]


def _misdirected(findings: Findings, signal: Misdirected) -> Label:
    word = signal.memory.describe(signal.start, signal.stop, element=True)
    if len(signal.memory.peers) > 1:
        word += f" of rank {signal.memory.rank}"
    fate = "nobody has waited for that"
    if signal.repeated:
        fate = "it had that value already"
    text = f"{findings.who(signal.access.agent)} set {word} to {signal.value} here, but {fate}"
    return Label(signal.access.site.loc, text, aside=True)
