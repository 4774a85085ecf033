"""The one list of chips. Figures are from CANN's platform_config files."""

from __future__ import annotations

from itertools import permutations

from ascgen.hw.arch import Arch, Chip, CoreKind
from ascgen.hw.parts import MTE2, MTE3, UB, S, V

VECTOR_CORE = CoreKind(
    "vector",
    pipes=(S, V, MTE2, MTE3),
    events=frozenset(permutations((S, V, MTE2, MTE3), 2)),
    event_ids=6,  # id 6 is reserved, and 7 is the vendor compiler's
    memories={UB: 192 * 1024},
    cache_line=64,
    cache_bytes=32 * 1024,
)
DAV_C220 = Arch(
    "Atlas A2 and A3",
    kinds=(VECTOR_CORE,),
    max_cores=48,
    counter_mhz=50,
    gm_granule=512,
    rdma_fragment=8,
    compiler_flags={"asc": "--npu-arch=dav-2201", "cce": "--cce-aicore-arch=dav-c220"},
)

A2, A3 = "Ascend910B", "Ascend910_93"
PRODUCTS = {A2: "A2", A3: "A3"}  # of each family, in the vendor's Atlas series
# The vendor states no size. Its MoE dispatch relies on 32 bytes, and its full-mesh form, for A3 only, on 512.
_COPY_GRANULES = {A2: 32, A3: 512}

CHIPS = {
    family
    + suffix: Chip(family + suffix, family, arch, cores, mhz, _COPY_GRANULES[family])
    for family, arch, cores, mhz, suffixes in (
        (A2, DAV_C220, 48, 1850, "1"),
        (A2, DAV_C220, 48, 1800, "2 2C"),
        (A2, DAV_C220, 40, 1800, "3"),
        (A2, DAV_C220, 40, 1500, "4 4-1"),
        (A3, DAV_C220, 48, 1850, "91 92"),
        (A3, DAV_C220, 48, 1800, "81 82"),
        (A3, DAV_C220, 40, 1800, "72"),
        (A3, DAV_C220, 40, 1500, "62 63"),
    )
    for suffix in suffixes.split()
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]


def find_chip(name: str) -> Chip | None:
    """The chip called `name`, in any case, with or without `Ascend`."""
    wanted = name.lower().removeprefix("ascend")
    matches = (c for c in CHIPS.values() if c.name.lower() == f"ascend{wanted}")
    return next(matches, None)
