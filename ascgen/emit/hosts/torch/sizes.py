"""Sizes as Python that torch.compile can trace, and how a launch's dims follow from its tensors."""

from __future__ import annotations

import ast
import keyword
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ascgen.base.names import unused_name
from ascgen.emit.names import identifier
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import has_default, size_names
from ascgen.sizes.nodes import BUILTINS
from ascgen.sizes.ranges import UNBOUNDED
from ascgen.sizes.solver import Equation, Solution, raised, solve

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
    "stated": "{} is not None",
}


class PythonNames:
    """The user's names in one function. Those that start with an underscore are ours."""

    def __init__(self, users: Iterable[str], ours: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *BUILTINS, "torch", *ours}
        self._given: dict[str, str] = {}
        for name in sorted(set(users), key=lambda name: (name in self._taken, name)):
            text = unicodedata.normalize("NFKC", name)
            text = text if text.isidentifier() else identifier(text)
            if text in self._taken:
                text += "_"
            if text.startswith("_"):
                text = "my" + text
            self._given[name] = unused_name(text, self._taken)
            self._taken.add(self._given[name])

    def of(self, name: str) -> str:
        return self._given[name]

    def size(self, name: str) -> str:
        return name if name in BUILTINS else self.of(name)

    def as_text(self, size: n.Expr, length: str = "") -> str:
        """`length` is the Python for the length of an axis, if `size` has one."""
        return ast.unparse(ast.parse(self._nested(size, length), mode="eval"))

    def _nested(self, size: n.Expr, length: str) -> str:
        match size:
            case n.Const(value):
                return repr(value)
            case n.Named():
                return self._nested(size.value, length)
            case n.Measure():
                return length
            case n.Apply(op, args):
                spelling = _SPELLINGS.get(op, f"{{}} {op} {{}}")
                return spelling.format(
                    *(f"({self._nested(each, length)})" for each in args)
                )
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

    @property
    def equation(self) -> Equation:
        length = n.Measure(self.tensor.name, "shape", self.index)
        return Equation(length, self.size)


@dataclass
class Inference:
    """`lines` give each dim its value. `keywords` are the dims that a caller can pass, or must."""

    floors: dict[str, list[n.Expr]]  # of each dim's default
    names: PythonNames
    axes: Sequence[Axis] = ()
    lines: list[str] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)

    def infer(self, dims: Iterable[n.DimDecl], given: Iterable[str]) -> None:
        """In the interpreter's order: what the tensors tell, and then the defaults."""
        known, left = set(given), list(dims)
        while left:
            dim = max(left, key=lambda dim: self._readiness(dim, known))
            self._find(dim, known, {each.name for each in left})
            left.remove(dim)
            known.add(dim.name)

    def _solutions(self, name: str) -> dict[Axis, Solution]:
        """By each axis that can tell the dim. The tensors that are always there come first."""
        dim = n.Dim(name)
        axes = sorted(self.axes, key=lambda a: (a.tensor.optional, a.size != dim))
        # The host checks the bounds of the dims only after this code has run.
        found = {a: solve(a.equation, dim, UNBOUNDED) for a in axes}
        return {axis: solution for axis, solution in found.items() if solution}

    def _plain_axis(self, name: str) -> Axis | None:
        """An axis that is just this dim, of a tensor that is always there."""
        always = (axis for axis in self.axes if not axis.tensor.optional)
        return next((axis for axis in always if axis.size == n.Dim(name)), None)

    def _readiness(self, dim: n.DimDecl, known: set[str]) -> tuple[bool, ...]:
        solved = self._solutions(dim.name)
        telling = [a for a in solved if size_names(a.size) - known == {dim.name}]
        in_tensor = any(dim.name in size_names(axis.size) for axis in self.axes)
        return (
            self._plain_axis(dim.name) is not None,
            any(not axis.tensor.optional for axis in telling),
            not in_tensor and dim.default is None,
            has_default(dim, known),
            bool(telling),
            dim.default is None,
        )

    def _default(self, dim: n.DimDecl, known: set[str], left: set[str]) -> n.Expr:
        def stated(size: n.Expr) -> Solution | None:
            if size_names(size) <= left:  # it is a keyword
                return Solution(size, (n.Apply("stated", (size,)),))
            return Solution(size) if size_names(size) <= known else None

        assert dim.default
        return raised(dim.default, self.floors[dim.name], stated)

    def _find(self, dim: n.DimDecl, known: set[str], left: set[str]) -> None:
        name = self.names.of(dim.name)
        if plain := self._plain_axis(dim.name):
            self.lines.append(f"{name} = {self._text(plain.equation.given, plain)}")
            return
        solutions = self._solutions(dim.name)
        if not solutions and not has_default(dim, known):
            self.keywords[dim.name] = f"{name}: int"
            return
        self.keywords[dim.name] = f"{name}: int | None = None"
        for axis, (value, conditions) in solutions.items():
            needed = sorted(size_names(axis.size) - known - {dim.name})
            if axis.tensor.optional:
                needed.append(axis.tensor.name)
            tests = [f"{name} is None"]
            tests += [f"{self.names.of(each)} is not None" for each in needed]
            tests += map(self.names.as_text, conditions)
            self.lines.append(
                f"if {' and '.join(tests)}: {name} = {self._text(value, axis)}"
            )
        last = f"_o.missing({name!r})"
        if has_default(dim, known):
            last = f"{name} = {self.names.as_text(self._default(dim, known, left))}"
        self.lines.append(f"if {name} is None: {last}")

    def _text(self, value: n.Expr, axis: Axis) -> str:
        name, shape = self.names.of(axis.tensor.name), axis.tensor.ref.type.shape
        length = f"_o.axis({name!r}, {name}, {len(shape)}, {axis.index})"
        return self.names.as_text(value, length)
