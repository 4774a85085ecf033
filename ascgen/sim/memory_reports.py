"""The reports about the scalar cache and about undefined bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Label, Loc
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import CACHE_LINE
from ascgen.ir.walk import contains, rewrite
from ascgen.sim.clocks import Access, Site
from ascgen.sim.findings import access_label, line_of
from ascgen.sim.shadow import READ, WRITE
from ascgen.sim.undefined import Origin, Source

if TYPE_CHECKING:
    from ascgen.sim.cache import Line, Store
    from ascgen.sim.memory import Memory
    from ascgen.sim.ordering import Pipes

_BUILTINS = {
    "core": "asc.core()",
    "rank": "asc.rank()",
    "server": "asc.server()",
    "cores": "asc.CORES",
    "ranks": "asc.RANKS",
    "ranks_per_server": "asc.RANKS_PER_SERVER",
}


def _element(site: Site) -> str:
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

    return as_text(rewrite(site.view, in_python))


def _flush(site: Site, when: str, home: Loc) -> str:
    return f"add asc.flush({_element(site)}) {when} {line_of(site.loc, home)}"


def _actor(core: Pipes, access: Access, other: Access) -> str:
    """Within one core, the pipe tells more than the core's number."""
    agent = core.reports.agent_of(access)
    if agent is core.reports.agent_of(other):
        return str(access[2].pipe)
    return core.reports.who(agent)


def outdated(
    core: Pipes, line: Line, write: Access, load: Access, start: int, stop: int
) -> None:
    if not core.reports.is_new("outdated", write[2], load[2], load[4]):
        return
    loc, cached = load[2].loc, line.fetched[2].loc
    message = (
        f"{_actor(core, load, write)} may read an old {load[3].describe(start, stop, True)} "
        f"from its scalar cache, though {_actor(core, write, load)} has written it since"
    )
    related = [access_label(write, WRITE)]
    if cached != loc:
        related.append(Label(cached, "its line was cached here"))
    note = "events, signals and asc.sync_cores() order accesses, but refresh no cached line"
    advice = _flush(load[2], "before", loc)
    core.reports.add(
        Diagnostic(
            "stale-cache", message, loc, "read here, by S", (*related,), (note,), advice
        ),
        load[4],
    )


def unflushed(
    core: Pipes, store: Store, read: Access, start: int, stop: int, waits: bool = False
) -> None:
    write, launch = store.access, max(store.access[4], read[4])
    if not core.reports.is_new("unflushed", write[2], read[2], launch):
        return
    loc, what = write[2].loc, write[3].describe(start, stop, waits)
    owner = core.reports.who(core.reports.agent_of(write))
    message = (
        f"{_actor(core, read, write)} may {'wait for' if waits else 'read'} {what} "
        f"while its new value is still in the scalar cache of {owner}"
    )
    other = Label(read[2].loc, "waited for here") if waits else access_label(read, READ)
    note = "events, barriers, asc.sync_cores() and signals to other lines write nothing back"
    advice = _flush(write[2], "after", loc)
    core.reports.add(
        Diagnostic(
            "stale-cache", message, loc, "stored here, by S", (other,), (note,), advice
        ),
        launch,
    )


def undone(core: Pipes, store: Store, write: Access, start: int, stop: int) -> None:
    own, line = store.access, store.line
    site, memory, launch = own[2], own[3], max(own[4], write[4])
    if not core.reports.is_new("undone", site, write[2], launch):
        return
    message = (
        f"when {_actor(core, own, write)} writes back "
        f"{memory.describe(store.start, store.stop, True)}, it may undo the write of "
        f"{memory.describe(start, stop, True)} by {_actor(core, write, own)}"
    )
    related = [access_label(write, WRITE)]
    if write[2] in line.followers:
        advice = _flush(site, "after", site.loc)
    elif line.knew_at_store and line.knew_at_store(write):
        related.append(Label(line.fetched[2].loc, "the line was cached here"))
        advice = _flush(site, "before", site.loc)
    elif isinstance(site.stmt, n.Op):
        advice = f"give each flag a line of its own: declare {memory.name} with asc.flags(...)"
    else:
        advice = (
            f"store it past the cache, with asc.store({_element(site) or '...'}, ...), "
            f"or give each writer {CACHE_LINE} aligned bytes of its own"
        )
    note = f"the scalar cache writes back a whole line of {CACHE_LINE} bytes"
    label = "stored here, by S"
    core.reports.add(
        Diagnostic(
            "false-sharing", message, site.loc, label, (*related,), (note,), advice
        ),
        launch,
    )


def not_whole(
    host: Pipes, output: Memory, gaps: Sequence[tuple[int, int]], kernel: Loc
) -> None:
    name, size = output.name, output.dtype.itemsize
    missing = -(-sum(stop - start for start, stop in gaps) // size)
    found = Diagnostic(
        "uninitialized",
        f"the kernel does not write {output.describe(*gaps[0], element=True)}",
        kernel,
        notes=(
            f"on rank {output.rank}, {missing} of the {len(output.data) // size} elements "
            f"of {name} keep what the caller's memory held",
        ),
        help=f"write all of {name}, or declare it as asc.PartialOut",
    )
    host.reports.add_unless_raced(found, host.launch, output)


def uninitialized(
    core: Pipes, origin: Origin, loc: Loc, what: str, label: str, launch: int
) -> None:
    """`what` is the message, with {} for the bytes at their origin."""
    if not core.reports.is_new("uninitialized", origin.loc, loc, launch):
        return
    assert origin.first_read
    memory, start, stop = origin.first_read
    name = memory.name
    why, advice = {
        Source.BUFFER: (
            f"{name} is undefined from here until it is written",
            "write those elements first, as with asc.fill, or slice them off",
        ),
        Source.WORKSPACE: (
            f"{name} is undefined at each launch",
            "write those elements first, or use an asc.window, which starts as zeros",
        ),
        Source.OUTPUT: (
            f"{name} is undefined at each launch",
            f"write those elements first, or declare {name} as asc.InOut and pass its values",
        ),
        Source.PADDING: (
            "this load leaves the rest of each row's last 32 bytes undefined",
            "use only the elements that were loaded, or write the others after the load",
        ),
        Source.UNPICKED: (
            "this leaves its destination undefined after the elements that it kept",
            "slice the destination to the number that it returns",
        ),
    }[origin.source]
    message = what.format(memory.describe(start, stop, element=True))
    found = Diagnostic(
        "uninitialized", message, loc, label, (Label(origin.loc, why),), help=advice
    )
    core.reports.add_unless_raced(found, launch, memory)
