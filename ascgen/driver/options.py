"""The settings of one command."""

from __future__ import annotations

from dataclasses import dataclass

from ascgen.driver.loader import UsageError
from ascgen.ir.diagnostics import listing
from ascgen.ops.chips import CHIPS, DEFAULT_CHIP, Chip, find_chip

# The words that a field may hold, where they are few.
CHOICES = {
    "on": ("sim", "cpu", "npu"),
    "transport": ("shmem",),
}


@dataclass(frozen=True)
class Options:
    """Each field has the name of the command-line argument that sets it."""

    soc: str = DEFAULT_CHIP.name
    transport: str = "shmem"
    on: str = "sim"
    folder: str = "generated"
    static: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        if not find_chip(self.soc):
            chips = listing(sorted(CHIPS))
            raise UsageError(f"unknown --soc {self.soc}; the chips are {chips}")

    @property
    def chip(self) -> Chip:
        chip = find_chip(self.soc)
        assert chip
        return chip
