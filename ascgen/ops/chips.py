"""The Atlas A2 and A3 chips. Figures are from CANN's platform_config files."""

from __future__ import annotations

from dataclasses import dataclass

UB_BYTES = 192 * 1024
SCALAR_CACHE_BYTES = 32 * 1024
GM_GRANULE = 512  # GM serves requests in aligned pieces of so many bytes
EVENT_IDS = 6  # for each pair of pipes; 6 is reserved and 7 is the vendor compiler's
FIRST_FRAGMENT = 8  # bytes of an RDMA write that are taken to land in order
DETERMINISTIC = 1 << 3  # among a communicator's flag bits
CYCLES_PER_MICROSECOND = 50  # of the system counter

# Scratch that operations use inside lies at the top of UB. From the top down: the slots
# that asc.store sends its values from, then room for reductions and scalar divisors.
STORE_SLOTS = 16
STORE_SCRATCH = 32 * STORE_SLOTS
# One block for the result, and ReduceMax's two f32 for each 256 bytes of source.
VECTOR_SCRATCH = STORE_SCRATCH + 32 + UB_BYTES // 256 * 8

A2, A3 = "Ascend910B", "Ascend910_93"  # the families


@dataclass(frozen=True)
class Chip:
    name: str
    cores: int  # vector cores
    mhz: int

    @property
    def family(self) -> str:
        """CANN's Short_SoC_version, with which the name of each chip starts."""
        return A3 if self.name.startswith(A3) else A2


_NAMES = {
    (48, 1850): "910B1 910_9391 910_9392",
    (48, 1800): "910B2 910B2C 910_9381 910_9382",
    (40, 1800): "910B3 910_9372",
    (40, 1500): "910B4 910B4-1 910_9362 910_9363",
}
CHIPS = {
    f"Ascend{name}": Chip(f"Ascend{name}", cores, mhz)
    for (cores, mhz), names in _NAMES.items()
    for name in names.split()
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]
MAX_CORES = max(chip.cores for chip in CHIPS.values())


def find_chip(name: str) -> Chip | None:
    """The chip called `name`, in any case, with or without `Ascend`."""
    wanted = name.lower().removeprefix("ascend")
    matches = (c for c in CHIPS.values() if c.name.lower() == f"ascend{wanted}")
    return next(matches, None)
