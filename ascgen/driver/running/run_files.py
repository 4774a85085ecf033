"""`ascgen run`: one launch on arrays that come from files, and go to files."""

from __future__ import annotations

import contextlib
import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.running.simulator import MAX_RANKS
from ascgen.driver.running.targets import Target
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid, distinct, listing, suggestion
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.types import BF16, BOOL, DTYPES, F8E5M2, FP8
from ascgen.sim.launch import Binder
from ascgen.sim.request import Arrays, Request, count_names, take_cores
from ascgen.sim.to_python.program import KernelCode
from ascgen.sizes.evaluator import try_evaluate
from ascgen.sizes.solver import infer

_TRUTHS = {"false": "0", "true": "1"}
# NumPy saves the dtypes of ml_dtypes as raw bytes. But it calls float8_e5m2 "f1", which it cannot load.
_RAW_BF16, _RAW_FP8 = np.dtype("V2"), np.dtype("V1")
_E5M2_HEADER = re.compile(rb"(?s)(\x93NUMPY.{4,6}\{'descr': '[<|])f1'")


def check_ranks(ranks: int) -> None:
    if not 1 <= ranks <= MAX_RANKS:
        raise UsageError(f"--ranks must be from 1 to {MAX_RANKS}")


def variants_of(compiled: Compiled, name: str | None) -> list[KernelCode]:
    names = list(dict.fromkeys(kernel.name for kernel in compiled.module.kernels))
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names and any(name == each.name for each in compiled.pipelines):
        raise UsageError(f"{name} is a pipeline, and this command takes only kernels")
    if name not in names:
        raise UsageError(
            f"--kernel must name {listing(names, 'or') or 'a kernel, and the file has none'}"
        )
    return compiled.variants(name)


def tensors_of(kernel: n.Kernel) -> dict[str, n.TensorParam]:
    return {p.name: p for p in kernel.params if isinstance(p, n.TensorParam)}


