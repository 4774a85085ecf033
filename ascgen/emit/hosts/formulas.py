"""The values of host settings. A formula is Python arithmetic in a string, alone or in braces in a text."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ascgen.ir import nodes as n
from ascgen.ir import scalars
from ascgen.ir.diagnostics import Invalid, counted, listing, suggestion
from ascgen.ir.promotion import ARITHMETIC, COMPARISONS, convert, operate, select
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.walk import find
from ascgen.sizes.nodes import Scalar

# With the fewest and the most operands of each.
_FUNCTIONS = {
    "min": (2, math.inf),
    "max": (2, math.inf),
    "abs": (1, 1),
    "cdiv": (2, 2),
    "align_up": (2, 2),
}


@dataclass(frozen=True)
class Word:
    """A name whose value is a text."""

    name: str


Text = tuple[str | Word | n.Expr, ...]


def check_value_counts(
    program: n.Program, counts: Mapping[str, int | None], owner: str
) -> None:
    """`counts` has each key that a setting may have, with its number of values, or None for any."""
    for setting in program.settings:
        if counts.get(setting.key, -1) not in (None, len(setting.values)):
            count = counted(len(setting.values), "value")
            raise Invalid(
                f"{owner} has no setting {setting.key} with {count}", code="syntax"
            )


@dataclass
class Formulas:
    """`names` holds the type of each name that has a value so far; None for a text."""

    names: dict[str, Scalar | None] = field(default_factory=dict)

    def number(self, source: str, kind: Scalar = INT) -> n.Expr:
        expr = self._parse(source)
        if kind is INT and type_of(expr) is FLOAT:
            raise Invalid(f"the formula {source!r} must give an integer")
        return convert(expr, kind)

    def text(self, source: str) -> Text:
        parts: list[str | Word | n.Expr] = []
        for piece in re.findall(r"(?:[^{}]|{{|}})+|{[^{}]*}|.", source):
            inside = piece[1:-1].strip()
            if piece in ("{", "}"):
                raise Invalid(
                    f"the text {source!r} has a single {piece}",
                    f"write {piece * 2} for the brace itself",
                    "syntax",
                )
            if not re.fullmatch("{[^{}]*}", piece):
                parts.append(piece.replace("{{", "{").replace("}}", "}"))
            elif re.search(":|!(?!=)", inside):
                raise Invalid(
                    f"the text {source!r} cannot have format specs", code="syntax"
                )
            elif self.names.get(inside, INT) is None:
                parts.append(Word(inside))
            else:
                parts.append(self._parse(inside))
        return tuple(parts)

    def _parse(self, source: str) -> n.Expr:
        try:
            expr = self._expr(ast.parse(source.strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise Invalid(f"{source!r} is not a formula", code="syntax") from None
        for const in find(expr, n.Const):
            scalars.literal(const.value)
        return expr

    def _expr(self, node: ast.expr) -> n.Expr:
        match node:
            case ast.Constant(int() | float() as value):
                return n.Const(value)
            case ast.Name() | ast.Attribute():
                return self._name(ast.unparse(node))
            case ast.BinOp(a, op, b) if type(op) in ARITHMETIC:
                return operate(ARITHMETIC[type(op)], self._expr(a), self._expr(b))
            case ast.UnaryOp(op, a) if type(op) in ARITHMETIC:
                return operate(ARITHMETIC[type(op)], self._expr(a))
            case ast.Compare(a, [op], [b]) if type(op) in COMPARISONS:
                return operate(COMPARISONS[type(op)], self._expr(a), self._expr(b))
            case ast.UnaryOp(ast.Not(), a):
                return operate("not", convert(self._expr(a), BOOL))
            case ast.BoolOp(op, operands):
                *tests, result = map(self._expr, operands)
                for test in reversed(tests):
                    arms = (result, test) if isinstance(op, ast.And) else (test, result)
                    result = select(convert(test, BOOL), *arms)
                return result
            case ast.IfExp(test, a, b):
                condition = convert(self._expr(test), BOOL)
                return select(condition, self._expr(a), self._expr(b))
            case ast.Call(ast.Name(name), [first, *rest], []) if name in _FUNCTIONS:
                fewest, most = _FUNCTIONS[name]
                if not fewest <= 1 + len(rest) <= most:
                    raise Invalid(f"{name} takes {counted(fewest, 'number')}")
                combine = functools.partial(operate, name)
                if not rest:
                    return combine(self._expr(first))
                return functools.reduce(combine, map(self._expr, [first, *rest]))
        raise Invalid(
            f"a formula cannot hold {ast.unparse(node)}",
            f"use arithmetic, comparisons, a if c else b, {listing(list(_FUNCTIONS))}",
            "syntax",
        )

    def _name(self, name: str) -> n.Var:
        if name not in self.names:
            known = list(self.names)
            hint = suggestion(name, known) or f"there are {listing(known)}"
            raise Invalid(f"{name} has no value at this point of the program", hint)
        if (kind := self.names[name]) is None:
            raise Invalid(f"{name} is a text, so a formula cannot compute with it")
        return n.Var(name, kind)
