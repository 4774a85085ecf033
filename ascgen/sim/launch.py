"""From a caller's arrays to a launch: the dtypes and dims, checked as the host code checks them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, counted
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.kernel_usage import floors_of
from ascgen.ir.views import byte_size
from ascgen.sim.limits import check_sizes, refused
from ascgen.sim.memory_guard import check_room
from ascgen.sim.request import (
    Arrays,
    Request,
    as_integer,
    choose_variant,
    shared_tensors,
    split_values,
)
from ascgen.sim.to_python.program import KernelCode
from ascgen.sizes.evaluator import evaluate, try_evaluate
from ascgen.sizes.solver import infer

Filled = set[tuple[int, n.TensorParam]]  # the shared tensors with contents, by rank


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int  # in bytes


@dataclass
class Launch:
    code: KernelCode
    cores: int  # vector cores
    sizes: list[dict[str, int]]
    inputs: list[Arrays]
    granule: int  # the chip's `copy_granule`
    file: str = ""  # only the kernels of one file share windows
    _layouts: dict[tuple[int, int], Layout] = field(default_factory=dict)

    def all_cores(self) -> list[int]:
        """The `core` of each agent that it starts on a rank. The vector cores come first."""
        code = self.code
        return [i for kind in code.bodies for i in code.cores_of(kind, self.cores)]

    def layout(self, ref: n.Ref, rank: int) -> Layout:
        """Remembered, since every core and every schedule asks again."""
        if (key := (id(ref), rank)) not in self._layouts:
            kind, sizes = ref.type, self.sizes[rank]
            if rank and sizes == self.sizes[0]:
                return self._layouts.setdefault(key, self.layout(ref, 0))
            self._layouts[key] = Layout(
                tuple(evaluate(size, sizes) for size in kind.shape),
                tuple(evaluate(stride, sizes) for stride in kind.strides),
                evaluate(byte_size(kind), sizes),
            )
        return self._layouts[key]

    def size_of(self, ref: n.Ref, rank: int) -> int:
        return self.layout(ref, rank).size


@dataclass
class Binder:
    """Remembers what the first launch fixes: the sizes of windows and shared tensors."""

    ranks: int
    chip: Chip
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
            _fill_default(name, launches, fixed)
        for request, launch in zip(requests, launches, strict=True):
            kernel = launch.code.kernel
            for rank, sizes in enumerate(launch.sizes):
                hints = request.hints[rank] if request.hints else {}
                _infer(kernel, {**hints, **launch.inputs[rank]}, sizes)
                where = f" on rank {rank}" if self.ranks > 1 else ""
                try:
                    _check_given(kernel, launch.inputs[rank], filled, rank)
                    if not rank or sizes != launch.sizes[rank - 1]:
                        check_sizes(launch.code, sizes, self.chip, where)
                    _check_shapes(kernel, launch.inputs[rank], sizes)
                except Invalid as error:
                    on_rank = Invalid(error.message + where, error.help)
                    raise on_rank.at(kernel.loc) from None
                _keep_fixed(launch.code, sizes, fixed, where)
            _check_uniform(launch)
            check_room(launch.code, self.ranks, launch.cores, launch.size_of)
        self.fixed, self.filled = fixed, filled
        return launches

    def _start(self, request: Request, kept: set[n.TensorParam]) -> Launch:
        """`kept` holds the shared tensors of earlier launches, and gains this one's."""
        kernel = request.variants[0].kernel
        with blaming(kernel.loc):
            code = choose_variant(request, kept)
            kept |= shared_tensors(code.kernel)
            cores = code.kernel.cores
            if request.cores is not None:
                cores = as_integer("cores", request.cores)
            servers = code.kernel.ranks_per_server or self.ranks
            launch = Launch(
                code, cores, [], [], self.chip.family.copy_granule, self.file
            )
            for values in request.values:
                inputs, dims = split_values(code, values)
                sizes = dict(ranks=self.ranks, cores=cores, ranks_per_server=servers)
                sizes |= dims
                _infer(code.kernel, inputs, sizes)
                launch.inputs.append(inputs)
                launch.sizes.append(sizes)
        return launch


def _infer(kernel: n.Kernel, arrays: Mapping[str, Any], sizes: dict[str, int]) -> None:
    """Adds the dims that the shapes of `arrays` tell to `sizes`."""
    axes: list[tuple[n.Expr, int]] = []
    for param in kernel.tensors:
        shape = param.ref.type.shape
        if param.name in arrays and np.ndim(arrays[param.name]) == len(shape):
            axes += zip(shape, np.shape(arrays[param.name]), strict=True)
    sizes |= infer(axes, sizes)


def _default_of(
    dim: n.DimDecl, code: KernelCode, sizes: Mapping[str, int]
) -> int | None:
    if not dim.default or (default := try_evaluate(dim.default, sizes)) is None:
        return None
    floors = floors_of(code.program.module, dim, [code.kernel])
    return int(max([default, *(try_evaluate(each, sizes) or 0 for each in floors)]))


def _fill_default(
    name: str, launches: Sequence[Launch], fixed: Mapping[str, Any]
) -> None:
    """Fills in the dim `name` where it is missing. A fixed dim takes the largest default."""
    users = [
        (launch, dim, rank)
        for launch in launches
        for dim in launch.code.usage.dims
        if dim.name == name
        for rank in range(len(launch.sizes))
    ]
    defaults = [
        _default_of(dim, launch.code, launch.sizes[rank]) for launch, dim, rank in users
    ]
    if name in fixed or name in users[0][0].code.program.fixed_sizes:
        all_sizes = (launch.sizes[rank] for launch, _, rank in users)
        given = [sizes[name] for sizes in all_sizes if name in sizes]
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
    for param in kernel.tensors:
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
    lasting = code.program.fixed_sizes | set(fixed)
    values: dict[str, Any] = {name: sizes[name] for name in sizes if name in lasting}
    values |= {w.variable: w.ref.type.dtype for w in code.usage.windows if w.variable}
    for name, value in values.items():
        if fixed.setdefault(name, value) != value:
            places = {dim.name: dim.loc for dim in code.program.module.dims}
            raise refused(
                f"{name} is {value}{where}, but {fixed[name]} on another rank or in another launch",
                places.get(name, code.kernel.loc),
                "it shapes a window or a shared tensor, so it is fixed when they are created",
            )
