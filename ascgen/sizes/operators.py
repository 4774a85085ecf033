"""The scalar operators: what each takes and gives, and what it means."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ascgen.sizes.nodes import Scalar

INT, FLOAT, BOOL = Scalar.INT, Scalar.FLOAT, Scalar.BOOL


@dataclass(frozen=True)
class Operator:
    """All operands have one type, out of `takes`. With no `gives`, so has the result."""

    arity: int
    takes: tuple[Scalar, ...]
    meaning: Callable[..., Any]
    gives: Scalar | None = None


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def align_up(value: int, multiple: int) -> int:
    return cdiv(value, multiple) * multiple


def _shift_left(a: int, b: int) -> int:
    if b > 63:
        raise OverflowError
    return a << b


_NUMBERS = (INT, FLOAT)
OPERATORS = {
    "+": Operator(2, _NUMBERS, operator.add),
    "-": Operator(2, _NUMBERS, operator.sub),
    "*": Operator(2, _NUMBERS, operator.mul),
    "/": Operator(2, (FLOAT,), operator.truediv),
    "//": Operator(2, (INT,), operator.floordiv),
    "%": Operator(2, (INT,), operator.mod),
    "<<": Operator(2, (INT,), _shift_left),
    ">>": Operator(2, (INT,), operator.rshift),
    "&": Operator(2, (INT,), operator.and_),
    "|": Operator(2, (INT,), operator.or_),
    "^": Operator(2, (INT,), operator.xor),
    "<": Operator(2, _NUMBERS, operator.lt, BOOL),
    "<=": Operator(2, _NUMBERS, operator.le, BOOL),
    ">": Operator(2, _NUMBERS, operator.gt, BOOL),
    ">=": Operator(2, _NUMBERS, operator.ge, BOOL),
    "==": Operator(2, (INT, FLOAT, BOOL), operator.eq, BOOL),
    "!=": Operator(2, (INT, FLOAT, BOOL), operator.ne, BOOL),
    "and": Operator(2, (BOOL,), lambda a, b: a and b),
    "or": Operator(2, (BOOL,), lambda a, b: a or b),
    "not": Operator(1, (BOOL,), operator.not_),
    "neg": Operator(1, _NUMBERS, operator.neg),
    "~": Operator(1, (INT,), operator.invert),
    "abs": Operator(1, _NUMBERS, abs),
    "sqrt": Operator(1, (FLOAT,), lambda a: math.sqrt(a) if a >= 0 else math.nan),
    "min": Operator(2, _NUMBERS, min),
    "max": Operator(2, _NUMBERS, max),
    "cdiv": Operator(2, (INT,), cdiv),
    "align_up": Operator(2, (INT,), align_up),
    "int": Operator(1, (FLOAT, BOOL), int, INT),
    "float": Operator(1, (INT,), float, FLOAT),
    # The first operand is the condition.
    "if": Operator(3, (INT, FLOAT, BOOL), lambda c, a, b: a if c else b),
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
