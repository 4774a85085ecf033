"""The class Context, through which C++ launches the kernels. The other hosts build on it."""

from __future__ import annotations

import math
from typing import NamedTuple

from ascgen.emit.hosts.checks import RangeCheck, Sizes, default_in
from ascgen.emit.peers import peer_ranks
from ascgen.emit.plan import IN_CORES, IN_CUBES, Argument, Entry, Plan
from ascgen.emit.rendering import Renderer
from ascgen.emit.text import string
from ascgen.emit.watchdog import description
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.limits import MAX_BLOCKS
from ascgen.ir.scalars import BOOL, FLOAT, INT, type_of
from ascgen.ir.types import U64, dtypes_of
from ascgen.ir.views import byte_size
from ascgen.ir.walk import find
from ascgen.ops.table import needs_real_cores
from ascgen.sizes import algebra
from ascgen.sizes.nodes import BUILTINS, CORES, HAS_WHOLE_CUBES, RANKS_PER_SERVER, ZERO
from ascgen.sizes.ranges import Bounds

_SHOWN = {INT: "{}", FLOAT: "AsFloat({})", BOOL: "AsBool({})"}


class Area(NamedTuple):
    """A window or a workspace."""

    name: str
    label: str
    bytes: str


class ParamCheck(NamedTuple):
    """Of a tensor, or of an unsigned scalar that has to fit the kernel's signed one."""

    name: str
    label: str
    bytes: str = ""  # empty for the scalar
    itemsize: int = 0
    shared: bool = False
    written: bool = True


class ContextCode:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.module, self.of = plan, plan.module, plan.names.of
        module, fixed = plan.module, plan.fixed
        self.bounds = Bounds(module.dims, module.constraints)
        self.sizes = sizes = Sizes(plan.names)
        self.dtypes = dtypes_of(module.arch)
        self.most_blocks = MAX_BLOCKS
        self.servers = self._servers()
        # The struct Sizes: its numbers with their comments, and then its dtypes.
        self.fixed_dims = [dim for dim in plan.dims if dim.name in fixed]
        self.fixes_cores = CORES.name in fixed
        self.fields = {self.of(dim.name): _bounds_of(dim) for dim in self.fixed_dims}
        self.fixes_cubes = self.fixes_cores and plan.has_cubes
        self.unit = IN_CUBES if plan.has_cubes else IN_CORES  # of that field
        if self.fixes_cores:
            self.fields[self.unit.name] = "of every launch"
        # What each field gets from variables that are named after the sizes.
        self.field_values = {
            name: self.unit.of_cores() if name == self.unit.name else name
            for name in self.fields
        }
        variables = (window.variable for window in module.windows if window.variable)
        self.dtype_variables = list(dict.fromkeys(variables))
        self.dtype_fields = list(map(self.of, self.dtype_variables))
        # What Create checks.
        dims = (dim for dim in module.dims if dim.name in fixed)
        self.ranges = [self.range_check(dim, fixed) for dim in dims]
        constraints = (c for c in module.constraints if size_names(c) <= fixed)
        refs = (window.ref for window in module.windows)
        self.conditions = list(sizes.conditions(constraints, refs, self.bounds))
        self.windows = list(map(self._window, module.windows))
        self.launches = [LaunchCode(self, entry) for entry in plan.entries]
        self.messages = {i: _message(each) for each, i in plan.messages.items()}
        self.waits = {
            number: [
                string(f"{wait.loc.file}:"),
                plan.line_of(wait),
                *description(plan.module, wait, plan.watchdog),
            ]
            for wait, number in plan.waits.items()
        }
        touching = [e.kernel for e in plan.entries if e.touches_peers]
        self.touches_peers = bool(touching)
        # So many consecutive ranks need each other's memory mapped. 0 stands for all.
        spans = [kernel.ranks_per_server or 0 for kernel in touching]
        self.linked = math.lcm(*spans) if spans else 0

    def range_check(
        self, dim: n.DimDecl, known: set[str], *kernels: n.Kernel
    ) -> RangeCheck:
        """The dim's default counts if the sizes in it are `known`."""
        default = default_in(self.module, dim, known, kernels)
        return self.sizes.range_check(dim, default)

    def area(self, ref: n.Ref, name: str) -> Area:
        return Area(name, ref.name, self.sizes.text(byte_size(ref.type)))

    def _servers(self) -> int | None:
        """The ranks per server, if all kernels agree on a number."""
        numbers = {kernel.ranks_per_server for kernel in self.module.kernels}
        if len(numbers) > 1 and RANKS_PER_SERVER.name in self.plan.fixed:
            raise Invalid(
                "asc.RANKS_PER_SERVER sizes a window, but the kernels give it different values"
            ).at(self.module.kernels[-1].loc)
        return numbers.pop() if len(numbers) == 1 else None

    def _window(self, window: n.Window) -> Area:
        area = self.area(window.ref, self.of(window.ref.name))
        if not window.variable:
            return area
        dtype = window.ref.type.dtype.name.upper()
        chosen = f"sizes.{self.of(window.variable)} == DType::{dtype}"
        return area._replace(bytes=f"Choose({chosen}, {area.bytes}, 0)")


