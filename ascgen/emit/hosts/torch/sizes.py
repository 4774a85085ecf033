"""Sizes as Python that torch.compile can trace, and how a launch's dims follow from its tensors."""

from __future__ import annotations

import ast
import keyword
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from ascgen.base.names import unused_name
from ascgen.emit.names import identifier
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import size_names
from ascgen.sizes.nodes import BUILTINS

_SPELLINGS = {
    "min": "torch.sym_min({}, {})",
    "max": "torch.sym_max({}, {})",
    "abs": "_o.absolute({})",
    "cdiv": "_o.cdiv({}, {})",
    "align_up": "_o.align_up({}, {})",
    "if": "{1} if {0} else {2}",
    "int": "1 if {} else 0",
    "neg": "-{}",
    "not": "not {}",
    "~": "-1 - {}",
}


class PythonNames:
    """The user's names in one function. Those that start with an underscore are ours."""

    def __init__(self, users: Iterable[str], ours: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *BUILTINS, "torch", *ours}
        self._given: dict[str, str] = {}
        for name in sorted(set(users), key=lambda name: (name in self._taken, name)):
            text = unicodedata.normalize("NFKC", name)
            text = text if text.isidentifier() else identifier(text)
            text = "my" * text.startswith("_") + text + "_" * (text in self._taken)
            self._given[name] = unused_name(text, self._taken)
            self._taken.add(self._given[name])

    def of(self, name: str) -> str:
        return self._given[name]

    def size(self, name: str) -> str:
        return name if name in BUILTINS else self.of(name)

    def as_text(self, size: n.Expr) -> str:
        return ast.unparse(ast.parse(self._nested(size), mode="eval"))

    def _nested(self, size: n.Expr) -> str:
        match size:
            case n.Const(value):
                return repr(value)
            case n.Named():
                return self._nested(size.value)
            case n.Apply(op, args):
                spelling = _SPELLINGS.get(op, f"{{}} {op} {{}}")
                return spelling.format(*(f"({self._nested(each)})" for each in args))
        assert isinstance(size, (n.Dim, n.Builtin))
        return self.size(size.name)


@dataclass(frozen=True)
class Axis:
    """One axis of a tensor that the caller passes."""

    tensor: n.TensorParam
    index: int

    @property
    def size(self) -> n.Expr:
        return self.tensor.ref.type.shape[self.index]

    def is_just(self, dim: str) -> bool:
        return isinstance(self.size, n.Dim) and self.size.name == dim


def _is_linear(size: n.Expr, dim: str) -> bool:
    if isinstance(size, n.Named):
        return _is_linear(size.value, dim)
    if not isinstance(size, n.Apply) or dim not in size_names(size):
        return True
    holders = [each for each in size.args if dim in size_names(each)]
    plain = size.op in ("+", "-", "neg") or (size.op == "*" and len(holders) == 1)
    return plain and all(_is_linear(each, dim) for each in holders)


@dataclass
class Inference:
    """`lines` give each dim its value. `keywords` are the dims that a caller can pass, or must."""

    names: PythonNames
    axes: Sequence[Axis] = ()
    lines: list[str] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)

    def infer(self, dims: Iterable[n.DimDecl], given: Iterable[str]) -> None:
        """In the interpreter's order: what the tensors tell, and then the defaults."""
        known, left = set(given), list(dims)
        while left:
            dim = max(left, key=lambda dim: self._readiness(dim, known))
            self._find(dim, known)
            left.remove(dim)
            known.add(dim.name)

    def _telling(self, dim: str, known: set[str]) -> list[Axis]:
        found = [
            axis
            for axis in self.axes
            if size_names(axis.size) - known == {dim} and _is_linear(axis.size, dim)
        ]
        return sorted(found, key=lambda a: (a.tensor.optional, not a.is_just(dim)))

    def _readiness(self, dim: n.DimDecl, known: set[str]) -> tuple[bool, ...]:
        telling = self._telling(dim.name, known)
        in_tensor = any(dim.name in size_names(axis.size) for axis in self.axes)
        return (
            _is_read(dim.name, telling),
            any(not axis.tensor.optional for axis in telling),
            not in_tensor and dim.default is None,
            _has_default(dim, known),
            bool(telling),
            dim.default is None,
        )

    def _find(self, dim: n.DimDecl, known: set[str]) -> None:
        name, telling = self.names.of(dim.name), self._telling(dim.name, known)
        if _is_read(dim.name, telling):
            self.lines.append(f"{name} = {self._length(telling[0])}")
            return
        if not telling and not _has_default(dim, known):
            self.keywords[dim.name] = f"{name}: int"
            return
        self.keywords[dim.name] = f"{name}: int | None = None"
        for axis in telling:
            value, tensor = self._length(axis), self.names.of(axis.tensor.name)
            if not axis.is_just(dim.name):
                size = self.names.as_text(axis.size)
                value = f"_o.solve(lambda {name}: {size}, {value})"
            present = f" and {tensor} is not None" * axis.tensor.optional
            self.lines.append(f"if {name} is None{present}: {name} = {value}")
        last = f"_o.missing({name!r})"
        if dim.default and _has_default(dim, known):
            last = f"{name} = {self.names.as_text(dim.default)}"
        self.lines.append(f"if {name} is None: {last}")

    def _length(self, axis: Axis) -> str:
        name, shape = self.names.of(axis.tensor.name), axis.tensor.ref.type.shape
        return f"_o.axis({name!r}, {name}, {len(shape)}, {axis.index})"


def _is_read(dim: str, telling: Sequence[Axis]) -> bool:
    """Whether a tensor that is always there has `dim` as an axis."""
    return any(axis.is_just(dim) and not axis.tensor.optional for axis in telling)


def _has_default(dim: n.DimDecl, known: Container[str]) -> bool:
    return dim.default is not None and all(s in known for s in size_names(dim.default))
