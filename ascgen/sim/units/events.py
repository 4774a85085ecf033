"""The events with which a core's pipes wait for each other."""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, Label
from ascgen.ir.expr_printer import as_text
from ascgen.sim.ordering.scheduler import Stop
from ascgen.sim.site import Site
from ascgen.sim.units.access_checker import AccessChecker, Unit


class EventUnit(Unit):
    """Each event of the hardware has its own `key`."""

    def __init__(self, checker: AccessChecker) -> None:
        super().__init__(checker)
        # Those that are set: where, and what is complete for whoever waits.
        self.pending: dict[int, tuple[Site, list[int]]] = {}

    def set(self, site: Site, key: int, src: int) -> None:
        if key in self.pending:
            self.set_twice(site, key)
        self.pending[key] = site, self.clocks.done(src)

    def wait(self, site: Site, key: int, dst: int) -> None:
        if key not in self.pending:
            advice = "set it earlier on this path; a slot that starts out free needs a set before the loop"
            error = _misuse(site, "is waited for, but it is not set", advice)
            self._report(error, Label(site.loc, "this would hang"))
            raise Stop
        _, done = self.pending.pop(key)
        self.clocks.learn(dst, done)

    def drain(self) -> None:
        self.clocks.drain()
        self.checker.local.forget()

    def release(self, keys: Sequence[int], owner: str) -> None:
        """`owner` has ended, so none of its events may still be set."""
        for key in keys:
            if key in self.pending:
                site, _ = self.pending.pop(key)
                advice = "wait for it before the end, or the next user of its id passes too early"
                error = _misuse(site, f"is still set when {owner} ends", advice)
                self._report(error, Label(site.loc, "set here"))

    def set_twice(self, site: Site, key: int) -> None:
        before, _ = self.pending[key]
        advice = "an event is one bit: wait for it between the two, or use another slot"
        error = _misuse(site, "is set again before anything has waited for it", advice)
        first = Label(before.loc, "first set here")
        self._report(error, Label(site.loc, "set again here"), first)

    def _report(self, error: Invalid, *labels: Label) -> None:
        self.context.findings.fault(self.clocks, error, labels)


def _misuse(site: Site, what: str, advice: str) -> Invalid:
    event = "the event of this sync"
    if isinstance(site.stmt, (n.SetEvent, n.WaitEvent)):
        event = as_text(site.stmt.event)
    return Invalid(f"{event} {what}", advice, "event-misuse")
