"""The reports about events and deadlocks, which complete those about races."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Label, Loc, counted, listing
from ascgen.ir.expr_printer import as_text
from ascgen.sim.clocks import Agent, Site
from ascgen.sim.findings import line_of
from ascgen.sim.memory import Memory
from ascgen.sim.race_reports import RaceReports
from ascgen.sim.strays import Stray, Stuck, likeliest
from ascgen.sim.words import Word

if TYPE_CHECKING:
    from ascgen.sim.ordering import Pipes

_EXAMINED = 32  # of the waits in a deadlock, to find a signal that went astray


class Reports(RaceReports):
    # Events

    def _misuse(
        self,
        core: Pipes,
        message: str,
        site: Site,
        label: str,
        advice: str,
        *related: Label,
    ) -> None:
        notes = (f"on {self.who(core.agent)}",)
        self.add(
            Diagnostic(
                "event-misuse", message, site.loc, label, related, notes, advice
            ),
            core.launch,
        )

    def set_twice(self, core: Pipes, site: Site, before: Site) -> None:
        message = f"{_event(site)} is set again before anything has waited for it"
        advice = "an event is one bit: wait for it between the two, or use another slot"
        self._misuse(
            core,
            message,
            site,
            "set again here",
            advice,
            Label(before.loc, "first set here"),
        )

    def never_set(self, core: Pipes, site: Site) -> None:
        message = f"{_event(site)} is waited for, but it is not set"
        advice = "set it earlier on this path; a slot that starts out free needs a set before the loop"
        self._misuse(core, message, site, "this would hang", advice)

    def left_set(self, core: Pipes, site: Site, owner: str) -> None:
        message = f"{_event(site)} is still set when {owner} ends"
        advice = (
            "wait for it before the end, or the next user of its id passes too early"
        )
        self._misuse(core, message, site, "set here", advice)

    # Deadlock

    def deadlock(
        self,
        stuck: Sequence[Pipes],
        ended: Sequence[Agent],
        symmetric: Sequence[Memory],
        module: n.Module,
    ) -> None:
        lines: dict[Loc, list[tuple[Pipes, str]]] = {}
        # A core that waits for a word is nearer the cause than one that waits for that core.
        for core in sorted(stuck, key=_nearness):
            assert core.waiting
            site, word, wait = core.waiting
            wanted = "the other cores"
            if word and wait:
                where = f" of rank {word.memory.rank}" * (
                    word.memory.rank != core.agent.rank
                )
                wanted = f"{word}{where} {wait.op} {wait.bound}, but it is {word.value}"
            text = f"waits for {wanted}"
            if core.spinning is not None:
                text = _spinning(core.spinning, core.agent.rank)
            lines.setdefault(site.loc, []).append(
                (core, f"{self.who(core.agent)} {text}")
            )
        labels = []
        for loc, ((_, text), *rest) in lines.items():
            more = f" ({counted(len(rest), 'other core')} stuck here too)"
            labels.append(Label(loc, text + more * bool(rest)))
        core, message = next(iter(lines.values()))[0]
        names = [self.who(agent).removeprefix("the host of ") for agent in ended[:4]]
        names += [f"{len(ended) - 4} more"] * (len(ended) > 4)
        have = "has" if len(ended) == 1 else "have"
        notes = [f"{listing(names)} {have} ended"] * bool(ended)
        advice = "every core has to call asc.sync_cores() equally often"
        if any(launch == core.launch for _, launch in self._failed):
            advice = (
                "a failed asc.require ends its core alone: "
                "carry the verdict through the protocol, and require last"
            )
        elif core.spinning == []:
            advice = "let the loop change its condition; to wait for another core, use asc.wait_until"
        elif core.spinning or (core.waiting and core.waiting[1]):
            advice = "make sure that some core signals this word, on every path, before it waits or ends"
            waits = [each for one in stuck for each in _waits(one)][:_EXAMINED]
            notes += self._last_write(waits[0].word, labels[0].loc)
            if stray := likeliest(waits, symmetric, module):
                labels.append(self._astray(stray))
                line = line_of(labels[-1].loc, labels[0].loc)
                advice = f"if {line} is meant to end the wait, check its flag, index and rank; or else {advice}"
        diagnostic = Diagnostic(
            "deadlock",
            f"no core can move: {message}",
            labels[0].loc,
            labels[0].message,
            tuple(labels[1:]),
            tuple(notes),
            advice,
        )
        self.add(diagnostic, core.launch)

    def _last_write(self, word: Word, home: Loc) -> Iterator[str]:
        shadow = word.memory.shadow
        for access, _, _ in list(
            shadow.writers(word.at, word.at + 1) if shadow else ()
        )[-1:]:
            yield (
                f"{self.who(self.agent_of(access))} wrote {word} on "
                f"{line_of(access[2].loc, home)}, in launch {access[4]}"
            )

    def _astray(self, stray: Stray) -> Label:
        memory, who = stray.memory, self.who(self.agent_of(stray.access))
        where = f" of rank {memory.rank}" * (len(memory.peers) > 1)
        word = memory.describe(stray.start, stray.stop, element=True) + where
        fate = (
            "it had that value already"
            if stray.repeated
            else "nobody has waited for that"
        )
        return Label(
            stray.access[2].loc,
            f"{who} set {word} to {stray.value} here, but {fate}",
            aside=True,
        )


def _waits(core: Pipes) -> list[Stuck]:
    assert core.waiting
    site, word, wait = core.waiting
    return [
        Stuck(core.agent, site, each, wait)
        for each in ([word] if word else core.spinning or ())
    ]


def _nearness(core: Pipes) -> int:
    if core.spinning == []:
        return 0
    return 1 if core.spinning or (core.waiting and core.waiting[1]) else 2


def _spinning(words: Sequence[Word], rank: int) -> str:
    if not words:
        return "repeats this loop, which changes nothing"
    names = [
        f"{word}{f' of rank {word.memory.rank}' * (word.memory.rank != rank)} (which is {word.value})"
        for word in words[:4]
    ]
    names += [f"{len(words) - 4} more"] * (len(words) > 4)
    return f"keeps polling {listing(names)}"


def _event(site: Site) -> str:
    if isinstance(site.stmt, (n.SetEvent, n.WaitEvent)):
        return as_text(site.stmt.event)
    return "the event of this sync"
