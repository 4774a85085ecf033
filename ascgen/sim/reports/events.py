"""The reports about events that are misused."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, Label
from ascgen.ir.expr_printer import as_text
from ascgen.sim.site import Site

Misuse = tuple[Invalid, list[Label]]  # the arguments of `Findings.fault`


def _misuse(site: Site, what: str, advice: str) -> Invalid:
    event = "the event of this sync"
    if isinstance(site.stmt, (n.SetEvent, n.WaitEvent)):
        event = as_text(site.stmt.event)
    return Invalid(f"{event} {what}", advice, "event-misuse")


def set_twice(site: Site, before: Site) -> Misuse:
    advice = "an event is one bit: wait for it between the two, or use another slot"
    labels = [Label(site.loc, "set again here"), Label(before.loc, "first set here")]
    return (
        _misuse(site, "is set again before anything has waited for it", advice),
        labels,
    )


def never_set(site: Site) -> Misuse:
    advice = "set it earlier on this path; a slot that starts out free needs a set before the loop"
    error = _misuse(site, "is waited for, but it is not set", advice)
    return error, [Label(site.loc, "this would hang")]


def left_set(site: Site, owner: str) -> Misuse:
    advice = "wait for it before the end, or the next user of its id passes too early"
    error = _misuse(site, f"is still set when {owner} ends", advice)
    return error, [Label(site.loc, "set here")]
