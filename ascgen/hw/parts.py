"""The pipes and the memories that kernels name. An `Arch` says which of them a core has."""

from __future__ import annotations

from dataclasses import dataclass


class Pipe(int):
    """A queue of instructions that runs beside a core's other pipes.

    No two pipes have the same number, so it serves to sort them and to make bit masks.
    """

    name: str

    def __new__(cls, number: int, name: str) -> Pipe:
        self = super().__new__(cls, number)
        self.name = name
        return self

    def __getnewargs__(self) -> tuple[int, str]:  # type: ignore[override]
        return int(self), self.name

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"asc.{self.name}"


S = Pipe(0, "S")  # runs scalar code in order, and issues the work of all other pipes
V = Pipe(1, "V")  # vector instructions
MTE2 = Pipe(2, "MTE2")  # copies from GM
MTE3 = Pipe(3, "MTE3")  # copies to GM
MTE1 = Pipe(4, "MTE1")  # copies from L1 to L0A and L0B
M = Pipe(5, "M")  # matrix products
FIX = Pipe(6, "FIX")  # copies from L0C to GM

VECTORS_PER_CUBE = 2  # the vector cores that a cube core hands its work to


@dataclass(frozen=True, slots=True)
class Space:
    """A memory. A buffer in it, and each operand of an instruction, starts on `alignment` bytes."""

    name: str
    alignment: int
    is_tiled: bool = False  # it holds matrices, which the hardware keeps as fractals

    @property
    def is_local(self) -> bool:
        """Whether each core has its own."""
        return self is not GM

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"asc.{self.name}"


GM = Space("GM", 1)  # global memory, shared by the cores of a rank
UB = Space("UB", 32)  # the unified buffer of a vector core
L1 = Space("L1", 32, is_tiled=True)  # where a cube core stages its operands
L0A = Space("L0A", 512, is_tiled=True)  # the left operand of a product
L0B = Space("L0B", 512, is_tiled=True)  # the right operand
L0C = Space("L0C", 1024, is_tiled=True)  # the sums
