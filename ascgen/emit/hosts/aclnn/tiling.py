"""One variant of an operator: how its call is solved for its sizes, and how it is made.

templates/hosts/aclnn/op_host/solve.j2 has the statements.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ascgen.emit.expressions import literal
from ascgen.emit.hosts.aclnn.context_call import ContextCall
from ascgen.emit.hosts.aclnn.operands import Operand, data_type
from ascgen.emit.hosts.aclnn.settings import Operator
from ascgen.emit.hosts.aclnn.variant import CAPACITY, DEFAULT_CORES, Variant
from ascgen.emit.hosts.checks import Condition, RangeCheck, Sizes
from ascgen.emit.hosts.context import Area, ContextCode
from ascgen.emit.names import Names
from ascgen.emit.plan import Plan
from ascgen.emit.text import string
from ascgen.emit.transports.table import NO_TRANSPORT
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.types import I64, DType
from ascgen.ir.views import byte_size
from ascgen.sizes.nodes import RANK


class Limits(NamedTuple):
    """The tests of the constraints on a capacity."""

    of_group: list[str]  # between fixed sizes
    of_call: list[str]


class Step(NamedTuple):
    """A size or a scalar, and how the call gives it."""

    type: str
    name: str
    value: str
    range: RangeCheck | None
    builtin: str | None  # the name of a built-in size, which has checks of its own
    limits: Limits | None = None  # of the capacity, which has no `value`


class Tensor(NamedTuple):
    """An input or an output, as this variant wants it."""

    label: str
    dtype: str
    shapes: list[list[str]]  # any one of these
    optional: bool
    is_used: bool
    is_needed: bool


class Alias(NamedTuple):
    """A tensor of the kernel that is an argument of another name. With `axes`, only if it has so many."""

    name: str
    argument: str
    field: str | None = None
    axes: int = 0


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
        self.operands = [*variant.inputs, *variant.outputs]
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
        # The fields that tell the device how many axes an input has.
        self.axis_counts = {
            f"axes_of_{public.of(each.name)}_": public.of(each.name)
            for each in variant.inputs
            if len(each.tensors) > 1
        }
        for field in self.axis_counts:
            fields.setdefault(("int64_t", field), field)
        self.tensor_count = len(variant.tensors)
        self.knows_rank = RANK in variant.steps
        self.steps = [self._step(size, value) for size, value in variant.steps.items()]
        self.conditions = [*self._attribute_checks(), *self.launch.conditions]
        # The inputs that every call has, each with its shape as the user wrote it.
        self.shown = {
            each.name: [readable(size).replace(".", "") for size in each.shape or ()]
            for each in variant.shown
        }
        inputs = (each for each in variant.inputs if each.refusal is None)
        self.inputs = [each for each in map(self._tensor, inputs) if each.shapes]
        self.outputs = list(map(self._tensor, variant.outputs))
        self.workspaces = {each.name: each for each in self.launch.workspaces}
        windows = [placed(context, window) for window in entry.usage.windows]
        self.windows = {each.area.name: each for each in windows}
        self.first_windows = {each.variable: each for each in reversed(windows)}
        self.context_call = ContextCall(context, operator, variant, public)

    def aliases(self, arguments: list[str]) -> Iterator[Alias]:
        """`arguments` are the names of the operands in the kernel's entry."""
        found: dict[str, Alias] = {}
        for operand, argument in zip(self.operands, arguments, strict=True):
            field = f"axes_of_{self._public(operand.name)}_"
            for param in operand.tensors:
                name, axes = self._of(param.name), len(param.ref.type.shape)
                alias = Alias(
                    name, argument, field if len(operand.tensors) > 1 else None, axes
                )
                found.setdefault(name, alias)
        return (each for each in found.values() if each.name != each.argument)

    @property
    def tests(self) -> list[str]:
        """What a call has to show for this variant to be chosen."""
        of, variant = self._public, self._variant
        tests = [
            f"{of(each.name)}.dtype == {data_type(each.dtype)}"
            for each in variant.shown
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
                if self._operator.all_cores:
                    return "call_.ChipCores()"
                cores = str(self._variant.kernel.cores)
                return f"Min({cores}, call_.ChipCores()).value" if self.syncs else cores
            case n.Var(name) if name.startswith("."):
                return f"call_.{self._public(name[1:])}"
            case n.Var(name):
                return self._of(name)
        return None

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

    def _tensor(self, operand: Operand) -> Tensor:
        shapes = [each.ref.type.shape for each in operand.tensors]
        if not shapes and operand.shape is not None:
            shapes = [operand.shape]
        return Tensor(
            operand.name,
            data_type(operand.dtype),
            [list(map(self._sizes.value, shape)) for shape in shapes],
            operand.optional,
            bool(operand.tensors),
            operand.is_needed,
        )

    def _limits(self, capacity: str) -> Limits:
        limits, fixed = Limits([], []), self._context.plan.fixed
        for each in self._context.module.constraints:
            names = size_names(each)
            if capacity in names and (
                names <= fixed or each in self.entry.usage.constraints
            ):
                tests = limits.of_group if names <= fixed else limits.of_call
                tests.append(self._sizes.text(each.condition))
        return limits

    def _step(self, size: n.Expr, value: n.Expr) -> Step:
        name, kind, check = self._sizes.text(size), "int64_t", None
        if isinstance(size, n.Dim):
            dim = next(each for each in self._variant.dims if each.name == size.name)
            check = self._sizes.range_check(dim)
            if value == CAPACITY:
                return Step(kind, name, "", check, None, self._limits(dim.name))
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
            equation = variant.values.get(attribute)
            if not equation or attribute in variant.constants:
                continue
            if variant.steps.get(equation.formula) != equation.given:
                rest = string(f", but {readable(equation.formula)} is ")
                message = string(lead), given, rest, sizes.value(equation.formula)
                yield Condition(sizes.text(n.Apply("==", equation)), message)
