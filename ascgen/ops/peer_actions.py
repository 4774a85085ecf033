"""What a transport's C++ does to reach a peer, for the cost model.

Each transport lists these actions for its routines. They follow its templates step by step,
and a test compares the order of their barriers and waits.
"""

from __future__ import annotations

import enum
from typing import NamedTuple


class Action(enum.Enum):
    """The *target* is what the operation writes. A *control word* is the transport's own, in GM."""

    READ = enum.auto()  # S fetches a control word
    WRITE = enum.auto()  # S writes one, and waits until it has arrived
    STORE = enum.auto()  # S writes the target in its cache
    FLUSH = enum.auto()  # S writes back the target's line, if that is dirty
    STORE_BY_DMA = enum.auto()  # MTE3 writes the target
    BARRIER = enum.auto()  # the DDR barrier
    DRAIN_STORES = enum.auto()  # S waits for MTE3
    POST = enum.auto()  # S writes a request and rings the doorbell, so the NIC starts
    AWAIT = enum.auto()  # S waits until the peer has acknowledged that request


Actions = tuple[Action, ...]


class PeerActions(NamedTuple):
    signal: Actions
    join: Actions = ()  # at the start of a kernel that uses ranks
    enter: Actions = ()  # on core 0, at the start of any kernel
    leave: Actions = ()  # on core 0, at its end
    lookups: int = 0  # cached words that S reads to find an address on a peer
    rdma_put: Actions = ()
    rdma_signal: Actions = ()
    # It follows every so many RDMA signals to one peer, whose slots it frees.
    quiet: Actions = ()
    signals_per_quiet: int = 0

    def nth_rdma_signal(self, count: int) -> Actions:
        """`count` starts at 1."""
        waits = self.signals_per_quiet and count % self.signals_per_quiet == 0
        return self.rdma_signal + self.quiet if waits else self.rdma_signal
