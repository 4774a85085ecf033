"""Sizes in host code, and the checks of them as data. templates/hosts/checks.j2 spells those."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ascgen.emit.expressions import Code, literal, operation
from ascgen.emit.names import Names
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import floors_of, size_names
from ascgen.sizes.nodes import BUILTINS, ZERO
from ascgen.sizes.ranges import Bounds
from ascgen.sizes.solver import Solution, raised, unless_negative


class RangeCheck(NamedTuple):
    label: str
    name: str
    least: int
    most: int | None
    multiple: int = 1
    default: str = ""  # what the value DEFAULT stands for


class Condition(NamedTuple):
    test: str
    message: tuple[str, ...]  # its parts


def checked_operation(expr: n.Apply, args: list[Code]) -> Code:
    """In the host's `Size`, whose arithmetic notices overflow and division by zero."""
    if expr.op in ("if", "int"):
        name = "Choose" if expr.op == "if" else "Size"
        return Code(f"{name}({', '.join(arg.text for arg in args)})")
    return operation(expr, args, "Size", by_function=True)


def default_in(
    module: n.Module,
    dim: n.DimDecl,
    known: Collection[str],
    kernels: Sequence[n.Kernel],
) -> n.Expr | None:
    """What DEFAULT stands for, in code that has a variable for each of the `known` sizes."""
    if not dim.default or not size_names(dim.default) <= set(known):
        return None
    optional = {n.Dim(each.name) for each in module.dims if each.default}

    def stated(size: n.Expr) -> Solution | None:
        if not size_names(size) <= set(known):
            return None
        return unless_negative(size) if size in optional else Solution(size)

    return raised(dim.default, floors_of(module, dim, kernels), stated)


@dataclass(frozen=True)
class Sizes:
    """`spell` gives the C++ of a leaf, or None for a size that is a variable of its own name."""

    names: Names
    spell: Callable[[n.Expr], str | None] = lambda leaf: None

    def name(self, size: str) -> str:
        return size if size in BUILTINS else self.names.of(size)

    def code(self, expr: n.Expr) -> Code:
        match expr:
            case n.Const(value):
                return literal(value)
            case n.Named(_, value):
                return self.code(value)
            case n.Apply(_, args):
                return checked_operation(expr, list(map(self.code, args)))
        if text := self.spell(expr):
            return Code(text, narrow=True)
        assert isinstance(expr, (n.Dim, n.Builtin, n.Var))
        return Code(self.name(expr.name), narrow=True)

    def text(self, expr: n.Expr) -> str:
        return self.code(expr).text

    def value(self, expr: n.Expr) -> str:
        """As a plain number. One that is undefined becomes -1, which no size may be."""
        while isinstance(expr, n.Named):
            expr = expr.value
        text = self.text(expr)
        return f"ValueOf({text})" if isinstance(expr, n.Apply) else text

    def range_check(self, dim: n.DimDecl, default: n.Expr | None = None) -> RangeCheck:
        name, text = self.name(dim.name), self.text(default) if default else ""
        return RangeCheck(dim.name, name, dim.min, dim.max, dim.multiple_of, text)

    def conditions(
        self, constraints: Iterable[n.Constraint], refs: Iterable[n.Ref], bounds: Bounds
    ) -> Iterator[Condition]:
        """`constraints`, and that no size of `refs` is negative, unless `bounds` rule that out."""
        for each in constraints:
            fault = f"{readable(each.condition)} does not hold"
            parts, lead = list[str](), f"{fault}, with "
            for name in sorted(size_names(each)):
                parts += string(f"{lead}{name} = "), self.name(name)
                lead = ", "
            yield Condition(self.text(each.condition), tuple(parts or [string(fault)]))
        for ref in refs:
            for size in (each for each in ref.type.shape if bounds.of(each)[0] < 0):
                what = f"the size {readable(size)} of {ref.name}"
                test = self.text(n.Apply(">=", (size, ZERO)))
                yield Condition(test, (string(f"{what} is negative or undefined"),))
