"""Checks `asc.distinct`: in its block, a core uses no byte again once it has written it.

The check looks at program order alone, so no sync and no schedule can hide a false declaration.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ascgen.ir.diagnostics import Loc
from ascgen.sim.memory.intervals import Intervals
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.shadow import Conflict
from ascgen.sim.ordering.access import ADD, READ, Access
from ascgen.sim.site import Site


@dataclass
class _Block:
    """The outermost block that declares a tensor, and the writes to each rank's copy since."""

    loc: Loc
    depth: int = 0
    writes: dict[Memory, Intervals[Access]] = field(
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
        self, access: Access, memory: Memory, start: int, stop: int
    ) -> tuple[Conflict, Loc] | None:
        """If `access` breaks a declaration, gives the earlier write and where it is declared."""
        if not (block := self.open.get(_tensor(memory))):
            return None
        writes = block.writes[memory]
        for low, high, earlier in writes.get(start, stop):
            if not (earlier.kind is ADD and access.kind is ADD):
                return Conflict(earlier, low, high), block.loc
        if access.kind is not READ:
            writes.put(start, stop, access)
        return None
