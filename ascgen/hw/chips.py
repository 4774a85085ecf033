"""The one list of chips. Figures are from CANN's platform_config files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

from ascgen.hw.arch import Arch, Chip, CoreKind, Family, VectorRules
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
    transports=("shmem", "ipc", "hccl"),
    compiler_flags={"asc": "--npu-arch=dav-2201", "cce": "--cce-aicore-arch=dav-c220"},
    npu_arch=2201,
)
# Only what ascgen can build for it: its cube cores and its NICs differ from those above.
DAV_C310 = Arch(
    "Ascend 950",
    # The vendor's library has 8 KiB of its own above these.
    kinds=(replace(VECTOR_CORE, memories={UB: 248 * 1024}),),
    max_cores=72,
    counter_mhz=1000,
    gm_granule=128,  # the alignment that the vendor's example data_copy advises
    max_copy_rows=4095,
    rdma_fragment=0,
    transports=("shmem",),
    compiler_flags={"asc": "--npu-arch=dav-3510", "cce": "--cce-aicore-arch=dav-c310"},
    npu_arch=3510,
    needs_ffts=False,  # its runtime has none: rtGetC2cCtrlAddr fails
    # From impl/basic_api/dav_3510 in asc-devkit, and the manual's tables of edge values.
    vector=VectorRules(
        ignores_zero_count=False,
        flushes_subnormals=True,
        fuses_axpy=True,
        nan_is_unequal=True,
        sums_as_tree=True,
        gathers_by_16_bits=True,
        counts_kept_bytes=True,
        select_scratch=0,
    ),
    has_fp8=True,
    casts_name_rounding=True,
    sets_overflow_mode=True,
)

# The vendor states no granule. Its MoE dispatch relies on 32 bytes, and its full-mesh form, which A2 lacks, on 512.
A2 = Family("Ascend910B", "Atlas A2", DAV_C220, copy_granule=32)
A3 = Family(
    "Ascend910_93", "Atlas A3", DAV_C220, copy_granule=512, dies=2, switch_ranks=16
)
# A kernel that is right with small granules is right with large ones too.
A5 = Family("Ascend950", "Ascend 950", DAV_C310, copy_granule=32)

# The ends of the names, by vector cores, MHz, MiB of L2, and ddr_rate.
_MODELS_OF_950 = {
    (72, 1800, 128, 31): "PR_9599",
    (64, 1650, 128, 31): "PR_9589",
    (64, 1650, 112, 27): "PR_958b",
    (56, 1650, 128, 31): "PR_9579",
    (56, 1650, 112, 27): "PR_957b PR_957bx PR_957c",
    (56, 1650, 96, 23): "PR_957d",
    (8, 1650, 16, 4): "PR_950z",
    (72, 1800, 128, 80): "DT_9591 DT_9592 DT_95A1 DT_95A2",
    (72, 1800, 128, 61): "DT_9595 DT_9596",
    (64, 1650, 128, 80): "DT_9581 DT_9581x DT_9582 DT_9582x",
    (64, 1650, 128, 61): "DT_9585 DT_9586",
    (64, 1650, 112, 70): "DT_9583 DT_9584",
    (64, 1650, 112, 54): "DT_9587 DT_9588",
    (56, 1650, 128, 80): "DT_9571 DT_9572",
    (56, 1650, 128, 61): "DT_9575 DT_9576",
    (56, 1650, 112, 70): "DT_9573 DT_9574",
    (56, 1650, 112, 54): "DT_9577 DT_9578",
    (16, 1650, 32, 19): "DT_950x",
    (16, 1650, 32, 14): "DT_950y",
}
_TIMED_DDR_RATE = 31  # of the 950PR_9589, which fits the vendor's published timings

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
        *(
            Chip(A5.name + model, A5, cores, mhz, l2_mib, ddr_rate / _TIMED_DDR_RATE)
            for (cores, mhz, l2_mib, ddr_rate), models in _MODELS_OF_950.items()
            for model in models.split()
        ),
    )
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]


def chip_with(has: Callable[[Arch], object]) -> Chip:
    """The first chip whose architecture has something, for advice."""
    return next(chip for chip in CHIPS.values() if has(chip.arch))


def find_chip(name: str) -> Chip | None:
    """The chip called `name`, in any case, with or without `Ascend`."""
    matches = (c for c in CHIPS.values() if _short(c.name) == _short(name))
    return next(matches, None)


def names_like(name: str) -> list[str]:
    """The chips whose names start as `name` does, or else all."""
    starting = [each for each in CHIPS if _short(each).startswith(_short(name))]
    return sorted(starting or CHIPS)


def _short(name: str) -> str:
    return name.lower().removeprefix("ascend")
