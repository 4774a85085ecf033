"""The limits on a module, which keep every stage's time and recursion finite."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.walk import statements

MAX_BLOCKS = 65535  # of one launch
MAX_MESSAGE_VALUES = 7  # a failed require fills one cache line: its number and these
MAX_NESTING = 100  # of blocks and operators together; every stage recurses through them
MAX_OPERATORS = 10_000  # of a size
MAX_STATEMENTS = 100_000  # of a function
MAX_TOKENS = 500_000  # of a line of IR, whose tree takes up to 1 kB for each
MAX_UNROLLED = 1024  # items in all of a function's loops over tuples


def too_deep() -> Invalid:
    return Invalid(
        f"blocks and operators are nested over {MAX_NESTING} deep",
        "name parts of a long expression, or move inner blocks to a helper",
        "syntax",
    )


def too_many_operators() -> Invalid:
    return Invalid(
        f"written out, this size has over {MAX_OPERATORS} operators",
        "compute it in steps, in variables inside the kernel",
        "syntax",
    )


def too_many_items() -> Invalid:
    return Invalid(
        f"written out, this function's loops over tuples have over {MAX_UNROLLED} iterations",
        "loop over range(...), and keep the values in a tensor",
        "syntax",
    )


def too_many_statements(function: str) -> Invalid:
    return Invalid(
        f"with its helpers written out, {function} has over {MAX_STATEMENTS} statements",
        "use a loop in place of repeated calls",
        "syntax",
    )


class _Expanded(NamedTuple):
    size: int = 0
    depth: int = 0


def _above(own: int, parts: Iterable[_Expanded]) -> _Expanded:
    sizes, depths = zip(_Expanded(), *parts, strict=True)
    return _Expanded(own + sum(sizes), 1 + max(depths))


class ExpansionLimit:
    """Takes a module's constants and functions in their order, and refuses one that is too large.

    Each can use an earlier one twice, so a short file can stand for more than any stage could visit.
    """

    def __init__(self) -> None:
        self._constants: dict[str, _Expanded] = {}
        self._helpers: dict[str, _Expanded] = {}

    def constant(self, name: str, value: n.Expr) -> None:
        expanded = self._constants[name] = self._of(value)
        if expanded.size > MAX_OPERATORS:
            raise too_many_operators()
        if expanded.depth > MAX_NESTING:
            raise too_deep()

    def _of(self, expr: n.Expr) -> _Expanded:
        if isinstance(expr, n.Named):
            return _above(0, [self._constants[expr.name]])
        if isinstance(expr, n.Apply):
            return _above(1, map(self._of, expr.args))
        return _Expanded()

    def function(self, function: n.Function) -> None:
        own = list(statements(function.body))
        calls = (self._helpers[s.name] for s in own if isinstance(s, n.Call))
        expanded = _above(len(own), calls)
        if isinstance(function, n.Helper):
            self._helpers[function.name] = expanded
        if expanded.size > MAX_STATEMENTS:
            raise too_many_statements(function.name)
        if expanded.depth > MAX_NESTING:
            raise Invalid(f"calls are nested over {MAX_NESTING} deep", code="syntax")
