"""What the routines in templates/transports do, as the cost model counts it."""

from __future__ import annotations

from ascgen.ops.peer_actions import Action as A
from ascgen.ops.peer_actions import PeerActions

_SIGNAL_BY_S = A.BARRIER, A.STORE, A.FLUSH, A.BARRIER
_SIGNAL_BY_DMA = A.FLUSH, A.BARRIER, A.STORE_BY_DMA, A.DRAIN_STORES, A.BARRIER

# SHMEM writes the queue's head along with the doorbell. Sooner or later it reads each completion
# (its rdma_device_backend_in_die.hpp).
_SHMEM_PUT = A.DRAIN_STORES, A.BARRIER, A.POST, A.READ
# The last write is of the queue's head.
_HCCL_PUT = A.DRAIN_STORES, A.BARRIER, A.POST, A.WRITE, A.DRAIN_STORES

NONE = PeerActions(_SIGNAL_BY_S)
SHMEM = PeerActions(
    _SIGNAL_BY_S,
    join=(A.READ,),
    lookups=2,
    rdma_put=_SHMEM_PUT,
    rdma_signal=(A.READ, A.WRITE, *_SHMEM_PUT),
    quiet=(A.DRAIN_STORES, A.AWAIT, A.WRITE),
    signals_per_quiet=62,
)
IPC = PeerActions(
    _SIGNAL_BY_DMA,
    join=(A.READ, A.READ),
    # The communicator's record says which launch is running, and that it has ended.
    enter=(A.READ, A.WRITE, A.BARRIER),
    leave=(A.READ, A.WRITE),
    lookups=1,
)
HCCL = PeerActions(
    _SIGNAL_BY_DMA,
    # Two lines of the context, the record of its own windows, and the fingerprint.
    join=(A.READ,) * 4,
    lookups=1,
    rdma_put=_HCCL_PUT,
    rdma_signal=(A.WRITE, *_HCCL_PUT),
)
HCCL_ON_A3 = PeerActions(
    _SIGNAL_BY_DMA,
    join=(A.READ, A.READ),  # the first line of the context, and the fingerprint
    lookups=3,  # the place of the table of peers, its entry, and the peer's record
)
