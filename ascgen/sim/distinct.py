"""Checks `asc.distinct`: in its block, a core uses no byte again once it has written it.

The check looks at program order alone, so no sync and no schedule can hide a false declaration.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ascgen.ir.diagnostics import Diagnostic, Label, Loc
from ascgen.sim.clocks import Access, Site
from ascgen.sim.findings import access_label
from ascgen.sim.intervals import Intervals
from ascgen.sim.memory import Memory
from ascgen.sim.shadow import ADD, READ


@dataclass
class _Block:
    """The outermost block that declares a tensor, and the writes to each rank's copy since."""

    loc: Loc
    depth: int = 0
    writes: dict[Memory, Intervals[tuple[Access, int]]] = field(
        default_factory=lambda: defaultdict(Intervals)
    )


def _tensor(memory: Memory) -> Memory:
    """One object for all the ranks' copies."""
    return memory.peers[0] if memory.peers else memory


class DistinctBlocks:
    """The blocks that one core is in."""

    def __init__(self) -> None:
        self.open: dict[Memory, _Block] = {}

    def start(self, site: Site, memory: Memory) -> None:
        self.open.setdefault(_tensor(memory), _Block(site.loc)).depth += 1

    def stop(self, site: Site, memory: Memory) -> None:
        if block := self.open.get(_tensor(memory)):
            block.depth -= 1
            if not block.depth:
                del self.open[_tensor(memory)]

    def covers(self, memory: Memory) -> bool:
        return _tensor(memory) in self.open

    def record(
        self, access: Access, kind: int, start: int, stop: int
    ) -> Diagnostic | None:
        """Gives the report if `access` breaks a declaration."""
        memory = access[3]
        if not (block := self.open.get(_tensor(memory))):
            return None
        writes = block.writes[memory]
        for low, high, (earlier, did) in writes.get(start, stop):
            if not did == kind == ADD:
                what = memory.describe(low, high)
                what += f" of rank {memory.rank}" * (len(memory.peers) > 1)
                labels = access_label(access, kind), access_label(earlier, did)
                return _report(what, block.loc, *labels)
        if kind != READ:
            writes.put(start, stop, (access, kind))
        return None


def _report(what: str, declared: Loc, later: Label, earlier: Label) -> Diagnostic:
    return Diagnostic(
        "not-distinct",
        f"{what} is used again after it was written, although asc.distinct rules that out",
        later.loc,
        later.message,
        (
            Label(earlier.loc, f"first {earlier.message}"),
            Label(declared, "declared here"),
        ),
        help="if addresses can repeat, remove asc.distinct and order the accesses, "
        'or let sync="auto" do that',
    )
