"""A kernel as the executor sees it: which tensors travel in a request, and in what shape."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ascgen.emit.plan import unit_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, counted, listing, suggestion
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.kernel_usage import (
    fixed_sizes,
    floors_of,
    has_default,
    size_names,
    usage,
)
from ascgen.ir.types import INT_MAX, DType
from ascgen.ir.validation import one_core_only
from ascgen.pipelines.nodes import Pipeline, Step, TensorType, check_integer
from ascgen.pipelines.tasks import BOUNDED, GE_DTYPES, MAX_AXES, STATIC, UNBOUNDED
from ascgen.sizes.evaluator import try_evaluate
from ascgen.sizes.ranges import Bounds
from ascgen.sizes.solver import Equation, Solution, raised, solve_all

_NO_SIZE = n.Const(-1)  # a request with such a dim is refused


@dataclass(frozen=True)
class Port:
    """A tensor parameter. It has a `static` type unless a request decides its shape.

    The executor fills a `cleared` output with zeros before each launch. It can do that only in
    memory of its own, so such an output travels as a dynamic one of version 2.
    """

    name: str
    dtype: DType
    shape: tuple[n.Expr, ...]
    static: TensorType | None
    max_bytes: int | None  # None without an upper bound
    optional: bool
    whole: bool
    cleared: bool

    def size(self, version: int) -> int:
        """The bytes that prepare allocates for this output."""
        if version == 2 and not self.static:
            return 0
        if self.cleared:
            raise Invalid(
                f"version 1 would send old bytes in the partial output {self.name}",
                "use version=2",
            )
        if self.max_bytes is None:
            raise Invalid(
                f"the output {self.name}{shape_text(self.shape)} has no largest size",
                "give its dims a max, or use version=2",
            )
        return self.max_bytes

    def flag(self, version: int) -> int:
        """What postprocess does with this output."""
        return STATIC if self.static else UNBOUNDED if version == 2 else BOUNDED


class Signature:
    """Raises Invalid if the kernel cannot serve as `executor` declares.

    `sizes` holds the dims that are constant, and `cores`. `measured` gives, for each other
    dim, its formula of the inputs' axes. A tensor on no queue is one of the `residents`,
    which the host gives, or is `discarded`; if it is optional, it is absent.
    """

    def __init__(self, module: n.Module, executor: Step) -> None:
        self.executor = executor
        self.values: Mapping[str, Any] = executor["values"]
        self.kernel = kernel = _variant(module, executor["kernel"], self.values)
        used = usage(module, kernel)
        self.dims = used.dims
        tensors = {p.name: p for p in kernel.params if isinstance(p, n.TensorParam)}
        for name in executor["local"]:
            if name not in tensors:
                hint = suggestion(name, tensors)
                raise Invalid(f"{kernel.name} has no tensor {name}", hint)
        for param in tensors.values():
            _check_tensor(param)
        scalars = (param for param in kernel.params if isinstance(param, n.ScalarParam))
        self.scalars = {param.name: self._scalar(param) for param in scalars}
        self.sizes = self._constants()
        # The kernel's own default is reported at the kernel.
        if self.values.get("cores", 1) > 1 and not used.asks_core:
            raise one_core_only(kernel.name, self.sizes["cores"])
        if fixed := sorted({dim.name for dim in self.dims} & fixed_sizes(module)):
            raise Invalid(
                f"{fixed[0]} sizes a window, which a served kernel cannot have",
                "give the window a constant size",
            )
        queued = {k: v for k, v in tensors.items() if k not in executor["local"]}
        self._bounds = Bounds(module.dims, module.constraints)
        self.measured = self._measure(
            module, [p for p in queued.values() if _is_input(p)]
        )
        for name, size in self.sizes.items():
            key = n.Builtin(name) if name == "cores" else n.Dim(name)
            self._bounds.known[key] = size, size
        cleared = executor.args.get("cleared", ())
        for name in cleared:
            if name not in queued or _is_input(queued[name]):
                raise Invalid(f"{name} is cleared, but is no output on a queue")
        ports = [self._port(each, each.name in cleared) for each in tensors.values()]
        on_queues = [port for port in ports if port.name in queued]
        local = [port for port in ports if not (port.name in queued or port.optional)]
        self.inputs = [port for port in on_queues if _is_input(tensors[port.name])]
        self.outputs = [port for port in on_queues if port not in self.inputs]
        self.residents = [port for port in local if _is_input(tensors[port.name])]
        self.discarded = [port for port in local if port not in self.residents]
        if not self.inputs:
            raise Invalid(f"{kernel.name} needs an input that comes from a queue")
        for port in self.residents:
            if not port.static:
                raise Invalid(
                    f"{port.name} is on no queue, so its shape must be constant",
                    "give its dims in values",
                )

    @property
    def version(self) -> int:
        """The oldest version of prepare and postprocess that can serve the outputs."""
        return 2 if any(p.max_bytes is None or p.cleared for p in self.outputs) else 1

    def check_count(self, task: Step, which: str) -> None:
        """`task` must have a slot for each of the `inputs` or `outputs`."""
        names = [port.name for port in getattr(self, which)]
        if len(task[which]) != len(names):
            advice = f"give it the slots of {listing(names)}, in that order"
            raise Invalid(
                f"{task} has {counted(len(task[which]), which[:-1])}, but "
                f"{self.kernel.name} has {len(names)} on queues",
                advice if names else "",
            )

    def _scalar(self, param: n.ScalarParam) -> int | float:
        name, dtype = param.name, param.dtype
        if name not in self.values:
            raise Invalid(f"the scalar {name} has no value", _how_to_give(name))
        value: int | float = self.values[name]
        if not dtype.is_float:
            return check_integer(name, value, *dtype.limits)
        if not isinstance(value, (int, float)) or not abs(value) < 3.4e38:
            raise Invalid(f"{name} must be a finite number, not {value}")
        return float(value)

    def _constants(self) -> dict[str, int]:
        unit = unit_of(self.kernel)
        known = [*self.scalars, *dict(self.kernel.dtypes), unit.name]
        known += [dim.name for dim in self.dims]
        for name in self.values:
            if name not in known:
                raise Invalid(
                    f"{self.kernel.name} has no scalar, dim or dtype called {name}",
                    suggestion(name, known) or f"it has {listing(known)}",
                )
        blocks = self.values.get(unit.name, self.kernel.cores // unit.cores)
        blocks = check_integer(unit.name, blocks, 1, INT_MAX // unit.cores)
        sizes = {"cores": blocks * unit.cores}
        for dim in (each for each in self.dims if each.name in self.values):
            value, top = self.values[dim.name], INT_MAX if dim.max is None else dim.max
            sizes[dim.name] = check_integer(dim.name, value, dim.min, top)
            if value % dim.multiple_of:
                raise Invalid(f"{dim.name} must be a multiple of {dim.multiple_of}")
        return sizes

    def _constant(self, size: n.Expr) -> Solution | None:
        return Solution(size) if size_names(size) <= set(self.sizes) else None

    def _measure(
        self, module: n.Module, inputs: list[n.TensorParam]
    ) -> dict[str, n.Expr]:
        """A dim that is no whole axis is constant if its default is. Else it is solved for."""
        axes = [
            Equation(n.Measure(param.name, "shape", axis), size)
            for param in inputs
            for axis, size in enumerate(param.ref.type.shape)
        ]
        for dim in self.dims:
            is_axis = any(each.formula == n.Dim(dim.name) for each in axes)
            if dim.default and has_default(dim, self.sizes) and not is_axis:
                if dim.name not in self.sizes:
                    floors = floors_of(module, dim, [self.kernel])
                    default = raised(dim.default, floors, self._constant)
                    self.sizes[dim.name] = self._size(default, dim.name)
        left = [n.Dim(dim.name) for dim in self.dims if dim.name not in self.sizes]
        found = solve_all(axes, set(left), self._bounds)
        for size in left:
            if size not in found:
                message = f"no axis of an input on a queue tells the dim {size.name}"
                raise Invalid(message, _how_to_give(size.name))
        return {
            d.name: found[d].or_else(_NO_SIZE) for d in found if isinstance(d, n.Dim)
        }

    def _size(self, size: n.Expr, owner: str) -> int:
        value = try_evaluate(size, self.sizes)
        if value is None or not 0 <= value <= INT_MAX:
            raise Invalid(f"the size of {owner} is negative, too large or undefined")
        return int(value)

    def _port(self, param: n.TensorParam, cleared: bool) -> Port:
        dtype, shape, static = param.ref.type.dtype, param.ref.type.shape, None
        if size_names(shape) <= set(self.sizes):
            static = TensorType(dtype, tuple(self._size(s, param.name) for s in shape))
        tops = static.shape if static else [self._bounds.of(s)[1] for s in shape]
        most = math.inf if math.inf in tops else math.prod(tops) * dtype.itemsize
        if static and most > INT_MAX:
            raise Invalid(f"{param.name} is too large to address")
        max_bytes = max(int(most), 0) if most <= INT_MAX else None
        return Port(
            param.name,
            dtype,
            shape,
            None if cleared else static,
            max_bytes,
            param.optional,
            param.whole,
            cleared,
        )


def signature_of(module: n.Module, pipeline: Pipeline) -> Signature | None:
    """That of the kernel which the pipeline serves, if it serves one."""
    if not pipeline.executor:
        return None
    with blaming(pipeline.executor.loc):
        return Signature(module, pipeline.executor)


def _how_to_give(name: str, value: str = "...") -> str:
    return f'give it as values={{"{name}": {value}}}'


def _is_input(param: n.TensorParam) -> bool:
    return param.role is n.Role.IN


def _check_tensor(param: n.TensorParam) -> None:
    name, shape = param.name, param.ref.type.shape
    if param.role not in (n.Role.IN, n.Role.OUT):
        raise Invalid(
            f"{name} is {param.role.value}, but a served kernel has only asc.In and asc.Out",
            "keep state between requests in an asc.window",
        )
    if (dtype := param.ref.type.dtype).name not in GE_DTYPES:
        raise Invalid(
            f"{name} holds {dtype}, which a pipeline cannot pass",
            f"declare it as asc.u8, and .view({dtype!r}) it in the kernel",
        )
    if len(shape) > MAX_AXES:
        raise Invalid(f"{name} has more axes than the {MAX_AXES} of a descriptor")
    if size_names(shape) & {"ranks", "ranks_per_server"}:
        raise Invalid(f"a pipeline cannot size {name} by the number of ranks")


def _variant(module: n.Module, name: str, values: Mapping[str, Any]) -> n.Kernel:
    variants = [kernel for kernel in module.kernels if kernel.name == name]
    if not variants:
        hint = suggestion(name, [kernel.name for kernel in module.kernels])
        raise Invalid(f"there is no kernel {name}", hint)
    for variable, _ in variants[0].dtypes:
        choices = list(dict.fromkeys(dict(k.dtypes)[variable].name for k in variants))
        chosen = values.get(variable, choices[0] if len(choices) == 1 else None)
        if chosen not in choices:
            message = f"the dtype {variable} must be {listing(choices, 'or')}"
            raise Invalid(message, _how_to_give(variable, f"asc.{choices[0]}"))
        variants = [k for k in variants if dict(k.dtypes)[variable].name == chosen]
    return variants[0]
