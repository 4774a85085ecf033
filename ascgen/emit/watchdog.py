"""The waits that a watchdog times, and how the host describes one that ran out of time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeGuard

from ascgen.emit.peers import POSTS
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import as_text
from ascgen.ir.walk import statements
from ascgen.ops.table import polls

Wait = n.Op | n.While
_MOST_INDICES = 3  # that fit in a core's record


def is_post(stmt: n.Stmt) -> TypeGuard[n.Op]:
    return isinstance(stmt, n.Op) and stmt.name in POSTS


def waits(module: n.Module, own_queues: bool) -> Iterator[Wait]:
    """With `own_queues`, it is our code that waits for room before an RDMA write."""
    for function in module.functions:
        for stmt in statements(function.body):
            if isinstance(stmt, n.Op) and stmt.name in ("wait_until", "sync_cores"):
                yield stmt
            elif own_queues and is_post(stmt):
                yield stmt
            elif isinstance(stmt, n.While) and polls(module, stmt):
                yield stmt


def indices(wait: n.Op) -> list[n.Expr]:
    """Those of the word that is awaited. They often say which peer is late."""
    match wait.args:
        case [n.Index(_, items), _] if len(items) <= _MOST_INDICES and not is_post(
            wait
        ):
            return [item for item in items if not isinstance(item, n.Slice)]
    return []


def description(wait: Wait, seconds: float) -> str:
    """The arguments that spell `wait` from its record's `wanted`, `seen` and `index`."""
    lead = f"{wait.loc.file}:{wait.loc.line}: waited {seconds:g} s "
    if isinstance(wait, n.While):
        return f'{string(lead + "in a loop of polls, and last saw ")}, seen'
    if is_post(wait):
        start = string(f"{lead}for room in the queue to rank ")
        return f'{start}, wanted, ", behind ", seen'
    if not wait.args:
        return f'{string(lead + "in asc.sync_cores() for core ")}, wanted'
    word, count = wait.args[0], len(indices(wait))
    if count and isinstance(word, n.Index):
        parts = ', ", ", '.join(f"index[{i}]" for i in range(count))
        start = (
            f'{string(f"{lead}for {as_text(word.base)}[")}, {parts}, "] {wait.mode} "'
        )
    else:
        start = string(f"{lead}for {as_text(word)} {wait.mode} ")
    return f'{start}, wanted, ", but saw ", seen'
