"""What a Python expression in a kernel can stand for."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from ascgen.frontend.wrappers import Maybe, Records
from ascgen.hw.parts import Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.scalars import type_of
from ascgen.ir.types import DType
from ascgen.sizes.evaluator import fixed_value


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that exists only while the kernel is compiled."""

    value: Any

    # The object's own == may give an array, and it may have no hash.
    def _key(self) -> object:
        return self.value if isinstance(self.value, (str, DType)) else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


Value = n.Expr | n.View | n.EventRef | Records | Maybe | Static | tuple["Value", ...]
NONE = Static(None)

_ADVICE: dict[type[ast.AST] | tuple[type[ast.AST], ...], tuple[str, str]] = {
    ast.Assert: ("assert", 'write asc.require(condition, "message")'),
    ast.Raise: ("raise", 'write asc.require(condition, "message")'),
    ast.Try: ("try", "test the condition with if, or with asc.require"),
    ast.With: (
        "with",
        'a with statement holds one asc.profile("name") or asc.distinct(tensor), and no as',
    ),
    ast.Delete: (
        "del",
        "leave it out; a helper's buffers are released when it returns",
    ),
    ast.Match: ("match", "write if and elif"),
    ast.NamedExpr: (":=", "assign on a line of its own"),
    ast.JoinedStr: ("an f-string", "only asc.require and asc.print take one"),
    ast.Slice: ("a slice here", "slice a view, as in t[start:stop]"),
    ast.Starred: ("*", "name each value"),
    ast.MatMult: ("@", "multiply with asc.mul and add up with asc.reduce_sum"),
    (ast.Global, ast.Nonlocal): ("a variable outside", "keep state in an asc.window"),
    (ast.Import, ast.ImportFrom): ("import", "import at the top of the file"),
    (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef): (
        "a nested definition",
        "write a helper outside the kernel, and mark it @asc.func",
    ),
    (ast.List, ast.Dict, ast.Set): (
        "a list, dict or set",
        "keep run-time values in an asc.buffer, and constants in a tuple",
    ),
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): (
        "a comprehension",
        "write a for loop over range(...)",
    ),
    (ast.Yield, ast.YieldFrom, ast.Await): ("yield or await", "return the value"),
}


def unsupported(node: ast.AST) -> Invalid:
    matches = (advice for kinds, advice in _ADVICE.items() if isinstance(node, kinds))
    what, instead = next(matches, ("this", "use assignments, if, for, while and calls"))
    return Invalid(f"a kernel cannot use {what}", instead, "syntax")


def describe(value: Value) -> str:
    if isinstance(value, Static):
        plain = value.value is None or isinstance(
            value.value, (str, DType, Pipe, Space)
        )
        return repr(value.value) if plain else f"a Python {type(value.value).__name__}"
    if isinstance(value, tuple):
        return "a tuple"
    if isinstance(value, n.EventRef):
        return "an event"
    if isinstance(value, Records):
        return f"a view of {value.record.name}"
    if isinstance(value, Maybe):
        return "a tensor that may be None"
    return "a view" if isinstance(value, n.View) else f"a scalar {type_of(value).value}"


def known(value: Value) -> Static | None:
    """`value` as a Python object, if it is the same in every launch."""
    if isinstance(value, Static):
        return value
    if isinstance(value, tuple):
        items = [item for item in map(known, value) if item]
        return (
            Static(tuple(i.value for i in items)) if len(items) == len(value) else None
        )
    number = fixed_value(value) if isinstance(value, n.Expr) else None
    return None if number is None else Static(number)
