"""What the host files hold: each launch's parameters and checks, and the windows' layout."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from ascgen.emit import watchdog
from ascgen.emit.expressions import Code, Expressions
from ascgen.emit.peers import peer_ranks
from ascgen.emit.plan import Argument, Entry, Plan
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.limits import MAX_BLOCKS
from ascgen.ir.scalars import type_of
from ascgen.ir.types import DTYPES, U64
from ascgen.ir.views import byte_size
from ascgen.ir.walk import contains, find
from ascgen.ops.table import needs_real_cores
from ascgen.sizes import algebra
from ascgen.sizes.nodes import BUILTINS, RANKS_PER_SERVER, Scalar
from ascgen.sizes.ranges import Bounds

_SHOWN = {Scalar.INT: "{}", Scalar.FLOAT: "AsFloat({})", Scalar.BOOL: "AsBool({})"}


class Sizes(Expressions):
    """Sizes in the host's `Size`, whose arithmetic notices overflow and division by zero."""

    def leaf(self, expr: n.Expr) -> Code:
        if isinstance(expr, n.Named):
            return self.code(expr.value)
        assert isinstance(expr, (n.Dim, n.Builtin))
        return Code(self.name(expr.name), narrow=True)

    def name(self, size: str) -> str:
        return size if size in BUILTINS else self.names.of(size)

    def widened(self, code: Code) -> Code:
        return Code(f"Size({code.text})")

    def needs_function(self, expr: n.Apply) -> bool:
        return True

    def operation(self, expr: n.Apply, args: list[Code]) -> Code:
        if expr.op in ("if", "int"):
            texts = ", ".join(arg.text for arg in args)
            return Code(f"{'Choose' if expr.op == 'if' else 'Size'}({texts})")
        return super().operation(expr, args)


