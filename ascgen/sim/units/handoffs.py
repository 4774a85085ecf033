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
            self._check_depth(queue, site, pipe)
            queue.pending.append(Sent(site, publication))
            queue.sets, queue.last_set = queue.sets + 1, site
            if queue.is_awaited:
                queue.is_awaited = False
                self.context.scheduler.wake(queue.receiver)

    def _check_depth(self, queue: Queue, site: Site, pipe: int) -> None:
        """Under every timing, the next set must find the counter below its limit."""
        depth = self.context.arch.handoff_depth
        if (number := queue.sets + 1 - depth) > queue.waits:
            queue.early_sets[number] = site  # that wait reports it, with both lines
        elif number > 0:
            wait = queue.recent_waits[len(queue.pending) - depth]
            if not self.clocks.has_heard(pipe, wait.component, wait.tick):
                reports.too_deep(self.context.findings, queue, site, wait.site, number)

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
            if early := queue.early_sets.pop(queue.waits, None):
                reports.too_deep(self.context.findings, queue, early, site, queue.waits)

    def leave(self) -> None:
        """This core has ended. The last of its group checks that every counter is back at 0."""
        self._group.running -= 1
        for queues in () if self._group.running else self._group.flags.values():
            if any(queue.pending for queue in queues):
                reports.left_over(self.context.findings, queues)
