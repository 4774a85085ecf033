"""From a caller's arrays to a launch: the dtypes and dims, checked as the host code checks them."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ascgen.hw.arch import Chip
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, counted, listing, suggestion
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.types import DTYPES, DType
from ascgen.ir.views import byte_size
from ascgen.sim.limits import check_sizes, refused
from ascgen.sim.memory import codec
from ascgen.sim.pycode import KernelCode
from ascgen.sizes.evaluator import evaluate

Arrays = dict[str, Any]
Filled = set[tuple[int, n.TensorParam]]  # the shared tensors with contents, by rank


@dataclass
class Request:
    """One launch as a caller states it. Each list has an entry for each rank.

    `values` holds arrays, scalars, dims and dtypes by name. `hints` holds arrays with the
    outputs' shapes, which are used if nothing else gives a dim.
    """

    variants: Sequence[KernelCode]
    values: Sequence[Mapping[str, Any]]
    cores: int | None = None
    hints: Sequence[Mapping[str, Any]] = ()


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int  # in bytes


@dataclass
class Launch:
    code: KernelCode
    cores: int
    sizes: list[dict[str, int]]
    inputs: list[Arrays]
    file: str = ""  # only the kernels of one file share windows
    _layouts: dict[tuple[int, int], Layout] = field(default_factory=dict)

    def layout(self, ref: n.Ref, rank: int) -> Layout:
        """Remembered, since every core and every schedule asks again."""
        if (key := (id(ref), rank)) not in self._layouts:
            kind, sizes = ref.type, self.sizes[rank]
            self._layouts[key] = Layout(
                tuple(evaluate(size, sizes) for size in kind.shape),
                tuple(evaluate(stride, sizes) for stride in kind.strides),
                evaluate(byte_size(kind), sizes),
            )
        return self._layouts[key]


@dataclass
class Binder:
    """Remembers what the first launch fixes: the sizes of windows and shared tensors."""

    ranks: int
    chip: Chip = DEFAULT_CHIP
    fixed: dict[str, Any] = field(default_factory=dict)
    filled: Filled = field(default_factory=set)
    file: str = ""

    def bind(self, requests: Sequence[Request]) -> list[Launch]:
        """Raises HazardError, and changes nothing, if the host code would refuse a launch."""
        fixed, filled = dict(self.fixed), set(self.filled)
        kept = {param for _, param in filled}
        launches = [self._start(request, kept) for request in requests]
        names = {dim.name: None for each in launches for dim in each.code.usage.dims}
        for name in names:
            _default(name, launches, fixed)
        for request, launch in zip(requests, launches, strict=True):
            kernel = launch.code.kernel
            for rank, sizes in enumerate(launch.sizes):
                hints = request.hints[rank] if request.hints else {}
                _infer(kernel, {**hints, **launch.inputs[rank]}, sizes)
                where = f" on rank {rank}" if self.ranks > 1 else ""
                try:
                    _check_given(kernel, launch.inputs[rank], filled, rank)
                    check_sizes(launch.code, sizes, self.chip, where)
                    _check_shapes(kernel, launch.inputs[rank], sizes)
                except Invalid as error:
                    raise Invalid(error.message + where, error.help).at(
                        kernel.loc
                    ) from None
                _keep_fixed(launch.code, sizes, fixed, where)
            _check_uniform(launch)
        self.fixed, self.filled = fixed, filled
        return launches

    def _start(self, request: Request, kept: set[n.TensorParam]) -> Launch:
        """`kept` holds the shared tensors of earlier launches, and gains this one's."""
        kernel = request.variants[0].kernel
        with blaming(kernel.loc):
            code = _variant(request, kept)
            kept |= shared_tensors(code.kernel)
            cores = (
                code.kernel.cores
                if request.cores is None
                else _whole("cores", request.cores)
            )
            servers = code.kernel.ranks_per_server or self.ranks
            launch = Launch(code, cores, [], [], self.file)
            for values in request.values:
                sizes = {
                    "ranks": self.ranks,
                    "cores": cores,
                    "ranks_per_server": servers,
                }
                launch.inputs.append(_sort(code, values, sizes))
                _infer(code.kernel, launch.inputs[-1], sizes)
                launch.sizes.append(sizes)
        return launch


def _tensors(kernel: n.Kernel) -> Iterator[n.TensorParam]:
    return (param for param in kernel.params if isinstance(param, n.TensorParam))


def shared_tensors(kernel: n.Kernel) -> set[n.TensorParam]:
    return {param for param in _tensors(kernel) if param.role is n.Role.SHARED}


def _whole(name: str, value: Any) -> int:
    if isinstance(value, np.ndarray) and value.shape == ():
        value = value.item()
    if not isinstance(value, (numbers.Integral, np.bool_)):
        raise Invalid(f"{name} must be an integer, not {value!r}")
    return int(value)


