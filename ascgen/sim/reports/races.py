"""The reports about accesses and signals that nothing orders."""

from __future__ import annotations

from dataclasses import replace

from ascgen.hw.arch import Arch, CoreKind
from ascgen.hw.parts import S
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Label, Loc, SyncFix
from ascgen.ops.table import OPS, called_as, effects_of, is_poll
from ascgen.sim.memory.flag_history import Change, Wait, Word
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.shadow import Conflict
from ascgen.sim.ordering.access import HOST, NIC, READ, Access, Agent, Use
from ascgen.sim.ordering.clocks import Clocks
from ascgen.sim.reports import handoffs
from ascgen.sim.reports.findings import Findings, access_label, labelled, line_of
from ascgen.sim.reports.race_grouping import MissingSyncs
from ascgen.sim.site import OpSite, Site
from ascgen.sim.tensor import Tensor


class RaceReports:
    def __init__(self, findings: Findings, arch: Arch) -> None:
        self._findings, self._who = findings, findings.who
        self._arch, self._syncs = arch, MissingSyncs()

    def race(self, core: Clocks, late: Access, conflict: Conflict) -> None:
        early = conflict.access
        first, second = early.agent, late.agent
        if first is not second or first.core == NIC:
            self._findings.raced.add(late.memory)
        elif not early.is_same_operation(late):
            self._syncs.note(core, early, late)
        between = first is second, first.rank == second.rank
        if self._findings.is_new(early.site, late.site, late.launch, between):
            self._report(core, late, conflict)

    def _report(self, core: Clocks, late: Access, conflict: Conflict) -> None:
        early, start, stop = conflict
        first, second = early.agent, late.agent
        what, advice, fix = late.memory.describe(start, stop), "", None
        if late.memory.space.is_tiled:
            what = late.memory.describe_tile(start)
        code, actors = "pipe-race", (early.site.actor, late.site.actor)
        if first is second and first.core != NIC:
            notes, fix = _within_core(early, late), self._sync(early, late.site)
        elif load := _unawaited_load(core, late, conflict):
            code, actors = _code(first, second), (self._who(first), self._who(second))
            line = line_of(load.site.loc, early.site.loc)
            notes = [
                f"the polling load on {line} gains that order, but {late.site.pipe} does not wait for it"
            ]
            fix = self._sync(load, late.site)
        elif first is second.poster and early.site.pipe is not S:
            notes, fix = ["an RDMA write waits for no pipe"], self._sync(
                early, late.site
            )
        elif first.core == NIC:
            code, actors = "rank-race", (self._who(first), self._who(second))
            notes, advice = self._in_flight(early, first is second)
        else:
            code, actors = _code(first, second), (self._who(first), self._who(second))
            flag = _overtaking(early, core)
            if flag and isinstance(flag.stmt, n.SetHandoff):
                notes, advice = handoffs.missed_by_set(flag, early, self._arch)
            elif flag:
                notes, fix = [_overtakes(flag, early)], self._sync(early, flag)
            else:
                mixed = handoffs.with_cube_core(early, late)
                notes, advice = mixed or _between_cores(core, early, late)
            if late.memory.rank not in (first.rank, second.rank):
                what += f" of rank {late.memory.rank}"
        one, other = actors
        if first is not second:
            advice = _poll_advice(early, late) or advice
        if is_poll(early.site.stmt) and early.kind is READ:
            notes.append(
                "a polling load must end before its own core causes a write to its source"
            )
        if early.launch != late.launch:
            note = f"{one} is in launch {early.launch}, and {other} in launch {late.launch}"
            notes.insert(0, note)
        message = f"{other} may {late.kind.verb} {what} while {one} is still {early.kind.doing} it"
        if early.is_same_operation(late):
            message, fix = f"this operation writes {what}, which it also reads", None
            advice = "let the result replace an operand exactly, or lie apart from it"
            if isinstance(site := late.site, OpSite) and not site.spec.effects.in_place:
                advice = f"{called_as(site.spec)} cannot work in place: give the result a buffer of its own"
            if early.kind is late.kind:
                message = f"this operation writes {what} twice"
                advice = "give each of its results bytes of their own"
        fixes = set(self._syncs.fixes(core, early, late))
        if fix:
            advice = f"add {_spell(fix, first.kind)} before {line_of(fix.loc, early.site.loc)}"
            fixes.add(fix)
        labels = [access_label(early), access_label(late)]
        if first.core == HOST:
            labels.reverse()
        found = labelled(code, message, labels, notes, advice)
        found = replace(found, fix=fix, fixed_by=frozenset(fixes))
        self._findings.add(found, max(early.launch, late.launch))

    def _sync(self, early: Access, before: Site) -> SyncFix:
        src, dst = early.site.pipe, before.pipe
        assert src is not None and dst is not None
        if src not in (dst, S) and (src, dst) not in early.agent.kind.events:
            dst = S  # which then holds for all that S issues
        return SyncFix(before.loc, src, dst)

    def _in_flight(self, early: Access, same_queue: bool) -> tuple[list[str], str]:
        """The note and the advice for a race with an earlier RDMA write."""
        note = (
            f"only the first {self._arch.rdma_fragment} bytes of a write land after the write before it, "
            "and they say nothing about the rest of their own write"
        )
        advice = "first see the start of a later write from that rank, such as an asc.rdma_signal"
        if early.kind is READ:
            note = "the NIC reads its source at some later time, even after the kernel ends"
            advice = "reuse the source once the peer has answered that a later write has arrived"
        elif same_queue:
            advice = "write to other bytes, or wait until the peer has answered"
        return [note], advice

    def unordered_posts(self, early: Access, late: Access) -> None:
        self._findings.report(
            late.launch,
            "core-race",
            f"{self._who(late.agent)} may post to rank {late.memory.rank} "
            f"while {self._who(early.agent)} is still posting to it",
            [Label(early.site.loc, "posted here"), Label(late.site.loc, "and here")],
            ["a rank has one queue for each peer, and the queue has no lock"],
            "let one core post to each peer, or put asc.sync_cores() between the two",
        )

    def lost_signal(self, word: Word, wait: Wait, change: Change, value: int) -> None:
        read, write = wait.access, change.write.access
        how = "added to here" if change.write.is_add else "overwritten here"
        if write.site.pipe is None:
            how = access_label(write).message
        self._findings.report(
            max(read.launch, write.launch),
            "lost-signal",
            f"{self._who(read.agent)} waits for {word} {wait.op} {wait.bound}, "
            f"but {self._who(write.agent)} may change it to {value} before the wait reads it",
            [Label(read.site.loc, "waited for here"), Label(write.site.loc, how)],
            advice="let the value only grow and wait with >=, or let the writer wait for a credit before it writes again",
        )

    def late_add(
        self, word: Word, wait: Wait, add: Access, owner: Agent, lost: Use
    ) -> None:
        read = wait.access
        self._findings.report(
            max(read.launch, add.launch),
            _code(read.agent, owner),
            f"{self._who(read.agent)} may see {word} {wait.op} {wait.bound} "
            f"while {self._who(owner)} is still using {lost.name}",
            [
                Label(lost.site.loc, f"used here, by {lost.site.actor}"),
                Label(read.site.loc, "this wait does not have to follow that"),
                Label(add.site.loc, "because this add can count in its place"),
            ],
            [f"the add is by {self._who(add.agent)}, in launch {add.launch}"],
            "give each writer a flag of its own, or each round a counter of its own",
        )

    def not_distinct(self, late: Access, what: str, early: Access, block: Loc) -> None:
        first = Label(early.site.loc, f"first {access_label(early).message}")
        self._findings.report(
            late.launch,
            "not-distinct",
            f"{what} is used again after it was written, although asc.distinct rules that out",
            [access_label(late), first, Label(block, "declared here")],
            [f"on {self._who(late.agent)}"],
            "if addresses can repeat, remove asc.distinct and order the accesses, "
            'or let sync="auto" do that',
        )


