"""All launches that the host accepts, as symbols with their limits."""

from __future__ import annotations

from ascgen.analysis.bounds.paths import Unknowns
from ascgen.analysis.bounds.values import INT64, INTEGER, REAL, unknown
from ascgen.hw.arch import Chip
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import kinds_of
from ascgen.ir.kernel_usage import Usage, usage
from ascgen.ir.limits import MAX_BLOCKS
from ascgen.ir.types import INT_MAX, U64, DType
from ascgen.ir.walk import find
from ascgen.ops.table import needs_real_cores
from ascgen.sizes.nodes import CORE, CORES, RANK, RANKS, RANKS_PER_SERVER, SERVER
from ascgen.sizes.operators import cdiv
from ascgen.sizes.polynomial import Term, term
from ascgen.sizes.ranges import Bounds

_MAX_RANKS = (1 << 31) - 1  # every transport counts them in an int32_t
_MAX_EPOCH = 1 << 50  # 35 years, at a million launches in a second


def datum(dtype: DType) -> Term:
    """Any element of that type. A u64 with its top bit set would be a negative scalar."""
    limits = INT64 if dtype.is_float or dtype == U64 else dtype.limits
    return unknown(limits, kind=REAL if dtype.is_float else INTEGER, from_data=True)


def most_cores(used: Usage, chip: Chip) -> int:
    if not used.asks_core:
        return 1
    return chip.cores if needs_real_cores(used) else MAX_BLOCKS


def core_step(kernel: n.Kernel) -> int:
    """A launch of `kernel` has a multiple of so many cores."""
    return VECTORS_PER_CUBE if kernel.has_cubes else 1


def unknowns_of(
    module: n.Module, kernel: n.Kernel, used: Usage, chip: Chip
) -> Unknowns:
    bounds = Bounds(used.dims, used.constraints)

    def size(expr: n.Expr, low: int, high: int, multiple: int = 1) -> Term:
        low, high = cdiv(low, multiple), int(min(high, bounds.of(expr)[1])) // multiple
        return (term(low) if low == high else unknown((low, high))) * multiple

    def index(count: Term) -> Term:
        return term(0) if count.constant == 1 else unknown((0, count.range[1] - 1))

    lanes = kernel.ranks_per_server or 1
    ranks = size(RANKS, lanes, _MAX_RANKS, lanes)
    cores = size(CORES, 1, most_cores(used, chip), core_step(kernel))
    sizes: dict[n.Expr, Term] = {RANKS: ranks, CORES: cores, CORE: index(cores)}
    if kernel.has_cubes:
        cube = index(cores.divisible_part(VECTORS_PER_CUBE))
        sizes[CORE] = cube * VECTORS_PER_CUBE + index(term(VECTORS_PER_CUBE))
        first, second = (n.OnCore(kind.name) for kind in kinds_of(module, kernel))
        sizes[first] = unknown((0, 1))
        sizes[second] = term(1) - sizes[first]
    if kernel.ranks_per_server:
        server = index(ranks.divisible_part(lanes))
        rank = server * lanes + index(term(lanes))
        sizes |= {RANKS_PER_SERVER: term(lanes), SERVER: server, RANK: rank}
    else:
        sizes |= {RANKS_PER_SERVER: ranks, SERVER: term(0), RANK: index(ranks)}
    for dim in used.dims:
        name = n.Dim(dim.name)
        sizes[name] = size(name, dim.min, INT_MAX, dim.multiple_of)
    for epoch in dict.fromkeys(find(used.functions, n.Epoch)):
        # If other kernels count too, the caller's order of launches decides the value.
        others = (usage(module, k) for k in module.kernels if k.name != kernel.name)
        windows = (each.ref.name for other in others for each in other.windows)
        is_shared = epoch.window is not None and epoch.window in windows
        sizes[epoch] = unknown((1, _MAX_EPOCH), from_data=is_shared)
    optional = [n.Given(param.name) for param in kernel.tensors if param.optional]
    for given in dict.fromkeys([*optional, *find(used.functions, n.Given)]):
        sizes[given] = unknown((0, 1))
    scalars = {param.name: datum(param.dtype) for param in kernel.scalars}
    fills = {False: unknown(from_data=True), True: unknown(kind=REAL, from_data=True)}
    return Unknowns(sizes, scalars, fills)
