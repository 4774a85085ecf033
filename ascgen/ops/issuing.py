"""What the C++ of a vector operation issues, for the cost model.

A `Form` has a function that lists these steps for the rows of one use. It follows the C++ step
by step, so change the two together.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ascgen.ops.row_layout import RowLayout

REPEAT_BYTES = 256


class Issue(NamedTuple):
    """`times` vector instructions that are all alike."""

    instruction: str  # a key of hw.instructions.INSTRUCTIONS
    repeats: int
    itemsize: int  # of its widest element
    counted: bool = False  # in count mode, as the vendor's forms that take a count are
    times: int = 1


class Order(enum.Enum):
    BARRIER = enum.auto()  # of the op's pipe
    TO_SCALAR = enum.auto()  # S waits for the pipe
    FROM_SCALAR = enum.auto()  # the pipe waits for S


class ScalarAccesses(NamedTuple):
    """S reads or writes so many elements of local memory."""

    times: int


Steps = Iterable[Issue | Order | ScalarAccesses]
# From the rows, and the size of the widest element that is no mask.
Issues = Callable[[RowLayout, int], Steps]


def by_count(instruction: str, count: int, itemsize: int, times: int = 1) -> Issue:
    """A call of the vendor's form that takes a count of elements."""
    return Issue(
        instruction, -(-count * itemsize // REPEAT_BYTES), itemsize, True, times
    )


def each_row(instruction: str) -> Issues:
    """One such call for each row."""
    return lambda rows, size: [by_count(instruction, rows.length, size, rows.count())]
