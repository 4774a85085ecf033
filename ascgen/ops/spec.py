"""What an entry of the op table holds."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ascgen.hw.arch import Arch
from ascgen.hw.parts import UB, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir.types import DTYPES, DType
from ascgen.ops.issuing import Issues
from ascgen.ops.shapes import Rows, same_shape
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.operators import COMPARISONS
from ascgen.sizes.ranges import Bounds

Array = np.ndarray[Any, Any]

COMPARISON_MODES = dict(zip(COMPARISONS, "LT LE GT GE EQ NE".split(), strict=True))


class Use(enum.Enum):
    WRITE = enum.auto()
    READ = enum.auto()
    WATCH = enum.auto()  # S waits on it, polls it or flushes it, which is never a race
    SCALAR = enum.auto()
    READ_OR_SCALAR = enum.auto()


@dataclass(frozen=True)
class Operand:
    name: str
    use: Use
    space: Space | None = UB  # with None, the op's `form` judges the memory
    element: bool = False  # it is a single element
    aligned: bool = True  # each row of it starts on its memory's alignment
    whole_row: bool = False  # each element of dst depends on all of its row
    optional: bool = False
    dtype: DType | None = None  # of a mask or of indices, whatever the elements have
    default: int | None = None  # of a scalar that a call may leave out
    scalar: Scalar | None = None  # the type of a scalar that is no element

    @property
    def is_view(self) -> bool:
        """Whether it cannot be a scalar."""
        return self.use not in (Use.SCALAR, Use.READ_OR_SCALAR)


@dataclass(frozen=True)
class Effects:
    """What an operation does beyond reading and writing its operands."""

    accumulates: bool = False  # dst is read too, and `form` judges its dtype
    in_place: bool = True  # an operand may be the very same bytes as dst
    copies: bool = False  # dst gets the values of the last operand, unchanged
    pads: bool = False  # a copy's scalar goes to the elements that its source lacks
    signals: bool = False  # it writes a word in order to end another core's wait
    posted: bool = False  # S hands the write to the NIC, which does it later
    blocks: bool = False  # it waits for another core, which therefore has to be running
    # It blocks only through the loop around it. If it also copies, it polls its source.
    polls: bool = False
    reads_time: bool = False  # its value depends on when it runs
    meets_cores: bool = False  # it drains every pipe, and waits for the rank's cores


@dataclass(frozen=True)
class Form:
    """How one use of an operation runs, and how it is spelled in C++.

    `cpp` is a format string over the operands' names and `mode`. A scalar operand `b` is cast
    to the element type; `minus_b` is its negation, and `plain_b` is not cast. A row's length is
    `count` in the vendor's type, or `length` or `extent` for routines of our own.
    A `strided` form also has `rows`, and for a view `b` the elements between its rows, `b_pitch`.
    `b_length` is the length of that view's own rows.
    A tile stands for its first byte, and `sizes` has further fields by their names.
    In a posted write, `dst` is this rank's copy of the place, and `peer` is the rank.
    """

    pipe: Pipe
    cpp: str
    scratch: int = 0  # bytes at the top of UB
    # It takes the innermost axis of rows itself: `extent` also has their count and strides.
    strided: bool = False
    multiple: int = 1  # of the bytes in a row
    follows_scalar: bool = False  # its C++ starts with an event from S
    # The optional parts of the support header that `cpp` needs. One that is named "vector/NAME"
    # is the file runtime/device/vector/NAME.inc, and holds methods of the class Core.
    support: tuple[str, ...] = ()
    issues: Issues | None = None  # the instructions of one that computes
    # The vendor's calls that `cpp` passes to a routine as types. Core has a struct AddOp for Add.
    passes: tuple[str, ...] = ()
    routine: str = ""  # of the interpreter, if it is not the op's own
    sizes: Mapping[str, n.Expr] = field(default_factory=dict, hash=False)
    follows_own_pipe: bool = False  # it needs no barrier after its pipe's earlier work
    meaning: Callable[..., Any] | None = None  # on this Arch, if it is not the op's own
    # The most elements that a row may have, by the number of its view.
    longest_rows: Mapping[int, int] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class OpSpec:
    """An operation. Every stage takes what it needs from here, and knows no op by name.

    `form` picks the instruction for one use on one Arch. `shape` cuts the operands into the
    rows that one instruction takes. Both raise Invalid for what the hardware cannot do.
    `routine` is the unit of the interpreter's core, and its method, that carries the op out;
    sim/to_python/operations.py says what it is called with.
    One that computes applies `meaning` to the NumPy values of the operands that are read.
    """

    name: str
    doc: str
    operands: tuple[Operand, ...]
    form: Callable[[n.Op, Arch], Form]
    shape: Callable[[n.Op], Rows] = same_shape
    effects: Effects = Effects()
    routine: str = "vector.map_rows"
    meaning: Callable[..., Any] | None = None
    dtypes: tuple[DType, ...] = tuple(DTYPES.values())
    returns: Scalar | None = None  # S waits for it. A FLOAT of integers is an INT.
    converts: bool = False  # dst has its own dtype; `meaning` takes it and the mode
    operator: str = ""  # the scalar operator that it applies to each element
    mode: str | None = None  # the keyword that fills `Op.mode`
    modes: Mapping[str, str] = field(default_factory=dict)  # each with its C++
    # Keywords that make a call stand for the entry that is named: by True, or by a view for
    # that entry's operand of the same name.
    switches: Mapping[str, str] = field(default_factory=dict)
    # Entries that a call stands for if its operands pass their test. The IR names that entry.
    variants: Mapping[str, Callable[[n.Op], bool]] = field(default_factory=dict)
    takes_axis: bool = False  # a call may name its axis, which has to be the last
    # Writes into one use what `form` has to know of the dims' bounds, as it sees only the op.
    with_bounds: Callable[[n.Op, Bounds], n.Op] | None = None
    result_name: str = ""  # what a temporary calls the result, if not by `name`
    on_any_core: bool = False  # a core that does not communicate has it too

    @property
    def stands_for(self) -> tuple[str, ...]:
        """The other entries that a call of this one can become."""
        return (*self.switches.values(), *self.variants)

    @property
    def compares(self) -> bool:
        """Whether a call writes the last two operands and the mode as one comparison."""
        return self.mode == "comparison"


def always(
    pipe: Pipe, cpp: str, issues: Issues | None = None
) -> Callable[[n.Op, Arch], Form]:
    return lambda op, arch: Form(pipe, cpp, issues=issues)
