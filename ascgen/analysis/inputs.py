"""A generated test input: all that is needed to make its launches again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.ir.types import DType


class Patch(NamedTuple):
    """One element of an input that differs from the rest. `offset` counts bytes."""

    tensor: str
    offset: int
    dtype: DType
    value: int | float


@dataclass(frozen=True)
class Inputs:
    """Every rank gets the same. Without `cores`, the kernel has its default."""

    dims: Mapping[str, int] = field(default_factory=dict)
    scalars: Mapping[str, int | float] = field(default_factory=dict)  # others are 1
    absent: tuple[str, ...] = ()  # of the optional tensors
    integers: int | None = 1  # fills the integer inputs; with None they count from 0
    floats: float = 1.0
    patches: tuple[Patch, ...] = ()
    ranks: int = 1
    cores: int | None = None
    epochs: int = 1  # the least number of launches in a row

    @property
    def data(self) -> object:
        """The same for inputs that differ only in sizes and counts."""
        scalars = frozenset(item for item in self.scalars.items() if item[1] != 1)
        return scalars, self.absent, self.integers, self.floats, self.patches

    def __hash__(self) -> int:
        return hash((frozenset(self.dims.items()), self.data, self.ranks, self.cores))
