"""The transports, each with what it offers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.emit.transports import actions
from ascgen.emit.transports.groups import GROUPS
from ascgen.hw.arch import Chip
from ascgen.ir.diagnostics import listing
from ascgen.ops.peer_actions import PeerActions


class Parameter(NamedTuple):
    name: str
    scalar_type: str | None = None  # None for an address in GM


@dataclass(frozen=True)
class Transport:
    """Its templates, in templates/transports/<name>, fill the blocks of the common ones."""

    name: str
    actions: PeerActions
    library: str = ""  # what a program has to initialise beside ACL
    leading: tuple[Parameter, ...] = ()  # what it adds to a kernel's entry
    # SHMEM's symmetric heap: any tensor can be opened to peers, and S can reach them.
    has_heap: bool = False
    # The one in runtime/comm. It has flag bits, and its ranks can be threads.
    has_communicator: bool = False
    # An operator's. Only the group's windows outlive a launch.
    has_group: bool = False
    signals_by_dma: bool = False
    has_rdma: bool = False
    # Our own code fills the send queues. RDMA reads one of two windows, and writes the other.
    drives_nic: bool = False
    # Of our own record of the puts to one peer, if the library has the send queues.
    queue_bytes: int = 0

    def actions_on(self, chip: Chip) -> PeerActions:
        return GROUPS[chip.family.name].actions if self.has_group else self.actions

    def has_rdma_on(self, chip: Chip) -> bool:
        if self.name not in chip.arch.transports or not chip.arch.has_rdma:
            return False
        if self.has_group:
            return GROUPS[chip.family.name].rdma_algorithm is not None
        return self.has_rdma


_COMM = (
    Parameter("comm_"),
    Parameter("magic_", "int64_t"),
    Parameter("count_", "int64_t"),
)

SHMEM = Transport(
    "shmem",
    actions.SHMEM,
    "SHMEM",
    has_heap=True,
    has_rdma=True,
    queue_bytes=8 * (2 + actions.SHMEM.signals_per_quiet),
)
IPC = Transport(
    "ipc",
    actions.IPC,
    "a communicator",
    _COMM,
    has_communicator=True,
    signals_by_dma=True,
)
HCCL = Transport(
    "hccl",
    actions.HCCL,
    "HCCL",
    has_group=True,
    signals_by_dma=True,
    has_rdma=True,
    drives_nic=True,
)
TRANSPORTS = {each.name: each for each in (SHMEM, IPC, HCCL)}
# What a file with no ranks gets, whichever transport was chosen.
NO_TRANSPORT = Transport("none", actions.NONE)


def transports_that(suit: Callable[[Transport], object]) -> str:
    """The flag that chooses one of them, for a message."""
    names = [name for name, each in TRANSPORTS.items() if suit(each)]
    return f"--transport {listing(names, 'or')}"
