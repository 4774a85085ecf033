"""Figures of the default chip, for the stages that do not yet take them from the module's Arch."""

from ascgen.hw.chips import DAV_C220
from ascgen.hw.parts import UB
from ascgen.ops import moves, scratch

UB_BYTES = DAV_C220.core.memories[UB]
SCALAR_CACHE_BYTES = DAV_C220.core.cache_bytes
GM_GRANULE = DAV_C220.gm_granule
EVENT_IDS = DAV_C220.core.event_ids
FIRST_FRAGMENT = DAV_C220.rdma_fragment
CYCLES_PER_MICROSECOND = DAV_C220.counter_mhz
DETERMINISTIC = moves.DETERMINISTIC
MAX_CORES = DAV_C220.max_cores
STORE_SLOTS, STORE_SCRATCH = scratch.STORE_SLOTS, scratch.STORE_SCRATCH
VECTOR_SCRATCH = scratch.vector_scratch(DAV_C220)
