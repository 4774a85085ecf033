"""Sizes that are known only at launch: dims, arithmetic on them, and constraints."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ascgen.frontend.api.call_site import blame_user, user_frame, user_line
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation
from ascgen.ir.diagnostics import HazardError, Invalid, Loc
from ascgen.ir.expr_printer import readable
from ascgen.ir.limits import MAX_OPERATORS, too_many_operators
from ascgen.ir.walk import contains, find
from ascgen.sizes import nodes
from ascgen.sizes.evaluator import constant
from ascgen.sizes.operators import OPERATORS

# The global of a user's module that holds its constraints on RANKS and CORES.
_FILE_CONSTRAINTS = "__ascgen_constraints__"


@dataclass(eq=False)
class DeclaredDim:
    decl: n.DimDecl
    needs: tuple[DeclaredDim, ...]  # the dims of its default
    constraints: list[DeclaredConstraint] = field(default_factory=list)


@dataclass(eq=False)
class DeclaredConstraint:
    condition: Size
    loc: Loc


def _operator(op: str, reflected: bool = False) -> Callable[[Size, Size | int], Size]:
    return lambda a, b: _combine(op, b, a) if reflected else _combine(op, a, b)


class Size:
    """A dim, arithmetic on dims, or a comparison of them."""

    operator_count = 0

    def __init__(self, expr: n.Expr, dims: tuple[DeclaredDim, ...] = ()) -> None:
        self.expr, self.dims = expr, dims

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __rlshift__, __rrshift__ = _operator("<<", True), _operator(">>", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __hash__ = object.__hash__
    __array_ufunc__ = None  # a NumPy integer on the left leaves the work to us

    def __neg__(self) -> Size:
        return 0 - self

    def __truediv__(self, other: object) -> NoReturn:
        raise Invalid("sizes are whole numbers", "write // or asc.cdiv").at(user_line())

    __rtruediv__ = __truediv__

    def __index__(self) -> NoReturn:
        raise self._unknown(
            "use it in shapes and inside kernels; a case picks a number for it"
        )

    def __bool__(self) -> NoReturn:
        raise self._unknown(
            "use asc.min and asc.max, and give asc.constrain one comparison an argument"
        )

    def _unknown(self, advice: str) -> HazardError:
        until = "the launch"
        if not self.dims and set(find(self.expr, n.Builtin)) == {CYCLES_PER_US.expr}:
            until = "a kernel is compiled for its chip"
            advice = "keep times in microseconds here, and convert them in the kernel"
        return Invalid(f"{self} is not known until {until}", advice).at(user_line())

    def __repr__(self) -> str:
        return readable(self.expr)


def as_size(value: object) -> Size:
    if isinstance(value, Size):
        return value
    return Size(scalars.literal(whole_number(value, "a size", " or a dim")))


def whole_number(value: object, what: str, alternative: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise Invalid(f"{what} must be an integer{alternative}, not {value!r}")
    return int(value)


def _combine(op: str, a: object, b: object) -> Size:
    with blame_user():
        x, y = as_size(a), as_size(b)
        if op in ("&", "|") and scalars.type_of(x.expr) is scalars.BOOL:
            op = "and" if op == "&" else "or"
        if op in ("//", "%", "cdiv", "align_up") and constant(y.expr) == 0:
            raise Invalid("this divides by zero", code="int-overflow")
        dims = tuple(dict.fromkeys(x.dims + y.dims))
        size = Size(scalars.apply(op, x.expr, y.expr), dims)
        size.operator_count = x.operator_count + y.operator_count + 1
        if size.operator_count > MAX_OPERATORS:
            raise too_many_operators()
        return size


RANKS = Size(nodes.RANKS)
CORES = Size(nodes.CORES)
CUBES = Size(nodes.CUBES)
RANKS_PER_SERVER = Size(nodes.RANKS_PER_SERVER)
# A file runs before its chip is known. No IR has this: the chip's constant takes its place.
CYCLES_PER_US = Size(n.Builtin("asc.CYCLES_PER_US"))


def dim(
    name: str,
    min: int = 0,
    max: int | None = None,
    multiple_of: int = 1,
    default: Size | int | None = None,
    uniform: bool = False,
) -> Size:
    """A size that each launch supplies. The host refuses values outside its bounds.

    A `uniform` dim must be the same on all ranks of a launch.
    """
    with blame_user():
        if not isinstance(name, str):
            raise Invalid("a dim needs a name", 'write asc.dim("n")')
        if not isinstance(uniform, bool):
            raise Invalid(f"uniform must be True or False, not {uniform!r}")
        low, step = whole_number(min, "min"), whole_number(multiple_of, "multiple_of")
        high = None if max is None else whole_number(max, "max")
        validation.check_dim(name, low, high, step)
        fallback = None if default is None else as_size(default)
        if fallback is not None:
            validation.check_default(fallback.expr, low, high, step)
    expr, needs = (None, ()) if fallback is None else (fallback.expr, fallback.dims)
    decl = n.DimDecl(name, user_line(), low, high, step, expr, uniform)
    return Size(n.Dim(name), (DeclaredDim(decl, needs),))


def constrain(*conditions: Size | bool) -> None:
    """Conditions on sizes, which the compiler assumes and the host enforces."""
    for condition in conditions:
        if condition is True:
            continue
        if not isinstance(condition, Size) or (
            scalars.type_of(condition.expr) is not scalars.BOOL
        ):
            raise Invalid(
                f"asc.constrain takes comparisons of sizes that can hold, not {condition!r}"
            ).at(user_line())
        constraint = DeclaredConstraint(condition, user_line())
        for declared in condition.dims:
            declared.constraints.append(constraint)
        if contains(condition.expr, n.Builtin):
            user_frame().f_globals.setdefault(_FILE_CONSTRAINTS, []).append(constraint)


def file_constraints(function: Callable[..., Any]) -> list[DeclaredConstraint]:
    """The constraints on RANKS and CORES of the file that defines `function`."""
    return list(function.__globals__.get(_FILE_CONSTRAINTS, ()))


def _fold(op: str, first: Any, *rest: Any) -> Any:
    for value in rest:
        if isinstance(first, Size) or isinstance(value, Size):
            first = _combine(op, first, value)
        else:
            first = OPERATORS[op].meaning(first, value)
    return first


def smallest(a: Any, b: Any, *more: Any) -> Any:
    """The smallest of sizes or scalars."""
    return _fold("min", a, b, *more)


def largest(a: Any, b: Any, *more: Any) -> Any:
    """The largest of sizes or scalars."""
    return _fold("max", a, b, *more)


def cdiv(a: Any, b: Any) -> Any:
    """`a / b`, rounded up."""
    return _fold("cdiv", a, b)


def align_up(a: Any, b: Any) -> Any:
    """`a`, rounded up to a multiple of `b`."""
    return _fold("align_up", a, b)
