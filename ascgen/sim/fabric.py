"""RDMA: the queue pair that carries one rank's writes to one peer.

A queue pair is an agent of its own, so the end of a kernel does not complete its work. Its
ticks count its writes, and it uses three of the pipes' lanes for what finishes separately.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ascgen.hw.parts import MTE2, MTE3, V
from ascgen.ops.chips import FIRST_FRAGMENT
from ascgen.sim.clocks import LOAD, Access, Agent, Publication, Site
from ascgen.sim.memory import Memory
from ascgen.sim.ordering import Pipes, S
from ascgen.sim.shadow import READ

if TYPE_CHECKING:
    from ascgen.sim.machine import Machine

# The first fragment: its read, and its write. The rest is read and written on one lane.
HEAD_READ, HEAD, BODY = int(MTE2), int(V), int(MTE3)


class QueuePair(Pipes):
    def __init__(self, machine: Machine, agent: Agent) -> None:
        super().__init__(machine, agent, 0, np.zeros(machine.lanes, np.int32))
        self._last_post: Access | None = None

    def post(
        self,
        core: Pipes,
        site: Site,
        dst: Memory,
        to: int,
        data: bytes | memoryview,
        source: tuple[Memory, int] | None = None,
    ) -> None:
        """The bytes move at once. The clocks say what a kernel may conclude from that."""
        self._take_over(core, site, dst)
        cut, size = min(len(data), FIRST_FRAGMENT), len(data)
        if source:
            memory, at = source
            self.touch(memory, at, at + cut, READ, site, HEAD_READ)
            if size > cut:
                self.touch(memory, at + cut, at + size, READ, site, BODY)
        # A wait may overlap both parts, and must find the whole write when it wakes.
        if size > cut:
            self.write(dst, to + cut, data[cut:], site, BODY)
        head = self.own[HEAD]
        head[HEAD] = head[BODY] = self.tick - 1
        head[HEAD_READ] = self.tick
        self.write(dst, to, data[:cut], site, HEAD)

    def _take_over(self, core: Pipes, site: Site, dst: Memory) -> None:
        """The next write follows all that S of `core` has waited for."""
        post = core.base + LOAD, core.tick, site, dst, core.launch
        if self._last_post and not core.knows(S)(self._last_post):
            self.reports.unordered_posts(self._last_post, post)
        self._last_post, self.agent.poster = post, core.agent
        self.launch = core.launch
        self.tick += 1
        core.agent.published.append((core.tick, site))
        own = core.done(S)
        own[LOAD] = core.tick
        self.gain(Publication(core.clock, core.base, own).joined(self.clock))
