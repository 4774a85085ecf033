"""The whole IR, as one declaration.

The IR is structured and keeps the user's names. Expressions have no effects, and every
name carries its type, so no stage needs a symbol table to understand an expression.
"""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ascgen.hw.arch import Arch
from ascgen.hw.parts import VECTORS_PER_CUBE, Pipe, Space
from ascgen.ir.diagnostics import Loc
from ascgen.ir.types import DType
from ascgen.sizes.nodes import Apply as Apply
from ascgen.sizes.nodes import Builtin as Builtin
from ascgen.sizes.nodes import Const as Const
from ascgen.sizes.nodes import Dim as Dim
from ascgen.sizes.nodes import Expr as Expr
from ascgen.sizes.nodes import Named as Named
from ascgen.sizes.nodes import Scalar

VERSION = 1

# Scalar expressions. Const, Named, Dim, Builtin and Apply, which make sizes, come from sizes/.


@dataclass(frozen=True)
class Var(Expr):
    name: str
    type: Scalar


@dataclass(frozen=True)
class Epoch(Expr):
    """The number of this launch: of this kernel, or of all that use `window`."""

    window: str | None = None
    limits = 1, math.inf


@dataclass(frozen=True)
class Given(Expr):
    """Whether this launch has the kernel's optional tensor `name`."""

    name: str
    limits = 0, 1


@dataclass(frozen=True)
class OnCore(Expr):
    """The condition of the block that one kind of core runs. See core_kinds.py."""

    kind: str
    limits = 0, 1


@dataclass(frozen=True)
class Load(Expr):
    """One element, read by pipe S."""

    view: View


@dataclass(frozen=True)
class Measure(Expr):
    """A run-time `shape` or `stride` entry of a named view, fixed when it was named."""

    view: str
    what: str
    axis: int
    limits = 0, math.inf


# Views


@dataclass(frozen=True)
class ViewType:
    """Strides count elements. Only a `symmetric` view has a copy on each peer."""

    space: Space
    dtype: DType
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    writable: bool = True
    symmetric: bool = False
    tile_rows: int = 0  # that each tile has room for, in a memory that holds tiles


@dataclass(frozen=True)
class Ref:
    name: str
    type: ViewType = field(hash=False)


@dataclass(frozen=True)
class Slice:
    start: Expr | None = None
    stop: Expr | None = None
    step: int = 1


Item = Expr | Slice | None  # None adds an axis of length 1, as in NumPy


@dataclass(frozen=True)
class Index:
    base: View
    items: tuple[Item, ...]

    @property
    def picks(self) -> list[Expr | Slice]:
        """The items that belong to an axis of `base`."""
        return [item for item in self.items if item is not None]


@dataclass(frozen=True)
class Reshape:
    base: View
    shape: tuple[Expr, ...]


@dataclass(frozen=True)
class Reinterpret:
    base: View
    dtype: DType


@dataclass(frozen=True)
class At:
    base: View
    rank: Expr


View = Ref | Index | Reshape | Reinterpret | At

# Events


@dataclass(frozen=True)
class EventType:
    """A hand-off has `to`, the kind of core that waits for it. It does so on S."""

    src: Pipe
    dst: Pipe
    slots: int = 1
    to: str = ""


@dataclass(frozen=True)
class EventRef:
    name: str
    type: EventType
    slot: Expr | None = None


Arg = Expr | View | EventRef

# Statements


@dataclass(frozen=True)
class Target:
    """A variable that is assigned. If `new`, it is declared here, for this block."""

    var: Var
    new: bool


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Assign:
    target: Target
    value: Expr
    loc: Loc


@dataclass(frozen=True)
class Store:
    """One element, written by pipe S."""

    view: View
    value: Expr
    loc: Loc


@dataclass(frozen=True)
class NameView:
    ref: Ref
    view: View
    loc: Loc


