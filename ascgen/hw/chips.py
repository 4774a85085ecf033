"""The one list of chips. Figures are from CANN's platform_config files."""

from __future__ import annotations

from itertools import permutations

from ascgen.hw.arch import Arch, Chip, CoreKind, Family
from ascgen.hw.parts import FIX, L0A, L0B, L0C, L1, MTE1, MTE2, MTE3, UB, M, S, V

VECTOR_CORE = CoreKind(
    "vector",
    pipes=(S, V, MTE2, MTE3),
    events=frozenset(permutations((S, V, MTE2, MTE3), 2)),
    event_ids=6,  # id 6 is reserved, and 7 is the vendor compiler's
    memories={UB: 192 * 1024},
    cache_line=64,
    cache_bytes=32 * 1024,
)
CUBE_CORE = CoreKind(
    "cube",
    pipes=(S, MTE2, MTE1, M, FIX),
    events=frozenset(
        permutations((MTE2, MTE1, M, FIX), 2)
    ),  # the manual has none with S
    event_ids=6,
    # The vendor's library keeps the last 128 bytes of L1.
    memories={L1: 512 * 1024 - 128, L0A: 64 * 1024, L0B: 64 * 1024, L0C: 128 * 1024},
    cache_line=64,
    cache_bytes=32 * 1024,
    communicates=False,
)
DAV_C220 = Arch(
    "Atlas A2 and A3",
    kinds=(VECTOR_CORE, CUBE_CORE),
    max_cores=48,
    counter_mhz=50,
    gm_granule=512,
    max_copy_rows=4095,
    rdma_fragment=8,
    compiler_flags={"asc": "--npu-arch=dav-2201", "cce": "--cce-aicore-arch=dav-c220"},
)

# The vendor states no granule. Its MoE dispatch relies on 32 bytes, and its full-mesh form, for A3 only, on 512.
A2 = Family("Ascend910B", "A2", DAV_C220, copy_granule=32)
A3 = Family("Ascend910_93", "A3", DAV_C220, copy_granule=512, dies=2, switch_ranks=16)

CHIPS = {
    chip.name: chip
    for chip in (
        Chip("Ascend910B1", A2, cores=48, mhz=1850, l2_mib=192),
        Chip("Ascend910B2", A2, cores=48, mhz=1800, l2_mib=192),
        Chip("Ascend910B2C", A2, cores=48, mhz=1800, l2_mib=192),
        Chip("Ascend910B3", A2, cores=40, mhz=1800, l2_mib=192),
        Chip("Ascend910B4", A2, cores=40, mhz=1500, l2_mib=96),
        Chip("Ascend910B4-1", A2, cores=40, mhz=1500, l2_mib=168),
        Chip("Ascend910_9391", A3, cores=48, mhz=1850, l2_mib=192),
        Chip("Ascend910_9392", A3, cores=48, mhz=1850, l2_mib=192),
        Chip("Ascend910_9381", A3, cores=48, mhz=1800, l2_mib=192),
        Chip("Ascend910_9382", A3, cores=48, mhz=1800, l2_mib=192),
        Chip("Ascend910_9372", A3, cores=40, mhz=1800, l2_mib=192),
        Chip("Ascend910_9362", A3, cores=40, mhz=1500, l2_mib=168),
        # The size of its L2 was not found, so it is taken from the 9362.
        Chip("Ascend910_9363", A3, cores=40, mhz=1500, l2_mib=168),
    )
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]


def find_chip(name: str) -> Chip | None:
    """The chip called `name`, in any case, with or without `Ascend`."""
    wanted = name.lower().removeprefix("ascend")
    matches = (c for c in CHIPS.values() if c.name.lower() == f"ascend{wanted}")
    return next(matches, None)
