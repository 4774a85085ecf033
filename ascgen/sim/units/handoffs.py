"""The hand-offs between a cube core and its vector cores."""

from __future__ import annotations

from collections.abc import Generator

from ascgen.sim.ordering.access import Use
from ascgen.sim.ordering.handoffs import CoreGroup, Queue, Sent
from ascgen.sim.reports import handoffs as reports
from ascgen.sim.reports.deadlocks import Blocked
from ascgen.sim.site import Site
from ascgen.sim.units.access_checker import Unit
from ascgen.sim.units.waits import WaitUnit


class HandoffUnit(Unit):
    def __init__(self, waits: WaitUnit, group: CoreGroup) -> None:
        super().__init__(waits.checker)
        self._waits, self._group = waits, group

    def set(self, site: Site, flag: int, pipe: int) -> None:
        """It follows the earlier work of `pipe`, and what that pipe or S has waited for."""
        clocks = self.clocks
        clocks.tick += 1
        self.checker.progress += 1
        publication = clocks.publish_done(pipe, site)
        for queue in self._group.outgoing[flag, clocks.agent]:
            if not self._has_room(queue, pipe):
                reports.too_deep(self.context.findings, queue, site)
            queue.pending.append(Sent(site, publication))
            queue.sets, queue.last_set = queue.sets + 1, site
            if queue.is_awaited:
                queue.is_awaited = False
                self.context.scheduler.wake(queue.receiver)

    def _has_room(self, queue: Queue, pipe: int) -> bool:
        """Whether, under every timing, the next set finds the counter below its limit."""
        depth = self.context.arch.handoff_depth
        if queue.sets < depth:
            return True
        if len(queue.pending) >= depth:
            return False
        wait = queue.recent_waits[len(queue.pending) - depth]
        return self.clocks.has_heard(pipe, wait.component, wait.tick)

    def wait(self, site: Site, flag: int) -> Generator[None]:
        """S issues nothing until each sender has set the flag. The scalar cache keeps its lines."""
        clocks, queues = self.clocks, self._group.incoming[flag, self.clocks.agent]
        self.cache.pause()
        for queue in queues:
            if not queue.pending:
                self._waits.blocked = Blocked(clocks, site.loc, handoff=queues)
                queue.is_awaited = True
                yield
        clocks.tick += 1
        self.checker.progress += 1
        for queue in queues:
            clocks.see(queue.pending.popleft().publication)
            wait = Use(clocks.agent.loads, clocks.tick, site, queue.name)
            queue.recent_waits.append(wait)

    def leave(self) -> None:
        """This core has ended. The last of its group checks that every counter is back at 0."""
        self._group.running -= 1
        for queues in () if self._group.running else self._group.flags.values():
            if any(queue.pending for queue in queues):
                reports.left_over(self.context.findings, queues)
