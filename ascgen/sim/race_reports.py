"""The reports about accesses and signals that nothing orders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Label, SyncFix
from ascgen.ops.chips import FIRST_FRAGMENT
from ascgen.ops.table import OPS
from ascgen.sim.clocks import HOST, LOAD, NIC, Access, Agent, Site, Use
from ascgen.sim.cures import Cures
from ascgen.sim.findings import Findings, access_label, line_of
from ascgen.sim.shadow import READ, WRITE, Conflict
from ascgen.sim.words import Change, Wait, Word

if TYPE_CHECKING:
    from ascgen.sim.ordering import Pipes

_VERB = ("read", "write", "add to")
_DOING = ("reading", "writing", "adding to")


class RaceReports(Findings):
    def __init__(self, agents: Sequence[Agent]) -> None:
        super().__init__(agents)
        self._cures = Cures()

    def race(
        self, core: Pipes, late: Access, late_kind: int, conflict: Conflict
    ) -> None:
        early, early_kind, start, stop = conflict
        first, second = self.agent_of(early), core.agent
        key = early[2], late[2], late[4], first is second, first.rank == second.rank
        if first is not second or first.core == NIC:
            self._raced.add(late[3])
        elif early[:2] != late[:2]:
            self._cures.note(core, early, late)
        if not self.is_new(key):
            return
        what, cure = late[3].describe(start, stop), None
        if first is second and first.core != NIC:
            code, actors = "pipe-race", [str(early[2].pipe), str(late[2].pipe)]
            notes, advice = _within_core(early, late), ""
            cure = _sync(early, late[2])
        elif first is second.poster and early[2].pipe is not S:
            code, actors = "pipe-race", [early[2].actor, late[2].actor]
            notes, advice = ["an RDMA write waits for no pipe"], ""
            cure = _sync(early, Site(late[2].loc, S))
        elif first.core == NIC:
            code, actors = "rank-race", [self.who(first), self.who(second)]
            notes, advice = _in_flight(early_kind, first is second)
        else:
            code = "core-race" if first.rank == second.rank else "rank-race"
            actors = [self.who(first), self.who(second)]
            if flag := _overtaking(first, early, core):
                notes, advice = [_overtakes(flag, early)], ""
                cure = _sync(early, flag)
            else:
                kinds = early_kind, late_kind
                notes, advice = self._between_cores(core, early, late, kinds)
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
            if (
                isinstance(op := late[2].stmt, n.Op)
                and not OPS[op.name].effects.in_place
            ):
                advice = f"asc.{op.name} cannot work in place: give the result a buffer of its own"
            cure = None
        cures = set(self._cures.of(first, early, core, late))
        if cure:
            advice = f"add {_spell(cure)} before {line_of(cure.loc, early[2].loc)}"
            cures.add(cure)
        labels = [access_label(early, early_kind), access_label(late, late_kind)]
        if first.core == HOST:
            labels.reverse()
        main, other = labels
        found = Diagnostic(
            code, message, main.loc, main.message, (other,), tuple(notes), advice
        )
        found = replace(found, fix=cure, fixed_by=frozenset(cures))
        self.add(found, max(early[4], late[4]))

    def _between_cores(
        self, core: Pipes, early: Access, late: Access, kinds: tuple[int, int]
    ) -> tuple[list[str], str]:
        first = self.agent_of(early)
        if core.others[first.base + LOAD] == early[1]:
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
        older = int(late[4] < early[4])
        if abs(late[4] - early[4]) == 1 and kinds[older] == READ:
            return [note], (
                f"signal asc.epoch() after {lines[older]}, and let the next launch wait for that before "
                f"{lines[1 - older]}; or, if each launch waits for the reader, use two copies in turn"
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


def _sync(early: Access, before: Site) -> SyncFix:
    assert early[2].pipe is not None and before.pipe is not None
    return SyncFix(before.loc, early[2].pipe, before.pipe)


def _spell(cure: SyncFix) -> str:
    _, src, dst = cure
    return f"asc.barrier({src!r})" if src is dst else f"asc.sync({src!r}, {dst!r})"


def _overtaking(first: Agent, early: Access, core: Pipes) -> Site | None:
    """The last flag that `first` wrote after `early`, and that `core` has heard of."""
    heard = core.others[first.base + LOAD]
    sent = [site for tick, site in first.published if early[1] < tick <= heard]
    return sent[-1] if sent and early[2].pipe is not None else None


def _overtakes(flag: Site, early: Access) -> str:
    how = "signal" if flag.pipe is S else "write of the flag"
    how = "RDMA write" if flag.actor == "the NIC" else how
    return f"the {how} on {line_of(flag.loc, early[2].loc)} does not wait for {early[2].pipe}"


def _within_core(early: Access, late: Access) -> list[str]:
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
    return notes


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
