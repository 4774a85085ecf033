"""Generated test inputs: sizes at the edges of a kernel's bounds and constants, on plain data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ascgen.analysis.verdicts import WITHIN_A_CORE
from ascgen.driver.compiled import Compiled
from ascgen.hw.arch import Chip
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, HazardError, Loc, distinct
from ascgen.ir.types import DType
from ascgen.ir.views import byte_size
from ascgen.ir.walk import contains, find
from ascgen.sim.launch import Binder, Launch
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import KernelCode
from ascgen.sim.units.context import Budget
from ascgen.sizes.evaluator import evaluate, fixed_value
from ascgen.sizes.nodes import RANK, RANKS, SERVER
from ascgen.sizes.operators import align_up

_SMALL = 2, 1, 0, 3, 7, 8
_MAX_SIZE = 1 << 20
_MAX_BYTES = 32 << 20  # of one rank's tensors
_MAX_RANKS = 64
_MAX_LAUNCHES = 60
_MAX_OPERATIONS = 30_000  # after these, no further launch starts
_BUDGET = 150_000  # after this much work, a launch is stopped and no other starts

Sizes = dict[str, int]


@dataclass
class Tried:
    found: list[Diagnostic] = field(default_factory=list)
    finished: int = 0  # launches that ran to their end
    stopped: list[str] = field(default_factory=list)  # those that used up their budget
    # The waits that could have given a later value. Only a case can judge that outcome.
    contested: list[Loc] = field(default_factory=list)


def _limits(code: KernelCode) -> dict[str, tuple[int, int, int]]:
    """The least and the most of each dim and integer scalar, and what it is a multiple of."""
    limits = {
        dim.name: (dim.min, _MAX_SIZE if dim.max is None else dim.max, dim.multiple_of)
        for dim in code.usage.dims
    }
    for param in code.kernel.params:
        if isinstance(param, n.ScalarParam) and not param.dtype.is_float:
            limits[param.name] = 0, param.dtype.limits[1], 1
    return limits


def _fitted(value: int, low: int, high: int, multiple: int) -> int:
    return min(align_up(max(value, low), multiple), high // multiple * multiple)


def _is_small(code: KernelCode, sizes: Sizes) -> bool:
    return all(
        sizes[name] <= _fitted(max(_SMALL), *limits)
        for name, limits in _limits(code).items()
    )


def _scenarios(code: KernelCode) -> Iterator[tuple[Sizes, int]]:
    """Sizes, each with the number that fills the inputs. Small ones come first."""
    limits, cores = _limits(code), code.kernel.cores

    def fitted(name: str, value: int) -> int:
        return _fitted(value, *limits[name])

    for value in _SMALL:
        yield {name: fitted(name, value) for name in limits}, value
    values = map(fixed_value, find(code.usage.functions, n.Const))
    steps = sorted(
        {v for v in values if type(v) is int and 2 < v <= _MAX_SIZE}, reverse=True
    )
    edges = [edge for step in steps for edge in (step + 1, 3 * step * cores + 1)]
    edges += [edge for step in steps for edge in (step, step - 1, 2 * step)]
    for edge in [*edges, None]:
        for name in limits:
            sizes = {other: fitted(other, 2) for other in limits}
            sizes[name] = fitted(name, limits[name][1] if edge is None else edge)
            yield sizes, 1
        if edge and not limits:
            yield {}, edge


def _with_distinct_data(code: KernelCode) -> Iterator[tuple[Sizes, int | None]]:
    """One repeated number is likely to break an asc.distinct, which ends the launch.

    So a kernel that has one also gets inputs that count up, for which None stands.
    """
    for sizes, fill in _scenarios(code):
        yield sizes, fill
        if code.usage.has(n.Distinct):
            yield sizes, None


def _filled(shape: list[int], dtype: DType, fill: int | None) -> np.ndarray[Any, Any]:
    if dtype.is_float:
        return np.ones(shape, dtype.numpy)
    if fill is None:
        return np.arange(math.prod(shape)).reshape(shape).astype(dtype.numpy)
    return np.full(shape, min(fill, dtype.limits[1]), dtype.numpy)


def _absences(kernel: n.Kernel) -> list[tuple[str, ...]]:
    """Which optional tensors to leave out: none, all, each one, and all but each one."""
    names = tuple(p.name for p in find(kernel.params, n.TensorParam) if p.optional)
    others = [tuple(each for each in names if each != name) for name in names]
    return list(dict.fromkeys([(), names, *((name,) for name in names), *others]))


def _launches(
    code: KernelCode,
    chip: Chip,
    ranks: int,
    sizes: Sizes,
    fill: int | None,
    absent: tuple[str, ...],
) -> list[Launch]:
    """Empty if the host would refuse them or they are too large."""
    kernel, values = code.kernel, dict[str, object](sizes)
    servers = kernel.ranks_per_server or ranks
    known = {"ranks": ranks, "cores": kernel.cores, "ranks_per_server": servers} | sizes
    try:
        in_gm = (ref for ref, _ in code.usage.tensors if ref.type.space is GM)
        if sum(abs(evaluate(byte_size(ref.type), known)) for ref in in_gm) > _MAX_BYTES:
            return []
        for param in kernel.params:
            if isinstance(param, n.ScalarParam):
                values.setdefault(param.name, 1.0)
            elif param.name in absent:
                continue
            elif param.optional or param.role is not n.Role.OUT:
                shape = [evaluate(size, known) for size in param.ref.type.shape]
                values[param.name] = _filled(shape, param.ref.type.dtype, fill)
        has_state = code.usage.windows or contains(code.usage.functions, n.Epoch)
        rounds = 3 if has_state else 1
        return Binder(ranks, chip).bind([Request([code], [values] * ranks)] * rounds)
    except (HazardError, ArithmeticError, ValueError):
        return []


def _rank_counts(code: KernelCode) -> list[int]:
    """The counts to try, in order, until the kernel's constraints take one."""
    usage = code.usage
    builtins = set(find([usage.functions, usage.windows], n.Builtin))
    has_peers = builtins & {RANK, RANKS, SERVER} or contains(usage.functions, n.At)
    servers = (2, 1, 3, 4, 8) if has_peers else (1, 2, 3, 4, 8)
    counts = [count * (code.kernel.ranks_per_server or 1) for count in servers]
    on_ranks = [each for each in usage.constraints if RANKS in find(each, n.Builtin)]
    named = {v for v in map(fixed_value, find(on_ranks, n.Const)) if type(v) is int}
    near = {count + step for count in named for step in (0, 1)}
    return counts + sorted(near.intersection(range(1, _MAX_RANKS + 1)) - set(counts))