def _dtype_name(value: Any) -> str:
    """What NumPy calls the dtype of an array, or a dtype."""
    if isinstance(value, str):
        value = DTYPES.get(value, value)  # to NumPy, "i8" has eight bytes
    if isinstance(value, DType):
        return value.numpy_name
    try:
        is_array = isinstance(value, (np.ndarray, np.generic))
        return str((value.dtype if is_array else np.dtype(value)).name)
    except (TypeError, ValueError, SyntaxError):
        raise Invalid(f"{value!r} is not a dtype") from None


def _variant(request: Request, kept: set[n.TensorParam]) -> KernelCode:
    """The form of the kernel whose dtypes the arrays have, or else its kept tensors."""
    variants = list(request.variants)
    for values in (*request.values, *request.hints):
        for name, value in values.items():
            options = []
            for code in variants:
                own = dict(code.kernel.dtypes)
                if isinstance(value, (np.ndarray, np.generic)):
                    own |= {p.name: p.ref.type.dtype for p in _tensors(code.kernel)}
                options.append(own[name].numpy_name if name in own else None)
            if options[0] is None:
                continue
            given = _dtype_name(value)
            matching = [
                c
                for c, option in zip(variants, options, strict=True)
                if option == given
            ]
            if not matching and not any(values is hints for hints in request.hints):
                wanted = listing(list(dict.fromkeys(options)), "or")
                if name in dict(variants[0].kernel.dtypes):
                    raise Invalid(f"{name} must be {wanted} here, not {given}")
                raise Invalid(
                    f"{name} must have dtype {wanted}, not {given}",
                    "convert it with .astype(...)",
                )
            variants = matching or variants
    variants = [
        code for code in variants if shared_tensors(code.kernel) <= kept
    ] or variants
    if len(variants) > 1:
        choices = zip(variants[0].kernel.dtypes, variants[1].kernel.dtypes, strict=True)
        name, dtype = next(a for a, b in choices if a != b)
        raise Invalid(
            f"no array tells the dtype {name}", f"give it as {name}={dtype!r}"
        )
    return variants[0]


def _sort(code: KernelCode, values: Mapping[str, Any], sizes: dict[str, int]) -> Arrays:
    """The arrays and scalars among `values`. The dims go into `sizes`."""
    params = {param.name: param for param in code.kernel.params}
    dims = [dim.name for dim in code.program.module.dims]
    inputs: Arrays = {}
    for name, value in values.items():
        param = params.get(name)
        if isinstance(param, n.TensorParam):
            if value is not None or not param.optional:
                inputs[name] = _array(name, value, param.ref.type.dtype)
        elif isinstance(param, n.ScalarParam):
            inputs[name] = _scalar(name, value, param.dtype)
        elif name in dims:
            sizes[name] = _whole(name, value)
        elif name not in dict(code.kernel.dtypes):
            known = [*params, *dims]
            if name == "ranks":
                advice = "give a list of inputs, or use asc.Simulator(ranks=...)"
                raise Invalid("a launch cannot set the number of ranks", advice)
            raise Invalid(
                f"{code.kernel.name} has no parameter or dim called {name}",
                suggestion(str(name), known) or f"it has {listing(known) or 'none'}",
            )
    return inputs


def _array(name: str, value: Any, dtype: DType) -> np.ndarray[Any, Any]:
    """`value` in C order and native byte order. An array's dtype has been checked."""
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value, dtype.numpy, order="C")
    try:
        given = np.asarray(value)
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype.numpy, order="C")
        if given.dtype.kind not in "OSUc" and (
            dtype.is_float or np.array_equal(array, given)
        ):
            return array
    except (TypeError, ValueError, OverflowError):
        pass
    raise Invalid(f"{name} must be a NumPy array of {dtype.numpy_name}")


def _scalar(name: str, value: Any, dtype: DType) -> Any:
    if not dtype.is_float:
        value = _whole(name, value)
    elif not _is_real(value):
        raise Invalid(f"{name} must be a number, not {value!r}")
    try:
        with np.errstate(all="ignore"):
            return codec(dtype).read(codec(dtype).pack(value), 0)
    except Invalid as error:
        raise Invalid(f"{name}: {error.message}", code=error.code) from None
    except OverflowError:
        raise Invalid(f"{name} is too large for a float") from None


