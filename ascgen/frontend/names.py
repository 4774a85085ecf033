"""Every public name of the DSL."""

from __future__ import annotations

from ascgen.frontend.api import dtype_vars, kernels, records, sizes, tensors
from ascgen.frontend.api.host_settings import Arg, Attr, Entry, Operand, Perf
from ascgen.frontend.lower.intrinsics import INTRINSICS
from ascgen.hw.chips import CHIPS
from ascgen.ir.diagnostics import HazardError
from ascgen.ir.types import DTYPES

_KINDS = [kind for chip in CHIPS.values() for kind in chip.arch.kinds]

PUBLIC: dict[str, object] = {
    **DTYPES,
    **{pipe.name: pipe for kind in _KINDS for pipe in kind.pipes},
    **{space.name: space for kind in _KINDS for space in kind.memories},
    **INTRINSICS,
    "dim": sizes.dim,
    "constrain": sizes.constrain,
    "RANKS": sizes.RANKS,
    "CORES": sizes.CORES,
    "CUBES": sizes.CUBES,
    "RANKS_PER_SERVER": sizes.RANKS_PER_SERVER,
    "CYCLES_PER_US": sizes.CYCLES_PER_US,
    "min": sizes.smallest,
    "max": sizes.largest,
    "cdiv": sizes.cdiv,
    "align_up": sizes.align_up,
    "dtype_var": dtype_vars.dtype_var,
    "record": records.record,
    "packed": records.packed,
    "In": tensors.In,
    "Out": tensors.Out,
    "PartialOut": tensors.PartialOut,
    "InOut": tensors.InOut,
    "Shared": tensors.Shared,
    "Const": tensors.Const,
    "window": tensors.window,
    "flags": tensors.flags,
    "kernel": kernels.kernel,
    "func": kernels.func,
    "Case": kernels.Case,
    "assume": kernels.assume,
    "only": kernels.only,
    "replayed": kernels.replayed,
    "Arg": Arg,
    "Perf": Perf,
    "Attr": Attr,
    "Operand": Operand,
    "Entry": Entry,
    "HazardError": HazardError,
}
