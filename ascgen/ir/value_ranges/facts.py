"""What is known of the integers at one statement, and how a core divides them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, type_of
from ascgen.ir.types import I32, U64, DType
from ascgen.ir.views import view_type
from ascgen.sizes.nodes import ANY, Range
from ascgen.sizes.ranges import Bounds, operator_range

DIVISIONS = "//", "%", "cdiv", "align_up"
INT32: Range = I32.limits


class Division(NamedTuple):
    bits: int  # 32 or 64
    floors: bool  # a routine finds the quotient and the remainder, and corrects the rounding
    # The divisor is such a constant, so shifts and masks do the work.
    power_of_two: bool


def fits_32_bits(limits: Range) -> bool:
    return INT32[0] <= limits[0] and limits[1] <= INT32[1]


def hull(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def element_range(dtype: DType) -> Range:
    """A u64 with its top bit set is negative as a scalar."""
    return ANY if dtype.is_float or dtype == U64 else dtype.limits


class Facts:
    """`known` has the ranges that hold here and are narrower than those of `sizes`."""

    def __init__(self, sizes: Bounds, known: Mapping[n.Expr, Range]) -> None:
        self._sizes, self._known = sizes, known

    def of(self, expr: n.Expr) -> Range:
        """The range of an integer, wherever it has a value."""
        if isinstance(expr, n.Const):
            return expr.value, expr.value
        if isinstance(expr, n.Load):
            return element_range(view_type(expr.view).dtype)
        if not isinstance(expr, n.Apply):
            return self._known.get(expr) or self._sizes.of(expr)
        if expr.op == "int":
            return (0, 1) if type_of(expr.args[0]) is BOOL else ANY
        if expr.op == "if":
            return hull(*map(self.of, expr.args[1:]))
        low, high = operator_range(expr.op, *map(self.of, expr.args))
        if is_distance(expr) and expr in self._known:
            low = max(low, self._known[expr][0])
        # Only an operation that always fails, such as x % 0, has no values.
        return (low, high) if low <= high else ANY

    def division(self, expr: n.Apply) -> Division:
        """How the C++ computes `expr`, whose operator is one of DIVISIONS."""
        a, b = map(self.of, expr.args)
        narrow = all(map(fits_32_bits, (a, b, self.of(expr))))
        if expr.op == "align_up":  # it goes through the quotient
            narrow = narrow and fits_32_bits(operator_range("cdiv", a, b))
        # C++ divides towards zero.
        floors = expr.op.isidentifier() or min(a[0], b[0]) < 0
        low, high = b
        power_of_two = low == high and low > 0 and int(low).bit_count() == 1
        return Division(32 if narrow else 64, floors, power_of_two)


def is_distance(expr: n.Expr) -> bool:
    """Whether `expr` may be what a loop has left to do, as `n - start` is."""
    return (
        isinstance(expr, n.Apply) and expr.op == "-" and isinstance(expr.args[1], n.Var)
    )
