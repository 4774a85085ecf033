"""`--emit torch`: a C interface over the host's, and a Python package of operators over that."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

import black

from ascgen.base.names import unused_name
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.hosts.context import files as context_files
from ascgen.emit.hosts.torch.sizes import Axis, Inference, PythonNames
from ascgen.emit.names import identifier
from ascgen.emit.peers import has_ranks, has_shared
from ascgen.emit.plan import IN_CUBES, Argument, Entry, Plan
from ascgen.emit.rendering import Renderer
from ascgen.emit.text import comment
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import floors_of, size_names
from ascgen.ir.line_table import without_marks
from ascgen.ir.printer import print_module
from ascgen.ir.types import DType
from ascgen.ir.walk import find
from ascgen.sizes.nodes import BUILTINS, CORES, RANKS, RANKS_PER_SERVER, Scalar

_SERVICES = "init", "empty_shared", "synchronize", "close"
_INIT_PARAMS = "rank", "address", "shared_bytes", "library"

_SCHEMA_TYPES = {Scalar.INT: "SymInt", Scalar.FLOAT: "float", Scalar.BOOL: "bool"}


def _dtype(dtype: DType) -> str:
    return f"torch.{dtype.numpy_name}"


def _is_new(param: n.TensorParam) -> bool:
    """Whether the operator returns it. An optional output is the caller's."""
    return param.role is n.Role.OUT and not param.optional


def _docstring(text: str) -> str:
    plain = "\n".join(line[1:] for line in comment(text, ""))
    return plain.replace("\\", "\\\\").replace('"', '\\"')


