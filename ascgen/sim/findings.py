"""Keeps what the interpreter finds, and names agents and accesses as the user would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Invalid, Label, Loc, listing
from ascgen.sim.clocks import HOST, LANES, NIC, Access, Agent, Site, Use
from ascgen.sim.shadow import READ

if TYPE_CHECKING:
    from ascgen.sim.memory import Memory
    from ascgen.sim.ordering import Pipes

_DONE = ("read", "written", "added to")


class Findings:
    """Keeps one report for each code, pair of lines and launch."""

    def __init__(self, agents: Sequence[Agent]) -> None:
        self._agents = agents
        self._met: set[object] = set()
        self._raced: set[Memory] = set()
        self._undefined: list[tuple[Diagnostic, int, Memory]] = []
        self._failed: dict[tuple[object, int], dict[int, tuple[int, str]]] = {}
        self._uniform: dict[tuple[Loc, int], None] = {}  # those that have failed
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
        self._met, self._raced, self._uniform = set(), set(), {}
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

    def fault(self, core: Pipes, error: Invalid, loc: Loc, caller: Loc) -> None:
        notes = (f"on {self.who(core.agent)}",)
        related = (Label(caller, "called from here"),) * (caller != loc)
        self.add(
            Diagnostic(error.code, error.message, loc, "", related, notes, error.help),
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
        if isinstance(site.stmt, n.Require) and site.stmt.uniform:
            self._uniform[site.loc, core.launch] = None

    def check_uniform(self, ranks: int) -> None:
        """Once every launch has ended: a uniform requirement that failed has spared no rank."""
        for loc, launch in self._uniform:
            failed = (own for (_, at), own in self._failed.items() if at == launch)
            if spared := set(range(ranks)).difference(*failed):
                diagnostic = Diagnostic(
                    "deadlock",
                    f"this requirement is declared uniform, but it fails while rank {min(spared)} goes on",
                    loc,
                    notes=(
                        "a rank that goes on may wait for ever for one that has ended",
                    ),
                    help="give all ranks the same values, or require after the handshake and without uniform=True",
                )
                self.add(diagnostic, launch)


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