def try_boundary_sizes(
    compiled: Compiled, code: KernelCode, chip: Chip, ranks: int | None
) -> Tried | None:
    """None if another kernel shares a window: `code` may be only one step of a protocol."""
    kernel, usage = code.kernel, code.usage
    others = [
        each for each in compiled.program.kernels if each.kernel.name != kernel.name
    ]
    if any(
        window in other.usage.windows for other in others for window in usage.windows
    ):
        return None
    # A kernel can bound its dims, but not its scalars and inputs, so those may cause an overflow.
    takes_values = contains([kernel.params, usage.functions], n.ScalarParam, n.Load)

    def wanted(diagnostic: Diagnostic) -> bool:
        return not (takes_values and diagnostic.code == "int-overflow")

    return try_inputs(compiled, code, chip, wanted, vary_data=False, ranks=ranks)


def try_inputs(
    compiled: Compiled,
    code: KernelCode,
    chip: Chip,
    wanted: Callable[[Diagnostic], bool],
    vary_data: bool,
    ranks: int | None = None,
) -> Tried:
    """Finds the `wanted` reports. A launch whose requirement fails says nothing."""
    seen: set[object] = set()
    result = Tried()
    operations, work, ran = 0, 0, 0
    absences, counts = _absences(code.kernel), [ranks] if ranks else _rank_counts(code)
    for (sizes, fill), absent in itertools.product(_with_distinct_data(code), absences):
        fill = fill if vary_data else 1
        if (key := (frozenset(sizes.items()), fill, absent)) in seen:
            continue
        seen.add(key)
        attempts = (_launches(code, chip, each, sizes, fill, absent) for each in counts)
        if not (launches := next(filter(None, attempts), [])):
            continue
        count = len(launches[0].sizes)
        machine = Machine(code.program.module.arch, count)
        readings, budget = Readings(), Budget(_BUDGET)
        machine.context.readings = None if result.contested else readings
        # At small sizes, a while loop that runs this long is more likely endless than large.
        if not (code.usage.has(n.While) and _is_small(code, sizes)):
            machine.context.budget = budget
        found = [each for each, _ in machine.run(launches, lambda *outputs: None)]
        refused = any(diagnostic.code == "requirement" for diagnostic in found)
        if refused:
            found = [d for d in found if d.code in WITHIN_A_CORE]
        case = _label(code, sizes | dict.fromkeys(absent), count)
        if vary_data:
            case += f", with {'0, 1, 2, ...' if fill is None else fill} in every integer input"
        shown = [replace(compiled.locate(d), case=case) for d in found if wanted(d)]
        result.found = distinct(result.found + shown)
        result.finished += not (refused or machine.halted)
        result.contested += (read.site.loc for read in readings.contested)
        if budget.left < 0:
            result.stopped.append(case)
        ran += 1
        operations += max(machine.operations, _BUDGET - budget.left - budget.extra)
        work += _BUDGET - budget.left
        # A fault ends its launch and may hide another, so all the small sizes are tried.
        enough = len(_SMALL) if result.found else _MAX_LAUNCHES
        spent = operations > _MAX_OPERATIONS or work > _BUDGET
        if ran >= enough * len(absences) or spent:
            break
    return result


def _label(code: KernelCode, sizes: Mapping[str, int | None], ranks: int) -> str:
    count = {"ranks": ranks} if ranks > 1 else {}
    named = {**dict(code.kernel.dtypes), **count, **sizes}
    given = ", ".join(f"{name}={value}" for name, value in named.items())
    return f"{code.kernel.name}({given}), a generated test input"
