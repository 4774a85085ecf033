"""`--emit torch`: a C interface over the host's, and a Python package of operators over that."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import black

from ascgen.base.names import unused_name
from ascgen.emit.host import Host
from ascgen.emit.hosts.torch.sizes import Axis, Inference, PythonNames
from ascgen.emit.names import identifier
from ascgen.emit.plan import Argument, Entry
from ascgen.emit.text import comment
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.printer import print_module
from ascgen.ir.types import DTYPES, DType
from ascgen.ir.walk import find
from ascgen.sizes.nodes import BUILTINS, CORES, RANKS, RANKS_PER_SERVER

_SERVICES = "init", "empty_shared", "synchronize", "close"
_INIT_PARAMS = "rank", "address", "shared_bytes", "library"


def _dtype(dtype: DType) -> str:
    return f"torch.{dtype.numpy_name}"


def _is_new(param: n.TensorParam) -> bool:
    """Whether the operator returns it. An optional output is the caller's."""
    return param.role is n.Role.OUT and not param.optional


def _docstring(text: str) -> str:
    plain = "\n".join(line[1:] for line in comment(text, ""))
    return plain.replace("\\", "\\\\").replace('"', '\\"')


def _has_peers(module: n.Module) -> bool:
    """Whether anything would differ if there were other ranks, or needs sizes from `init`."""
    builtins = {each.name for each in find(module, n.Builtin)}
    return bool(
        module.windows
        or builtins & {"rank", RANKS.name, RANKS_PER_SERVER.name}
        or any(kernel.ranks_per_server for kernel in module.kernels)
        or _has_shared(module)
    )


def _has_shared(module: n.Module) -> bool:
    return any(p.role is n.Role.SHARED for p in find(module.kernels, n.TensorParam))


