"""The whole IR, as one declaration.

The IR is structured and keeps the user's names. Expressions have no effects, and every
name carries its type, so no stage needs a symbol table to understand an expression.
"""

from __future__ import annotations

import enum

from ascgen.base.frozen import dataclass
from ascgen.hw.arch import Arch
from ascgen.hw.parts import Pipe, Space
from ascgen.ir.diagnostics import Loc
from ascgen.ir.types import DType, Scalar

VERSION = 1

# Scalar expressions


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    value: int | float | bool

    # Python holds 1, 1.0 and True equal, and NaN unequal to itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True, slots=True)
class Named:
    """A constant or a size that the file gave a name."""

    name: str
    value: Expr


@dataclass(frozen=True, slots=True)
class Var:
    name: str
    type: Scalar


@dataclass(frozen=True, slots=True)
class Dim:
    name: str


@dataclass(frozen=True, slots=True)
class Builtin:
    """`core`, `cores`, `rank`, `ranks`, `server` or `ranks_per_server`."""

    name: str


@dataclass(frozen=True, slots=True)
class Epoch:
    """The number of this launch: of this kernel, or of all that use `window`."""

    window: str | None = None


@dataclass(frozen=True, slots=True)
class Given:
    """Whether this launch has the kernel's optional tensor `name`."""

    name: str


@dataclass(frozen=True, slots=True)
class Apply:
    """An operator or a function from `sizes.operators.OPERATORS`."""

    op: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Load:
    """One element, read by pipe S."""

    view: View


@dataclass(frozen=True, slots=True)
class Measure:
    """A run-time `shape` or `stride` entry of a named view, fixed when it was named."""

    view: str
    what: str
    axis: int


Expr = Const | Named | Var | Dim | Builtin | Epoch | Given | Apply | Load | Measure

# Views


@dataclass(frozen=True, slots=True)
class ViewType:
    """Strides count elements. Only a `symmetric` view has a copy on each peer."""

    space: Space
    dtype: DType
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    writable: bool = True
    symmetric: bool = False


@dataclass(frozen=True, slots=True)
class Ref:
    name: str
    type: ViewType


@dataclass(frozen=True, slots=True)
class Slice:
    start: Expr | None = None
    stop: Expr | None = None
    step: int = 1


@dataclass(frozen=True, slots=True)
class Index:
    base: View
    items: tuple[Expr | Slice, ...]


@dataclass(frozen=True, slots=True)
class Reshape:
    base: View
    shape: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Reinterpret:
    base: View
    dtype: DType


@dataclass(frozen=True, slots=True)
class At:
    base: View
    rank: Expr


View = Ref | Index | Reshape | Reinterpret | At

# Events


@dataclass(frozen=True, slots=True)
class EventType:
    src: Pipe
    dst: Pipe
    slots: int = 1


@dataclass(frozen=True, slots=True)
class EventRef:
    name: str
    type: EventType
    slot: Expr | None = None


Arg = Expr | View | EventRef

# Statements


@dataclass(frozen=True, slots=True)
class Target:
    """A variable that is assigned. If `new`, it is declared here, for this block."""

    var: Var
    new: bool


@dataclass(frozen=True, slots=True)
class Comment:
    text: str


@dataclass(frozen=True, slots=True)
class Assign:
    target: Target
    value: Expr
    loc: Loc


@dataclass(frozen=True, slots=True)
class Store:
    """One element, written by pipe S."""

    view: View
    value: Expr
    loc: Loc


@dataclass(frozen=True, slots=True)
class NameView:
    ref: Ref
    view: View
    loc: Loc


@dataclass(frozen=True, slots=True)
class Buffer:
    """`size` is in bytes, at the dims' upper bounds. Allocation fills in `offset`."""

    ref: Ref
    size: int
    loc: Loc
    offset: int | None = None


@dataclass(frozen=True, slots=True)
class Workspace:
    ref: Ref
    loc: Loc


@dataclass(frozen=True, slots=True)
class Event:
    """Allocation fills in `id`, the hardware id of slot 0."""

    name: str
    type: EventType
    loc: Loc
    id: int | None = None


