"""What the functions of one module share: the dims, constants, windows and helpers met so far."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from ascgen.frontend.api.dtype_vars import DTypeVar, resolve_dtype
from ascgen.frontend.api.records import Record
from ascgen.frontend.api.sizes import (
    CYCLES_PER_US,
    DeclaredConstraint,
    DeclaredDim,
    Size,
)
from ascgen.frontend.api.tensors import Tensor, Window
from ascgen.hw.arch import Arch, CoreKind
from ascgen.hw.parts import Space
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.buffers import BufferLayout, BufferLayouts
from ascgen.ir.diagnostics import Invalid, Loc, blaming
from ascgen.ir.expr_printer import MARK
from ascgen.ir.kernel_usage import size_names, with_limits
from ascgen.ir.types import DType
from ascgen.ir.walk import find, rewrite, statements
from ascgen.sizes.nodes import CORES, ONE, RANKS, RANKS_PER_SERVER
from ascgen.sizes.ranges import Bounds, upper_limits

T = TypeVar("T")
# What a buffer assumes of the ranks, if no constraint bounds them.
_ASSUMED = {RANKS: 128, RANKS_PER_SERVER: 128}


class HelperTable:
    """The helpers lowered so far, by helper and arguments.

    `varying` has the sizes and strides of their views that are passed at run time.
    """

    def __init__(self, varying: Mapping[object, set[n.Measure]]) -> None:
        # Each with the records that it finds in its callers' tensors.
        self.lowered: dict[object, tuple[n.Helper, list[n.Record]]] = {}
        self.functions: dict[str, n.Helper] = {}  # by their marked names
        self._marked: dict[tuple[n.Helper, CoreKind], n.Helper] = {}
        # The sizes and strides that have differed between the calls of a helper.
        self.differing: dict[object, set[n.Measure]] = defaultdict(set)
        self._varying = varying
        self._first_views: dict[object, n.ViewType] = {}

    def add(self, made: n.Helper, kind: CoreKind) -> n.Helper:
        """Arguments that make no difference to the code share one function, on one kind of core."""
        new = replace(made, name=f"{made.name}{MARK}{len(self.lowered)}")
        helper = self._marked.setdefault((made, kind), new)
        return self.functions.setdefault(helper.name, helper)

    def parameter(self, helper: object, name: str, arg: n.Arg) -> n.Arg:
        """The parameter for `arg`. A size that all calls share stays in the helper by name."""
        if not isinstance(arg, n.View):
            return validation.parameter(name, arg)
        kind = views.view_type(arg)
        # The room of a tile is always a constant.
        fixed = kind.strides if kind.space.is_tiled else kind.strides[-1:]
        shapeless = replace(kind, shape=(), strides=fixed)
        key = helper, name, shapeless, tuple(size == ONE for size in kind.shape)
        first = self._first_views.setdefault(key, kind)
        compared = [("shape", first.shape, kind.shape)]
        if not (views.is_dense(first) and views.is_dense(kind)):
            compared.append(("stride", first.strides, kind.strides))
        for what, old, new in compared:
            for axis, (a, b) in enumerate(zip(old, new, strict=True)):
                if a != b:
                    self.differing[key].add(n.Measure(name, what, axis))
        return validation.parameter(name, arg, self._varying.get(key, ()))

    def profiles_in(self, block: Iterable[n.Stmt]) -> Iterator[n.Profile]:
        """The starts and ends of timed regions in `block` and in the helpers that it calls."""
        blocks, called = [tuple(block)], set()
        for each in blocks:
            for stmt in statements(each):
                if isinstance(stmt, n.Call) and stmt.name not in called:
                    called.add(stmt.name)
                    blocks.append(self.functions[stmt.name].body)
                elif isinstance(stmt, n.Profile):
                    yield stmt


class ModuleBuilder:
    """After an `earlier` round over the same kernels, it knows all constraints from the start.

    With `shared`, one function serves the views that differed between a helper's calls.
    """

    def __init__(
        self, arch: Arch, earlier: ModuleBuilder | None = None, shared: bool = False
    ) -> None:
        self.arch, self.uses_counter_rate = arch, False
        self.dims: dict[str, n.DimDecl] = {}
        self.constants: dict[tuple[str, n.Expr], n.Named] = {}
        self.windows: dict[tuple[Window, DType], n.Window] = {}
        varying = earlier.helpers.differing if earlier and shared else {}
        self.helpers: HelperTable = HelperTable(varying)
        self.assumed: list[n.Constraint] = list(earlier.assumed) if earlier else []
        self.considered: dict[DeclaredConstraint, None] = {}
        self._declared: set[DeclaredDim] = set()
        self._laid_out: list[BufferLayout] = []
        self.consider(earlier.considered if earlier else ())

    def size(self, size: Size, name: str = "") -> n.Expr:
        """The expression of `size`, whose dims are declared. A formula goes by `name`."""
        for declared in size.dims:
            self._declare(declared)
        named = name and isinstance(size.expr, n.Apply)
        expr = self.on_chip(size.expr)
        return self.constant(name, expr) if named else expr

    def on_chip(self, root: T, by_name: bool = True) -> T:
        """`root`, with the chip's value for asc.CYCLES_PER_US."""
        if CYCLES_PER_US.expr not in set(find(root, n.Builtin)):
            return root
        self.uses_counter_rate = True
        number = n.Const(self.arch.counter_mhz)
        rate = self.constant("CYCLES_PER_US", number) if by_name else number
        return rewrite(root, lambda node: rate if node == CYCLES_PER_US.expr else node)

    def record_size(self, record: Record) -> n.Expr:
        return self.size(record.size, f"{record.name}_BYTES")

    def shape(self, tensor: Tensor) -> views.Shape:
        shape = tuple(map(self.size, tensor.shape))
        return (*shape, self.record_size(tensor.record)) if tensor.record else shape

    def constant(self, name: str, value: n.Expr) -> n.Named:
        marked = f"{name}{MARK}c{len(self.constants)}"
        return self.constants.setdefault((name, value), n.Named(marked, value))

    def window(self, window: Window, name: str, dtypes: Mapping[str, DType]) -> n.Ref:
        declared = window.tensor.dtype
        key = window, (dtype := resolve_dtype(declared, dtypes))
        if key not in self.windows:
            shape = self.shape(window.tensor)
            with blaming(window.loc):
                kind = views.gm_type(dtype, shape, n.Role.SHARED)
            if window.flags:
                kind = views.flags_type(self.arch, shape)
            variable = declared.name if isinstance(declared, DTypeVar) else None
            name = window.name(name) + (f"_{dtype}" if variable else "")
            ref = n.Ref(f"{name}{MARK}w{len(self.windows)}", kind)
            self.windows[key] = n.Window(ref, window.flags, window.loc, variable)
        return self.windows[key].ref

    def _declare(self, declared: DeclaredDim) -> None:
        if declared in self._declared:
            return
        self._declared.add(declared)
        for other in declared.needs:
            self._declare(other)
        decl = declared.decl
        # The IR has its dims before its constants.
        decl = replace(decl, default=self.on_chip(decl.default, by_name=False))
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
            self.considered[constraint] = None
            for size, _, _ in upper_limits(constraint.condition.expr):
                if isinstance(size, n.Builtin) or size_names(size) <= set(self.dims):
                    self.size(constraint.condition)

    @property
    def constraints(self) -> list[n.Constraint]:
        applicable = [
            n.Constraint(self.on_chip(each.condition.expr), each.loc)
            for each in self.considered
            if self._declared.issuperset(each.condition.dims)
        ]
        return sorted(applicable, key=lambda each: each.loc.line) + self.assumed

    def bounds(self) -> Bounds:
        return Bounds(self.dims.values(), self.constraints)

    def _buffers(self) -> BufferLayouts:
        return BufferLayouts(self.arch, self.dims.values(), self.constraints)

    def buffer(
        self, space: Space, dtype: DType, shape: views.Shape, loc: Loc
    ) -> BufferLayout:
        """The layout of a buffer, which may rest on a new assumption."""
        needed = with_limits(size_names(shape), self.constraints)
        for size, top in (_ASSUMED | {CORES: self.arch.max_cores}).items():
            if size.name in needed and math.isinf(self.bounds().of(size)[1]):
                limit = n.Apply("<=", (size, n.Const(top)))
                self.assumed.append(n.Constraint(limit, loc))
        self._laid_out.append(self._buffers().smallest(space, dtype, shape))
        return self._laid_out[-1]

    @property
    def has_late_constraint(self) -> bool:
        """Whether a constraint came after a buffer whose layout it changes."""
        smallest = self._buffers().smallest
        return any(
            smallest(old.type.space, old.type.dtype, old.type.shape) != old
            for old in set(self._laid_out)
        )