class Operator:
    """One kernel, with an entry for each choice of dtypes.

    Its operator takes every size that a shape depends on, even those of `init`, because
    torch caches compiled graphs by their arguments.
    """

    def __init__(self, host: Host, entries: Sequence[Entry], name: str) -> None:
        self.host, self.entries, self.name = host, entries, name
        self.operator = identifier(name)
        kernel, plan = entries[0].kernel, host.plan
        self.kernel = kernel
        tensors = [p for p in kernel.params if isinstance(p, n.TensorParam)]
        self.results = [p for p in tensors if _is_new(p)]
        self.passed = [p for p in kernel.params if p not in self.results]
        self.required = [p for p in tensors if p in self.passed and not p.optional]
        self.ordered = (
            _has_peers(plan.module)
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
        if RANKS_PER_SERVER.name in mentioned and not kernel.ranks_per_server:
            mentioned.add(RANKS.name)
        self.from_init = sorted((mentioned & plan.fixed) - {RANKS_PER_SERVER.name})
        self.per_server = RANKS_PER_SERVER.name in mentioned
        users = [each.name for each in (*kernel.params, *plan.dims)]
        # torch passes an operator's arguments by name to methods, which have a self.
        ours = ["self"] + ["device"] * (not self.required)
        self.names = PythonNames(users + self.variables, ours)
        self.inference = Inference(self.names, list(self._axes()))
        self.inference.infer(self.dims, {*plan.fixed, *BUILTINS})

    def _is_told(self, variable: str) -> bool:
        """Whether a tensor that is always passed has the dtype that `variable` has."""
        return any(
            all(
                self._in(entry, param).ref.type.dtype
                == dict(entry.kernel.dtypes)[variable]
                for entry in self.entries
            )
            for param in self.required
        )

    def _in(self, entry: Entry, param: n.TensorParam) -> n.TensorParam:
        own = entry.kernel.params[self.kernel.params.index(param)]
        assert isinstance(own, n.TensorParam)
        return own

    def _axes(self) -> Iterator[Axis]:
        """Those whose size does not depend on the dtypes."""
        for param in self.passed:
            if isinstance(param, n.TensorParam):
                shapes = [self._in(e, param).ref.type.shape for e in self.entries]
                for index, sizes in enumerate(zip(*shapes, strict=True)):
                    if len(set(sizes)) == 1:
                        yield Axis(param, index)

    def _scalar_type(self, param: n.ScalarParam) -> str:
        """That of a scalar whose dtype is an integer in one form and a float in another is Scalar."""
        at = self.kernel.params.index(param)
        forms = find([e.kernel.params[at] for e in self.entries], n.ScalarParam)
        kinds = {"float" if each.dtype.is_float else "SymInt" for each in forms}
        return kinds.pop() if len(kinds) == 1 else "Scalar"

    def _typed(self) -> dict[str, str]:
        """The operator's arguments, and their types in its schema."""
        typed, of = {}, self.names.of
        for index, param in enumerate(self.passed):
            if isinstance(param, n.ScalarParam):
                typed[of(param.name)] = self._scalar_type(param)
            else:
                written = f"(a{index}!)" * (param.role is not n.Role.IN)
                typed[of(param.name)] = f"Tensor{written}{'?' * param.optional}"
        sizes = [dim.name for dim in self.dims] + self.from_init
        sizes += [RANKS_PER_SERVER.name] * self.per_server + [CORES.name]
        typed |= {self.names.size(size): "SymInt" for size in sizes}
        typed |= {of(name): "ScalarType" for name in self.variables}
        return typed if self.required else typed | {"device": "Device"}

    @property
    def arguments(self) -> list[str]:
        return list(self._typed())

    @property
    def schema(self) -> str:
        typed: dict[str, str] = {}
        for name, kind in self._typed().items():
            typed[unused_name(identifier(name), {*typed, "inf", "Ellipsis"})] = kind
        if self.ordered:
            typed[unused_name("turn", typed)] = "Tensor(turn!)"
        results = ", ".join(["Tensor"] * len(self.results))
        declared = ", ".join(f"{kind} {name}" for name, kind in typed.items())
        return (
            f"({declared}) -> {results if len(self.results) == 1 else f'({results})'}"
        )

    @property
    def signature(self) -> str:
        params, may_omit = [], True
        for param in reversed(self.passed):
            if isinstance(param, n.ScalarParam):
                kind = "int" if self._scalar_type(param) == "SymInt" else "float"
            else:
                kind = "torch.Tensor" + " | None" * param.optional
            may_omit &= kind.endswith("None")
            params.append(f"{self.names.of(param.name)}: {kind}{' = None' * may_omit}")
        found = self.inference.keywords
        keywords = [found[dim.name] for dim in self.dims if dim.name in found]
        keywords += [f"{self.names.of(name)}: torch.dtype" for name in self.variables]
        keywords += ["device: torch.device | str"] * (not self.required)
        if CORES.name not in self.host.plan.fixed:
            keywords.append(f"cores: int = {self.kernel.cores}")
        return ", ".join(params[::-1] + ["*"] * bool(keywords) + keywords)

    @property
    def returns(self) -> str:
        tensors = ", ".join(["torch.Tensor"] * len(self.results))
        return f"tuple[{tensors}]" if len(self.results) > 1 else tensors or "None"

    @property
    def doc(self) -> str:
        lines = [self.kernel.doc or f"Launches {self.kernel.name}.", ""]
        for param in find(self.kernel.params, n.TensorParam):
            forms = (self._in(entry, param).ref.type for entry in self.entries)
            kinds: dict[str, dict[str, None]] = {}
            for kind in forms:
                shape = ", ".join(map(readable, kind.shape))
                kinds.setdefault(shape, {})[kind.dtype.name] = None
            told = ", or ".join(f"{'|'.join(d)}[{shape}]" for shape, d in kinds.items())
            role = "returned" if _is_new(param) else param.role.value
            lines.append(f"{self.names.of(param.name)}: {told}, {role}")
        return _docstring("\n".join(lines).strip())

    @property
    def lines(self) -> list[str]:
        sizes = self.from_init
        if CORES.name in self.host.plan.fixed:
            sizes = sorted({*sizes, CORES.name})
        lines = [f"{self.names.size(s)} = _SESSION.size({s!r})" for s in sizes]
        if self.per_server:
            lines.append(
                f"ranks_per_server = {self.kernel.ranks_per_server or 'ranks'}"
            )
        if not self.required:
            lines.append("device = torch.device(device)")
        return lines + self.inference.lines

    @property
    def forms(self) -> list[dict[str, Any]]:
        return [
            {
                "entry": entry.name,
                "arguments": [
                    *map(self._argument, self.host.given(entry)),
                    '_o.Scalar("cores", cores)',
                ],
                "options": list(self._options(entry)),
            }
            for entry in self.entries
        ]

    def _argument(self, argument: Argument) -> str:
        source = argument.source
        assert isinstance(source, (n.TensorParam, n.ScalarParam, n.DimDecl))
        name = self.names.of(source.name)
        if isinstance(source, n.DimDecl):
            return f"_o.Scalar({name!r}, {name})"
        if isinstance(source, n.ScalarParam):
            return f"_o.Scalar({name!r}, {name}, {_dtype(source.dtype)})"
        kind, new = source.ref.type, _is_new(source)
        shape = ", ".join(map(self.names.as_text, kind.shape))
        return (
            f"_o.Tensor({name!r}, {source.role.value!r}, {None if new else name}, "
            f"{_dtype(kind.dtype)}, [{shape}]{', new=True' * new})"
        )

    def _options(self, entry: Entry) -> Iterator[str]:
        if self.variables:
            chosen = dict(entry.kernel.dtypes)
            named = ((self.names.of(v), _dtype(chosen[v])) for v in self.variables)
            yield f"dtypes=[{', '.join(f'({v!r}, {v}, {d})' for v, d in named)}]"
        if self.from_init:
            yield f"fixed={_mapping(self.from_init, self.names)}"
        if not self.required:
            yield "device=device"


def _mapping(keys: Sequence[str], names: PythonNames) -> str:
    return f"{{{', '.join(f'{key!r}: {names.size(key)}' for key in keys)}}}"


def _init(host: Host) -> dict[str, Any]:
    """The parameters of `init` that are the fields of the host's Sizes."""
    dims, variables = [d.name for d in host.fixed_dims], list(map(str, host.variables))
    names = PythonNames(dims + variables, _INIT_PARAMS)
    cores = [CORES.name] * (CORES.name in host.plan.fixed)
    inference = Inference(names)
    inference.infer(host.fixed_dims, [RANKS.name, RANKS_PER_SERVER.name, *cores])
    if any(RANKS_PER_SERVER.name in line for line in inference.lines):
        inference.lines.insert(0, f"ranks_per_server = {host.servers or 'ranks'}")
    params = [inference.keywords[name] for name in dims]
    params += [f"{name}: int" for name in cores]
    params += [f"{names.of(name)}: torch.dtype" for name in variables]
    return {
        "params": params,
        "lines": inference.lines,
        "sizes": _mapping(dims + cores, names),
        "dtypes": _mapping(variables, names),
    }


def torch_files(
    context: dict[str, Any], render: Callable[[str, dict[str, Any]], str]
) -> dict[str, str]:
    host: Host = context["host"]
    plan, module = host.plan, host.module
    kernels: dict[str, list[Entry]] = {}
    for entry in plan.entries:
        kernels.setdefault(entry.kernel.name, []).append(entry)
    # Each namespace of torch.ops has a name of its own.
    names = PythonNames(kernels, [*_SERVICES, "name", "annotations"])
    has_shared = _has_shared(module)
    built = f"{plan.transport.name}\n{print_module(module)}"
    services = [each for each in _SERVICES if has_shared or each != "empty_shared"]
    # Python would take "coding:" in a first line as the file's encoding.
    banner = re.sub("coding[:=]", "coding ", context["banner"])
    context = context | {
        "prefix": f"ascgen_{plan.namespace}",
        "digest": hashlib.sha256(built.encode(errors="replace")).hexdigest()[:16],
        "python_banner": "\n".join(comment(banner, "#")),
        "exported": sorted([*services, *map(names.of, kernels)]),
        "has_peers": _has_peers(module),
        "has_shared": has_shared,
        "torch_dtypes": list(map(_dtype, DTYPES.values())),
        "init": _init(host),
        "operators": [Operator(host, e, names.of(name)) for name, e in kernels.items()],
    }
    files = {
        f"{plan.stem}_c.h": render("torch/c.h.j2", context),
        f"{plan.stem}_c.cpp": render(f"torch/{plan.transport.name}.cpp.j2", context),
    }
    mode = black.Mode(magic_trailing_comma=False)
    for name in "__init__.py", "_operators.py", "_session.py":
        code = black.format_str(render(f"torch/{name}.j2", context), mode=mode)
        files[f"{plan.namespace}_torch/{name}"] = black.format_str(
            code, mode=black.Mode()
        )
    return files
