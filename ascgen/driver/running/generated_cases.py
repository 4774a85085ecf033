"""A generated test input as arrays, as words for a report, and as a case to paste."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ascgen.analysis.inputs import Inputs, Patch
from ascgen.driver.compiled import Compiled
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import listing
from ascgen.ir.types import DType
from ascgen.sizes.evaluator import evaluate
from ascgen.sizes.operators import cdiv

ROUNDS = 3  # launches in a row, as a case makes


def sizes_of(kernel: n.Kernel, inputs: Inputs) -> dict[str, int]:
    ranks, cores = inputs.ranks, inputs.cores or kernel.cores
    lanes = kernel.ranks_per_server or ranks
    return {"ranks": ranks, "cores": cores, "ranks_per_server": lanes, **inputs.dims}


def other_count(kernel: n.Kernel, inputs: Inputs) -> dict[str, int]:
    """`cores` or `cubes`, as the user would give it, unless it is the kernel's default."""
    if inputs.cores is None or inputs.cores == kernel.cores:
        return {}
    if kernel.has_cubes:
        return {"cubes": inputs.cores // VECTORS_PER_CUBE}
    return {"cores": inputs.cores}


def _scalars(kernel: n.Kernel, inputs: Inputs) -> dict[str, int | float]:
    return {
        param.name: inputs.scalars.get(param.name, 1.0 if param.dtype.is_float else 1)
        for param in kernel.scalars
    }


def _tensors(
    kernel: n.Kernel, inputs: Inputs
) -> Iterator[tuple[str, DType, tuple[int, ...]]]:
    """Those that the caller gives, with their shapes."""
    sizes = sizes_of(kernel, inputs)
    for param in kernel.tensors:
        kind = param.ref.type
        if param.name not in inputs.absent and (
            param.optional or param.role is not n.Role.OUT
        ):
            yield param.name, kind.dtype, tuple(evaluate(s, sizes) for s in kind.shape)


def _fill(dtype: DType, inputs: Inputs) -> int | float | None:
    if dtype.is_float:
        return inputs.floats
    low, high = dtype.limits
    return None if inputs.integers is None else min(max(inputs.integers, low), high)


def _patches(
    name: str, dtype: DType, shape: tuple[int, ...], inputs: Inputs
) -> list[Patch]:
    """Those that lie within the tensor, and change it."""
    size = math.prod(shape) * dtype.itemsize
    return [
        patch
        for patch in inputs.patches
        if patch.tensor == name
        and 0 <= patch.offset <= size - patch.dtype.itemsize
        and (patch.dtype, patch.value) != (dtype, _fill(dtype, inputs))
    ]


def values_of(kernel: n.Kernel, inputs: Inputs) -> dict[str, Any]:
    """What one rank passes."""
    values: dict[str, Any] = {**inputs.dims, **_scalars(kernel, inputs)}
    with np.errstate(all="ignore"):
        for name, dtype, shape in _tensors(kernel, inputs):
            if (fill := _fill(dtype, inputs)) is None:
                array = np.arange(math.prod(shape)).reshape(shape).astype(dtype.numpy)
            else:
                array = np.full(shape, fill, dtype.numpy)
            for _, at, kind, value in _patches(name, dtype, shape, inputs):
                raw = array.reshape(-1).view(np.uint8)
                raw[at : at + kind.itemsize].view(kind.numpy)[0] = value
            values[name] = array
    return values


def _target(name: str, dtype: DType, shape: tuple[int, ...], patch: Patch) -> str:
    """Python for the element of the array `name` that `patch` sets."""
    at, size = patch.offset, patch.dtype.itemsize
    if patch.dtype == dtype and not at % size:
        index = np.unravel_index(at // size, shape) if shape else ["()"]
        return f"{name}[{', '.join(map(str, index))}]"
    raw = f"{name}.reshape(-1).view(np.uint8)[{at}:{at + size}]"
    return f"{raw}.view({patch.dtype!r}.numpy)[0]"


def label(kernel: n.Kernel, inputs: Inputs, shows_data: bool) -> str:
    """Without `shows_data`, it leaves out that the inputs hold 1."""
    named: dict[str, object] = dict(kernel.dtypes)
    if inputs.ranks > 1:
        named["ranks"] = inputs.ranks
    named |= other_count(kernel, inputs)
    named |= {**inputs.dims, **inputs.scalars, **dict.fromkeys(inputs.absent)}
    given = ", ".join(f"{name}={value}" for name, value in named.items())
    tensors, data = list(_tensors(kernel, inputs)), []
    has_integers = not all(dtype.is_float for _, dtype, _ in tensors)
    if has_integers and (shows_data or inputs.integers != 1):
        fill = "0, 1, 2, ..." if inputs.integers is None else inputs.integers
        data.append(f"{fill} in every integer input")
    if inputs.floats != 1:
        data.append(f"{inputs.floats} in every float input")
    text = f"{kernel.name}({given}), a generated test input"
    text += f", with {listing(data)}" if data else ""
    changed = [
        f"{_target(*tensor, patch)} = {patch.value}"
        for tensor in tensors
        for patch in _patches(*tensor, inputs)
    ]
    return (
        f"{text}, {'but' if data else 'with'} {listing(changed)}" if changed else text
    )


def case_to_paste(compiled: Compiled, kernel: n.Kernel, inputs: Inputs) -> str:
    """A case that makes the same launches. An IR file can have none."""
    if not compiled.kernels:
        return ""
    entries, changes = [], []
    for name, dtype, shape in _tensors(kernel, inputs):
        array = f"np.full({shape}, {(fill := _fill(dtype, inputs))}, {dtype!r}.numpy)"
        if fill is None:
            counted = f"np.arange({math.prod(shape)}).reshape({shape})"
            array = f"{counted}.astype({dtype!r}.numpy)"
        entries.append(f'"{name}": {array}')
        for patch in _patches(name, dtype, shape, inputs):
            target = _target(f'inputs["{name}"]', dtype, shape, patch)
            changes.append(f"{target} = {patch.value}")
    entries += (f'"{k}": {v}' for k, v in _scalars(kernel, inputs).items())
    arguments = [f"[inputs] * {inputs.ranks}" if inputs.ranks > 1 else "inputs"]
    if dims := {**dict(kernel.dtypes), **inputs.dims}:
        arguments.append(f"dims={dims!r}".replace("'", '"'))
    arguments += (f"{k}={v}" for k, v in other_count(kernel, inputs).items())
    case = f"asc.Case({', '.join(arguments)})"
    if (count := cdiv(inputs.epochs, ROUNDS)) > 1:
        case = f"[{case}] * {count}"
    lines = [f"inputs = {{{', '.join(entries)}}}"]
    if len(lines[0]) > 84:
        lines = ["inputs = {", *(f"    {entry}," for entry in entries), "}"]
    body = textwrap.indent("\n".join([*lines, *changes, f"return {case}"]), "    ")
    owner = next(each for each in compiled.kernels if each.name == kernel.name)
    home = owner.source.function.__globals__
    head = "" if home.get("np") is np else "import numpy as np\n\n"
    names = (name for name, value in home.items() if value is owner)
    return f"{head}@{next(names, kernel.name)}.case()\ndef found(rng):\n{body}"
