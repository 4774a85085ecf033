"""What an entry of the op table holds."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.scalars import COMPARISONS
from ascgen.ir.types import DTYPES, DType, Pipe

COMPARISON_MODES = dict(zip(COMPARISONS, "LT LE GT GE EQ NE".split(), strict=True))


class Kind(enum.Enum):
    """The families. The interpreter and the emitter each treat a family in one way."""

    ELEMENTWISE = enum.auto()  # views of one shape, on V
    REDUCE = enum.auto()  # a view to a scalar, on V; S waits for the result
    PICK = enum.auto()  # one row on V, with a mask or indices; S waits for a result
    COPY = enum.auto()
    WORD = enum.auto()  # at most one element of GM
    POST = enum.auto()  # S hands a write to the NIC, which does it later


class Use(enum.Enum):
    WRITE = enum.auto()
    READ = enum.auto()
    SCALAR = enum.auto()
    READ_OR_SCALAR = enum.auto()


@dataclass(frozen=True)
class Operand:
    name: str
    use: Use
    optional: bool = False
    dtype: DType | None = None  # of a mask or of indices, whatever the elements have
    own_length: bool = False  # it need not have the shape of the others


@dataclass(frozen=True)
class Form:
    """How one use of an operation runs.

    `cpp` is a format string over the operands' names and `mode`. A scalar operand `b` is cast
    to the element type; `minus_b` is its negation, and `plain_b` is not cast. A row's length is
    `count` or `unsigned_count` in the vendor's types, or `extent` for routines of our own.
    In a post, `dst` is this rank's copy of the place, and `peer` is the rank.
    """

    pipe: Pipe
    cpp: str
    scratch: int = 0  # bytes at the top of UB


@dataclass(frozen=True)
class OpSpec:
    """An operation.

    `meaning` gives the result from the NumPy values of the operands that are read.
    `form` picks the instruction for one use, and raises Invalid if the hardware has none.
    `mode` names the keyword that fills `Op.mode`, and `modes` maps its values to C++.
    `peak` is the vendor's figure for elements in a cycle of V, at 16 bits and at 32.
    """

    name: str
    kind: Kind
    operands: tuple[Operand, ...]
    doc: str
    form: Callable[[n.Op], Form]
    dtypes: tuple[DType, ...] = tuple(DTYPES.values())
    meaning: Callable[..., Any] | None = None
    # dst has a dtype of its own; `meaning` also takes it and the mode.
    converts: bool = False
    mode: str | None = None
    modes: Mapping[str, str] = field(default_factory=dict)
    accumulates: bool = False  # dst is read too, and `form` judges its dtype
    in_place: bool = True  # an operand may be the very same bytes as dst
    returns: bool = False
    blocks: bool = False  # it waits for another core, which therefore has to be running
    peak: tuple[float, float] = 128, 64

    def per_cycle(self, itemsize: int) -> float:
        """The elements that V handles in a cycle, when the widest has `itemsize` bytes."""
        return (
            self.peak[0] * 2 / itemsize if itemsize < 4 else self.peak[1] * 4 / itemsize
        )


def always(pipe: Pipe, cpp: str, scratch: int = 0) -> Callable[[n.Op], Form]:
    return lambda op: Form(pipe, cpp, scratch)
