"""The Atlas A2 and A3 chips. Figures are from CANN's platform_config files."""

from __future__ import annotations

from dataclasses import dataclass

UB_BYTES = 192 * 1024
EVENT_IDS = 6  # for each pair of pipes; 6 is reserved and 7 is the vendor compiler's
FIRST_FRAGMENT = 8  # bytes of an RDMA write that are taken to land in order
CYCLES_PER_MICROSECOND = 50  # of the system counter

# Scratch that operations use inside lies at the top of UB. From the top down: the slots
# that asc.store sends its values from, then room for reductions and scalar divisors.
STORE_SLOTS = 16
STORE_SCRATCH = 32 * STORE_SLOTS
# One block for the result, and ReduceMax's two f32 for each 256 bytes of source.
VECTOR_SCRATCH = STORE_SCRATCH + 32 + UB_BYTES // 256 * 8


@dataclass(frozen=True)
class Chip:
    name: str
    cores: int  # vector cores


_NAMES = {
    48: "910B1 910B2 910B2C 910_9381 910_9382 910_9391 910_9392",
    40: "910B3 910B4 910B4-1 910_9362 910_9372",
}
CHIPS = {
    f"Ascend{name}": Chip(f"Ascend{name}", cores)
    for cores, names in _NAMES.items()
    for name in names.split()
}
DEFAULT_CHIP = CHIPS["Ascend910B1"]
MAX_CORES = max(_NAMES)


def find_chip(name: str) -> Chip | None:
    """The chip called `name`, in any case, with or without `Ascend`."""
    wanted = name.lower().removeprefix("ascend")
    matches = (c for c in CHIPS.values() if c.name.lower() == f"ascend{wanted}")
    return next(matches, None)
