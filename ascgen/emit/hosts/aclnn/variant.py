"""One kernel of an operator, and the steps that find its sizes in a call."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping

from ascgen.emit.hosts.aclnn.attributes import Attribute, equation_of
from ascgen.emit.hosts.aclnn.operands import Operand
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import floors_of, needed_dims
from ascgen.ir.scalars import INT
from ascgen.ir.types import DType
from ascgen.sizes.nodes import CORES, CUBES, RANKS, RANKS_PER_SERVER, unknowns
from ascgen.sizes.ranges import Bounds
from ascgen.sizes.solver import (
    Equation,
    Solution,
    candidates,
    isolate,
    raised,
    solve_all,
    unless_negative,
)

# What a step may have for its value, beside the call's shapes and attributes.
DEFAULT_CORES = n.Var("default cores", INT)
DEFAULT_CUBES = n.Apply("//", (DEFAULT_CORES, n.Const(VECTORS_PER_CUBE)))
CAPACITY = n.Var("the capacity", INT)
_UNSET = -1  # the default of an attribute that the declaration has left out


class Variant:
    """One kernel of an operator, with one choice of dtypes."""

    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        self.kernel, self.dims = kernel, needed_dims(module, kernel)
        self._floors: dict[n.Expr, list[n.Expr]] = {
            n.Dim(d.name): floors_of(module, d, [kernel]) for d in self.dims
        }
        self.tensors = {p.name: p for p in kernel.tensors}
        self.scalars = {n.Var(p.name, p.dtype.scalar): p for p in kernel.scalars}
        self.inputs: list[Operand] = []
        self.outputs: list[Operand] = []
        self.values: dict[Attribute, Equation] = {}
        self.dtypes: dict[Attribute, DType] = {}  # those that no input shows
        self.steps: dict[n.Expr, n.Expr] = {}  # each size in turn, and how to find it

    @property
    def shown(self) -> list[Operand]:
        """The inputs that every call has, and that inference sees."""
        return [
            each for each in self.inputs if not each.optional and each.shape is not None
        ]

    @property
    def axes(self) -> list[Equation]:
        return [
            Equation(n.Measure(each.name, "shape", axis), size)
            for each in self.shown
            for axis, size in enumerate(each.shape or ())
        ]

    def solve_or_default(
        self,
        missing: list[n.Expr],
        defaults: Mapping[n.Expr, n.Expr | None],
        bounds: Bounds,
    ) -> bool:
        """Adds a step for a size that can have no attribute: by more algebra, or from its default."""
        known = {*self.steps, DEFAULT_CORES}
        ready = {
            size: self._with_room(size, value, bounds)
            for size in missing
            if (value := defaults.get(size)) and sizes_in([value]) <= known
        }
        equations = [*self.axes, *self.values.values()]
        for size, found in solve_all(
            equations, with_server_size(missing), bounds
        ).items():
            if size in missing:
                self.steps[size] = found.or_else(ready.get(size, n.Const(_UNSET)))
                return True
        if not ready:
            return False
        # One that no equation has comes first, for the others may follow from it.
        size = min(ready, key=sizes_in(each.formula for each in equations).__contains__)
        self.steps[size] = self._from_output_or(size, ready[size])
        return True

    def _from_output_or(self, size: n.Expr, default: n.Expr) -> n.Expr:
        """Tiling sees the outputs, so there `size` is an axis of one. Inference gets the default."""
        for each in self.outputs:
            if each.tensors and each.shape and size in each.shape:
                length = n.Measure(each.name, "shape", each.shape.index(size))
                return n.Apply(
                    "if", (n.Apply(">=", (length, n.Const(0))), length, default)
                )
        return default

    @property
    def constants(self) -> dict[Attribute, int | float]:
        """With the dtypes, these choose it among the variants of its operator."""
        return {
            attribute: each.formula.value
            for attribute, each in self.values.items()
            if isinstance(each.formula, n.Const)
        }

    def differs_from(self, other: Variant) -> bool:
        theirs = other.constants
        return (
            any(theirs.get(key, own) != own for key, own in self.constants.items())
            or any(other.dtypes.get(key, t) != t for key, t in self.dtypes.items())
            or [each.dtype for each in self.shown]
            != [each.dtype for each in other.shown]
        )

    def solve_directly(self, missing: list[n.Expr], bounds: Bounds) -> bool:
        """Adds a step for a size that stands once in a formula, under `+`, `-` and `*`."""
        equations = [*self.axes, *self.values.values()]
        if self.kernel.has_cubes and CORES in missing:
            for each in equations:
                if _counts_cubes(each.formula) and sizes_in([each.given]).isdisjoint(
                    missing
                ):
                    self.steps[CORES] = n.Apply(
                        "*", (each.given, n.Const(VECTORS_PER_CUBE))
                    )
                    return True
        for size, equation in candidates(equations, with_server_size(missing)):
            value, rest = isolate(equation, size, bounds)
            if rest in missing:
                self.steps[size] = value
                return True
        return False

    def ask(self, size: n.Expr, attribute: Attribute, unset: n.Expr | None) -> None:
        """Takes `size` from `attribute`, which is optional if there is an `unset` to stand in."""
        if unset is not None:
            attribute.default = _UNSET
        self.values[attribute] = equation_of(attribute, size, unset)

    def make_room(
        self, dim: n.Dim, attribute: Attribute, default: n.Expr, bounds: Bounds
    ) -> n.Expr:
        """Raises what stands in for `attribute`, now that all attributes are known. Gives that."""
        if self._floors.get(dim) and self.steps[dim] == self.values[attribute].given:
            default = self._with_room(dim, default, bounds)
            self.ask(dim, attribute, default)
            self.steps[dim] = self.values[attribute].given
        return default

    def _with_room(self, dim: n.Expr, default: n.Expr, bounds: Bounds) -> n.Expr:
        """A size whose step comes later counts if an attribute or a shape tells it."""
        earlier = set(itertools.takewhile(lambda size: size != dim, self.steps))

        def stated(size: n.Expr) -> Solution | None:
            if sizes_in([size]) <= earlier:
                return Solution(size)
            later = sizes_in(each.formula for each in self.axes) - earlier
            told = solve_all(self.axes, with_server_size(later), bounds).get(size)
            value = told.or_else(n.Const(_UNSET)) if told else n.Const(_UNSET)
            for attribute, equation in self.values.items():
                if equation.formula == size:
                    value = unless_negative(attribute.given).or_else(value)
            return None if value == n.Const(_UNSET) else unless_negative(value)

        return raised(default, self._floors.get(dim, []), stated)

    def infer_if_unset(
        self, dim: n.Dim, attribute: Attribute, default: n.Expr | None, bounds: Bounds
    ) -> None:
        """Lets a caller leave `attribute` out, if the rest of the call tells `dim`."""
        if self.steps[dim] != self.values[attribute].given:
            return
        others = {a: each for a, each in self.values.items() if a != attribute}
        order = list(self.steps)
        missing = with_server_size(order[order.index(dim) :])
        found = solve_all([*self.axes, *others.values()], missing, bounds)
        if dim not in found:
            return
        value, conditions = found[dim]
        # Another dim's attribute may be left out too, and then it tells nothing.
        given = [
            n.Apply("!=", (each.given, n.Const(_UNSET)))
            for each in others.values()
            if isinstance(each.formula, n.Dim)
            and isinstance(each.given, n.Var)
            and each.given in unknowns(value)
        ]
        solution = Solution(value, (*given, *conditions))
        self.ask(dim, attribute, solution.or_else(default or n.Const(_UNSET)))
        self.steps[dim] = self.values[attribute].given


def _counts_cubes(formula: n.Expr) -> bool:
    return (formula.value if isinstance(formula, n.Named) else formula) == CUBES


def sizes_in(formulas: Iterable[n.Expr]) -> set[n.Expr]:
    """The ranks of a server are known once the ranks are."""
    found = (size for formula in formulas for size in unknowns(formula))
    return {RANKS if size == RANKS_PER_SERVER else size for size in found}


def with_server_size(missing: Collection[n.Expr]) -> set[n.Expr]:
    return {*missing, RANKS_PER_SERVER} if RANKS in missing else set(missing)
