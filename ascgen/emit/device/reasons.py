"""The comments that say why the compiler has added a sync."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ascgen.emit.text import REASON, comment
from ascgen.ir import nodes as n


def is_reason(stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.Comment) and stmt.text.startswith(REASON)


def reason(text: str, names: Mapping[str, str]) -> list[str]:
    """`names` has the tensors that the C++ calls by another name."""
    return comment(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text))


def with_comments_in_place(block: n.Block) -> Iterator[n.Stmt]:
    """`block`, with the user's comments after the syncs that were added before their statement."""
    held: list[n.Stmt] = []
    follows_reason = False
    for stmt in block:
        is_sync = isinstance(stmt, (n.Barrier, n.SetEvent, n.WaitEvent, n.Sync))
        is_added = isinstance(stmt, n.Sync) and bool(stmt.why)
        if is_reason(stmt) or is_added or (is_sync and follows_reason):
            yield stmt
        elif isinstance(stmt, n.Comment):
            held.append(stmt)
        else:
            yield from (*held, stmt)
            held = []
        follows_reason = is_reason(stmt)
    yield from held