class Host:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.module, self.of = plan, plan.module, plan.names.of
        self.bounds = Bounds(self.module.dims, self.module.constraints)
        self.sizes = Sizes(plan.names, self.bounds)
        self.fixed_dims = [dim for dim in plan.dims if dim.name in plan.fixed]
        self.variables = dict.fromkeys(
            w.variable for w in self.module.windows if w.variable
        )
        self.servers = self._servers()
        self.fields = [(self.of(dim.name), _bounds_of(dim)) for dim in self.fixed_dims]
        if "cores" in plan.fixed:
            self.fields.append(("cores", "of every launch"))

    def given(self, entry: Entry) -> list[Argument]:
        """The arguments that the caller of a launch supplies."""
        return [
            each
            for each in entry.arguments
            if isinstance(each.source, (n.TensorParam, n.ScalarParam))
            or (
                isinstance(each.source, n.DimDecl)
                and each.source.name not in self.plan.fixed
            )
        ]

    def size_checks(self, entry: Entry) -> list[str]:
        """What must hold between the sizes of a launch."""
        used, windows = entry.usage, [window.ref for window in entry.usage.windows]
        own = (
            each for each in used.constraints if not size_names(each) <= self.plan.fixed
        )
        shapes = self._shape_checks(
            ref for ref, _ in used.tensors if ref not in windows
        )
        return list(dict.fromkeys([*self._constraint_checks(own), *shapes]))

    def peers(self, entry: Entry) -> list[str] | None:
        """The ranks that `entry` touches, or None if they may be any on its server."""
        found = peer_ranks(self.module, entry.kernel, self.plan.fixed)
        return None if found is None else list(map(self.sizes.text, found))

    def element_count(self, entry: Entry) -> str:
        """That of the kernel's first tensor."""
        shapes = (p.ref.type.shape for p in find(entry.kernel.params, n.TensorParam))
        return self.sizes.text(algebra.product(next(shapes, (n.Const(0),))))

    def context(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "dtype_fields": [self.of(name) for name in self.variables],
            "dtypes": [name.upper() for name in DTYPES],
            "itemsizes": [dtype.itemsize for dtype in DTYPES.values()],
            "servers": self.servers,
            **self._reach(),
            "create_checks": list(self._create_checks()),
            "windows": [self._window(window) for window in self.module.windows],
            "launches": [self._launch(entry) for entry in self.plan.entries],
            "messages": [(i, self._message(r)) for r, i in self.plan.messages.items()],
            "waits": [
                (i, watchdog.description(wait, self.plan.watchdog or 0))
                for wait, i in self.plan.waits.items()
            ],
            "has_workspace": any(e.usage.has(n.Workspace) for e in self.plan.entries),
        }

    def _servers(self) -> int | None:
        """The ranks per server, if all kernels agree on a number."""
        numbers = {kernel.ranks_per_server for kernel in self.module.kernels}
        if len(numbers) > 1 and RANKS_PER_SERVER.name in self.plan.fixed:
            raise Invalid(
                "asc.RANKS_PER_SERVER sizes a window, but the kernels give it different values"
            ).at(self.module.kernels[-1].loc)
        return numbers.pop() if len(numbers) == 1 else None

    def _reach(self) -> dict[str, Any]:
        """`linked` consecutive ranks need each other's memory mapped. 0 stands for all."""
        spans = [
            entry.kernel.ranks_per_server or 0
            for entry in self.plan.entries
            if contains(entry.usage.functions, n.At)
        ]
        return {
            "touches_peers": bool(spans),
            "linked": math.lcm(*spans) if spans else 0,
        }

    def _window(self, window: n.Window) -> dict[str, str]:
        size = self.sizes.text(byte_size(window.ref.type))
        if window.variable:
            dtype = window.ref.type.dtype.name.upper()
            size = (
                f"Choose(sizes.{self.of(window.variable)} == DType::{dtype}, {size}, 0)"
            )
        return {
            "name": self.of(window.ref.name),
            "label": string(window.ref.name),
            "bytes": size,
        }

    def dim_checks(self, dims: Iterable[n.DimDecl], known: set[str]) -> Iterator[str]:
        for dim in dims:
            name = self.of(dim.name)
            if dim.default and size_names(dim.default) <= known:
                yield f"{name} = {name} == DEFAULT ? ValueOf({self.sizes.text(dim.default)}) : {name};"
            top = "INT64_MAX" if dim.max is None else dim.max
            yield f"check.Dim({string(dim.name)}, {name}, {dim.min}, {top}, {dim.multiple_of});"

    def _constraint_checks(self, constraints: Iterable[n.Constraint]) -> Iterator[str]:
        for each in constraints:
            lead = f"{readable(each.condition)} does not hold"
            shown: list[str] = []
            for name in sorted(size_names(each)):
                shown += string(
                    f"{lead}, {'with ' * (not shown)}{name} = "
                ), self.sizes.name(name)
                lead = ""
            yield f"check.That({self.sizes.text(each.condition)}, {', '.join(shown or [string(lead)])});"

    def _shape_checks(self, refs: Iterable[n.Ref]) -> Iterator[str]:
        for ref in refs:
            for size in ref.type.shape:
                if self.bounds.of(size)[0] < 0:
                    message = string(
                        f"the size {readable(size)} of {ref.name} is negative or undefined"
                    )
                    yield f"check.That({self.sizes.text(n.Apply('>=', (size, n.Const(0))))}, {message});"

    def _create_checks(self) -> Iterator[str]:
        known = self.plan.fixed
        yield from self.dim_checks(
            [d for d in self.module.dims if d.name in known], known
        )
        everyone = [c for c in self.module.constraints if size_names(c) <= known]
        yield from self._constraint_checks(everyone)
        yield from self._shape_checks(window.ref for window in self.module.windows)

    def _launch(self, entry: Entry) -> dict[str, Any]:
        kernel, used, fixed = entry.kernel, entry.usage, self.plan.fixed
        params, docs, passed = ["aclrtStream stream"], [], []
        for argument in entry.arguments:
            source, name = argument.source, argument.name
            if isinstance(source, n.TensorParam):
                const = source.role is n.Role.IN
                params.append(f"{'const ' * const}void *{name}")
                kind = source.ref.type
                heap = ", from aclshmem_malloc" * (source.role is n.Role.SHARED)
                heap += ", or null" * source.optional
                docs.append(
                    f"{name}: {source.role.value} {kind.dtype}[{', '.join(map(readable, kind.shape))}]{heap}"
                )
                name = f"Address({name})"
            elif isinstance(source, n.Window):
                name = f"windows_[{self.module.windows.index(source)}]"
            elif isinstance(source, n.Workspace):
                name = f"workspace_ + {name}"
            elif argument in self.given(entry):
                params.append(f"{argument.scalar_type} {name}")
                if isinstance(source, n.DimDecl):
                    docs.append(f"{name}: {_bounds_of(source)}")
            passed.append(name)
        if entry.has_control:
            passed.insert(0, "control_")
        default = f"{kernel.cores}" if "cores" not in fixed else "DEFAULT"
        return {
            "entry": entry,
            "params": params,
            "default_cores": default,
            "docs": docs,
            "has_tensors": contains(kernel.params, n.TensorParam),
            "locals": [
                self.of(dim.name) for dim in self.fixed_dims if dim in used.dims
            ],
            "checks": list(dict.fromkeys(self._launch_checks(entry))),
            "workspaces": [
                (
                    a.name,
                    string(a.source.ref.name),
                    self.sizes.text(byte_size(a.source.ref.type)),
                )
                for a in entry.arguments
                if isinstance(a.source, n.Workspace)
            ],
            "passed": passed,
        }

    def _launch_checks(self, entry: Entry) -> Iterator[str]:
        kernel, used, fixed = entry.kernel, entry.usage, self.plan.fixed
        if "cores" in fixed:
            yield "cores = cores == DEFAULT ? sizes_.cores : cores;"
            yield 'check.That(cores == sizes_.cores, "cores must be ", sizes_.cores, ", as at Create");'
        yield from core_checks(entry, "chip_cores_", needs_real_cores(used))
        if kernel.ranks_per_server:
            yield 'check.Dim("the number of ranks", ranks, 1, INT64_MAX, ranks_per_server);'
        for window in used.windows:
            if window.variable:
                dtype, field = window.ref.type.dtype, self.of(window.variable)
                message = string(
                    f"the windows were not created with {window.variable} = {dtype}"
                )
                yield f"check.That(sizes_.{field} == DType::{dtype.name.upper()}, {message});"
        known = {dim.name for dim in used.dims} | set(BUILTINS)
        yield from self.dim_checks(
            [dim for dim in used.dims if dim.name not in fixed], known
        )
        yield from self.size_checks(entry)
        for param in kernel.params:
            name, label = self.of(param.name), string(param.name)
            if isinstance(param, n.TensorParam):
                kind = param.ref.type
                call = "CheckShared(check, " if kind.symmetric else "check.Tensor("
                size = self.sizes.text(byte_size(kind))
                if param.optional:
                    size = f"Choose({name} != nullptr, {size}, 0)"
                read = ", /* written */ false" if param.role is n.Role.IN else ""
                yield f"{call}{label}, {name}, {size}, {kind.dtype.itemsize}{read});"
            elif param.dtype == U64:
                yield f'check.That({name} <= INT64_MAX, {label}, " does not fit a signed 64-bit scalar");'

    def _message(self, require: n.Require) -> str:
        """The arguments that spell a failed requirement from its record's `values`."""
        parts, index = [], 0
        for part in require.message:
            if isinstance(part, str):
                parts.append(string(part))
            else:
                parts.append(_SHOWN[type_of(part)].format(f"values[{index}]"))
                index += 1
        return ", ".join(parts or ['""'])


def core_checks(entry: Entry, chip_cores: str, all_at_once: bool) -> Iterator[str]:
    """`chip_cores` is the limit, in C++, if the cores have to run `all_at_once`."""
    yield f'check.Dim("cores", cores, 1, {chip_cores if all_at_once else MAX_BLOCKS}, 1);'
    if not entry.usage.asks_core:
        yield "check.OneCore(cores);"


def _bounds_of(dim: n.DimDecl) -> str:
    text = f"{dim.min} or more" if dim.max is None else f"{dim.min} to {dim.max}"
    text += f", a multiple of {dim.multiple_of}" * (dim.multiple_of > 1)
    text += ", the same on all ranks" * dim.uniform
    return text + (
        f"; DEFAULT stands for {readable(dim.default)}" if dim.default else ""
    )
