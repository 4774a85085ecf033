"""Which other values a parameter of a case function may take.

A call with another value shows what a parameter feeds: dims, the rank count, cores or scalars.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ascgen.analysis.bounds.launches import core_step
from ascgen.driver.running.edge_sizes import edges_of, numbers_in, tile_sides_in
from ascgen.driver.search.maker import Limits, Made, Maker, setup_cost
from ascgen.driver.search.survey import Sample
from ascgen.driver.search.tries import Call, CaseFunction, Skip, Try, is_whole, literal
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.types import DType
from ascgen.ir.walk import head
from ascgen.sim.to_python.program import KernelCode

_RANKS = 3, 1, 2, 5, 4, 7, 6, 8
_CORES = 1, 3, 2, 5, 8
# Around 32 and 256 bytes, which the hardware moves and computes at a time.
_SMALL = 2, 3, 7, 9, 8, 17, 33, 15, 31, 65, 129


class Line(NamedTuple):
    """How a size follows from a parameter."""

    slope: Fraction
    offset: Fraction

    def size(self, value: int) -> int:
        return int(self.slope * value + self.offset)

    def value(self, size: int) -> int:
        return math.ceil((size - self.offset) / self.slope)


@dataclass(eq=False)
class Parameter:
    """A parameter, or the entry `index` of one that is a tuple of numbers."""

    function: CaseFunction
    name: str
    index: int | None
    listed: list[Any]
    sizes: dict[str, Line] = field(default_factory=dict)  # that it feeds
    feeds_scalar: bool = False
    least: int = 0
    values: list[Any] = field(default_factory=list)  # to try, the likeliest first
    bound: int | None = None  # the value at which a dim has its maximum

    def of(self, call: Call) -> Any:
        value = call.params[self.name]
        return value if self.index is None else value[self.index]

    def set(self, call: Call, value: Any) -> Call:
        if self.index is not None:
            old = call.params[self.name]
            value = type(old)([*old[: self.index], value, *old[self.index + 1 :]])
        return Call(call.function, call.params | {self.name: value})

    @property
    def is_integer(self) -> bool:
        return all(map(is_whole, self.listed))

    def near(self, numbers: Iterable[float]) -> list[Any]:
        """The values that make what it feeds one of `numbers`, or a neighbour."""
        if not self.is_integer:
            is_float = all(isinstance(each, float) for each in self.listed)
            return [float(each) for each in numbers if is_float and each >= self.least]
        whole = [each for each in numbers if isinstance(each, int)]
        lines = list(self.sizes.values()) or [Line(Fraction(1), Fraction(0))]
        exact = [line.value(number) for number in whole for line in lines]
        values = [value + step for step in (0, 1, -1) for value in exact]
        return self.allowed(values)

    def allowed(self, values: Iterable[int]) -> list[int]:
        most = 1 if self.is_switch else math.inf if self.bound is None else self.bound
        return [each for each in dict.fromkeys(values) if self.least <= each <= most]

    def is_large(self, value: Any) -> bool:
        return self.is_dim and value > 8 * max(self.listed)

    def is_unlisted_value(self, call: Call) -> bool:
        """Whether `call` gives it a new value, which feeds a scalar or data and no size."""
        is_own = call.function is self.function
        return is_own and not self.sizes and self.of(call) not in self.listed

    @property
    def is_dim(self) -> bool:
        return bool(self.sizes.keys() - {"ranks", "cores"})

    @property
    def is_switch(self) -> bool:
        return not self.sizes and set(self.listed) == {0, 1}


def predicted_setup(
    sample: Sample, call: Call, parameters: Sequence[Parameter], cores: int | None
) -> int:
    """The work of the tensors of `call`, told without calling it. `cores` replaces its own."""
    sizes = sample.sizes | {"cores": cores or sample.sizes["cores"]}
    for each in parameters:
        if each.sizes and each.of(call) != each.of(sample.call):
            sizes |= {k: line.size(each.of(call)) for k, line in each.sizes.items()}
    return sizes["ranks"] * setup_cost(sample.codes[0].usage, sizes)


def learn(
    maker: Maker,
    samples: Sequence[Sample],
    limits: Limits,
    data_chooses_index: bool,
) -> list[Parameter]:
    """The parameters that can vary. The first sample is the one that is varied to learn that."""
    base, found = samples[0], []
    if not base.call.params:
        return []
    try:
        made = maker.make(base.attempt)
    except Skip:  # it has passed before, so it depends on something outside
        return []
    for each in _parameters(samples):
        if each.is_integer:
            each.listed = list(map(int, each.listed))
            smallest = min(each.listed)
            each.least = smallest if data_chooses_index else min(smallest, 0)
            if not _probe(maker, base, made, each, limits):
                continue
            if each.sizes:
                each.values = _sizes(each, base)
            elif each.feeds_scalar or not data_chooses_index:
                each.values = each.allowed([0, 1, *each.near(_constants(base)), 2, 3])
            else:
                continue  # it may be an index, or the range of one
        elif all(isinstance(value, bool) for value in each.listed):
            each.values = [False, True]
        elif all(type(value) is float for value in each.listed):
            if not (_probe(maker, base, made, each, limits) and each.feeds_scalar):
                continue
            each.least = -(1 << 31) if min(each.listed) < 0 else 0
            each.values = each.near([0, 1, 2, 0.5, -1, *_constants(base)])
        elif all(isinstance(value, DType) for value in each.listed):
            each.values = _dtypes(base.codes[0], each.listed)
        else:
            continue
        each.values = list(dict.fromkeys(each.values))
        found.append(each)
    return found


def _parameters(samples: Sequence[Sample]) -> Iterator[Parameter]:
    function = samples[0].call.function
    for name in (each for each in samples[0].call.params if each not in function.kept):
        values = [sample.call.params[name] for sample in samples]
        if not all(type(each) in (tuple, list) and literal(each) for each in values):
            yield Parameter(function, name, None, values)
        elif len(set(map(len, values))) == 1:
            for index, listed in enumerate(zip(*values, strict=True)):
                yield Parameter(function, name, index, list(listed))


def _probe(
    maker: Maker, base: Sample, made: Made, parameter: Parameter, limits: Limits
) -> bool:
    """Learns what `parameter` feeds. False if no other value gives a launch."""
    old = parameter.of(base.call)
    if parameter.is_integer:
        old = int(old)
        others = [old + 1, old // 2, 2 * old, old - 1, *parameter.listed[:4]]
    else:
        others = [2 * old or 1.0]
    for new in dict.fromkeys(each for each in others if each != old):
        with contextlib.suppress(Skip):
            call = parameter.set(base.call, new)
            other = maker.make(Try((call,), base.seed), limits)
            for name, (a, b) in _changes(made, other):
                if name not in (*base.sizes, *_dims(base)):
                    parameter.feeds_scalar = True
                elif parameter.is_integer and (slope := Fraction(b - a, new - old)) > 0:
                    parameter.sizes.setdefault(name, Line(slope, a - slope * old))
            return True
    return False


def _changes(made: Made, other: Made) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """The sizes and scalars in which two calls differ, each with both values."""
    for first, second in zip(made.launches, other.launches, strict=False):
        for rank in range(min(len(first.sizes), len(second.sizes))):
            a, b = (each.sizes[rank] | each.inputs[rank] for each in (first, second))
            for name in (name for name in a if name in b and not np.ndim(a[name])):
                if not np.ndim(b[name]) and a[name] != b[name]:
                    yield name, (a[name], b[name])


def _dims(sample: Sample) -> dict[str, n.DimDecl]:
    return {dim.name: dim for code in sample.codes for dim in code.usage.dims}


def _constants(sample: Sample) -> list[float]:
    """The numbers in its kernels, in source order."""
    usages = [code.usage for code in dict.fromkeys(sample.codes)]
    nodes = [[each.functions, each.windows, each.constraints] for each in usages]
    return numbers_in(nodes)


def _beside(sample: Sample, sizes: Iterable[str]) -> list[float]:
    """The numbers in the statements that use one of `sizes`, such as the tile of a loop over it."""
    usages = (code.usage for code in dict.fromkeys(sample.codes))
    heads = (head(stmt) for each in usages for stmt in each.statements)
    using = [each for each in heads if size_names(each).intersection(sizes)]
    return sorted(numbers_in(using))  # the cheapest first


def _sizes(parameter: Parameter, base: Sample) -> list[int]:
    if line := parameter.sizes.get("ranks"):
        server = base.codes[0].kernel.ranks_per_server or 1
        parameter.sizes, parameter.least = {"ranks": line}, max(parameter.least, 1)
        return parameter.allowed(line.value(count * server) for count in _RANKS)
    if line := parameter.sizes.get("cores"):
        parameter.sizes, parameter.least = {"cores": line}, max(parameter.least, 1)
        step = core_step(base.codes[0].kernel)
        return parameter.allowed(line.value(count * step) for count in _CORES)
    cores, dims = base.sizes["cores"], _dims(base)
    # One past 32 is also one past each smaller power of two, which a tile may be at run time.
    sides = tile_sides_in([code.usage.functions for code in base.codes])
    numbers = dict.fromkeys(
        [*sides, *_beside(base, parameter.sizes), 32, *_constants(base)]
    )
    tiles = edges_of(numbers, cores)
    sizes = [1, *(t.past_one for t in tiles), 0, *_SMALL[:4], cores + 1]
    sizes += [size for t in tiles for size in (t.one, t.short_of_one, t.past_two)]
    sizes += [*_SMALL[4:], *(t.past_one_each for t in tiles)]
    sizes += [t.past_three_each for t in tiles]
    fed = [(dims[k], line) for k, line in parameter.sizes.items() if k in dims]
    bounds = [
        math.floor((dim.max - dim.max % dim.multiple_of - line.offset) / line.slope)
        for dim, line in fed
        if dim.max is not None
    ]
    parameter.bound = min(bounds, default=None)
    values = [
        line.value(-(-max(size, dim.min) // dim.multiple_of) * dim.multiple_of)
        for size in sizes
        for dim, line in fed
    ]
    if parameter.bound is not None:
        values.append(parameter.bound - 1)
    # Where small values are not allowed, these still leave a remainder.
    values += [parameter.least + 1, max(parameter.listed) + 1]
    return parameter.allowed(values)


def _dtypes(code: KernelCode, listed: Sequence[DType]) -> list[DType]:
    """The kernel's other dtypes. A reference for floats need not hold for integers."""
    variants = [k for k in code.program.module.kernels if k.name == code.kernel.name]
    floats = [t for kernel in variants for _, t in kernel.dtypes if t.is_float]
    return floats if any(each.is_float for each in listed) else []
