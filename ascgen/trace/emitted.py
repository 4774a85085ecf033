"""What the emitter adds to the statements of a module. The driver asks it, and tells the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ops.peer_actions import PeerActions


class Entry(NamedTuple):
    """The code around a kernel's body."""

    joins_ranks: bool
    counters: int  # of launches, which it advances
    publishes: bool  # at its end


BARE = Entry(joins_ranks=False, counters=0, publishes=False)


@dataclass(frozen=True)
class Emitted:
    transport: str  # its name, or nothing if the module needs none
    actions: PeerActions
    entries: Mapping[str, Entry]  # by the kernel's symbol
    publishes_before: Callable[[n.Stmt], bool]
