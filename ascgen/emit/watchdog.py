"""The waits that a watchdog times, and how the host describes one that ran out of time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ascgen.emit.text import string
from ascgen.emit.transports.table import Transport
from ascgen.hw.chips import CUBE_CORE
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import as_text
from ascgen.ir.kernel_usage import reached
from ascgen.ops.table import effects_of, is_poll, polls, watched

Wait = n.Op | n.While | n.WaitHandoff
_MOST_INDICES = 3  # that fit in a core's record


def waits(
    module: n.Module, stmts: Iterable[n.Stmt], transport: Transport
) -> Iterator[Wait]:
    """An RDMA write is one if it is our code that waits for room in the send queue."""
    for stmt in stmts:
        if isinstance(stmt, n.While) and polls(module, stmt):
            yield stmt
        elif isinstance(stmt, n.WaitHandoff):
            yield stmt
        elif isinstance(stmt, n.Op):
            effects = effects_of(stmt)
            if effects.blocks and not effects.polls:
                yield stmt
            elif effects.posted and transport.drives_nic:
                yield stmt


def _ops_in(module: n.Module, loop: n.While) -> list[n.Op]:
    return [stmt for stmt in reached(module, loop.body) if isinstance(stmt, n.Op)]


def indices(wait: n.Op | n.WaitHandoff) -> list[n.Expr]:
    """Those of the word that is awaited. They often say which peer is late."""
    if isinstance(wait, n.WaitHandoff):
        return []
    match watched(wait):
        case [n.Index(_, items)] if len(items) <= _MOST_INDICES:
            return [item for item in items if isinstance(item, n.Expr)]
    return []


def description(module: n.Module, wait: Wait, seconds: float) -> list[str]:
    """The parts of the message after its place, over the record's `wanted`, `seen` and `index`."""
    lead = f": waited {seconds:g} s"
    if isinstance(wait, n.While):
        if not any(is_poll(op) and watched(op) for op in _ops_in(module, wait)):
            return [string(f"{lead} in a loop of polling loads")]
        return [string(f"{lead} in a loop of polls, and last saw "), "seen"]
    if isinstance(wait, n.WaitHandoff):
        setter = "core" if wait.event.type.to == CUBE_CORE.name else "cube core"
        return [
            string(f"{lead} for the hand-off {wait.event.name} from {setter} "),
            "wanted",
        ]
    if effects_of(wait).posted:
        start = string(f"{lead} for room in the queue to rank ")
        return [start, "wanted", '", behind "', "seen"]
    if effects_of(wait).meets_cores:
        return [string(f"{lead} in asc.{wait.name}() for core "), "wanted"]
    word, count = watched(wait)[0], len(indices(wait))
    parts = [string(f"{lead} for {as_text(word)} {wait.mode} ")]
    if count and isinstance(word, n.Index):
        index = ', ", ", '.join(f"index[{i}]" for i in range(count))
        parts = [
            string(f"{lead} for {as_text(word.base)}["),
            index,
            f'"] {wait.mode} "',
        ]
    return [*parts, "wanted", '", but saw "', "seen"]
