"""The C++ of one form of an operator: how its call is solved for its sizes, and how it is made."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascgen.emit.expressions import Code, literal
from ascgen.emit.host import Host, Sizes, core_checks
from ascgen.emit.hosts.aclnn.settings import (
    DEFAULT_CORES,
    Form,
    Operator,
    is_input,
    needs_group,
)
from ascgen.emit.names import Names
from ascgen.emit.plan import Entry
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT
from ascgen.ir.types import DType
from ascgen.ir.views import byte_size
from ascgen.ir.walk import contains
from ascgen.ops.table import needs_real_cores
from ascgen.sizes.nodes import CORES, RANK, RANKS

SERVER_RANKS = 8  # the devices of an Atlas A2 that all reach each other


def data_type(dtype: DType) -> str:
    special = {"float32": "FLOAT", "bfloat16": "BF16"}
    return f"ge::DT_{special.get(dtype.numpy_name, dtype.numpy_name.upper())}"


class _Values(Sizes):
    """Sizes, and the numbers that they are found from."""

    def value(self, expr: n.Expr) -> str:
        """As a plain number. One that is undefined becomes -1, which no size may be."""
        while isinstance(expr, n.Named):
            expr = expr.value
        text = self.text(expr)
        return f"ValueOf({text})" if isinstance(expr, n.Apply) else text

    def dims(self, shape: Iterable[n.Expr]) -> str:
        return f"{{{', '.join(map(self.value, shape))}}}"


class _InTiling(_Values):
    def __init__(self, host: Host, public: Names, cores: str) -> None:
        super().__init__(host.plan.names, host.bounds)
        self.public, self.cores = public, cores

    def leaf(self, expr: n.Expr) -> Code:
        match expr:
            case n.Measure(tensor, _, axis):
                text = f"call_.{self.public.of(tensor)}.Dim({axis})"
            case n.Var() if expr == DEFAULT_CORES:
                text = self.cores
            case n.Var(name) if name.startswith("."):
                text = f"call_.{self.public.of(name[1:])}"
            case n.Var(name):
                text = self.names.of(name)
            case _:
                return super().leaf(expr)
        return Code(text, narrow=True)


class _InContext(_Values):
    def __init__(self, host: Host) -> None:
        super().__init__(host.plan.names, host.bounds)
        self.fixed = {dim.name for dim in host.fixed_dims}

    def name(self, size: str) -> str:
        if size in self.fixed:
            return f"sizes_.{self.names.of(size)}"
        return "rank_" if size == RANK.name else super().name(size)

    def leaf(self, expr: n.Expr) -> Code:
        if isinstance(expr, n.Var):
            return Code(
                f"static_cast<int64_t>({self.names.of(expr.name)})", narrow=True
            )
        return super().leaf(expr)


class Extent(NamedTuple):
    """Memory that a launch touches. The tiling function puts `size` into `field`."""

    name: str
    start: str
    field: str
    size: str
    written: bool = True


class FormCode:
    """`public` spells the names in the prototype, and `fields` those of the tiling struct."""

    def __init__(
        self,
        host: Host,
        operator: Operator,
        form: Form,
        public: Names,
        fields: dict[tuple[str, str], str],
    ) -> None:
        self.host, self.plan, self.operator, self.form = host, host.plan, operator, form
        self.public, self.of = public, host.plan.names.of
        self.entry: Entry = next(
            e for e in self.plan.entries if e.kernel is form.kernel
        )
        self.grouped = needs_group(self.plan.module)
        # An operator has one kernel type and one prologue, so what one form needs binds them all.
        self.syncs = self.grouped or any(
            each.watched or needs_real_cores(each.usage)
            for each in self.plan.entries
            if any(each.kernel is other.kernel for other in operator.forms)
        )
        cores = str(form.kernel.cores)
        cores = f"Min({cores}, call_.ChipCores()).value" if self.syncs else cores
        self.values = _InTiling(host, public, cores)
        self.fields: dict[str, str] = {}  # by the name of each argument of the entry
        for each in self.entry.arguments:
            if not isinstance(each.source, (n.TensorParam, n.Window)):
                key = "float" if each.scalar_type == "float" else "int64_t", each.name
                name = each.name + "_" * any(k[1] == each.name for k in fields)
                self.fields[each.name] = fields.setdefault(key, name)
        self.extents = self._extents()
        for extent in self.extents:
            fields.setdefault(("int64_t", extent.field), extent.field)

    def _extents(self) -> list[Extent]:
        """What the device's entry checks for overlaps. A kernel without tensors needs none."""
        found = [
            Extent(
                name,
                self.of(name),
                f"bytes_of_{self.of(name)}_",
                f"ValueOf({self.values.text(byte_size(param.ref.type))})",
                param.role is not n.Role.IN,
            )
            for name, param in self.form.tensors.items()
        ]
        start = "GetUserWorkspace(workspace_)"
        field, size = "workspace_bytes_", "launch_.workspace"
        found.append(Extent("the workspace", start, field, size))
        if self.grouped:
            field, size = "window_bytes_", "launch_.data.windows_.bytes"
            for side in ("input", "output") if self.plan.has_posts else ("input",):
                name = f"the {side} window"
                found.append(Extent(name, f"program.{side}_", field, size))
        return found if self.form.tensors else []

    def dtype_of(self, tensor: str) -> str:
        """For an output that this form lacks, that of a form that has it."""
        forms = (f for f in (self.form, *self.operator.forms) if tensor in f.tensors)
        return data_type(next(forms).tensors[tensor].ref.type.dtype)

    @property
    def outputs(self) -> list[str]:
        return [
            (
                f"{{{string(name)}, {self.dtype_of(name)}, {len(param.ref.type.shape)}}}"
                if (param := self.form.tensors.get(name))
                else f"{{nullptr, {self.dtype_of(name)}, 1}}"
            )
            for name in self.operator.outputs
        ]

    @property
    def fits(self) -> str:
        of, form = self.public.of, self.form
        tests = [f"{of(p.name)}.dtype == {self.dtype_of(p.name)}" for p in form.shown]
        tests += [f"{of(a.name)} == {data_type(t)}" for a, t in form.dtypes.items()]
        tests += [
            f"{of(a.name)} == {literal(v).text}" for a, v in form.constants.items()
        ]
        return " && ".join(f"call_.{test}" for test in tests) or "true"

    @property
    def solution(self) -> list[str]:
        return [*self._sizes(), *self._checks(), *self._launch()]

    def _sizes(self) -> Iterator[str]:
        for param in self.form.shown:
            shape = param.ref.type.shape
            text = string(f"[{', '.join(map(readable, shape))}]")
            yield f"call_.{self.public.of(param.name)}.HasAxes(check, {string(param.name)}, {len(shape)}, {text});"
        dims = {dim.name: dim for dim in self.form.dims}
        for size, value in self.form.steps.items():
            assert isinstance(size, (n.Dim, n.Builtin, n.Var))
            name = self.values.text(size)
            kind = (
                "float" if isinstance(size, n.Var) and size.type is FLOAT else "int64_t"
            )
            yield f"const {kind} {name} = {self.values.value(value)};"
            if isinstance(size, n.Dim):
                *_, line = self.host.dim_checks([dims[size.name]], set())
                yield line
            elif isinstance(size, n.Var):
                yield from self._fits_type(name, self.form.scalars[size])
            elif size == RANKS:
                yield from self._servers()
            elif size == CORES:
                yield from core_checks(self.entry, "call_.ChipCores()", self.syncs)

    def _servers(self) -> Iterator[str]:
        servers = self.form.kernel.ranks_per_server
        yield f'check.Dim("the number of ranks", ranks, 1, INT32_MAX, {servers or 1});'
        yield f"[[maybe_unused]] const int64_t ranks_per_server = {servers or 'ranks'};"
        if contains(self.entry.usage.functions, n.At):
            lead = string(f"{self.form.kernel.name} takes ")
            rest = string(
                f" ranks for one server, but a server of Atlas A2 has {SERVER_RANKS}:"
                f" use fewer ranks, or ranks_per_server={SERVER_RANKS} and RDMA between servers"
            )
            yield f"check.That(ranks_per_server <= {SERVER_RANKS}, {lead}, ranks_per_server, {rest});"

    def _fits_type(self, name: str, param: n.ScalarParam) -> Iterator[str]:
        if not param.dtype.is_float and param.dtype.name != "i64":
            low, high = param.dtype.limits
            yield f"check.Dim({string(param.name)}, {name}, {low}, {high}, 1);"

    def _checks(self) -> Iterator[str]:
        values, form = self.values, self.form
        if RANK in form.steps:
            yield 'check.Dim("the rank", rank, 0, ranks - 1, 1);'
        for attribute in self.operator.attributes:
            given, lead = values.text(attribute.given), f"{attribute.name} is "
            if attribute.choices:
                test = " || ".join(f"{given} == {string(c)}" for c in attribute.choices)
                words = " or ".join(f"'{each}'" for each in attribute.choices)
                lead, rest = string(f"{lead}'"), string(f"', but must be {words}")
                yield f"check.That({test}, {lead}, {given}, {rest});"
            equation = form.values.get(attribute)
            if equation and attribute not in form.constants:
                if form.steps.get(equation.formula) != equation.given:
                    test = values.text(n.Apply("==", equation))
                    rest = string(f", but {readable(equation.formula)} is ")
                    yield f"check.That({test}, {string(lead)}, {given}, {rest}, {values.value(equation.formula)});"
        yield from self.host.size_checks(self.entry)
        for name, param in form.tensors.items():
            if is_input(param):
                operand, shape = f"call_.{self.public.of(name)}", param.ref.type.shape
                line = f"{operand}.Is(check, {string(name)}, {self.dtype_of(name)}, {values.dims(shape)});"
                if param.optional:
                    yield from (f"if ({operand}.IsGiven()) {{", f"    {line}", "}")
                else:
                    yield line

    def _launch(self) -> Iterator[str]:
        tensors = self.form.tensors
        shapes = (
            self.values.dims(tensors[name].ref.type.shape) if name in tensors else "{0}"
            for name in self.operator.outputs
        )
        yield f"launch_.outputs = {{{', '.join(f'Dims{each}' for each in shapes)}}};"
        yield "launch_.cores = cores;"
        if self.grouped:
            sizes = "".join(f", {name}" for name, _ in self.host.fields)
            yield f"launch_.data.windows_ = LayOutWindows(check, ranks{sizes});"
            if RANK in self.form.steps:
                yield "launch_.data.windows_.rank = rank;"
        elif self.plan.control_bytes:
            yield f'check.Place("the control area", {self.plan.control_bytes}, launch_.workspace);'
        for each in self.entry.arguments:
            value = each.name
            if isinstance(each.source, n.Workspace):
                ref = each.source.ref
                size = self.values.text(byte_size(ref.type))
                value = f"check.Place({string(ref.name)}, {size}, launch_.workspace)"
            if each.name in self.fields:
                yield f"launch_.data.{self.fields[each.name]} = {value};"
        for field, size in {each.field: each.size for each in self.extents}.items():
            yield f"launch_.data.{field} = {size};"

    @property
    def overlap_message(self) -> str:
        names = (f"{i} is {each.name}" for i, each in enumerate(self.extents))
        return string(f"%d and %d overlap, and one is written: {', '.join(names)}\n")

    @property
    def locals(self) -> list[str]:
        """What the device's entry declares, for the statements that all transports share."""
        lines = []
        for each in self.entry.arguments:
            name, source = each.name, each.source
            if isinstance(source, n.Window):
                side = self.plan.side_of(source)
                lines.append(
                    f"GM_ADDR {name} = program.{side} + data_.windows_.{name}_at;"
                )
                if source.variable:
                    word = 1 + list(self.host.variables).index(source.variable)
                    code = int.from_bytes(source.ref.type.dtype.name.encode(), "big")
                    lines.append(
                        f"program.Keep({word}, {code:#x}); // {source.ref.type.dtype}"
                    )
            elif isinstance(source, n.Workspace):
                lines.append(
                    f"GM_ADDR {name} = GetUserWorkspace(workspace_) + data_.{self.fields[name]};"
                )
            elif each.scalar_type:
                lines.append(f"const auto {name} = data_.{self.fields[name]};")
        return list(dict.fromkeys(lines))

    def call(self) -> Iterator[str]:
        """How the CPU build's context spells a launch as a call of the operator."""
        values, form = _InContext(self.host), self.form
        for name in dict.fromkeys([*self.operator.inputs, *self.operator.outputs]):
            param = form.tensors.get(name)
            address = self.of(name) if param else "nullptr"
            shape = values.dims(param.ref.type.shape) if param else "{0}"
            line = f'call_.tensors["{self.public.of(name)}"] = {{{address}, {self.dtype_of(name)}, {shape}}};'
            if param and param.optional:
                yield from (f"if ({address} != nullptr) {{", f"    {line}", "}")
            else:
                yield line
        for attribute in self.operator.attributes:
            equation = form.values.get(attribute)
            if attribute.choices:
                value = f"std::string({string(attribute.choices[0])})"
            elif attribute.kind is None:
                value = "group_"
            elif attribute.kind is FLOAT:
                scalar = equation and equation.formula
                value = self.of(scalar.name) if isinstance(scalar, n.Var) else "0.0f"
            elif attribute in form.dtypes:
                value = f"int64_t{{{data_type(form.dtypes[attribute])}}}"
            else:
                value = (
                    f"int64_t{{{values.value(equation.formula) if equation else 0}}}"
                )
            yield f'call_.attrs["{self.public.of(attribute.name)}"] = {value};'
