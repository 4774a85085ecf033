"""What a kernel uses, through all its helpers: the facts that a launch depends on."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ascgen.hw.parts import Space
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.walk import contains, find, remembered, statements, walk
from ascgen.sizes.nodes import BUILTIN_SIZES, CORE, HAS_WHOLE_CUBES, RANKS
from ascgen.sizes.ranges import upper_limits
from ascgen.sizes.solver import default_floors


def size_names(root: object) -> set[str]:
    """The dims and built-in sizes in `root`."""
    return {
        node.name
        for node in walk(root)
        if type(node) is n.Dim or (type(node) is n.Builtin and node in BUILTIN_SIZES)
    }


def has_default(dim: n.DimDecl, known: Iterable[str]) -> bool:
    """Whether `dim` has a default that needs only the `known` sizes."""
    return dim.default is not None and size_names(dim.default) <= set(known)


def floors_of(
    module: n.Module, dim: n.DimDecl, kernels: Sequence[n.Kernel]
) -> list[n.Expr]:
    """What the default of `dim` must reach, wherever the sizes in it are given.

    Only those constraints count that the windows or a launch of one of `kernels` must meet.
    """

    def is_checked(floor: n.Expr) -> bool:
        names = {dim.name, *(each.name for each in find(floor, n.Dim))}
        used = ({d.name for d in usage(module, each).dims} for each in kernels)
        return any(names <= sizes for sizes in (fixed_sizes(module), *used))

    return list(filter(is_checked, _floors(module).get(dim.name, [])))


@remembered
def _floors(module: n.Module) -> dict[str, list[n.Expr]]:
    return default_floors(module.dims, module.constraints)


def as_declared(dims: Iterable[n.DimDecl]) -> list[n.DimDecl]:
    """The order that dims have in every generated interface."""
    return sorted(dims, key=lambda dim: (dim.loc.file, dim.loc.line, dim.name))


@remembered
def fixed_sizes(module: n.Module) -> set[str]:
    """The sizes of windows and shared tensors: the same on all ranks and launches."""
    shared = [p for p in find(module.kernels, n.TensorParam) if p.role is n.Role.SHARED]
    return size_names([module.windows, shared]) | {RANKS.name}


def reachable(module: n.Module, function: n.Function) -> list[n.Function]:
    """`function` and the helpers that it can call."""
    return [function, *_called(module, function.body)]


def _called(module: n.Module, block: n.Block) -> list[n.Helper]:
    found: dict[str, n.Helper] = {}
    names = _calls_in(block)
    for name in names:
        if name not in found:
            found[name] = module.helper(name)
            names += _calls_of(found[name])
    return list(found.values())


def _calls_in(block: n.Block) -> list[str]:
    return [stmt.name for stmt in statements(block) if isinstance(stmt, n.Call)]


@remembered
def _calls_of(helper: n.Helper) -> list[str]:
    return _calls_in(helper.body)


def reached(module: n.Module, block: n.Block) -> list[n.Stmt]:
    """The statements of `block`, and of the helpers that it can call."""
    bodies = block, *(helper.body for helper in _called(module, block))
    return [stmt for body in bodies for stmt in statements(body)]


@dataclass(frozen=True)
class Usage:
    """`dims` are those that a launch needs, and `constraints` what it must check."""

    functions: list[n.Function]
    statements: list[n.Stmt]
    windows: list[n.Window]
    dims: list[n.DimDecl]
    constraints: list[n.Constraint]

    def has(self, kind: type) -> bool:
        return kind in self._kinds

    @functools.cached_property
    def _kinds(self) -> set[type]:
        return set(map(type, self.statements))

    @functools.cached_property
    def asks_core(self) -> bool:
        """Without asc.core(), all cores would do the same work, so a launch can have only one."""
        return self.has_cubes or CORE in find(self.functions, n.Builtin)

    @property
    def has_cubes(self) -> bool:
        kernel = self.functions[0]
        return isinstance(kernel, n.Kernel) and kernel.has_cubes

    @functools.cached_property
    def keeps_state(self) -> bool:
        """Whether one launch can leave anything to the next."""
        params = find(self.functions[0].params, n.TensorParam)
        is_shared = any(param.role is n.Role.SHARED for param in params)
        return bool(self.windows) or is_shared or contains(self.functions, n.Epoch)

    @property
    def tensors(self) -> list[tuple[n.Ref, Loc]]:
        """Everything that is declared with a shape, and where."""
        kernel, kinds = self.functions[0], (n.Buffer, n.Workspace)
        found = [(p.ref, kernel.loc) for p in find(kernel.params, n.TensorParam)]
        declared = (stmt for stmt in self.statements if isinstance(stmt, kinds))
        return found + [(each.ref, each.loc) for each in (*self.windows, *declared)]

    def bytes_in(self, memory: Space) -> int:
        """Where the last buffer in a local memory ends."""
        ends = (
            (stmt.offset or 0) + stmt.size
            for stmt in self.statements
            if isinstance(stmt, n.Buffer) and stmt.ref.type.space is memory
        )
        return max(ends, default=0)

    @property
    def ops(self) -> list[n.Op]:
        return [stmt for stmt in self.statements if isinstance(stmt, n.Op)]


def usage(module: n.Module, kernel: n.Kernel) -> Usage:
    """Nobody may change the result."""
    known = _usages(module)
    if id(kernel) not in known:  # an entry holds its kernel, so no other gets that id
        known[id(kernel)] = _usage(module, kernel)
    return known[id(kernel)]


@remembered
def _usages(module: n.Module) -> dict[int, Usage]:
    return {}


def _usage(module: n.Module, kernel: n.Kernel) -> Usage:
    functions = reachable(module, kernel)
    names = {ref.name for ref in find(functions, n.Ref)}
    names |= {epoch.window or "" for epoch in find(functions, n.Epoch)}
    windows = [window for window in module.windows if window.ref.name in names]
    sizes = with_limits(size_names([functions, windows]), module.constraints)
    sizes |= {size.name for size in BUILTIN_SIZES}
    constraints = [each for each in module.constraints if size_names(each) <= sizes]
    if kernel.has_cubes:
        constraints.append(n.Constraint(HAS_WHOLE_CUBES, kernel.loc))
    return Usage(
        functions,
        [stmt for function in functions for stmt in statements(function.body)],
        windows,
        [dim for dim in module.dims if dim.name in sizes],
        constraints,
    )


def needed_dims(module: n.Module, kernel: n.Kernel) -> list[n.DimDecl]:
    """The dims of a launch, and those that the windows are created with."""
    used, fixed = usage(module, kernel).dims, fixed_sizes(module)
    return [dim for dim in module.dims if dim in used or dim.name in fixed]


def with_limits(sizes: set[str], constraints: Iterable[n.Constraint]) -> set[str]:
    """`sizes` and those that bound them: a buffer's layout may rest on such a bound."""
    limits = [
        (size_names(size), size_names(limit))
        for each in constraints
        for size, limit, _ in upper_limits(each.condition)
    ]
    for _ in limits:
        sizes = sizes.union(*(more for size, more in limits if size <= sizes))
    return sizes