@dataclass(frozen=True, slots=True)
class SetEvent:
    event: EventRef
    loc: Loc


@dataclass(frozen=True, slots=True)
class WaitEvent:
    event: EventRef
    loc: Loc


@dataclass(frozen=True, slots=True)
class Sync:
    """A set and its wait. `why` is the compiler's reason, if it added the statement."""

    src: Pipe
    dst: Pipe
    loc: Loc
    id: int | None = None
    why: str = ""


@dataclass(frozen=True, slots=True)
class Barrier:
    pipe: Pipe | None
    loc: Loc


@dataclass(frozen=True, slots=True)
class Op:
    """An entry of the op table. `mode` is its round mode, atomic mode or comparison."""

    name: str
    args: tuple[Expr | View, ...]
    loc: Loc
    mode: str | None = None
    target: Target | None = None


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    args: tuple[Arg, ...]
    targets: tuple[Target, ...]
    loc: Loc


@dataclass(frozen=True, slots=True)
class Require:
    """If `uniform`, it fails on all ranks of a launch or on none."""

    condition: Expr
    message: tuple[str | Expr, ...]
    loc: Loc
    uniform: bool = False


@dataclass(frozen=True, slots=True)
class Print:
    """One line of output. A view in it is looked at, which is no access."""

    parts: tuple[str | Expr | View, ...]
    loc: Loc


@dataclass(frozen=True, slots=True)
class Profile:
    """The start or the end of a timed region. It orders nothing."""

    name: str
    starts: bool
    loc: Loc


@dataclass(frozen=True, slots=True)
class Distinct:
    """The start or the end of a block in which a core uses no byte again that it has written.

    It holds for the whole of each tensor that one of `views` is part of, on every rank.
    """

    views: tuple[Ref, ...]
    starts: bool
    loc: Loc


@dataclass(frozen=True, slots=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block
    loc: Loc


@dataclass(frozen=True, slots=True)
class For:
    """The bounds are evaluated once, and the body does not assign `var`."""

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    loc: Loc


@dataclass(frozen=True, slots=True)
class While:
    condition: Expr
    body: Block
    loc: Loc


@dataclass(frozen=True, slots=True)
class Break:
    loc: Loc


@dataclass(frozen=True, slots=True)
class Continue:
    loc: Loc


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class TensorParam:
    """A `whole` output has every element written by each launch that no requirement ends."""

    ref: Ref
    role: Role
    optional: bool = False
    whole: bool = False

    @property
    def name(self) -> str:
        return self.ref.name


@dataclass(frozen=True, slots=True)
class ScalarParam:
    name: str
    dtype: DType


@dataclass(frozen=True, slots=True)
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

    @property
    def symbol(self) -> str:
        return "_".join([self.name, *(dtype.name for _, dtype in self.dtypes)])


@dataclass(frozen=True, slots=True)
class Helper:
    name: str
    params: tuple[Var | Ref | EventRef, ...]
    results: tuple[Scalar, ...]
    body: Block
    loc: Loc
    doc: str = ""


Function = Kernel | Helper


@dataclass(frozen=True, slots=True)
class DimDecl:
    """A `uniform` dim is the same on all ranks of a launch."""

    name: str
    loc: Loc
    min: int = 0
    max: int | None = None
    multiple_of: int = 1
    default: Expr | None = None
    uniform: bool = False


@dataclass(frozen=True, slots=True)
class Constraint:
    condition: Expr
    loc: Loc


@dataclass(frozen=True, slots=True)
class Window:
    """With a `variable`, the window exists only where that dtype variable has its dtype."""

    ref: Ref
    flags: bool
    loc: Loc
    variable: str | None = None


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    values: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Program:
    """A host program around one kernel. `programs.HostProgram` says what the settings mean."""

    kernel: str
    settings: tuple[Setting, ...]
    loc: Loc


@dataclass(frozen=True, slots=True)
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
    operators: tuple[Program, ...] = ()  # `operators.Operator` reads their settings

    @property
    def functions(self) -> tuple[Function, ...]:
        return self.helpers + self.kernels

    def helper(self, name: str) -> Helper:
        return next(helper for helper in self.helpers if helper.name == name)