class Operator:
    """One kernel, with an entry for each choice of dtypes.

    Its operator takes every size that a shape depends on, even those of `init`, because
    torch caches compiled graphs by their arguments.
    """

    def __init__(self, plan: Plan, entries: Sequence[Entry], name: str) -> None:
        self.entries, self.name, self.operator = entries, name, identifier(name)
        self.kernel = kernel = entries[0].kernel
        self.unit = entries[0].unit
        tensors = [p for p in kernel.params if isinstance(p, n.TensorParam)]
        self.results = [p for p in tensors if _is_new(p)]
        self.passed = [p for p in kernel.params if p not in self.results]
        self.required = [p for p in tensors if p in self.passed and not p.optional]
        self.ordered = (
            has_ranks(plan.module)
            or any(entry.counters for entry in entries)
            or not self.results
            # Inductor fails on an operator that may write an argument, and is given none to write.
            or any(p.optional and p.role is not n.Role.IN for p in tensors)
        )
        self.variables = [name for name, _ in kernel.dtypes if not self._is_told(name)]
        self.dims = [
            dim
            for dim in plan.dims
            if dim.name not in plan.fixed and any(dim in e.usage.dims for e in entries)
        ]
        shaping = size_names([entry.kernel.params for entry in entries])
        mentioned = shaping | size_names([d.default for d in self.dims if d.default])
        kernels = [entry.kernel for entry in entries]
        floors = {d.name: floors_of(plan.module, d, kernels) for d in self.dims}
        mentioned |= size_names(list(floors.values()))
        if RANKS_PER_SERVER.name in mentioned and not kernel.ranks_per_server:
            mentioned.add(RANKS.name)
        self.from_init = sorted((mentioned & plan.fixed) - {RANKS_PER_SERVER.name})
        if plan.has_cubes and CORES.name in self.from_init:
            self.from_init.remove(
                CORES.name
            )  # the Context itself compares it with its cubes
        self.derives_cores = kernel.has_cubes and CORES.name in mentioned
        self.per_server = RANKS_PER_SERVER.name in mentioned
        users = [each.name for each in (*kernel.params, *plan.dims)]
        # torch passes an operator's arguments by name to methods, which have a self.
        ours = ["self"] if self.required else ["self", "device"]
        if plan.has_cubes:
            ours.append(IN_CUBES.name)
        self.names = PythonNames(users + self.variables, ours)
        self.inference = Inference(floors, self.names, list(self._axes()))
        self.inference.infer(self.dims, {*plan.fixed, *BUILTINS})

    def _is_told(self, variable: str) -> bool:
        """Whether a tensor that is always passed has the dtype that `variable` has."""
        wanted = [dict(entry.kernel.dtypes)[variable] for entry in self.entries]
        return any(wanted == [t.dtype for t in self._types(p)] for p in self.required)

    def _types(self, param: n.TensorParam) -> list[n.ViewType]:
        """Its type in each dtype variant."""
        params = find([entry.kernel.params for entry in self.entries], n.TensorParam)
        return [each.ref.type for each in params if each.name == param.name]

    def _axes(self) -> Iterator[Axis]:
        """Those whose size does not depend on the dtypes."""
        for param in find(self.passed, n.TensorParam):
            shapes = [kind.shape for kind in self._types(param)]
            for index, sizes in enumerate(zip(*shapes, strict=True)):
                if len(set(sizes)) == 1:
                    yield Axis(param, index)

    def _scalar_type(self, param: n.ScalarParam) -> str:
        """That of a scalar whose dtype is an integer in one variant and a float in another is Scalar."""
        at = self.kernel.params.index(param)
        variants = find([e.kernel.params[at] for e in self.entries], n.ScalarParam)
        kinds = {_SCHEMA_TYPES[each.dtype.loaded] for each in variants}
        return kinds.pop() if len(kinds) == 1 else "Scalar"

    @property
    def arguments(self) -> dict[str, str]:
        """The operator's arguments, and their types in its schema."""
        typed, of = {}, self.names.of
        for index, param in enumerate(self.passed):
            if isinstance(param, n.ScalarParam):
                typed[of(param.name)] = self._scalar_type(param)
            else:
                kind = "Tensor" if param.role is n.Role.IN else f"Tensor(a{index}!)"
                typed[of(param.name)] = f"{kind}?" if param.optional else kind
        sizes = [dim.name for dim in self.dims] + self.from_init
        if self.per_server:
            sizes.append(RANKS_PER_SERVER.name)
        typed |= {self.names.size(size): "SymInt" for size in sizes}
        typed[self.unit.name] = "SymInt"
        typed |= {of(name): "ScalarType" for name in self.variables}
        return typed if self.required else typed | {"device": "Device"}

    @property
    def schema(self) -> str:
        typed: dict[str, str] = {}
        for name, kind in self.arguments.items():
            typed[unused_name(identifier(name), {*typed, "inf", "Ellipsis"})] = kind
        if self.ordered:
            typed[unused_name("turn", typed)] = "Tensor(turn!)"
        results = ", ".join(["Tensor"] * len(self.results))
        if len(self.results) != 1:
            results = f"({results})"
        return f"({', '.join(f'{kind} {name}' for name, kind in typed.items())}) -> {results}"

    @property
    def parameters(self) -> list[str]:
        """The positional ones of the function."""
        params, default = list[str](), " = None"  # for the optional tensors at the end
        for param in reversed(self.passed):
            if isinstance(param, n.ScalarParam):
                kind = {"SymInt": "int", "bool": "bool"}.get(
                    self._scalar_type(param), "float"
                )
            else:
                kind = "torch.Tensor | None" if param.optional else "torch.Tensor"
            if not kind.endswith("None"):
                default = ""
            params.insert(0, f"{self.names.of(param.name)}: {kind}{default}")
        return params

    @property
    def doc(self) -> str:
        lines = [self.kernel.doc or f"Launches {self.kernel.name}.", ""]
        for param in find(self.kernel.params, n.TensorParam):
            kinds: dict[str, dict[str, None]] = {}
            for kind in self._types(param):
                shape = ", ".join(map(readable, kind.shape))
                kinds.setdefault(shape, {})[kind.dtype.name] = None
            told = ", or ".join(f"{'|'.join(d)}[{shape}]" for shape, d in kinds.items())
            role = "returned" if _is_new(param) else param.role.value
            lines.append(f"{self.names.of(param.name)}: {told}, {role}")
        return _docstring("\n".join(lines).strip())

    def argument(self, argument: Argument) -> str:
        source = argument.source
        assert isinstance(source, (n.TensorParam, n.ScalarParam, n.DimDecl))
        name = self.names.of(source.name)
        if isinstance(source, n.DimDecl):
            return f"_o.Scalar({name!r}, {name})"
        if isinstance(source, n.ScalarParam):
            return f"_o.Scalar({name!r}, {name}, {_dtype(source.dtype)})"
        kind = source.ref.type
        value, new = ("None", ", new=True") if _is_new(source) else (name, "")
        shape = ", ".join(map(self.names.as_text, kind.shape))
        return f"_o.Tensor({name!r}, {source.role.value!r}, {value}, {_dtype(kind.dtype)}, [{shape}]{new})"


