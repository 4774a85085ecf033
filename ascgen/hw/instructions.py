"""The cycles that each vector instruction takes on Atlas A2 and A3. Other chips borrow them.

There are two sources. One is the vendor's cost model, `include/pto/costmodel/a2a3` in pto-isa.
The other is the table of peak rates in the appendix of the Ascend C manual. A figure that the
vendor fitted on hardware comes first. Without one, the slower of the two sources is taken. Entries
that the vendor's model marks as placeholders are not used.
"""

from __future__ import annotations

import enum
from typing import NamedTuple


class Basis(enum.Enum):
    FITTED = "fitted on a 910B3 by the vendor"
    MODEL = "the vendor's model, not fitted"
    PEAK = "the manual's peak rate"
    COUNTED = "the register instructions in the vendor's source, at the manual's rates"
    ASSUMED = "assumed"


class Cycles(float):
    """A number of cycles, with where it comes from."""

    basis: Basis

    def __new__(cls, value: float, basis: Basis) -> Cycles:
        cycles = super().__new__(cls, value)
        cycles.basis = basis
        return cycles


class Timing(NamedTuple):
    """An instruction keeps V busy for `busy` cycles, and its results are there `startup` later.

    So a run of instructions with no barrier or event between them pays the start-up once.
    """

    names: tuple[str, ...]  # the vendor's
    per_repeat: Cycles
    startup: Cycles
    per_16_bit_repeat: Cycles | None = None  # where that differs
    count_mode: float = 0  # more cycles in count mode; fitted

    def busy(self, repeats: int, itemsize: int, counted: bool) -> float:
        rate = (itemsize == 2 and self.per_16_bit_repeat) or self.per_repeat
        return repeats * rate + counted * self.count_mode


def _fitted(value: float) -> Cycles:
    return Cycles(value, Basis.FITTED)


def _model(value: float) -> Cycles:
    return Cycles(value, Basis.MODEL)


def _peak(value: float) -> Cycles:
    return Cycles(value, Basis.PEAK)


def _counted(value: float) -> Cycles:
    return Cycles(value, Basis.COUNTED)


def _assumed(value: float) -> Cycles:
    return Cycles(value, Basis.ASSUMED)


# A repeat is 256 bytes of the widest operand. For the two sorts it is 32 records.
TIMINGS = (
    Timing(("Add", "Sub", "Max"), _fitted(2), _fitted(24), count_mode=16),
    Timing(("Min",), _model(2), _model(24), count_mode=16),
    Timing(("Mul",), _fitted(2), _fitted(25), count_mode=16),
    # The manual gives half and float the same elements per cycle.
    Timing(("Div",), _fitted(4), _fitted(30), _assumed(8), count_mode=16),
    Timing(("And", "Or"), _fitted(2), _fitted(20), count_mode=16),
    Timing(("Not",), _model(2), _model(20)),
    # It reads two vectors, as Add does.
    Timing(("Axpy",), _assumed(2), _assumed(24)),
    Timing(("Adds",), _model(1), _model(31)),
    Timing(("Muls",), _fitted(1), _fitted(26)),
    Timing(("Maxs", "Relu"), _fitted(1), _fitted(23)),
    Timing(("Mins",), _model(1), _model(30)),
    Timing(("Abs",), _model(1), _model(29)),
    Timing(("Rsqrt",), _fitted(1), _fitted(24)),
    Timing(("Exp",), _fitted(2), _fitted(31), _peak(4)),
    Timing(("Ln",), _fitted(2), _fitted(33), _peak(4)),
    Timing(("Sqrt",), _model(2), _model(39), _peak(4)),
    Timing(("Copy", "Duplicate"), _model(1), _model(24)),
    Timing(
        ("Cast", "CompareScalar", "Reciprocal", "ShiftLeft", "ShiftRight"),
        _peak(1),
        _assumed(24),
    ),
    Timing(("Brcb",), _peak(1), _model(18)),
    Timing(("Compare",), _model(2), _model(36)),
    Timing(("Select",), _model(2), _model(27)),
    Timing(("Gather",), _peak(64 / 5), _fitted(24), _peak(128 / 5)),
    Timing(("GatherMask",), _model(14), _model(34)),
    Timing(("WholeReduceSum",), _model(7), _model(46)),
    Timing(("WholeReduceMax", "WholeReduceMin"), _peak(7), _assumed(46)),
    Timing(("Sort32",), _peak(16), _assumed(20)),
    # The fit is 78 cycles for four lists of 32 records.
    Timing(("MrgSort",), _fitted(78 / 4), _fitted(20)),
)

# On the Ascend 950, the option that keeps subnormals makes a routine of each of these: see
# reg_compute/dav_3510 in asc-devkit. Its division, exponential, logarithm and root each take 16
# elements in a cycle. Any other step counts as one cycle, though some can be issued in pairs.
_KEEPING_SUBNORMALS = (
    Timing(("Exp",), _counted(16), _assumed(31), _counted(28)),
    Timing(("Ln", "Sqrt"), _counted(9), _assumed(33), _counted(13)),
    Timing(("Div",), _counted(140), _assumed(30), _counted(106)),
    Timing(("Reciprocal",), _counted(104), _assumed(30), _counted(107)),
)

INSTRUCTIONS = {name: timing for timing in TIMINGS for name in timing.names}
WITH_OPTION = {name: timing for timing in _KEEPING_SUBNORMALS for name in timing.names}
