"""The tables of one compilation: the dims, constants, windows and helpers met so far."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.records import Record
from ascgen.frontend.api.sizes import DeclaredConstraint, DeclaredDim, Size
from ascgen.frontend.api.tensors import Tensor, Window
from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, Loc, blaming
from ascgen.ir.expr_printer import MARK
from ascgen.ir.kernel_usage import size_names, with_limits
from ascgen.ir.types import DType
from ascgen.ir.walk import statements
from ascgen.sizes.nodes import CORES, ONE, RANKS, RANKS_PER_SERVER
from ascgen.sizes.ranges import Bounds, upper_limits

# What a buffer assumes of the ranks, if no constraint bounds them.
_ASSUMED = {RANKS: 128, RANKS_PER_SERVER: 128}


def resolve(dtype: DType | DTypeVar, dtypes: Mapping[str, DType]) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if dtypes.get(dtype.name) not in dtype.choices:
        raise Invalid(
            f"no parameter of this kernel has the dtype {dtype.name}",
            "a launch picks a dtype variable through the kernel's tensors",
        )
    return dtypes[dtype.name]


def _tops(shape: views.Shape, bounds: Bounds) -> list[float]:
    return [bounds.of(size)[1] for size in shape]


# The sizes and strides of a helper's view that differ between its calls.
Varying = dict[object, set[n.Measure]]


class Unit:
    """An `earlier` round over the same kernels knows all constraints from the start.

    With `shared`, one function serves the views that differed between a helper's calls.
    """

    def __init__(
        self, arch: Arch, earlier: Unit | None = None, shared: bool = False
    ) -> None:
        self.arch = arch
        self.assumed: list[n.Constraint] = list(earlier.assumed) if earlier else []
        self._varying = earlier.differing if earlier and shared else {}
        self.differing: Varying = {}
        self._first_views: dict[object, n.ViewType] = {}
        self.dims: dict[str, n.DimDecl] = {}
        self.constants: dict[tuple[str, n.Expr], n.Named] = {}
        self.windows: dict[tuple[Window, DType], n.Window] = {}
        self.helpers: dict[object, n.Helper] = {}
        self.calling: list[object] = []
        self._seen: set[DeclaredDim] = set()
        self._constraints: dict[DeclaredConstraint, None] = {}
        self._laid_out: list[tuple[views.Shape, list[float]]] = []
        if earlier:
            self.consider(earlier._constraints)

    @property
    def tightened(self) -> bool:
        """Whether a constraint came too late for the layout of a buffer."""
        bounds = Bounds(self.dims.values(), self.constraints)
        return any(_tops(shape, bounds) != tops for shape, tops in self._laid_out)

    def regions(self, block: Iterable[n.Stmt]) -> Iterator[n.Profile]:
        """The ends of regions in `block` and in the helpers that it calls."""
        pending = {helper.name: helper.body for helper in self.helpers.values()}
        blocks = [tuple(block)]
        for each in blocks:
            for stmt in statements(each):
                if isinstance(stmt, n.Call):
                    blocks.append(pending.pop(stmt.name, ()))
                elif isinstance(stmt, n.Profile):
                    yield stmt

    def size(self, size: Size) -> n.Expr:
        for declared in size.dims:
            self._declare(declared)
        return size.expr

    def named_size(self, name: str, size: Size) -> n.Expr:
        expr = self.size(size)
        return self.constant(name, expr) if isinstance(expr, n.Apply) else expr

    def record_size(self, record: Record) -> n.Expr:
        return self.named_size(f"{record.name}_BYTES", record.size)

    def shape(self, tensor: Tensor) -> views.Shape:
        shape = tuple(map(self.size, tensor.shape))
        return (
            (*shape[:-1], self.record_size(tensor.record)) if tensor.record else shape
        )

    def _declare(self, declared: DeclaredDim) -> None:
        if declared in self._seen:
            return
        self._seen.add(declared)
        for other in declared.needs:
            self._declare(other)
        decl = declared.decl
        first = self.dims.setdefault(decl.name, decl)
        if replace(decl, loc=first.loc) != first:
            same = decl.uniform == first.uniform
            how = "other bounds" if same else f"uniform={first.uniform}"
            raise Invalid(
                f"the dim {decl.name!r} is declared on line {first.loc.line} too, with {how}",
                "give one of them another name",
            ).at(decl.loc)
        self.consider(declared.constraints)

    def consider(self, constraints: Iterable[DeclaredConstraint]) -> None:
        """Takes note of constraints, and of the dims that they bound known sizes by."""
        for constraint in constraints:
            self._constraints[constraint] = None
            for size, _, _ in upper_limits(constraint.condition.expr):
                if isinstance(size, n.Builtin) or size_names(size) <= set(self.dims):
                    self.size(constraint.condition)

    @property
    def constraints(self) -> list[n.Constraint]:
        applicable = [
            n.Constraint(each.condition.expr, each.loc)
            for each in self._constraints
            if self._seen.issuperset(each.condition.dims)
        ]
        return sorted(applicable, key=lambda each: each.loc.line) + self.assumed

    def bounds(self, shape: views.Shape, loc: Loc) -> Bounds:
        """The bounds for a buffer of `shape`, which may rest on a new assumption."""
        needed = with_limits(size_names(shape), self.constraints)
        for size, top in (_ASSUMED | {CORES: self.arch.max_cores}).items():
            bounds = Bounds(self.dims.values(), self.constraints)
            if size.name in needed and math.isinf(bounds.of(size)[1]):
                self.assumed.append(
                    n.Constraint(n.Apply("<=", (size, n.Const(top))), loc)
                )
        bounds = Bounds(self.dims.values(), self.constraints)
        self._laid_out.append((shape, _tops(shape, bounds)))
        return bounds

    def parameter(
        self, helper: object, name: str, arg: n.Arg
    ) -> n.Var | n.Ref | n.EventRef:
        """The parameter for `arg`. A size that all calls share stays in the helper by name."""
        if not isinstance(arg, n.View):
            return validation.parameter(name, arg)
        kind = views.view_type(arg)
        unit_axes = tuple(size == ONE for size in kind.shape)
        key = (
            helper,
            name,
            replace(kind, shape=(), strides=kind.strides[-1:]),
            unit_axes,
        )
        first = self._first_views.setdefault(key, kind)
        found = [("shape", first.shape, kind.shape)]
        if not (views.is_dense(first) and views.is_dense(kind)):
            found.append(("stride", first.strides, kind.strides))
        for what, old, new in found:
            for axis, (a, b) in enumerate(zip(old, new, strict=True)):
                if a != b:
                    self.differing.setdefault(key, set()).add(
                        n.Measure(name, what, axis)
                    )
        return validation.parameter(name, arg, self._varying.get(key, ()))

    def constant(self, name: str, value: n.Expr) -> n.Named:
        marked = f"{name}{MARK}c{len(self.constants)}"
        return self.constants.setdefault((name, value), n.Named(marked, value))

    def window(
        self, window: Window, used_as: str, dtypes: Mapping[str, DType]
    ) -> n.Ref:
        declared = window.tensor.dtype
        dtype = resolve(declared, dtypes)
        if (window, dtype) not in self.windows:
            shape = self.shape(window.tensor)
            with blaming(window.loc):
                kind = views.gm_type(dtype, shape, n.Role.SHARED)
            variable = declared.name if isinstance(declared, DTypeVar) else None
            name = window.name(used_as) + (f"_{dtype}" if variable else "")
            marked = f"{name}{MARK}w{len(self.windows)}"
            ref = n.Ref(
                marked, views.flags_type(self.arch, shape) if window.flags else kind
            )
            self.windows[window, dtype] = n.Window(
                ref, window.flags, window.loc, variable
            )
        return self.windows[window, dtype].ref
