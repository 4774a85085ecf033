"""The reports about the scalar cache."""

from __future__ import annotations

from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Label
from ascgen.ir.expr_printer import as_text
from ascgen.ir.walk import contains, rewrite
from ascgen.sim.memory.cached_stores import Store
from ascgen.sim.ordering.access import WRITE, Access
from ascgen.sim.reports.findings import Findings, access_label
from ascgen.sim.site import Site
from ascgen.sizes.nodes import CUBE

_BUILTINS = {
    "core": "asc.core()",
    "rank": "asc.rank()",
    "server": "asc.server()",
    "cores": "asc.CORES",
    "ranks": "asc.RANKS",
    "ranks_per_server": "asc.RANKS_PER_SERVER",
}


def _element(site: Site, on_cube: bool = False) -> str:
    """The element that `site` accesses, as Python. Empty if the IR has lost its spelling."""
    if not site.view or contains(site.view, n.Dim, n.Measure, n.Reinterpret):
        return ""

    def in_python(node: Any) -> Any:
        match node:
            case n.Builtin(name):
                return n.Dim(_BUILTINS[name])
            case n.Epoch(window):
                return n.Dim(f"asc.epoch({window or ''})")
            case n.Apply("cdiv" | "align_up" as op, args):
                return n.Apply(f"asc.{op}", args)
        return node

    view = site.view
    if on_cube:  # it may not call asc.core(), of which its number is made
        view = rewrite(view, lambda e: n.Dim("asc.cube()") if e == CUBE else e)
    return as_text(rewrite(view, in_python))


def _flush(site: Site, when: str, on_cube: bool = False) -> str:
    return f"add asc.flush({_element(site, on_cube)}) {when} line {site.loc.line}"


def _actors(findings: Findings, first: Access, second: Access) -> tuple[str, str]:
    """Within one core, the pipe tells more than the core's number."""
    if first.agent is second.agent:
        return str(first.site.pipe), str(second.site.pipe)
    return findings.who(first.agent), findings.who(second.agent)


def outdated(
    findings: Findings,
    fetch: Access,
    write: Access,
    load: Access,
    start: int,
    stop: int,
) -> None:
    if not findings.is_new("outdated", write.site, load.site, load.launch):
        return
    reader, writer = _actors(findings, load, write)
    message = (
        f"{reader} may read an old {load.memory.describe(start, stop, True)} "
        f"from its scalar cache, though {writer} has written it since"
    )
    labels = [access_label(load), access_label(write, WRITE)]
    if fetch.site.loc != load.site.loc:
        labels.append(Label(fetch.site.loc, "its line was cached here"))
    note = "events, signals, hand-offs and asc.sync_cores() order accesses, but refresh no cached line"
    advice = _flush(load.site, "before", on_cube=not load.agent.kind.communicates)
    findings.report(load.launch, "stale-cache", message, labels, [note], advice)


def unflushed(
    findings: Findings, store: Store, read: Access, span: tuple[int, int] | None = None
) -> None:
    """`span` is the bytes that are read. A wait or a poll has none."""
    write, launch = store.access, max(store.access.launch, read.launch)
    if not findings.is_new("unflushed", write.site, read.site, launch):
        return
    if span:
        what, other = f"read {write.memory.describe(*span)}", access_label(read)
    else:
        what = f"wait for {write.memory.describe(store.start, store.stop, True)}"
        other = Label(read.site.loc, "waited for here")
    reader, _ = _actors(findings, read, write)
    message = (
        f"{reader} may {what} "
        f"while its new value is still in the scalar cache of {findings.who(write.agent)}"
    )
    labels = Label(write.site.loc, "stored here, by S"), other
    note = "events, barriers, asc.sync_cores() and signals to other lines write nothing back"
    advice = _flush(write.site, "after")
    findings.report(launch, "stale-cache", message, labels, [note], advice)


def undone(
    findings: Findings, store: Store, write: Access, start: int, stop: int
) -> None:
    own, line, size = store.access, store.line, store.line.stop - store.line.start
    site, memory, launch = own.site, own.memory, max(own.launch, write.launch)
    if not findings.is_new("undone", site, write.site, launch):
        return
    owner, writer = _actors(findings, own, write)
    message = (
        f"when {owner} writes back {memory.describe(store.start, store.stop, True)}, "
        f"it may undo the write of {memory.describe(start, stop, True)} by {writer}"
    )
    labels = [Label(site.loc, "stored here, by S"), access_label(write, WRITE)]
    if write.site in line.followers:
        advice = _flush(site, "after")
    elif line.knew_at_store and line.knew_at_store(write):
        labels.append(Label(line.fetched.site.loc, "the line was cached here"))
        advice = _flush(site, "before")
    elif isinstance(site.stmt, n.Op):
        advice = f"give each flag a line of its own: declare {memory.name} with asc.flags(...)"
    else:
        advice = (
            f"store it past the cache, with asc.store({_element(site) or '...'}, ...), "
            f"or give each writer {size} aligned bytes of its own"
        )
    note = f"the scalar cache writes back a whole line of {size} bytes"
    findings.report(launch, "false-sharing", message, labels, [note], advice)
