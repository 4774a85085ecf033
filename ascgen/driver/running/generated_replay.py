"""A generated test input as text, for `--replay`."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ascgen.analysis.inputs import Inputs, Patch
from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.project.settings import chip_for
from ascgen.driver.running.case_calls import MAX_LAUNCHES
from ascgen.driver.running.generated_cases import other_count
from ascgen.driver.running.simulator import MAX_RANKS
from ascgen.hw.arch import Chip
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import listing
from ascgen.ir.types import DTYPES
from ascgen.sim.to_python.program import KernelCode

_EXAMPLE = "generated; add(T=f16, n=9); ranks=2; integers=0; ids[8]=i32(3)"
# The fields of `Inputs` that hold one value, each with a test of that value.
_SETTINGS = {
    "ranks": lambda value: type(value) is int and 1 <= value <= MAX_RANKS,
    "cores": lambda value: type(value) is int,
    "epochs": lambda value: type(value) is int and 1 <= value <= MAX_LAUNCHES,
    "integers": lambda value: value is None or type(value) is int,
    "floats": lambda value: type(value) in (int, float),
}
# A name of the IR may be a keyword of Python, so only the values go to Python's parser.
_CALL = re.compile(r"(\w+)\((.*)\)")
_PATCH = re.compile(r"(\w+)\[(-?\d+)\]=(\w+)\((.*)\)")


def command(path: str, text: str, chip: Chip, *options: str) -> str:
    """That replays `text`, which is a generated test input or a try of the search."""
    soc = () if chip == DEFAULT_CHIP == chip_for(path) else ("--soc", chip.name)
    return shlex.join(["ascgen", "check", path, "--replay", text, *options, *soc])


def text_of(kernel: n.Kernel, inputs: Inputs) -> str:
    named: dict[str, object] = {name: dtype.name for name, dtype in kernel.dtypes}
    named |= {**inputs.dims, **inputs.scalars, **dict.fromkeys(inputs.absent)}
    given = ", ".join(f"{name}={value}" for name, value in named.items())
    parts = ["generated", f"{kernel.name}({given})"]
    for name in _SETTINGS:
        value, usual = getattr(inputs, name), getattr(Inputs, name)
        if name == "cores":
            parts += (f"{k}={v}" for k, v in other_count(kernel, inputs).items())
        elif value != usual:
            parts.append(f"{name}={value}")
    parts += (f"{t}[{at}]={dtype.name}({v})" for t, at, dtype, v in inputs.patches)
    return "; ".join(parts)


def is_generated(text: str) -> bool:
    return text.split(";")[0].strip() == "generated"


def parse(text: str, compiled: Compiled) -> tuple[KernelCode, Inputs]:
    """The inverse of `text_of`. Nothing in `text` is run."""
    try:
        _, call, *parts = filter(None, "".join(text.split()).split(";"))
        code, inputs = _call(call, compiled)
        for part in parts:
            if patch := _PATCH.fullmatch(part):
                patches = *inputs.patches, _patch(code.kernel, *patch.groups())
                inputs = replace(inputs, patches=patches)
                continue
            name, written = part.split("=")
            value = ast.literal_eval(written)
            if name == "cubes" and code.kernel.has_cubes and type(value) is int:
                name, value = "cores", value * VECTORS_PER_CUBE
            if not _SETTINGS[name](value):
                raise ValueError
            inputs = replace(inputs, **{name: value})
    except (ValueError, KeyError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise UsageError(f"--replay takes a text such as '{_EXAMPLE}'") from None
    return code, inputs


def _call(text: str, compiled: Compiled) -> tuple[KernelCode, Inputs]:
    if not (call := _CALL.fullmatch(text)):
        raise ValueError
    if not (variants := compiled.variants(call[1])):
        names = listing(list(dict.fromkeys(k.name for k in compiled.module.kernels)))
        raise UsageError(f"--replay names {call[1]}, but the kernels are {names}")
    given = dict(each.split("=") for each in call[2].split(",") if each)
    for code in variants:
        if all(given.get(name) == dtype.name for name, dtype in code.kernel.dtypes):
            return code, _inputs(code, given)
    choices = listing(list(_dtype_choices(variants)), "or")
    raise UsageError(f"in --replay, {call[1]} needs {choices}")


def _dtype_choices(variants: list[KernelCode]) -> Iterator[str]:
    for code in variants:
        yield ", ".join(f"{name}={dtype.name}" for name, dtype in code.kernel.dtypes)


def _inputs(code: KernelCode, given: dict[str, str]) -> Inputs:
    kernel = code.kernel
    dims = [dim.name for dim in code.usage.dims]
    scalars = [param.name for param in kernel.scalars]
    optional = [param.name for param in kernel.tensors if param.optional]
    known = [*dict(kernel.dtypes), *dims, *scalars, *optional]
    if unknown := [name for name in given if name not in known]:
        names = listing(known) or "nothing"
        raise UsageError(f"in --replay, {kernel.name} takes {names}, not {unknown[0]}")
    if missing := [name for name in dims if name not in given]:
        raise UsageError(f"in --replay, {kernel.name} needs {listing(missing)}")
    if any(given.get(name, "None") != "None" for name in optional):
        raise ValueError
    return Inputs(
        {name: int(given[name]) for name in dims},
        {name: _number(given[name]) for name in scalars if name in given},
        tuple(name for name in optional if name in given),
    )


def _patch(kernel: n.Kernel, tensor: str, at: str, dtype: str, value: str) -> Patch:
    if tensor not in [param.name for param in kernel.tensors]:
        raise UsageError(f"in --replay, {kernel.name} has no tensor {tensor}")
    return Patch(tensor, int(at), DTYPES[dtype], _number(value))


def _number(text: str) -> Any:
    if type(value := ast.literal_eval(text)) not in (int, float):
        raise ValueError
    return value