@dataclass(frozen=True)
class Buffer:
    """`size` is in bytes, for the largest launch. Allocation fills in `offset`.

    The text gives the strides only if it `has_strides`. Otherwise they follow from the shape.
    """

    ref: Ref
    size: int
    loc: Loc
    offset: int | None = None
    has_strides: bool = False


@dataclass(frozen=True)
class Workspace:
    ref: Ref
    loc: Loc


@dataclass(frozen=True)
class Event:
    """Allocation fills in `id`, the hardware id of slot 0."""

    name: str
    type: EventType
    loc: Loc
    id: int | None = None


@dataclass(frozen=True)
class SetEvent:
    event: EventRef
    loc: Loc


@dataclass(frozen=True)
class WaitEvent:
    event: EventRef
    loc: Loc


@dataclass(frozen=True)
class Handoff:
    """Counters between a cube core and its vector cores. Allocation fills in `id`, that of slot 0."""

    name: str
    type: EventType
    loc: Loc
    id: int | None = None


@dataclass(frozen=True)
class SetHandoff:
    event: EventRef
    loc: Loc


@dataclass(frozen=True)
class WaitHandoff:
    event: EventRef
    loc: Loc


@dataclass(frozen=True)
class Sync:
    """A set and its wait. `why` is the compiler's reason, if it added the statement."""

    src: Pipe
    dst: Pipe
    loc: Loc
    id: int | None = None
    why: str = ""


@dataclass(frozen=True)
class Barrier:
    pipe: Pipe | None
    loc: Loc


@dataclass(frozen=True)
class Op:
    """An entry of the op table. `mode` is its round mode, atomic mode or comparison."""

    name: str
    args: tuple[Expr | View, ...]
    loc: Loc
    mode: str | None = None
    target: Target | None = None


@dataclass(frozen=True)
class Call:
    name: str
    args: tuple[Arg, ...]
    targets: tuple[Target, ...]
    loc: Loc


@dataclass(frozen=True)
class Require:
    """If `uniform`, it fails on all ranks of a launch or on none."""

    condition: Expr
    message: tuple[str | Expr, ...]
    loc: Loc
    uniform: bool = False


@dataclass(frozen=True)
class Print:
    """One line of output. A view in it is looked at, which is no access."""

    parts: tuple[str | Expr | View, ...]
    loc: Loc


@dataclass(frozen=True)
class Profile:
    """The start or the end of a timed region. It orders nothing."""

    name: str
    starts: bool
    loc: Loc


@dataclass(frozen=True)
class Distinct:
    """The start or the end of a block in which a core uses no byte again that it has written.

    It holds for the whole of each tensor that one of `views` is part of, on every rank.
    """

    views: tuple[Ref, ...]
    starts: bool
    loc: Loc


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block
    loc: Loc


@dataclass(frozen=True)
class For:
    """The bounds are evaluated once, and the body does not assign `var`."""

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    loc: Loc


@dataclass(frozen=True)
class While:
    condition: Expr
    body: Block
    loc: Loc


@dataclass(frozen=True)
class Break:
    loc: Loc


@dataclass(frozen=True)
class Continue:
    loc: Loc


@dataclass(frozen=True)
class Return:
    values: tuple[Expr, ...]
    loc: Loc


Stmt = (
    Comment
    | Assign
    | Store
    | NameView
    | Buffer
    | Workspace
    | Event
    | SetEvent
    | WaitEvent
    | Handoff
    | SetHandoff
    | WaitHandoff
    | Sync
    | Barrier
    | Op
    | Call
    | Require
    | Print
    | Profile
    | Distinct
    | If
    | For
    | While
    | Break
    | Continue
    | Return
)
Block = tuple[Stmt, ...]

# Declarations