def _init(context: ContextCode) -> Inference:
    """How `init` comes by the dims among the fields of the host's Sizes."""
    users = [dim.name for dim in context.fixed_dims] + context.dtype_variables
    names = PythonNames(users, [*_INIT_PARAMS, context.unit.name])
    floors = {d.name: floors_of(context.module, d, []) for d in context.fixed_dims}
    inference = Inference(floors, names)
    cores = [CORES.name] if context.fixes_cores else []
    inference.infer(context.fixed_dims, [RANKS.name, RANKS_PER_SERVER.name, *cores])
    return inference


def files(context: ContextCode, renderer: Renderer) -> dict[str, str]:
    """Those of the Context, and the C interface and the package beside them."""
    plan, module = context.plan, context.module
    found = context_files(context, renderer)
    if not module.kernels:  # pipelines get no operator
        return found
    kernels: dict[str, list[Entry]] = {}
    for entry in plan.entries:
        kernels.setdefault(entry.kernel.name, []).append(entry)
    # Each namespace of torch.ops has a name of its own.
    names = PythonNames(kernels, [*_SERVICES, "name", "annotations"])
    built = f"{plan.transport.name}\n{without_marks(print_module(module))}"
    services = [s for s in _SERVICES if has_shared(module) or s != "empty_shared"]
    renderer = renderer.adding(
        prefix=f"ascgen_{plan.namespace}",
        digest=hashlib.sha256(built.encode(errors="replace")).hexdigest()[:16],
        exported=sorted([*services, *map(names.of, kernels)]),
        has_ranks=has_ranks(module),
        has_shared=has_shared(module),
        torch_dtype=_dtype,
        init=_init(context),
        operators=[Operator(plan, e, names.of(name)) for name, e in kernels.items()],
    )
    found["CMakeLists.txt"] = renderer.render("hosts/torch/CMakeLists.txt.j2")
    found[f"{plan.stem}_c.h"] = renderer.render("hosts/torch/c.h.j2")
    source = f"transports/{plan.transport.name}/torch.cpp.j2"
    found[f"{plan.stem}_c.cpp"] = renderer.render(source)
    # Python would take "coding:" in a first line as the file's encoding.
    banner = re.sub("coding[:=]", "coding ", renderer.banner)
    renderer = Renderer(banner, renderer.variables)
    package = f"{plan.namespace}_torch"
    for name in "__init__.py", "_session.py":
        code = renderer.render(f"hosts/torch/{name}.j2")
        code = black.format_str(code, mode=black.Mode(magic_trailing_comma=False))
        found[f"{package}/{name}"] = black.format_str(code, mode=black.Mode())
    for name in "_meeting.py", "_operators.py", "_streams.py":
        found[f"{package}/{name}"] = renderer.copy(f"torch/{name}.in")
    return found