class LaunchCode:
    """The method of Context that launches `entry`."""

    def __init__(self, context: ContextCode, entry: Entry) -> None:
        self._context, self.entry, used = context, entry, entry.usage
        self.params = list(map(_declaration, entry.given))
        self.docs = list(filter(None, map(_doc, entry.given)))
        # The overload without the kernel's extras: its parameters, and what it passes on.
        absent = _absent_extras(entry)
        self.short_params = [
            _declaration(a) for a in entry.given if a.name not in absent
        ]
        self.short_args = [absent.get(each.name, each.name) for each in entry.given]
        self.needs_real_cores = needs_real_cores(used)
        # The size of every launch, if the windows depend on it.
        self.fixed_count = f"sizes_.{context.unit.name}"
        if entry.unit != context.unit:
            self.fixed_count += f" * {context.unit.cores}"
        self.locals = [context.of(d.name) for d in context.fixed_dims if d in used.dims]
        # The dtype that the windows must have been created with, for each dtype variable.
        self.dtypes = {w.variable: w.ref.type.dtype for w in used.windows if w.variable}
        known = {dim.name for dim in used.dims} | set(BUILTINS)
        own = (dim for dim in used.dims if dim not in context.fixed_dims)
        self.ranges = [context.range_check(dim, known, entry.kernel) for dim in own]
        # What must hold between the sizes. Create has checked what the windows need.
        fixed, windows = context.plan.fixed, [window.ref for window in used.windows]
        constraints = (
            each
            for each in used.constraints
            if not size_names(each) <= fixed and each.condition != HAS_WHOLE_CUBES
        )
        refs = (ref for ref, _ in used.tensors if ref not in windows)
        conditions = context.sizes.conditions(constraints, refs, context.bounds)
        self.conditions = list(dict.fromkeys(conditions))
        self.param_checks = list(filter(None, map(self._check, entry.given)))
        self.tensors = list(find(entry.kernel.params, n.TensorParam))
        self.workspaces = [
            context.area(each.source.ref, each.name)
            for each in entry.arguments
            if isinstance(each.source, n.Workspace)
        ]
        self.passed = list(map(self._passed, entry.arguments))
        if entry.has_control:
            self.passed.insert(0, "control_")

    def peers(self) -> list[str] | None:
        """The ranks that the kernel touches, or None if they may be any on its server."""
        plan = self._context.plan
        found = peer_ranks(plan.module, self.entry.kernel, plan.fixed)
        return None if found is None else list(map(self._context.sizes.text, found))

    def element_count(self) -> str:
        """That of the kernel's first tensor."""
        shapes = (param.ref.type.shape for param in self.tensors)
        return self._context.sizes.text(algebra.product(next(shapes, (ZERO,))))

    def _check(self, argument: Argument) -> ParamCheck | None:
        name, param = argument.name, argument.source
        if isinstance(param, n.ScalarParam) and param.dtype == U64:
            return ParamCheck(name, param.name)
        if not isinstance(param, n.TensorParam):
            return None
        kind, written = param.ref.type, param.role is not n.Role.IN
        size, itemsize = self._context.sizes.text(byte_size(kind)), kind.dtype.itemsize
        if param.optional:
            size = f"Choose({name} != nullptr, {size}, 0)"
        return ParamCheck(name, param.name, size, itemsize, kind.symmetric, written)

    def _passed(self, argument: Argument) -> str:
        match argument.source:
            case n.TensorParam():
                return f"Address({argument.name})"
            case n.Window() as window:
                return f"windows_[{self._context.module.windows.index(window)}]"
            case n.Workspace():
                return f"workspace_ + {argument.name}"
        return argument.name


