"""The cycles that each vector instruction takes on Atlas A2 and A3."""

from __future__ import annotations

from typing import NamedTuple


class Timing(NamedTuple):
    """An instruction of r repeats keeps V busy for `r * per_repeat` cycles.

    Its results are there `startup` cycles later. So a run of instructions with no barrier or
    event between them pays that once.
    """

    per_repeat: float
    startup: float
    count_mode: float = 0  # more cycles in count mode


_BINARY = Timing(2, 24, 16)
_CHEAP = Timing(1, 24)

# By the vendor's name for the call.
INSTRUCTIONS = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Max", "Min"), _BINARY),
    **dict.fromkeys(("And", "Or"), Timing(2, 20, 16)),
    "Div": Timing(4, 30, 16),
    **dict.fromkeys(("Adds", "Muls", "Maxs", "Mins", "Abs", "Relu"), _CHEAP),
    **dict.fromkeys(("Rsqrt", "Reciprocal", "Copy", "Duplicate"), _CHEAP),
    **dict.fromkeys(("Not", "ShiftLeft", "ShiftRight", "Cast"), _CHEAP),
    **dict.fromkeys(("Exp", "Ln", "Sqrt", "Axpy"), Timing(2, 32)),
    **dict.fromkeys(("Compare", "CompareScalar", "Select"), Timing(2, 27)),
    "Gather": Timing(13, 24),
    "GatherMask": Timing(2, 34),
    "Brcb": Timing(1, 18),
    "WholeReduceSum": Timing(7, 46),
    **dict.fromkeys(("WholeReduceMax", "WholeReduceMin"), Timing(7, 46)),
    "BlockReduceSum": Timing(1, 38),
    **dict.fromkeys(("BlockReduceMax", "BlockReduceMin"), Timing(1, 31)),
    "Sort32": Timing(16, 20),
    "MrgSort": Timing(78, 20),  # a repeat is 256 records
}
