"""Widens the tolerances of a case, which were set for its listed sizes and data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ascgen.driver.running.compare import tolerance
from ascgen.frontend.api.kernels import Case
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import Usage
from ascgen.ir.types import F32, FP8, DType
from ascgen.ir.views import view_type
from ascgen.ir.walk import find
from ascgen.ops.table import OPS, is_atomic_add
from ascgen.sim.launch import Launch
from ascgen.sim.request import Request

_MARGIN = 4  # for other data of the same size
_MOST_LOST = 1 / 16  # of a usual value


class Magnitudes(NamedTuple):
    """What the tolerances were set for."""

    size: int  # the elements of the largest input
    outputs: Mapping[str, float]  # a usual value of each


def widened(
    case: Case, request: Request, launch: Launch, listed: Magnitudes, at_edges: bool
) -> Case:
    """`case` with room for all that rounding can explain."""
    usage = launch.code.usage
    dtypes = {ref.type.dtype for ref, _ in usage.tensors}
    floats = [dtype.numpy for dtype in dtypes if dtype.is_float]
    if not (floats and _may_round(usage)):
        return case
    # Nothing is computed in fp8, and its step would excuse any error in the other outputs.
    step = max(_step(dtype) for dtype in {F32, *dtypes} - {*FP8} if dtype.is_float)
    inputs = [np.asarray(value) for own in launch.inputs for value in own.values()]
    given = largest(each for each in inputs if each.dtype in floats)
    size = max((each.size for each in inputs), default=1)
    growth = _MARGIN * max(size / max(listed.size, 1), 1)
    atol, rtol = {}, {}
    for param in launch.code.kernel.tensors:
        name, dtype = param.name, param.ref.type.dtype
        if not (wanted := [own[name] for own in request.hints if name in own]):
            continue
        atol[name], rtol[name] = tolerance(case.atol, name), tolerance(case.rtol, name)
        if not dtype.is_float:
            if dtype.itemsize <= 2 and given:  # near a tie, quantising goes either way
                atol[name] = max(atol[name], 1)
            continue
        # A sum that cancels out is as inexact as one that does not.
        scale = max(largest(wanted), listed.outputs.get(name, 0))
        # The terms of a sum show in the sizes, or in how large it has become.
        by_sizes = size / max(np.size(wanted[0]), 1)
        terms = len(launch.sizes) * max(by_sizes, min(scale / (given or 1), size))
        rounding = step * scale * (terms + _MARGIN + math.log2(size + 1))
        if at_edges:  # as in the norm of a constant row, half of the digits may be lost
            rounding = max(rounding, scale * min(_MARGIN * math.sqrt(step), _MOST_LOST))
        if dtype in FP8:  # near a tie, it goes to either neighbour
            rtol[name] = max(rtol[name], _step(dtype))
        else:
            atol[name] = growth * (atol[name] + rtol[name] * scale)
        atol[name] += rounding + float(np.spacing(dtype.numpy.type(0)))
    return replace(case, atol=atol, rtol=rtol)


def _step(dtype: DType) -> float:
    return float(np.spacing(dtype.numpy.type(1)))


def _may_round(usage: Usage) -> bool:
    """A kernel that only moves data is exact at any size."""
    loads = (view_type(load.view).dtype for load in find(usage.functions, n.Load))
    scalars = (param.dtype for param in find(usage.functions, n.ScalarParam))
    return any(dtype.is_float for dtype in (*loads, *scalars)) or any(
        OPS[op.name].meaning or is_atomic_add(op) for op in usage.ops
    )


def largest(arrays: Iterable[Any]) -> float:
    """The largest finite magnitude."""
    most = 0.0
    for array in arrays:
        sizes = abs(np.ma.filled(array, 0).astype(np.float64))
        most = max(most, float(np.max(sizes, initial=0, where=sizes < np.inf)))
    return most
