"""Keeps what the interpreter finds, and names agents and accesses as the user would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Invalid, Label, Loc, listing
from ascgen.sim.ordering.access import HOST, NIC, READ, Access, AccessKind, Agent
from ascgen.sim.ordering.clocks import Agents, Clocks
from ascgen.sim.site import Site
from ascgen.sim.tensor import Tensor


class Findings:
    """Keeps one report for each code, pair of lines and launch."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._met: set[object] = set()
        self.raced: set[Tensor] = set()  # between agents
        self._undefined: list[tuple[Diagnostic, int, Tensor]] = []
        self._failed: dict[tuple[object, int], dict[int, tuple[int, str]]] = {}
        self._uniform: dict[tuple[Loc, int], None] = {}  # those that have failed
        self._by_launch: dict[int, dict[object, Diagnostic]] = {}

    def take(self) -> list[tuple[Diagnostic, int]]:
        """The reports since the last call, each with its launch."""
        # What follows from a race depends on the schedule, so only the race is reported.
        for diagnostic, launch, memory in self._undefined:
            if memory not in self.raced:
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
        self._met, self.raced, self._uniform = set(), set(), {}
        return found

    def is_new(self, *key: object) -> bool:
        """True once for each key, so that a finding in a loop is worded only once."""
        new = key not in self._met
        self._met.add(key)
        return new

    def add_unless_raced(self, found: Diagnostic, launch: int, memory: Tensor) -> None:
        self._undefined.append((found, launch, memory))

    def _with_ranks(self, diagnostic: Diagnostic, launch: int) -> Diagnostic:
        failed = self._failed.get((diagnostic.key, launch))
        if not failed:
            return diagnostic
        messages = {rank: message for rank, (_, message) in failed.items()}
        ranks = sorted(messages)
        same = [rank for rank in ranks if messages[rank] == messages[ranks[0]]]
        notes = [f"it fails on {'ranks' if len(same) > 1 else 'rank'} {listing(same)}"]
        notes += [
            f"on rank {rank}: {messages[rank]}"
            for rank in ranks
            if messages[rank] != messages[ranks[0]]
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

    def report(
        self,
        launch: int,
        code: str,
        message: str,
        labels: Sequence[Label],
        notes: Sequence[str] = (),
        advice: str = "",
    ) -> None:
        """The first of `labels` is the main one."""
        self.add(labelled(code, message, labels, notes, advice), launch)

    def who(self, agent: Agent) -> str:
        if agent.core == HOST:
            return f"the host of rank {agent.rank}"
        if agent.core == NIC:
            return f"the NIC of rank {agent.rank}"
        core = agent.name
        if self._agents.has_kinds:
            core = f"{agent.kind.name} core {agent.index}"
        if not self._agents.has_ranks:
            return core
        if self._agents.has_cores:
            return f"{core} of rank {agent.rank}"
        return f"rank {agent.rank}"

    def fault(self, core: Clocks, error: Invalid, labels: Sequence[Label]) -> None:
        """What one core or host does wrong by itself."""
        notes = [f"on {self.who(core.agent)}"]
        self.report(core.launch, error.code, error.message, labels, notes, error.help)

    def has_failed_requirement(self, launch: int) -> bool:
        return any(launch == at for _, at in self._failed)

    def requirement(self, core: Clocks, site: Site, parts: Sequence[Any]) -> None:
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
                self.report(
                    launch,
                    "deadlock",
                    f"this requirement is declared uniform, but it fails while rank {min(spared)} goes on",
                    [Label(loc, "")],
                    ["a rank that goes on may wait for ever for one that has ended"],
                    "give all ranks the same values, or require after the handshake and without uniform=True",
                )


def labelled(
    code: str, message: str, labels: Sequence[Label], notes: Sequence[str], advice: str
) -> Diagnostic:
    main, related = labels[0], tuple(labels[1:])
    return Diagnostic(code, message, main.loc, main.message, related, (*notes,), advice)


def access_label(access: Access, kind: AccessKind | None = None) -> Label:
    site, done = access.site, (kind or access.kind).done
    if site.pipe is None:
        when = "after" if access.kind is READ else "before"
        text = f"{access.memory.name} is {done} by the host {when} the launch"
        return Label(site.loc, text)
    if site.is_padding:
        return Label(site.loc, f"written here as padding, by {site.pipe}")
    return Label(site.loc, f"{done} here, by {site.actor}")


def line_of(loc: Loc, home: Loc) -> str:
    return f"line {loc.line}" + (f" of {loc.file}" if loc.file != home.file else "")
