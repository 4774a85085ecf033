"""What the C++ of a vector operation issues, for the cost model.

A `Form` has a function that lists these steps for the rows of one use. It follows the C++ step
by step, so change the two together.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.instructions import INSTRUCTIONS, WITH_OPTION, Timing
from ascgen.ops.row_layout import RowLayout
from ascgen.sizes.operators import cdiv

REPEAT_BYTES = 256


class Issue(NamedTuple):
    """`times` vector instructions that are all alike."""

    instruction: str  # a key of hw.instructions.INSTRUCTIONS
    repeats: int
    itemsize: int  # of its widest element
    counted: bool = False  # in count mode, as the vendor's forms that take a count are
    times: int = 1
    flushes: bool = False  # it goes without the option that keeps subnormals

    def timing(self, arch: Arch) -> Timing:
        if needs_option(self.instruction, arch) and not self.flushes:
            return WITH_OPTION[self.instruction]
        return INSTRUCTIONS[self.instruction]


def needs_option(instruction: str, arch: Arch) -> bool:
    """To keep subnormals. vector/subnormals.inc gives it."""
    return arch.vector.flushes_subnormals and instruction in WITH_OPTION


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
        instruction, cdiv(count * itemsize, REPEAT_BYTES), itemsize, True, times
    )


def pieces(total: int, most: int) -> Iterator[int]:
    """The sizes into which a loop cuts `total`."""
    return (min(most, total - done) for done in range(0, total, most))


def each_row(instruction: str, lane: int | None = None) -> Issues:
    """One such call for each row. With a `lane`, it sees the bytes as elements of that size."""

    def issues(rows: RowLayout, size: int) -> Steps:
        seen = lane or size
        return [by_count(instruction, rows.length * size // seen, seen, rows.count())]

    return issues


# These calls of the vendor are several instructions. See impl/basic_api/dav_c220 in asc-devkit.

# The most repeats whose bits in a mask fill whole blocks.
MASK_REPEATS = 252


def vendor_compare(instruction: str, count: int, itemsize: int) -> Steps:
    """Compare or CompareScalar, on a count that fills whole repeats."""
    whole, rest = divmod(count * itemsize // REPEAT_BYTES, MASK_REPEATS)
    yield Issue(instruction, MASK_REPEATS, itemsize, times=whole)
    yield Issue(instruction, rest, itemsize)


def vendor_select(select: Issue, takes_scalar: bool, arch: Arch) -> Steps:
    """Through its scratch, Select loads a register with its scalar or the address of its mask."""
    if not arch.vector.select_scratch:
        yield select
        return
    yield Issue("Duplicate", 1, select.itemsize if takes_scalar else 4, select.counted)
    yield from (Order.BARRIER, Order.BARRIER, select)
    if select.counted and not takes_scalar:
        yield Order.BARRIER


def gather_reach(itemsize: int, arch: Arch) -> int | None:
    """The elements that Gather can reach from its base, if that is not all of UB."""
    return 1 << 16 if itemsize == 2 and arch.vector.gathers_by_16_bits else None


def vendor_gather(count: int, itemsize: int, times: int = 1) -> Steps:
    whole, rest = divmod(count * itemsize, REPEAT_BYTES)
    yield Issue("Gather", whole, itemsize, times=times)
    yield Issue("Gather", min(rest, 1), itemsize, times=times)
