"""The counters between one cube core and its vector cores.

The hardware adds 1 on both vector cores when the cube core sets a hand-off, and 1 on the cube core
once both vector cores have set it. Either way, a core's nth wait follows the nth set of each
sender. So there is one queue for each flag, sender and receiver, and no schedule changes which set
a wait takes.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.sim.ordering.access import Agent, Use
from ascgen.sim.ordering.clocks import Clocks, Publication
from ascgen.sim.site import Site


class Sent(NamedTuple):
    site: Site
    publication: Publication


@dataclass(eq=False, slots=True)
class Queue:
    """The sets of one flag, from one core to another."""

    name: str  # with its slot
    sender: Clocks
    receiver: Clocks
    recent_waits: deque[Use]  # as many as a counter can hold
    pending: deque[Sent] = field(default_factory=deque)
    sets: int = 0
    last_set: Site | None = None
    # The sets that have come too early, by the number of the wait that each has to follow.
    early_sets: dict[int, Site] = field(default_factory=dict)
    is_awaited: bool = False  # the receiver is paused until the next set

    @property
    def waits(self) -> int:
        return self.sets - len(self.pending)


class CoreGroup:
    """A cube core and its vector cores, in one launch. `handoffs` go by the id of each slot."""

    def __init__(
        self, cores: Sequence[Clocks], handoffs: Mapping[int, n.Handoff], depth: int
    ) -> None:
        self.running = len(cores)
        self.flags: dict[int, list[Queue]] = {}
        self.outgoing: dict[tuple[int, Agent], list[Queue]] = {}
        self.incoming: dict[tuple[int, Agent], list[Queue]] = {}
        for flag, handoff in handoffs.items():
            name, to = handoff.name, handoff.type.to
            if handoff.type.slots > 1:
                name += f"[{flag - (handoff.id or 0)}]"
            self.flags[flag] = [
                Queue(name, sender, receiver, deque(maxlen=depth))
                for sender in cores
                for receiver in cores
                if sender.agent.kind.name != to == receiver.agent.kind.name
            ]
            for queue in self.flags[flag]:
                self.outgoing.setdefault((flag, queue.sender.agent), []).append(queue)
                self.incoming.setdefault((flag, queue.receiver.agent), []).append(queue)


def core_groups(
    vectors: Sequence[Clocks],
    cubes: Sequence[Clocks],
    handoffs: Mapping[int, n.Handoff],
    arch: Arch,
) -> dict[Clocks, CoreGroup]:
    """The group of each core of a rank. A launch with no cube cores has none."""
    groups: dict[Clocks, CoreGroup] = {}
    for index, cube in enumerate(cubes):
        first = index * VECTORS_PER_CUBE
        cores = [*vectors[first : first + VECTORS_PER_CUBE], cube]
        groups |= dict.fromkeys(cores, CoreGroup(cores, handoffs, arch.handoff_depth))
    return groups
