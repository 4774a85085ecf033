"""RDMA: a core's posts to the NIC, and the queue pair that carries one rank's writes to one peer.

A queue pair is an agent of its own, so the end of a kernel does not complete its work. Its
ticks count its writes, and it has a component of the clocks for each part that finishes separately.
"""

from __future__ import annotations

from typing import Any

from ascgen.ir.diagnostics import Invalid
from ascgen.ops.row_layout import RowLayout
from ascgen.sim.memory.memory import Memory, Place
from ascgen.sim.memory.undefined import decided
from ascgen.sim.ordering.access import NIC, READ, WRITE, Access, AccessKind
from ascgen.sim.ordering.clocks import BODY, HEAD, HEAD_READ, SCALAR, Clocks
from ascgen.sim.site import OpSite, Site
from ascgen.sim.units.access_checker import AccessChecker, Unit
from ascgen.sim.units.context import Context


class QueuePair:
    def __init__(self, context: Context, rank: int) -> None:
        self._clocks = Clocks(context.agents.add(rank, NIC))
        self._context, self._checker = context, AccessChecker(context, self._clocks)
        self._last_post: Access | None = None

    def post(
        self, core: Clocks, site: Site, target: Place, data: Any, source: Place | None
    ) -> None:
        """The bytes move at once. The clocks say what a kernel may conclude from that."""
        (dst, to), checker, clocks = target, self._checker, self._clocks
        self._take_over(core, site, dst)
        cut, size = min(len(data), self._context.arch.rdma_fragment), len(data)
        if source:
            src, at = source
            checker.touch(site, HEAD_READ, READ, src, at, at + cut)
            if size > cut:
                checker.touch(site, BODY, READ, src, at + cut, at + size)
        # A wait may overlap both parts, and must find the whole write when it wakes.
        if size > cut:
            checker.write(site, BODY, dst, to + cut, data[cut:])
        head = clocks.own[HEAD]
        head[HEAD] = head[BODY] = clocks.tick - 1
        head[HEAD_READ] = clocks.tick
        checker.write(site, HEAD, dst, to, data[:cut])

    def _take_over(self, core: Clocks, site: Site, dst: Memory) -> None:
        """The next write follows all that S of `core` has waited for."""
        post, clocks = core.scalar_access(WRITE, site, dst), self._clocks
        if self._last_post and not core.knows(SCALAR)(self._last_post):
            self._context.races.unordered_posts(self._last_post, post)
        self._last_post, clocks.agent.poster = post, core.agent
        clocks.launch = core.launch
        clocks.tick += 1
        clocks.gain(core.publish(SCALAR, site).joined(clocks.others))


QueuePairs = dict[int, QueuePair]  # those of one rank, by peer


class NicUnit(Unit):
    def __init__(self, checker: AccessChecker, queues: QueuePairs) -> None:
        super().__init__(checker)
        self._queues = queues

    def on_peer(self, own: Place, rank: int) -> Place:
        memory, at = own
        theirs = memory.on(rank)
        if rank == self.clocks.agent.rank:
            raise Invalid(
                f"rank {rank} has no queue pair to itself",
                "copy to this rank's own window through an asc.buffer",
                "unreachable-peer",
            )
        return theirs, at

    def put(self, site: OpSite, rows: RowLayout, target: Place, source: Place) -> None:
        (dst, to), (src, at) = target, source
        queue = self._start_post(dst)
        if size := rows.length * site.codec.size:
            self._check_distinct(site, READ, src, at, size)
            self._check_distinct(site, WRITE, dst, to, size)
            self.definedness.copy(site, dst, to, src, at, size)
            queue.post(self.clocks, site, target, src.read(at, at + size), source)

    def signal(self, site: OpSite, rows: RowLayout, target: Place, value: Any) -> None:
        dst, to = target
        queue, value = self._start_post(dst), decided(value, "this signal")
        data = self.definedness.pack(site, dst, to, site.codec, value)
        self._check_distinct(site, WRITE, dst, to, len(data))
        queue.post(self.clocks, site, target, data, None)

    def _start_post(self, dst: Memory) -> QueuePair:
        self.clocks.tick += 1
        self.checker.progress += 1
        # Each is made on first use, as most never are.
        if dst.rank not in self._queues:
            self._queues[dst.rank] = QueuePair(self.context, self.clocks.agent.rank)
        return self._queues[dst.rank]

    def _check_distinct(
        self, site: Site, kind: AccessKind, memory: Memory, at: int, size: int
    ) -> None:
        """For asc.distinct, what the NIC does is the work of the core that posts it."""
        if self.checker.distinct.open:
            access = self.clocks.scalar_access(kind, site, memory)
            self.checker.check_distinct(access, memory, at, at + size)