def pairs_of(assignments: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or name not in known:
            message = f"{assignment}: expected NAME=VALUE for {listing(known, 'or')}"
            hint = suggestion(name, known) if equals else ""
            raise UsageError(f"{message}; {hint}" if hint else message)
        if pairs.setdefault(name, value) != value:
            raise UsageError(f"{name} is given twice")
    return pairs


def _number(name: str, text: str, rank: int, ranks: int, whole: bool) -> int | float:
    """`text` holds one number, or one for each rank."""
    words = text.split(",")
    if len(words) in (1, ranks):
        with contextlib.suppress(ValueError):
            return (int if whole else float)(words[rank % len(words)])
    each = ", or one for each rank with commas between" if ranks > 1 else ""
    raise UsageError(
        f"{name}={text}: expected a {'whole ' if whole else ''}number{each}"
    )


def _path(text: str, rank: int) -> str:
    return os.path.expanduser(text.replace("{rank}", str(rank)))


def input_paths(assignments: Sequence[str], ranks: int) -> set[str]:
    """Each value as a path. One that is a number or a dtype is no output's path either."""
    values = [assignment.partition("=")[2] for assignment in assignments]
    return {_path(value, rank) for value in values for rank in range(ranks)}


def _load(path: str) -> np.ndarray[Any, Any] | bytes:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if not (path.lower().endswith(".npy") or data.startswith(b"\x93NUMPY")):
        # Any bytes pass for numbers, so those of a .csv, .npz or .pt file must not get that far.
        if not path.lower().endswith(".bin"):
            raise UsageError(
                f"{path}: expected a .npy file, or raw bytes in a .bin file"
            )
        return data
    if e5m2 := _E5M2_HEADER.match(data):
        data = e5m2[1] + b"V1'" + data[e5m2.end() :]
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # NumPy's header parser raises all sorts
        raise UsageError(
            f"{path} is not a whole .npy file of numbers: {error}"
        ) from None
    if e5m2:
        return array.view(F8E5M2.numpy)
    return array.view(BF16.numpy) if array.dtype == _RAW_BF16 else array


def _is_raw_fp8(value: Any) -> bool:
    """Whether it is from a .npy file that does not say which fp8 it holds."""
    return isinstance(value, np.ndarray) and value.dtype == _RAW_FP8


def _shaped(data: bytes, kind: n.ViewType, sizes: Mapping[str, Any], path: str) -> Any:
    """`data` as an array, or None while more than one of its sizes is unknown."""
    shape = [try_evaluate(size, sizes) for size in kind.shape]
    row = math.prod(size for size in shape if size is not None) * kind.dtype.itemsize
    if shape.count(None) > 1 or (None in shape and not row and not data):
        return None
    whole = [len(data) // max(row, 1) if size is None else size for size in shape]
    if min(whole, default=0) < 0 or math.prod(whole) * kind.dtype.itemsize != len(data):
        sizes_text = ", ".join(
            readable(s) if k is None else str(k)
            for s, k in zip(kind.shape, shape, strict=True)
        )
        needed = f"a multiple of {row}" if None in shape else str(row)
        raise UsageError(
            f"{path} has {len(data)} bytes, but {kind.dtype}[{sizes_text}] takes {needed}"
        )
    return np.frombuffer(data, kind.dtype.numpy).reshape(whole)


def _rank_values(
    variants: Sequence[KernelCode], pairs: Mapping[str, str], rank: int, ranks: int
) -> Arrays:
    kernel = variants[0].kernel
    paths = {k: _path(pairs[k], rank) for k in tensors_of(kernel) if k in pairs}
    params = [param for code in variants for param in code.kernel.params]
    scalars = [param for param in params if isinstance(param, n.ScalarParam)]
    values: Arrays = {}
    for name, text in pairs.items():
        if name in paths:
            values[name] = _load(paths[name])
        elif name in dict(kernel.dtypes):
            options = sorted({dict(code.kernel.dtypes)[name].name for code in variants})
            if text not in options:
                raise UsageError(f"{name}={text}: expected {listing(options, 'or')}")
            values[name] = DTYPES[text]
        else:
            # Where the dtype is still open, the spelling decides.
            is_float = {p.dtype.is_float for p in scalars if p.name == name}
            digits = re.fullmatch(r"[-+\d, ]+", text) is not None
            whole = not any(is_float) or (digits and not all(is_float))
            if any(p.dtype == BOOL for p in scalars if p.name == name):
                text = ",".join(_TRUTHS.get(w.lower(), w) for w in text.split(","))
            values[name] = _number(name, text, rank, ranks, whole)
    servers = kernel.ranks_per_server or ranks
    sizes = {"ranks": ranks, "cores": kernel.cores, "ranks_per_server": servers}
    own = [param.name for param in kernel.params]
    sizes |= {name: value for name, value in values.items() if name not in own}
    if "cubes" in sizes and "cubes" in count_names(kernel):
        sizes["cores"] = sizes["cubes"] * VECTORS_PER_CUBE
    for _ in range(2 * len(paths)):  # one array's shape may tell another's
        for name in paths:
            kind = _type(variants, name, values)
            if isinstance(values[name], bytes):
                array = _shaped(values[name], kind, sizes, paths[name])
                values[name] = values[name] if array is None else array
            elif _is_raw_fp8(values[name]):
                if kind.dtype not in FP8:
                    raise UsageError(
                        f"{paths[name]} holds fp8 or raw bytes, but {name} is {kind.dtype}"
                    )
                values[name] = values[name].view(kind.dtype.numpy)
            lengths = getattr(values[name], "shape", ())
            sizes = infer(zip(kind.shape, lengths, strict=False), sizes)
    for name in paths:
        if isinstance(values[name], bytes):
            unknown = size_names(_type(variants, name, values).shape) - set(sizes)
            some = "all but one of " if len(unknown) > 1 else ""
            raise UsageError(
                f"{paths[name]} has no shape of its own; "
                f"give {some}{listing(sorted(unknown))} as NAME=VALUE"
            )
    return values


def _type(variants: Sequence[KernelCode], name: str, values: Arrays) -> n.ViewType:
    """The type of the tensor `name`. Raw bytes need the dtypes to be settled."""

    def fits(kernel: n.Kernel) -> bool:
        return all(values.get(k, dtype) == dtype for k, dtype in kernel.dtypes) and all(
            values[k].dtype.name == param.ref.type.dtype.numpy_name
            or (_is_raw_fp8(values[k]) and param.ref.type.dtype in FP8)
            for k, param in tensors_of(kernel).items()
            if isinstance(values.get(k), np.ndarray)
        )

    fitting = [code.kernel for code in variants if fits(code.kernel)]
    kernels = fitting or [variants[0].kernel]
    types = [tensors_of(kernel)[name].ref.type for kernel in kernels]
    is_raw = isinstance(values[name], bytes) or _is_raw_fp8(values[name])
    if len(set(types)) > 1 and is_raw:
        variable, dtype = next(
            each
            for each in kernels[0].dtypes
            if any(each not in kernel.dtypes for kernel in kernels)
        )
        raise UsageError(
            f"the file of {name} has no dtype of its own; give one, as in {variable}={dtype}"
        )
    return types[0]


def run_files(
    compiled: Compiled,
    target: Target,
    name: str | None,
    ranks: int,
    assignments: Sequence[str],
    suffix: str,
) -> dict[str, dict[str, bytes]]:
    """The files of each output, by name. Raises HazardError on any report."""
    variants = variants_of(compiled, name)
    kernel, dims = variants[0].kernel, [dim.name for dim in compiled.module.dims]
    params = [param.name for param in kernel.params]
    pairs = pairs_of(
        assignments, [*params, *dict(kernel.dtypes), *dims, *count_names(kernel)]
    )
    tensors = tensors_of(kernel)
    for param in (tensors[each] for each in pairs if each in tensors):
        # An optional output is asked for with a file, which it starts as.
        if param.role is n.Role.OUT and not param.optional:
            message = f"{param.name} is an output; -o names the folder that it goes to"
            raise UsageError(message)
    values = [_rank_values(variants, pairs, rank, ranks) for rank in range(ranks)]
    try:
        cores = {take_cores(kernel, each) for each in values}
    except Invalid as error:
        raise UsageError(error.message) from None
    if len(cores) > 1:
        raise UsageError(f"{count_names(kernel)[-1]} must be the same on all ranks")
    request = Request(variants, values, cores.pop())
    try:
        launches = Binder(ranks, target.chip).bind([request])
    except HazardError as error:
        raise UsageError(error.diagnostics[0].message) from None
    written = (p.name for p in tensors.values() if p.role is not n.Role.IN)
    files: dict[str, dict[str, bytes]] = {name: {} for name in written}

    def collect(launch: int, rank: int, outputs: Arrays) -> None:
        for output, array in outputs.items():
            data = io.BytesIO()
            if suffix == "npy":
                is_e5m2 = array.dtype.name == F8E5M2.numpy_name
                np.save(data, array.view(_RAW_FP8) if is_e5m2 else array)
            else:
                data.write(array.tobytes())
            stem = f"{output}_{rank}" if ranks > 1 else output
            files[output][f"{stem}.{suffix}"] = data.getvalue()

    if found := target.run(launches, collect)[0]:
        raise HazardError(distinct(compiled.locate(d) for d, _ in found))
    return files
