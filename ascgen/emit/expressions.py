"""Scalar expressions as C++ that means what the Python meant."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ascgen.emit.names import Names
from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import INT_MIN
from ascgen.sizes.operators import COMPARISONS
from ascgen.sizes.ranges import Bounds

_LEVELS = [
    "?",
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== !=",
    "< <= > >=",
    "<< >>",
    "+ -",
    "* / %",
]
_LEVEL = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
SHIFT, PRODUCT = _LEVEL["<<"], _LEVEL["*"]
UNARY, ATOM = len(_LEVELS), len(_LEVELS) + 1
# Compilers warn if these have a looser operand without parentheses.
_TIGHTER = dict.fromkeys(("|", "^", "&", "<<", ">>"), UNARY) | {"||": _LEVEL["|"]}
_SYMBOLS = {"and": "&&", "or": "||", "not": "!", "neg": "-", "//": "/"}
FUNCTIONS = {
    "min": "Min",
    "max": "Max",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "cdiv": "CeilDiv",
    "align_up": "RoundUp",
    "//": "FloorDiv",
    "%": "FloorMod",
    "<<": "ShiftLeft",
}


class Code(NamedTuple):
    """`narrow` marks an integer whose C++ type is not yet the one to compute in."""

    text: str
    level: int = ATOM
    narrow: bool = False

    def above(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def literal(value: int | float | bool) -> Code:
    if isinstance(value, bool):
        return Code(str(value).lower())
    if isinstance(value, int):
        text = "INT64_MIN" if value == INT_MIN else str(value)
        return Code(text, UNARY if value < 0 else ATOM, narrow=True)
    with np.errstate(all="ignore"):
        single = np.float32(value)
    if math.isnan(single):
        return Code('__builtin_nanf("")')
    text = "__builtin_inff()" if math.isinf(single) else f"{abs(single)!s}f"
    return Code(f"-{text}", UNARY) if np.signbit(single) else Code(text)


class Expressions:
    """Subclasses say how the leaves are spelled."""

    def __init__(self, names: Names, bounds: Bounds) -> None:
        self.names, self.bounds = names, bounds

    def leaf(self, expr: n.Expr) -> Code:
        raise NotImplementedError

    def widened(self, code: Code) -> Code:
        return Code(f"static_cast<int64_t>({code.text})")

    def needs_function(self, expr: n.Apply) -> bool:
        """C++ divides towards zero, and may not shift a negative number left."""
        operands = expr.args[:1] if expr.op == "<<" else expr.args
        return expr.op.isidentifier() or any(self.bounds.of(a)[0] < 0 for a in operands)

    def text(self, expr: n.Expr) -> str:
        return self.code(expr).text

    def code(self, expr: n.Expr) -> Code:
        if isinstance(expr, n.Const):
            return literal(expr.value)
        if not isinstance(expr, n.Apply):
            return self.leaf(expr)
        return self.operation(expr, [self.code(arg) for arg in expr.args])

    def operation(self, expr: n.Apply, args: list[Code]) -> Code:
        op, kind = expr.op, type_of(expr.args[-1])
        if op in FUNCTIONS and self.needs_function(expr):
            name = FUNCTIONS[op] + "Float" * (kind is FLOAT)
            return Code(f"{name}({', '.join(arg.text for arg in args)})")
        if op in ("int", "float"):
            return Code(
                f"static_cast<{'int64_t' if op == 'int' else op}>({args[0].text})"
            )
        if op == "if":
            test, a, b = args
            text = f"{test.above(1)} ? {a.above(1)} : {b.text}"
            return Code(text, 0, a.narrow and b.narrow)
        compares = op in COMPARISONS
        deciding = args[:1] if op in ("<<", ">>") else args
        if kind is INT and not compares and all(arg.narrow for arg in deciding):
            args[0] = self.widened(args[0])
        symbol = _SYMBOLS.get(op, op)
        if len(args) == 1:
            return Code(symbol + args[0].above(ATOM), UNARY, args[0].narrow)
        level = _LEVEL[symbol]
        right = _TIGHTER.get(symbol, level + 1)
        left = level if args[0].level == level else right
        if compares and kind is BOOL:
            left = right = ATOM
        return Code(f"{args[0].above(left)} {symbol} {args[1].above(right)}", level)
