"""Where undefined bytes come from, and the scalar that a load of them gives."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from ascgen.ir.diagnostics import Loc
from ascgen.sim.tensor import Tensor


class Source(enum.Enum):
    BUFFER = enum.auto()
    WORKSPACE = enum.auto()
    OUTPUT = enum.auto()
    PADDING = enum.auto()
    NOT_KEPT = enum.auto()
    REST_OF_TILE = enum.auto()


class Origin(NamedTuple):
    """`loc` is a declaration, or the operation that left the bytes. The rest is filled in on the way."""

    source: Source
    loc: Loc
    first_read: tuple[Tensor, int, int] | None = None
    last_moved: Loc | None = None

    def read(self, memory: Tensor, start: int, stop: int, loc: Loc) -> Origin:
        [(_, _, origin)] = moved([(start, stop, self)], memory, loc)
        return origin


Holes = Sequence[tuple[int, int, Origin]]  # ranges of undefined bytes
_new = tuple.__new__  # twice as quick as calling the class


def moved(holes: Holes, memory: Tensor, loc: Loc, shift: int = 0) -> Holes:
    """The `holes` of `memory`, once the statement at `loc` has taken them `shift` bytes further."""
    passed = []
    for start, stop, (source, born, first, _) in holes:
        origin = _new(Origin, (source, born, first or (memory, start, stop), loc))
        passed.append((start + shift, stop + shift, origin))
    return passed


class Undecided(Exception):
    """An undefined value decides `what`, so this core cannot go on."""

    def __init__(self, origin: Origin, what: str) -> None:
        super().__init__(what)
        self.origin, self.what = origin, what


class Undefined:
    """Spreads through arithmetic, and raises Undecided when Python asks for its value.

    So compiled kernels need no test of their own, and defined scalars cost nothing extra.
    """

    __slots__ = ("origin",)
    __array_ufunc__ = None  # NumPy's scalars then leave the operation to us

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def _spread(self, other: object = None) -> Any:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _spread
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _spread
    __mod__ = __rmod__ = __neg__ = __abs__ = __invert__ = _spread
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _spread
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _spread
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _spread

    def __bool__(self) -> NoReturn:
        raise Undecided(self.origin, "a branch or an address")

    __index__ = __bool__

    def bit_length(self) -> int:
        """It passes the test for overflow."""
        return 0

    def __repr__(self) -> str:
        return "undefined"


def decided(value: Any, what: str) -> Any:
    if type(value) is Undefined:
        raise Undecided(value.origin, what)
    return value


# Python's own min, max and not would branch on their operands.


def smaller(a: Any, b: Any) -> Any:
    less = b < a
    return less if type(less) is Undefined else b if less else a


def larger(a: Any, b: Any) -> Any:
    more = b > a
    return more if type(more) is Undefined else b if more else a


def negated(value: Any) -> Any:
    return value if type(value) is Undefined else not value
