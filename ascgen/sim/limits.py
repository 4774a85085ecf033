"""The sizes that a launch may have: what the host code and the interpreter take."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ascgen.hw.arch import Chip
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, Loc
from ascgen.ir.expr_printer import readable, shape_text
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.limits import MAX_BLOCKS
from ascgen.ir.types import INT_MAX
from ascgen.ir.validation import one_core_only
from ascgen.sim.to_python.program import KernelCode
from ascgen.sizes.evaluator import try_evaluate

MAX_CORES_IN_ALL = 1 << 16


def refused(message: str, loc: Loc, advice: str = "") -> HazardError:
    return Invalid(message, advice, "requirement").at(loc)


def check_sizes(
    code: KernelCode, sizes: Mapping[str, int], chip: Chip, where: str
) -> None:
    kernel, used = code.kernel, code.usage
    most = chip.cores if code.needs_real_cores else MAX_BLOCKS
    if kernel.has_cubes:
        _check_cubes(kernel, sizes["cores"], chip)
    elif not 1 <= sizes["cores"] <= most:
        message = f"{kernel.name} can have 1 to {most} cores on {chip.name}, not {sizes['cores']}"
        is_default = sizes["cores"] == kernel.cores
        advice = "give this launch fewer with cores=, or lower cores= in @asc.kernel"
        raise refused(message, kernel.loc, advice if is_default else "")
    if sizes["cores"] > 1 and not used.asks_core:
        raise one_core_only(kernel.name, sizes["cores"]).at(kernel.loc)
    if sizes["ranks"] % sizes["ranks_per_server"]:
        message = (
            f"{sizes['ranks']} ranks do not fill servers of {kernel.ranks_per_server}"
        )
        raise refused(message, kernel.loc)
    for dim in used.dims:
        if dim.name not in sizes:
            advice = f"give it as {dim.name}=..., or in a case's dims"
            raise Invalid(f"no input tells the dim {dim.name}", advice).at(dim.loc)
        if broken := _broken_bound(dim, sizes[dim.name]):
            raise refused(
                f"{dim.name} is {sizes[dim.name]}{where}, but must be {broken}", dim.loc
            )
    for constraint in used.constraints:
        if not try_evaluate(constraint.condition, sizes):
            values = ", ".join(
                f"{k} = {sizes[k]}" for k in sorted(size_names(constraint))
            )
            message = (
                f"{readable(constraint.condition)} does not hold{where}, with {values}"
            )
            raise refused(message, constraint.loc)
    for ref, loc in used.tensors:
        lengths = [try_evaluate(size, sizes) for size in ref.type.shape]
        if any(length is None or length < 0 for length in lengths):
            shape = shape_text(ref.type.shape)
            raise refused(
                f"the shape {shape} of {ref.name} is negative or undefined{where}", loc
            )
        # An empty tensor counts too: its strides are computed all the same.
        if math.prod(filter(None, lengths)) * ref.type.dtype.itemsize > INT_MAX:
            message = (
                f"the shape {lengths} of {ref.name} is too large to address{where}"
            )
            raise refused(message, loc)
    ranks, cores = sizes["ranks"], sizes["cores"]
    if ranks * cores > MAX_CORES_IN_ALL:
        message = f"{ranks} ranks of {cores} cores are over the limit of {MAX_CORES_IN_ALL} cores in all"
        raise refused(message, kernel.loc, "use fewer ranks, or the case's cores=")


def _check_cubes(kernel: n.Kernel, cores: int, chip: Chip) -> None:
    cubes, most = cores // VECTORS_PER_CUBE, chip.cores // VECTORS_PER_CUBE
    if cores % VECTORS_PER_CUBE:
        message = f"{kernel.name} has {VECTORS_PER_CUBE} vector cores for each cube core, so it cannot have {cores}"
        raise refused(message, kernel.loc, "give cubes= in place of cores=")
    if not 1 <= cubes <= most:
        message = (
            f"{kernel.name} can have 1 to {most} cube cores on {chip.name}, not {cubes}"
        )
        raise refused(message, kernel.loc)


def _broken_bound(dim: n.DimDecl, value: int) -> str:
    if value < dim.min:
        return f"at least {dim.min}"
    if value > (top := INT_MAX if dim.max is None else dim.max):
        return f"at most {top}"
    return f"a multiple of {dim.multiple_of}" if value % dim.multiple_of else ""
