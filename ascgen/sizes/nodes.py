"""The expressions that sizes are made of. The IR adds those whose value only a run knows."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from ascgen.hw.parts import VECTORS_PER_CUBE

Range = tuple[float, float]  # both ends are integers or infinite
ANY: Range = (-math.inf, math.inf)


class Scalar(enum.Enum):
    """The types of run-time values: 64-bit integers, f32 and truth values."""

    INT = "int"
    FLOAT = "float"
    BOOL = "bool"

    __hash__ = object.__hash__  # Enum's is slow, and each variable's hash needs it


class Expr:
    """A scalar expression. To this package, a kind that it does not define is an unknown value."""

    limits: ClassVar[Range] = ANY  # of an unknown value of this kind


@dataclass(frozen=True, eq=False)
class Const(Expr):
    """A literal."""

    value: int | float | bool

    # Python holds 1, 1.0 and True equal, and NaN unequal to itself.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Const):
            return False
        a, b = self.value, other.value
        return a == b if type(a) is type(b) is int else repr(a) == repr(b)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True)
class Named(Expr):
    """A constant or a size that the file gave a name."""

    name: str
    value: Expr = field(hash=False)


@dataclass(frozen=True)
class Dim(Expr):
    """A size that each launch gives."""

    name: str


@dataclass(frozen=True)
class Builtin(Expr):
    """One of `BUILTINS`."""

    name: str
    limits = 0, math.inf


@dataclass(frozen=True)
class Apply(Expr):
    """An operator or a function from `operators.OPERATORS`."""

    op: str
    args: tuple[Expr, ...]


CORE, CORES = Builtin("core"), Builtin("cores")
RANK, RANKS = Builtin("rank"), Builtin("ranks")
SERVER, RANKS_PER_SERVER = Builtin("server"), Builtin("ranks_per_server")
BUILTINS = {b.name: b for b in (CORE, CORES, RANK, RANKS, SERVER, RANKS_PER_SERVER)}
BUILTIN_SIZES = (CORES, RANKS, RANKS_PER_SERVER)

ZERO: Expr = Const(0)
ONE: Expr = Const(1)

# A launch counts vector cores. On a cube core, CORE is the first of its vector cores.
CUBE = Apply("//", (CORE, Const(VECTORS_PER_CUBE)))
CUBES = Apply("cdiv", (CORES, Const(VECTORS_PER_CUBE)))
HAS_WHOLE_CUBES = Apply("==", (Apply("%", (CORES, Const(VECTORS_PER_CUBE))), ZERO))


def unknowns(expr: Expr) -> Iterator[Expr]:
    """The dims, built-ins and run-time values in `expr`, from left to right."""
    if isinstance(expr, Named):
        yield from unknowns(expr.value)
    elif isinstance(expr, Apply):
        for arg in expr.args:
            yield from unknowns(arg)
    elif not isinstance(expr, Const):
        yield expr