def files(context: ContextCode, renderer: Renderer) -> dict[str, str]:
    """A CMake project with the library, and with a program for each kernel."""
    stem, transport = context.plan.stem, context.plan.transport
    folder = f"transports/{transport.name}"
    templates = {
        f"{stem}_kernel.cpp": f"{folder}/kernel.cpp.j2",
        f"{stem}_launch.h": "device/launch.h.j2",
        f"{stem}_host.h": f"{folder}/host.h.j2",
        f"{stem}_host.cpp": f"{folder}/host.cpp.j2",
        "ascgen_device.h": f"{folder}/device.h.j2",
        "ascgen_program.h": f"{folder}/program.h.j2",
        "CMakeLists.txt": "hosts/context/CMakeLists.txt.j2",
    }
    if context.module.kernels:  # it may have only pipelines
        templates["main.cpp"] = "hosts/program/main.cpp.j2"
    if transport.has_communicator:
        templates["ascgen_region.h"] = f"{folder}/region.h.j2"
    rendered = {name: renderer.render(each) for name, each in templates.items()}
    return rendered | {"ascgen_checks.h": renderer.copy("host/ascgen_checks.h")}


def _absent_extras(entry: Entry) -> dict[str, str]:
    """What stands for each extra that a caller leaves out, by its name in C++."""
    absent = {}
    for each in entry.given:
        if isinstance(each.source, n.TensorParam) and each.source.optional:
            absent[each.source.name] = each.name, "nullptr"
        elif isinstance(each.source, n.DimDecl) and each.source.default is not None:
            absent[each.source.name] = each.name, "DEFAULT"
    for name in entry.kernel.extras:
        if name not in absent:
            raise Invalid(
                f"a launch of {entry.kernel.name} cannot leave out {name!r}",
                "extras are optional tensors, and dims that have a default and are not fixed",
            ).at(entry.kernel.loc)
    return dict(absent[name] for name in entry.kernel.extras)


def _declaration(argument: Argument) -> str:
    if not isinstance(argument.source, n.TensorParam):
        return f"{argument.scalar_type} {argument.name}"
    pointer = "const void *" if argument.source.role is n.Role.IN else "void *"
    return pointer + argument.name


def _doc(argument: Argument) -> str | None:
    source = argument.source
    if isinstance(source, n.DimDecl):
        return f"{argument.name}: {_bounds_of(source)}"
    if not isinstance(source, n.TensorParam):
        return None
    shape = ", ".join(map(readable, source.ref.type.shape))
    text = f"{argument.name}: {source.role.value} {source.ref.type.dtype}[{shape}]"
    if source.role is n.Role.SHARED:
        text += ", from aclshmem_malloc"
    return f"{text}, or null" if source.optional else text


def _bounds_of(dim: n.DimDecl) -> str:
    text = f"{dim.min} or more" if dim.max is None else f"{dim.min} to {dim.max}"
    if dim.multiple_of > 1:
        text += f", a multiple of {dim.multiple_of}"
    if dim.uniform:
        text += ", the same on all ranks"
    if dim.default:
        text += f"; DEFAULT stands for {readable(dim.default)}"
    return text


def _message(require: n.Require) -> list[str]:
    """The parts of a failed requirement's message, over its record's `values`."""
    parts, index = [], 0
    for part in require.message:
        if isinstance(part, str):
            parts.append(string(part))
        else:
            parts.append(_SHOWN[type_of(part)].format(f"values[{index}]"))
            index += 1
    return parts or [string("")]
