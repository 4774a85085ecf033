"""Turns what the interpreter finds into diagnostics, in the user's names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Invalid, Label, Loc, counted, listing
from ascgen.ir.spell import spell
from ascgen.ir.types import Pipe
from ascgen.ops.chips import FIRST_FRAGMENT
from ascgen.sim.clocks import HOST, LANES, LOAD, NIC, Access, Agent, Site, Use
from ascgen.sim.shadow import READ, WRITE, Conflict
from ascgen.sim.words import Change, Wait, Word

if TYPE_CHECKING:
    from ascgen.sim.memory import Memory
    from ascgen.sim.ordering import Pipes

_VERB = ("read", "write", "add to")
_DOING = ("reading", "writing", "adding to")
_DONE = ("read", "written", "added to")


class Reports:
    """Keeps one report for each code, pair of lines and launch."""

    def __init__(self, agents: Sequence[Agent]) -> None:
        self._agents = agents
        self._met: set[object] = set()
        self._raced: set[Memory] = set()
        self._undefined: list[tuple[Diagnostic, int, Memory]] = []
        self._failed: dict[tuple[object, int], dict[int, tuple[int, str]]] = {}
        self._by_launch: dict[int, dict[object, Diagnostic]] = {}

    def take(self) -> list[tuple[Diagnostic, int]]:
        """The reports since the last call, each with its launch."""
        # What follows from a race depends on the schedule, so only the race is reported.
        for diagnostic, launch, memory in self._undefined:
            if memory not in self._raced:
                self.add(diagnostic, launch)
        keys = {each.key for one in self._by_launch.values() for each in one.values()}
        races = {lines for code, lines in keys if code.endswith("-race")}
        found = [
            (self._with_ranks(diagnostic, launch), launch)
            for launch, diagnostics in sorted(self._by_launch.items())
            for diagnostic in diagnostics.values()
            if diagnostic.code != "false-sharing" or diagnostic.key[1] not in races
        ]
        self._by_launch, self._failed, self._undefined = {}, {}, []
        self._met, self._raced = set(), set()
        return found

    def is_new(self, *key: object) -> bool:
        """True once for each key, so that a finding in a loop is worded only once."""
        new = key not in self._met
        self._met.add(key)
        return new

    def add_unless_raced(self, found: Diagnostic, launch: int, memory: Memory) -> None:
        self._undefined.append((found, launch, memory))

    def _with_ranks(self, diagnostic: Diagnostic, launch: int) -> Diagnostic:
        failed = self._failed.get((diagnostic.key, launch))
        if not failed:
            return diagnostic
        messages = {rank: message for rank, (_, message) in failed.items()}
        ranks = sorted(messages)
        same = [rank for rank in ranks if messages[rank] == messages[ranks[0]]]
        notes = [f"it fails on rank{'s' * (len(same) > 1)} {listing(same)}"]
        notes += [
            f"on rank {rank}: {messages[rank]}" for rank in ranks if rank not in same
        ]
        if len(notes) > 9:
            notes[8:] = [f"and on {len(notes) - 8} more ranks"]
        return replace(
            diagnostic,
            message=messages[ranks[0]],
            notes=tuple(notes),
            ranks=tuple(ranks),
        )

    def add(self, diagnostic: Diagnostic, launch: int) -> None:
        self._by_launch.setdefault(launch, {}).setdefault(diagnostic.key, diagnostic)

    def agent_of(self, access: Access | Use) -> Agent:
        return self._agents[access[0] // LANES]

    def who(self, agent: Agent) -> str:
        if agent.core == HOST:
            return f"the host of rank {agent.rank}"
        if agent.core == NIC:
            return f"the NIC of rank {agent.rank}"
        ranks = any(each.rank for each in self._agents)
        if not ranks:
            return f"core {agent.core}"
        cores = any(each.core > 0 for each in self._agents)
        return (
            f"core {agent.core} of rank {agent.rank}" if cores else f"rank {agent.rank}"
        )

    def fault(self, core: Pipes, error: Invalid, loc: Loc) -> None:
        notes = (f"on {self.who(core.agent)}",)
        self.add(
            Diagnostic(error.code, error.message, loc, notes=notes, help=error.help),
            core.launch,
        )

    def requirement(self, core: Pipes, site: Site, parts: Sequence[Any]) -> None:
        message = "".join(
            f"{float(p):g}" if hasattr(p, "dtype") and p.dtype.kind == "f" else str(p)
            for p in parts
        )
        diagnostic = Diagnostic("requirement", message, site.loc)
        self.add(diagnostic, core.launch)
        failed = self._failed.setdefault((diagnostic.key, core.launch), {})
        # The lowest core speaks for its rank, whichever ran first.
        own = core.agent.core, message
        failed[core.agent.rank] = min(own, failed.get(core.agent.rank, own))

    # Races

    def race(
        self, core: Pipes, late: Access, late_kind: int, conflict: Conflict
    ) -> None:
        early, early_kind, start, stop = conflict
        first, second = self.agent_of(early), core.agent
        key = early[2], late[2], late[4], first is second, first.rank == second.rank
        if first is not second or first.core == NIC:
            self._raced.add(late[3])
        if not self.is_new(key):
            return
        what = late[3].describe(start, stop)
        if first is second and first.core != NIC:
            code, actors = "pipe-race", [str(early[2].pipe), str(late[2].pipe)]
            notes, advice = _within_core(early, late)
        elif first is second.poster and early[2].pipe is not Pipe.S:
            code, actors = "pipe-race", [early[2].actor, late[2].actor]
            notes = ["an RDMA write waits for no pipe"]
            advice = f"add {_fix(early[2].pipe, Pipe.S)} before {line_of(late[2].loc, early[2].loc)}"
        elif first.core == NIC:
            code, actors = "rank-race", [self.who(first), self.who(second)]
            notes, advice = _in_flight(early_kind, first is second)
        else:
            code = "core-race" if first.rank == second.rank else "rank-race"
            actors = [self.who(first), self.who(second)]
            notes, advice = self._between_cores(core, early, late)
            if late[3].rank not in (first.rank, second.rank):
                what += f" of rank {late[3].rank}"
        if early[4] != late[4]:
            notes.insert(
                0,
                f"{actors[0]} is in launch {early[4]}, and {actors[1]} in launch {late[4]}",
            )
        message = (
            f"{actors[1]} may {_VERB[late_kind]} {what} "
            f"while {actors[0]} is still {_DOING[early_kind]} it"
        )
        if early[:2] == late[:2]:
            message = f"this operation writes {what}, which it also reads"
            advice = "let the result replace an operand exactly, or lie apart from it"
        labels = [access_label(early, early_kind), access_label(late, late_kind)]
        if first.core == HOST:
            labels.reverse()
        main, other = labels
        self.add(
            Diagnostic(
                code, message, main.loc, main.message, (other,), tuple(notes), advice
            ),
            max(early[4], late[4]),
        )

    def _between_cores(
        self, core: Pipes, early: Access, late: Access
    ) -> tuple[list[str], str]:
        first, pipe = self.agent_of(early), early[2].pipe
        heard = core.others[first.base + LOAD]
        sent = [site for tick, site in first.published if early[1] < tick <= heard]
        if sent and pipe is not None:
            flag = sent[-1]
            how = "signal" if flag.pipe is Pipe.S else "write of the flag"
            how = "RDMA write" if flag.actor == "the NIC" else how
            note = f"the {how} on {line_of(flag.loc, early[2].loc)} does not wait for {pipe}"
            return (
                [note],
                f"add {_fix(pipe, flag.pipe)} before {line_of(flag.loc, early[2].loc)}",
            )
        if heard == early[1]:
            note = "a wait gains the word that it waits on, but not the other bytes of that write"
            return [
                note
            ], "write the data first, then asc.barrier(asc.MTE3), then the flag"
        if HOST in (first.core, core.agent.core):
            return (
                [
                    "a host writes the inputs just before its launch, and reads the outputs just after it"
                ],
                "let the owner signal once its kernel has started, and wait until its peers are done",
            )
        lines = line_of(early[2].loc, early[2].loc), line_of(late[2].loc, early[2].loc)
        note = (
            "neither of them waits for a signal that the other sends after its access"
        )
        if first.rank == core.agent.rank:
            return (
                [note],
                "give each core its own bytes, or put asc.sync_cores() between the two",
            )
        if early[2].loc == late[2].loc:
            return [note], (
                f"give each rank its own bytes, or take turns: signal after {lines[0]}, "
                "and let the next rank wait for that before it"
            )
        return [note], (
            f"signal after {lines[0]} and wait for that before {lines[1]}, or the other way "
            "round; signal asc.epoch(), so that an earlier launch's flag cannot end the wait"
        )

    def unordered_posts(self, early: Access, late: Access) -> None:
        first, second = self.agent_of(early), self.agent_of(late)
        diagnostic = Diagnostic(
            "core-race",
            f"{self.who(second)} may post to rank {late[3].rank} "
            f"while {self.who(first)} is still posting to it",
            early[2].loc,
            "posted here",
            (Label(late[2].loc, "and here"),),
            ("a rank has one queue for each peer, and the queue has no lock",),
            "let one core post to each peer, or put asc.sync_cores() between the two",
        )
        self.add(diagnostic, late[4])

    def lost_signal(self, word: Word, wait: Wait, change: Change, value: int) -> None:
        write = change.write.access
        how = "added to here" if change.write.is_add else "overwritten here"
        if write[2].pipe is None:
            how = access_label(write, WRITE).message
        self.add(
            Diagnostic(
                "lost-signal",
                f"{self.who(self.agent_of(wait.access))} waits for {word} {wait.op} {wait.bound}, "
                f"but {self.who(self.agent_of(write))} may make it {value} before that is seen",
                wait.access[2].loc,
                "waited for here",
                (Label(write[2].loc, how),),
                help="let the value only grow and wait with >=, or have the waiter answer first",
            ),
            max(wait.access[4], write[4]),
        )

    def late_add(self, word: Word, wait: Wait, add: Change, lost: Use) -> None:
        waiter, owner = self.agent_of(wait.access), self.agent_of(lost)
        self.add(
            Diagnostic(
                "core-race" if waiter.rank == owner.rank else "rank-race",
                f"{self.who(waiter)} may see {word} {wait.op} {wait.bound} "
                f"while {self.who(owner)} is still using {lost[3]}",
                lost[2].loc,
                f"used here, by {lost[2].actor}",
                (
                    Label(wait.access[2].loc, "this wait does not have to follow that"),
                    Label(
                        add.write.access[2].loc,
                        "because this add can count in its place",
                    ),
                ),
                (
                    f"the add is by {self.who(self.agent_of(add.write.access))}, in launch {add.write.access[4]}",
                ),
                "give each writer a flag of its own, or each round a counter of its own",
            ),
            max(wait.access[4], add.write.access[4]),
        )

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

    def deadlock(self, stuck: Sequence[Pipes], ended: Sequence[Agent]) -> None:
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
        notes = (
            (f"{listing(names)} {'has' if len(ended) == 1 else 'have'} ended",)
            if ended
            else ()
        )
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
        diagnostic = Diagnostic(
            "deadlock",
            f"no core can move: {message}",
            labels[0].loc,
            labels[0].message,
            tuple(labels[1:]),
            notes,
            advice,
        )
        self.add(diagnostic, core.launch)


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


def access_label(access: Access, kind: int) -> Label:
    site = access[2]
    if site.pipe is None:
        when = "after" if kind == READ else "before"
        return Label(
            site.loc, f"{access[3].name} is {_DONE[kind]} by the host {when} the launch"
        )
    if site.is_padding:
        return Label(site.loc, f"written here as padding, by {site.pipe}")
    return Label(site.loc, f"{_DONE[kind]} here, by {site.actor}")


def line_of(loc: Loc, home: Loc) -> str:
    return f"line {loc.line}" + (f" of {loc.file}" if loc.file != home.file else "")


def _fix(src: Pipe | None, dst: Pipe | None) -> str:
    return f"asc.barrier({src!r})" if src is dst else f"asc.sync({src!r}, {dst!r})"


def _within_core(early: Access, late: Access) -> tuple[list[str], str]:
    src, dst = early[2].pipe, late[2].pipe
    notes = []
    if src is dst and early[1] != late[1]:
        notes.append(
            f"{src} starts its operations in order, but does not finish them in order"
        )
    if early[2].is_padding or late[2].is_padding:
        notes.append("a load also overwrites the rest of each row's last 32 bytes")
    if early[3].name != late[3].name and late[3].in_ub:
        notes.append(
            f"{late[3].name} reuses the UB of {early[3].name}: "
            "a helper has to finish its work on its buffers before it returns"
        )
    return notes, f"add {_fix(src, dst)} before {line_of(late[2].loc, early[2].loc)}"


def _in_flight(kind: int, same_queue: bool) -> tuple[list[str], str]:
    """The note and the advice for a race with an earlier RDMA write."""
    if kind == READ:
        return (
            ["the NIC reads its source at some later time, even after the kernel ends"],
            "reuse the source once the peer has answered that a later write has arrived",
        )
    note = (
        f"only the first {FIRST_FRAGMENT} bytes of a write land after the write before it, "
        "and they say nothing about the rest of their own write"
    )
    if same_queue:
        return [note], "write to other bytes, or wait until the peer has answered"
    return [note], (
        "first see the start of a later write from that rank, such as an asc.rdma_signal"
    )


def _event(site: Site) -> str:
    if isinstance(site.stmt, (n.SetEvent, n.WaitEvent)):
        return spell(site.stmt.event)
    return "the event of this sync"