def _code(first: Agent, second: Agent) -> str:
    return "core-race" if first.rank == second.rank else "rank-race"


def _spell(fix: SyncFix, kind: CoreKind) -> str:
    _, src, dst = fix
    if src is dst:
        return f"asc.barrier({src!r})"
    has_event = (src, dst) in kind.events
    return f"asc.sync({src!r}, {dst!r})" if has_event else "asc.barrier()"


def _overtaking(early: Access, core: Clocks) -> Site | None:
    """The last flag that the agent of `early` wrote after it, and that `core` has heard of."""
    heard = core.others[early.agent.loads]
    sent = [site for tick, site in early.agent.published if early.tick < tick <= heard]
    return sent[-1] if sent and early.site.pipe is not None else None


def _unawaited_load(core: Clocks, late: Access, conflict: Conflict) -> Access | None:
    """A polling load of `core` that is ordered after the earlier access."""
    for load, publication in core.gains:
        if publication.covers(conflict.access):
            return load
    for load, _ in core.gains:
        log = late.memory.log if isinstance(late.memory, Memory) else None
        if log and log.was_seen(*conflict, load.is_same_operation):
            return load
    return None


def _poll_advice(*accesses: Access) -> str:
    """For a load that looks as if it were meant to wait."""
    for access in accesses:
        site = access.site
        if isinstance(site, OpSite) and site.is_retried and access.kind is READ:
            for switch, name in site.spec.switches.items():
                if OPS[name].effects.polls:
                    line = line_of(site.loc, accesses[0].site.loc)
                    return f"if the loop around {line} waits for this write, mark that load with {switch}=True"
    return ""