def _is_real(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return not value.shape and bool(np.can_cast(value.dtype, np.float64))
    return isinstance(value, numbers.Real)


def _infer(kernel: n.Kernel, arrays: Mapping[str, Any], sizes: dict[str, int]) -> None:
    """Solves each size of an array that has one unknown dim, and is linear in it."""
    equations = [
        (size, length)
        for param in _tensors(kernel)
        if param.name in arrays
        and np.ndim(arrays[param.name]) == len(param.ref.type.shape)
        for size, length in zip(
            param.ref.type.shape, np.shape(arrays[param.name]), strict=True
        )
    ]
    equations.sort(key=lambda equation: not isinstance(equation[0], n.Dim))
    for _ in equations:
        before = len(sizes)
        for size, length in equations:
            unknown = size_names(size) - set(sizes)
            if len(unknown) == 1:
                name = unknown.pop()
                if (value := _solve(size, length, name, sizes)) is not None:
                    sizes[name] = value
        if len(sizes) == before:
            break


def _solve(
    size: n.Expr, length: int, name: str, sizes: Mapping[str, int]
) -> int | None:
    def at(value: int) -> int:
        return int(evaluate(size, {**sizes, name: value}))

    try:
        value = (length - at(0)) // (at(1) - at(0))
        return (
            value if at(value) == length not in (at(value - 1), at(value + 1)) else None
        )
    except (ArithmeticError, ValueError):
        return None


def _default(name: str, launches: Sequence[Launch], fixed: Mapping[str, Any]) -> None:
    """Fills in the dim `name` where it is missing. A fixed dim takes the largest default."""
    users = [
        (launch, dim, rank)
        for launch in launches
        for dim in launch.code.usage.dims
        if dim.name == name
        for rank in range(len(launch.sizes))
    ]
    defaults: list[int | None] = []
    for launch, dim, rank in users:
        try:
            defaults.append(
                evaluate(dim.default, launch.sizes[rank]) if dim.default else None
            )
        except (KeyError, ArithmeticError, ValueError):
            defaults.append(None)
    if name in fixed or name in users[0][0].code.program.fixed_sizes:
        given = [
            launch.sizes[rank][name]
            for launch, _, rank in users
            if name in launch.sizes[rank]
        ]
        largest = max((each for each in defaults if each is not None), default=None)
        defaults = [fixed.get(name, given[0] if given else largest)] * len(users)
    for (launch, _, rank), default in zip(users, defaults, strict=True):
        if default is not None and name not in launch.sizes[rank]:
            launch.sizes[rank][name] = default
            _infer(launch.code.kernel, launch.inputs[rank], launch.sizes[rank])


def _check_given(kernel: n.Kernel, inputs: Arrays, filled: Filled, rank: int) -> None:
    """What needs no dim comes first, as it may be why a dim is unknown."""
    for param in kernel.params:
        role = param.role if isinstance(param, n.TensorParam) else None
        if param.name not in inputs:
            needed = role is not n.Role.OUT and not getattr(param, "optional", False)
            if needed and (rank, param) not in filled:
                raise Invalid(f"the input {param.name} is missing")
        elif isinstance(param, n.TensorParam):
            shape, given = param.ref.type.shape, list(inputs[param.name].shape)
            if len(given) != len(shape):
                raise Invalid(
                    f"{param.name} must have {counted(len(shape), 'axis')}, "
                    f"{shape_text(shape)}, but has shape {given}"
                )
            if role is n.Role.SHARED:
                filled.add((rank, param))


def _check_shapes(kernel: n.Kernel, inputs: Arrays, sizes: Mapping[str, int]) -> None:
    for param in _tensors(kernel):
        if param.name in inputs:
            shape = [evaluate(size, sizes) for size in param.ref.type.shape]
            if (given := list(inputs[param.name].shape)) != shape:
                raise Invalid(f"{param.name} must have shape {shape}, not {given}")


def _check_uniform(launch: Launch) -> None:
    for dim in launch.code.usage.dims:
        first = launch.sizes[0][dim.name]
        for rank, sizes in enumerate(launch.sizes if dim.uniform else ()):
            if sizes[dim.name] != first:
                raise refused(
                    f"{dim.name} is {first} on rank 0, but {sizes[dim.name]} on rank {rank}",
                    dim.loc,
                    "it is declared uniform, so all ranks of a launch must give the same value",
                )


def _keep_fixed(
    code: KernelCode, sizes: Mapping[str, int], fixed: dict[str, Any], where: str
) -> None:
    module = code.program.module
    lasting = code.program.fixed_sizes | set(fixed)
    values: dict[str, Any] = {
        name: size for name, size in sizes.items() if name in lasting
    }
    values |= {w.variable: w.ref.type.dtype for w in code.usage.windows if w.variable}
    for name, value in values.items():
        if fixed.setdefault(name, value) != value:
            loc = next(
                (dim.loc for dim in module.dims if dim.name == name), code.kernel.loc
            )
            raise refused(
                f"{name} is {value}{where}, but {fixed[name]} on another rank or in another launch",
                loc,
                "it shapes a window or a shared tensor, so it is fixed when they are created",
            )
