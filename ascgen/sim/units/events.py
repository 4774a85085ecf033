"""The events with which a core's pipes wait for each other."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.sim.ordering.scheduler import Stop
from ascgen.sim.reports.events import left_set, never_set, set_twice
from ascgen.sim.site import Site
from ascgen.sim.units.access_checker import AccessChecker, Unit


class EventUnit(Unit):
    """Each event of the hardware has its own `key`."""

    def __init__(self, checker: AccessChecker) -> None:
        super().__init__(checker)
        # Those that are set: where, and what is complete for whoever waits.
        self.pending: dict[int, tuple[Site, list[int]]] = {}

    def _set_twice(self, site: Site, key: int) -> None:
        before, _ = self.pending[key]
        self.context.findings.fault(self.clocks, *set_twice(site, before))

    def set(self, site: Site, key: int, src: int) -> None:
        if key in self.pending:
            self._set_twice(site, key)
        self.pending[key] = site, self.clocks.done(src)

    def wait(self, site: Site, key: int, dst: int) -> None:
        if key not in self.pending:
            self.context.findings.fault(self.clocks, *never_set(site))
            raise Stop
        _, done = self.pending.pop(key)
        self.clocks.learn(dst, done)

    def sync(self, site: Site, key: int, src: int, dst: int) -> None:
        if key in self.pending:
            self._set_twice(site, key)
        self.clocks.learn(dst, self.clocks.done(src))

    def release(self, keys: Sequence[int], owner: str) -> None:
        """`owner` has ended, so none of its events may still be set."""
        for key in keys:
            if key in self.pending:
                site, _ = self.pending.pop(key)
                self.context.findings.fault(self.clocks, *left_set(site, owner))
