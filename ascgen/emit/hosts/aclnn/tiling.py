"""One variant of an operator: how its call is solved for its sizes, and how it is made.

templates/hosts/aclnn/op_host/solve.j2 has the statements.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascgen.emit.expressions import literal
from ascgen.emit.hosts.aclnn.settings import (
    DEFAULT_CORES,
    Attribute,
    Operator,
    Variant,
    is_input,
)
from ascgen.emit.hosts.checks import Condition, RangeCheck, Sizes
from ascgen.emit.hosts.context import Area, ContextCode
from ascgen.emit.names import Names
from ascgen.emit.plan import Plan
from ascgen.emit.text import string
from ascgen.emit.transports.table import NO_TRANSPORT
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT
from ascgen.ir.types import I64, DType
from ascgen.ir.views import byte_size
from ascgen.sizes.nodes import RANK


def data_type(dtype: DType) -> str:
    special = {"float32": "FLOAT", "bfloat16": "BF16"}
    return f"ge::DT_{special.get(dtype.numpy_name, dtype.numpy_name.upper())}"


class Step(NamedTuple):
    """A size or a scalar, and how the call gives it."""

    type: str
    name: str
    value: str
    range: RangeCheck | None
    builtin: str | None  # the name of a built-in size, which has checks of its own


class Tensor(NamedTuple):
    label: str  # its name in the kernel
    dtype: str
    shape: list[str] | None  # None for an output that only other variants have
    optional: bool


class Extent(NamedTuple):
    """Memory that a launch touches. The tiling function puts `size` into `field`."""

    name: str
    start: str
    field: str
    size: str
    written: bool = True


class Window(NamedTuple):
    area: Area
    side: str  # which of the group's two windows holds it
    variable: str | None  # the dtype variable that it depends on
    dtype: DType

    @property
    def tag(self) -> str:
        """What the group remembers of its dtype."""
        return hex(int.from_bytes(self.dtype.name.encode(), "big"))


def placed(context: ContextCode, window: n.Window) -> Window:
    """RDMA reads only the output window."""
    ref = window.ref
    area, side = context.area(ref, context.of(ref.name)), "input_"
    if any(write.src == ref.name for write in context.plan.rdma_writes):
        side = "output_"
    return Window(area, side, window.variable, ref.type.dtype)


def has_group(plan: Plan) -> bool:
    return plan.transport is not NO_TRANSPORT


class VariantCode:
    """`public` spells the names in the prototype, and `fields` those of the tiling struct."""

    def __init__(
        self,
        context: ContextCode,
        operator: Operator,
        variant: Variant,
        public: Names,
        fields: dict[tuple[str, str], str],
    ) -> None:
        self._context, self._operator, self._variant = context, operator, variant
        self._public, self._of = public.of, context.of
        launches = {id(each.entry.kernel): each for each in context.launches}
        self.launch = launches[id(variant.kernel)]
        self.entry = entry = self.launch.entry
        # An operator has one kernel type and one prologue, so what one variant needs binds them all.
        others = (launches[id(other.kernel)] for other in operator.variants)
        self.syncs = has_group(context.plan) or any(
            each.entry.watched or each.needs_real_cores for each in others
        )
        self._sizes = Sizes(context.plan.names, self._in_tiling)
        self.fields: dict[str, str] = {}  # by the name of each argument of the entry
        for each in entry.arguments:
            if not isinstance(each.source, (n.TensorParam, n.Window)):
                key = "float" if each.scalar_type == "float" else "int64_t", each.name
                taken = [name for _, name in fields]
                field = f"{each.name}_" if each.name in taken else each.name
                self.fields[each.name] = fields.setdefault(key, field)
        self.extents = list(self._extents()) if variant.tensors else []
        for extent in self.extents:
            fields.setdefault(("int64_t", extent.field), extent.field)
        self.extent_sizes = {each.field: each.size for each in self.extents}
        self.tensor_count = len(variant.tensors)
        self.knows_rank = RANK in variant.steps
        self.steps = [self._step(size, value) for size, value in variant.steps.items()]
        self.conditions = [*self._attribute_checks(), *self.launch.conditions]
        # The inputs that every call has, each with its shape as the user wrote it.
        self.shown = {
            p.name: list(map(readable, p.ref.type.shape)) for p in variant.shown
        }
        inputs = (name for name, param in variant.tensors.items() if is_input(param))
        self.inputs = self._tensors(inputs, self._sizes)
        self.outputs = self._tensors(operator.outputs, self._sizes)
        self.workspaces = {each.name: each for each in self.launch.workspaces}
        windows = [placed(context, window) for window in entry.usage.windows]
        self.windows = {each.area.name: each for each in windows}
        self.first_windows = {each.variable: each for each in reversed(windows)}
        # How the CPU build's context spells a launch as a call of the operator.
        sizes = Sizes(context.plan.names, self._in_context)
        tensors = dict.fromkeys([*operator.inputs, *operator.outputs])
        self.passed = self._tensors(tensors, sizes)
        self.attributes = {a.name: self._given(a, sizes) for a in operator.attributes}

    def dtype_of(self, tensor: str) -> str:
        """For an output that this variant lacks, that of a variant that has it."""
        variants = (
            f for f in (self._variant, *self._operator.variants) if tensor in f.tensors
        )
        return data_type(next(variants).tensors[tensor].ref.type.dtype)

    @property
    def tests(self) -> list[str]:
        """What a call has to show for this variant to be chosen."""
        of, variant = self._public, self._variant
        tests = [
            f"{of(p.name)}.dtype == {self.dtype_of(p.name)}" for p in variant.shown
        ]
        tests += [f"{of(a.name)} == {data_type(t)}" for a, t in variant.dtypes.items()]
        for attribute, value in variant.constants.items():
            tests.append(f"{of(attribute.name)} == {literal(value).text}")
        return [f"call_.{test}" for test in tests]

    def _in_tiling(self, leaf: n.Expr) -> str | None:
        match leaf:
            case n.Measure(tensor, _, axis):
                return f"call_.{self._public(tensor)}.Dim({axis})"
            case n.Var() if leaf == DEFAULT_CORES:
                cores = str(self._variant.kernel.cores)
                return f"Min({cores}, call_.ChipCores()).value" if self.syncs else cores
            case n.Var(name) if name.startswith("."):
                return f"call_.{self._public(name[1:])}"
            case n.Var(name):
                return self._of(name)
        return None

    def _in_context(self, leaf: n.Expr) -> str | None:
        match leaf:
            case n.Var(name):
                return f"static_cast<int64_t>({self._of(name)})"
            case n.Dim(name) if name in self._context.plan.fixed:
                return f"sizes_.{self._of(name)}"
        return "rank_" if leaf == RANK else None

    def _extents(self) -> Iterator[Extent]:
        """What the device's entry checks for overlaps."""
        for label, param in self._variant.tensors.items():
            name, size = self._of(label), self._sizes.text(byte_size(param.ref.type))
            written = param.role is not n.Role.IN
            yield Extent(label, name, f"bytes_of_{name}_", f"ValueOf({size})", written)
        start = "GetUserWorkspace(workspace_)"
        yield Extent("the workspace", start, "workspace_bytes_", "launch_.workspace")
        if has_group(self._context.plan):
            field, size = "window_bytes_", "launch_.data.windows_.bytes"
            yield Extent("the input window", "program.input_", field, size)
            if self._context.plan.rdma_writes:
                yield Extent("the output window", "program.output_", field, size)

    def _tensors(self, names: Iterable[str], sizes: Sizes) -> list[Tensor]:
        tensors = []
        for name in names:
            param = self._variant.tensors.get(name)
            shape = list(map(sizes.value, param.ref.type.shape)) if param else None
            optional = param is not None and param.optional
            tensors.append(Tensor(name, self.dtype_of(name), shape, optional))
        return tensors

    def _step(self, size: n.Expr, value: n.Expr) -> Step:
        name, kind, check = self._sizes.text(size), "int64_t", None
        if isinstance(size, n.Dim):
            dim = next(each for each in self._variant.dims if each.name == size.name)
            check = self._sizes.range_check(dim)
        elif isinstance(size, n.Var):
            dtype = self._variant.scalars[size].dtype
            if dtype.is_float:
                kind = "float"
            elif dtype != I64:
                check = RangeCheck(size.name, name, *dtype.limits)
        builtin = size.name if isinstance(size, n.Builtin) else None
        return Step(kind, name, self._sizes.value(value), check, builtin)

    def _attribute_checks(self) -> Iterator[Condition]:
        sizes, variant = self._sizes, self._variant
        for attribute in self._operator.attributes:
            given, lead = sizes.text(attribute.given), f"{attribute.name} is "
            if attribute.choices:
                test = " || ".join(f"{given} == {string(c)}" for c in attribute.choices)
                words = " or ".join(f"'{each}'" for each in attribute.choices)
                rest = string(f"', but must be {words}")
                yield Condition(test, (string(f"{lead}'"), given, rest))
            equation = variant.values.get(attribute)
            if not equation or attribute in variant.constants:
                continue
            if variant.steps.get(equation.formula) != equation.given:
                rest = string(f", but {readable(equation.formula)} is ")
                message = string(lead), given, rest, sizes.value(equation.formula)
                yield Condition(sizes.text(n.Apply("==", equation)), message)

    def _given(self, attribute: Attribute, sizes: Sizes) -> str:
        """The value that the CPU build's context passes for `attribute`."""
        equation = self._variant.values.get(attribute)
        if attribute.choices:
            return f"std::string({string(attribute.choices[0])})"
        if attribute.kind is None:
            return "group_"
        if attribute.kind is FLOAT:
            scalar = equation and equation.formula
            return self._of(scalar.name) if isinstance(scalar, n.Var) else "0.0f"
        if attribute in self._variant.dtypes:
            return f"int64_t{{{data_type(self._variant.dtypes[attribute])}}}"
        return f"int64_t{{{sizes.value(equation.formula) if equation else 0}}}"