def _granule_note(memory: Tensor) -> str:
    if memory.granule:
        return (
            "a wait or a poll gains the rest of the write that it sees only within "
            f"one aligned granule of {memory.granule} bytes, and never of an atomic add"
        )
    return (
        "a wait or a poll gains the word that it sees, but not the other bytes of that write: "
        f"the caller may put {memory.name} anywhere, and only a window or a workspace starts on a granule"
    )


def _overtakes(flag: Site, early: Access) -> str:
    how = (
        "signal"
        if effects_of(flag.stmt).signals or flag.pipe is S
        else "write of the flag"
    )
    how = "RDMA write" if flag.actor == "the NIC" else how
    return f"the {how} on {line_of(flag.loc, early.site.loc)} does not wait for {early.site.pipe}"


def _within_core(early: Access, late: Access) -> list[str]:
    pipe, memory, notes = early.site.pipe, late.memory, []
    if pipe is late.site.pipe and early.tick != late.tick:
        notes.append(
            f"{pipe} starts its operations in order, but does not finish them in order"
        )
    if early.site.is_padding or late.site.is_padding:
        size = memory.space.alignment
        notes.append(f"a load also overwrites the rest of each row's last {size} bytes")
    if early.memory.name != memory.name and memory.is_local:
        notes.append(
            f"{memory.name} reuses the {memory.space} of {early.memory.name}: "
            "a helper has to finish its work on its buffers before it returns"
        )
    return notes


def _between_cores(core: Clocks, early: Access, late: Access) -> tuple[list[str], str]:
    """The note and the advice."""
    one, other = (line_of(each.site.loc, early.site.loc) for each in (early, late))
    older = late if late.launch < early.launch else early
    note = "neither of them waits for a signal that the other sends after its access"
    if core.others[early.agent.loads] == early.tick:
        note = _granule_note(late.memory)
        advice = f"write the data first, then asc.barrier({early.site.pipe!r}), then the flag"
    elif HOST in (early.agent.core, late.agent.core):
        note = "a host writes the inputs just before its launch, and reads the outputs just after it"
        advice = "let the owner signal once its kernel has started, and wait until its peers are done"
    elif early.agent.rank == late.agent.rank:
        advice = "give each core its own bytes, or put asc.sync_cores() between the two"
    elif early.site.loc == late.site.loc:
        advice = (
            f"give each rank its own bytes, or take turns: signal after {one}, "
            "and let the next rank wait for that before it"
        )
    elif abs(late.launch - early.launch) == 1 and older.kind is READ:
        read, write = (one, other) if older is early else (other, one)
        advice = (
            f"signal asc.epoch() after {read}, and let the next launch wait for that before "
            f"{write}; or, if each launch waits for the reader, alternate between two copies"
        )
    else:
        advice = (
            f"signal after {one} and wait for that before {other}; if that wait is there, an old value "
            "of its flag ends it too early: signal a number that grows with every message and launch"
        )
    return [note], advice