class Role(enum.Enum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"
    SHARED = "shared"


@dataclass(frozen=True)
class TensorParam:
    """A `whole` output has every element written by each launch that no requirement ends."""

    ref: Ref
    role: Role
    optional: bool = False
    whole: bool = False

    @property
    def name(self) -> str:
        return self.ref.name


@dataclass(frozen=True)
class ScalarParam:
    name: str
    dtype: DType


class Field(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    offset: Expr  # in bytes


Fields = tuple[Field, ...]


@dataclass(frozen=True)
class Record:
    """The fields in each row of the tensor or buffer `name`. Only reports use them.

    `view` is the record's name, if the rows are viewed as it and not declared as it.
    """

    name: str
    fields: Fields
    view: str | None = None


@dataclass(frozen=True)
class Kernel:
    """A kernel over several dtypes is one `Kernel` for each choice, with one name."""

    name: str
    dtypes: tuple[tuple[str, DType], ...]
    params: tuple[TensorParam | ScalarParam, ...]
    body: Block
    loc: Loc
    cores: int
    ranks_per_server: int | None = None
    doc: str = ""
    auto_sync: bool = False
    serial: bool = False  # auto sync fell back to barriers
    records: tuple[Record, ...] = ()
    has_cubes: bool = False  # `cores` counts the vector cores all the same
    extras: tuple[str, ...] = ()  # the tensors and dims that a C++ caller may leave out

    @property
    def cubes(self) -> int:
        return self.cores // VECTORS_PER_CUBE if self.has_cubes else 0

    @property
    def symbol(self) -> str:
        return "_".join([self.name, *(dtype.name for _, dtype in self.dtypes)])

    @property
    def tensors(self) -> list[TensorParam]:
        return [param for param in self.params if isinstance(param, TensorParam)]

    @property
    def scalars(self) -> list[ScalarParam]:
        return [param for param in self.params if isinstance(param, ScalarParam)]


@dataclass(frozen=True)
class Helper:
    """`constants` are the arguments that set it apart from its other copies, as names and texts.

    The body has them built in. They only give names to the parameters of a C++ template.
    """

    name: str
    params: tuple[Var | Ref | EventRef, ...]
    results: tuple[Scalar, ...]
    body: Block
    loc: Loc
    doc: str = ""
    constants: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    records: tuple[Record, ...] = ()


Function = Kernel | Helper


@dataclass(frozen=True)
class DimDecl:
    """A `uniform` dim is the same on all ranks of a launch."""

    name: str
    loc: Loc
    min: int = 0
    max: int | None = None
    multiple_of: int = 1
    default: Expr | None = None
    uniform: bool = False


@dataclass(frozen=True)
class Constraint:
    condition: Expr
    loc: Loc


@dataclass(frozen=True)
class Window:
    """With a `variable`, the window exists only where that dtype variable has its dtype."""

    ref: Ref
    flags: bool
    loc: Loc
    variable: str | None = None


@dataclass(frozen=True)
class Setting:
    key: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Program:
    """A host program or an operator around one kernel. Its host says what the settings mean."""

    kernel: str
    settings: tuple[Setting, ...]
    loc: Loc

    def values(self, key: str) -> list[tuple[str, ...]]:
        return [setting.values for setting in self.settings if setting.key == key]

    def option(self, key: str, name: str) -> str | None:
        """What the last setting `key` says about `name`."""
        return {values[0]: values[1] for values in self.values(key)}.get(name)


@dataclass(frozen=True)
class Module:
    """One source file, as compiled for `arch`. A helper stands before the functions that call it."""

    source: str
    arch: Arch
    doc: str = ""
    dims: tuple[DimDecl, ...] = ()
    constants: tuple[Named, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    windows: tuple[Window, ...] = ()
    helpers: tuple[Helper, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    programs: tuple[Program, ...] = ()
    operators: tuple[Program, ...] = ()
    # Its constants or its branches may rest on the rate of the system counter.
    uses_counter_rate: bool = False

    @property
    def functions(self) -> tuple[Function, ...]:
        return self.helpers + self.kernels

    def helper(self, name: str) -> Helper:
        return self._helpers[name]

    @functools.cached_property
    def _helpers(self) -> dict[str, Helper]:
        return {helper.name: helper for helper in self.helpers}
