"""How large constants and functions are once they are written out.

Each can use an earlier one twice, so a short file can stand for more than any stage could visit.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.rules import MAX_NESTING, too_deep
from ascgen.ir.walk import statements

MAX_OPERATORS = 10_000  # of a size
MAX_STATEMENTS = 100_000  # of a function


def too_many_operators() -> Invalid:
    return Invalid(
        f"written out, this size has over {MAX_OPERATORS} operators",
        "compute it in steps, in variables inside the kernel",
        "syntax",
    )


class _Extent(NamedTuple):
    size: int = 0
    depth: int = 0


def _above(own: int, parts: Iterable[_Extent]) -> _Extent:
    sizes, depths = zip(_Extent(), *parts, strict=True)
    return _Extent(own + sum(sizes), 1 + max(depths))


class Extents:
    """Takes a module's constants and functions in their order, and refuses one that is too large."""

    def __init__(self) -> None:
        self._constants: dict[str, _Extent] = {}
        self._helpers: dict[str, _Extent] = {}

    def constant(self, name: str, value: n.Expr) -> None:
        extent = self._constants[name] = self._of(value)
        if extent.size > MAX_OPERATORS:
            raise too_many_operators()
        if extent.depth > MAX_NESTING:
            raise too_deep()

    def _of(self, expr: n.Expr) -> _Extent:
        if isinstance(expr, n.Named):
            return _above(0, [self._constants[expr.name]])
        if isinstance(expr, n.Apply):
            return _above(1, map(self._of, expr.args))
        return _Extent()

    def function(self, function: n.Function) -> None:
        own = list(statements(function.body))
        calls = (self._helpers[s.name] for s in own if isinstance(s, n.Call))
        extent = _above(len(own), calls)
        if isinstance(function, n.Helper):
            self._helpers[function.name] = extent
        if extent.size > MAX_STATEMENTS:
            raise Invalid(
                f"with its helpers written out, {function.name} has over {MAX_STATEMENTS} statements",
                "use a loop in place of repeated calls",
                "syntax",
            )
        if extent.depth > MAX_NESTING:
            raise Invalid(f"calls are nested over {MAX_NESTING} deep", code="syntax")
