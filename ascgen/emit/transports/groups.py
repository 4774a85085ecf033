"""An HCCL group on each family of chips, as the vendor's MoE dispatch asks for it there."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.emit.transports import actions
from ascgen.hw.chips import A2, A3
from ascgen.ops.peer_actions import PeerActions


@dataclass(frozen=True)
class Group:
    context: str  # the template that reads the kernel's context
    actions: PeerActions
    server: str  # what messages call the ranks that map each other's windows
    server_ranks: int  # the most that there can be
    apart: str  # how a message says that a group's ranks do not
    operation: tuple[str, int]  # a name, and its HcclCMDType
    algorithm: str
    # What is asked for in its place across servers. Without one, there is no RDMA.
    rdma_algorithm: str | None
    # With HCCL's server on the AICPU, each core has to start and finalise a client.
    has_client: bool


GROUPS = {
    A2.name: Group(
        context="transports/hccl/group_a2.j2",
        actions=actions.HCCL,
        server="server",
        server_ranks=8,
        apart="the group spans several",
        operation=("BATCH_WRITE", 18),
        algorithm="BatchWrite=level0:fullmesh",
        rdma_algorithm="BatchWrite=level1:hierarchy",
        has_client=True,
    ),
    A3.name: Group(
        context="transports/hccl/group_a3.j2",
        actions=actions.HCCL_ON_A3,
        server="super pod",
        server_ranks=768,
        apart="the group spans several, or HCCL_INTER_HCCS_DISABLE is set",
        operation=("ALL_TO_ALL", 8),
        algorithm="AlltoAll=level0:fullmesh;level1:pairwise",
        rdma_algorithm=None,
        has_client=False,
    ),
}
