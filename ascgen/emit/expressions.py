"""Literals and operators as C++ that means what the Python meant."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import INT_MIN
from ascgen.sizes.operators import COMPARISONS

# C++'s operators, from the loosest to the tightest.
_LEVELS = "?, ||, &&, |, ^, &, == !=, < <= > >=, << >>, + -, * / %".split(", ")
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
    """`narrow` marks an integer whose C++ type has only 32 bits."""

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


def operation(
    expr: n.Apply, args: list[Code], wide: str | None, by_function: bool
) -> Code:
    """`expr` over the code of its operands.

    `wide` converts an integer to the type to compute in, unless the operands have that already.
    `by_function` picks the function of FUNCTIONS over C++'s own operator, if there is one.
    """
    op, kind = expr.op, type_of(expr.args[-1])
    if by_function and op in FUNCTIONS:
        name = f"{FUNCTIONS[op]}Float" if kind is FLOAT else FUNCTIONS[op]
        return Code(f"{name}({', '.join(arg.text for arg in args)})")
    if op in ("int", "float"):
        return Code(f"static_cast<{'int64_t' if op == 'int' else op}>({args[0].text})")
    if op == "if":
        test, a, b = args
        text = f"{test.above(1)} ? {a.above(1)} : {b.text}"
        return Code(text, 0, a.narrow and b.narrow)
    compares = op in COMPARISONS
    deciding = args[:1] if op in ("<<", ">>") else args
    if wide and kind is INT and not compares and all(arg.narrow for arg in deciding):
        args[0] = Code(f"{wide}({args[0].text})")
    symbol = _SYMBOLS.get(op, op)
    if len(args) == 1:
        return Code(symbol + args[0].above(ATOM), UNARY, args[0].narrow)
    level = _LEVEL[symbol]
    right = _TIGHTER.get(symbol, level + 1)
    left = level if args[0].level == level else right
    if compares and kind is BOOL:
        left = right = ATOM
    return Code(f"{args[0].above(left)} {symbol} {args[1].above(right)}", level)
