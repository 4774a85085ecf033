"""A launch as a caller states it: which dtype variant it means, and its values in their types."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.types import DTYPES, DType
from ascgen.sim.tensor import codec
from ascgen.sim.to_python.program import KernelCode

Arrays = dict[str, Any]


@dataclass
class Request:
    """One launch as a caller states it. Each list has an entry for each rank.

    `values` holds arrays, scalars, dims and dtypes by name. `hints` holds arrays with the
    outputs' shapes, which are used if nothing else gives a dim.
    """

    variants: Sequence[KernelCode]
    values: Sequence[Mapping[str, Any]]
    cores: int | None = None
    hints: Sequence[Mapping[str, Any]] = ()


def shared_tensors(kernel: n.Kernel) -> set[n.TensorParam]:
    return {param for param in kernel.tensors if param.role is n.Role.SHARED}


def as_integer(name: str, value: Any) -> int:
    if isinstance(value, np.ndarray) and value.shape == ():
        value = value.item()
    if not isinstance(value, (numbers.Integral, np.bool_)):
        raise Invalid(f"{name} must be an integer, not {value!r}")
    return int(value)


def count_names(kernel: n.Kernel) -> list[str]:
    """The names by which a caller sets the number of cores. A parameter's name comes first."""
    names = ["cores", "cubes"] if kernel.has_cubes else ["cores"]
    return [name for name in names if all(name != p.name for p in kernel.params)]


def take_cores(kernel: n.Kernel, named: dict[str, Any]) -> Any:
    """Removes `cores` or `cubes` from `named`, and gives the number of vector cores, or None."""
    given = {name: named.pop(name, None) for name in count_names(kernel)}
    cores, cubes = given.get("cores"), given.get("cubes")
    if cubes is None:
        return cores
    if cores is not None:
        advice = f"each cube core has {VECTORS_PER_CUBE} vector cores"
        raise Invalid("give cubes or cores, not both", advice)
    return as_integer("cubes", cubes) * VECTORS_PER_CUBE


def _dtype_name(value: Any) -> str:
    """What NumPy calls the dtype of an array, or a dtype."""
    if isinstance(value, str):
        value = DTYPES.get(value, value)  # to NumPy, "i8" has eight bytes
    if isinstance(value, DType):
        return value.numpy_name
    try:
        is_array = isinstance(value, (np.ndarray, np.generic))
        return _name(value.dtype if is_array else np.dtype(value))
    except (TypeError, ValueError, SyntaxError):
        raise Invalid(f"{value!r} is not a dtype") from None


@functools.lru_cache(64)
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, in Python."""
    return dtype.name


def choose_variant(request: Request, kept: set[n.TensorParam]) -> KernelCode:
    """The variant whose dtypes the arrays have, or else the shared tensors that are `kept`."""
    variants = list(request.variants)
    for values in request.values:
        for name, value in values.items():
            if not (matching := _matching(variants, name, value)):
                raise _wrong_dtype(variants, name, value)
            variants = matching
    for hints in request.hints:
        for name, value in hints.items():
            variants = _matching(variants, name, value) or variants
    variants = [c for c in variants if shared_tensors(c.kernel) <= kept] or variants
    if len(variants) > 1:
        choices = zip(variants[0].kernel.dtypes, variants[1].kernel.dtypes, strict=True)
        name, dtype = next(a for a, b in choices if a != b)
        raise Invalid(
            f"no array tells the dtype {name}", f"give it as {name}={dtype!r}"
        )
    return variants[0]


def _wanted(code: KernelCode, name: str, value: Any) -> str | None:
    """The dtype that `value` must be or have, if it tells one."""
    dtypes = dict(code.kernel.dtypes)
    if isinstance(value, (np.ndarray, np.generic)):
        dtypes |= {param.name: param.ref.type.dtype for param in code.kernel.tensors}
    return dtypes[name].numpy_name if name in dtypes else None


def _matching(variants: list[KernelCode], name: str, value: Any) -> list[KernelCode]:
    if _wanted(variants[0], name, value) is None:
        return variants
    given = _dtype_name(value)
    return [code for code in variants if _wanted(code, name, value) == given]


def _wrong_dtype(variants: list[KernelCode], name: str, value: Any) -> Invalid:
    options = dict.fromkeys(_wanted(code, name, value) for code in variants)
    wanted, given = listing(list(options), "or"), _dtype_name(value)
    if name in dict(variants[0].kernel.dtypes):
        return Invalid(f"{name} must be {wanted} here, not {given}")
    advice = "convert it with .astype(...)"
    return Invalid(f"{name} must have dtype {wanted}, not {given}", advice)


def split_values(
    code: KernelCode, values: Mapping[str, Any]
) -> tuple[Arrays, dict[str, int]]:
    """The arrays and scalars among `values`, and the dims."""
    params = {param.name: param for param in code.kernel.params}
    dims = [dim.name for dim in code.program.module.dims]
    inputs: Arrays = {}
    sizes: dict[str, int] = {}
    for name, value in values.items():
        param = params.get(name)
        if isinstance(param, n.TensorParam):
            if value is not None or not param.optional:
                inputs[name] = _array(name, value, param.ref.type.dtype)
        elif isinstance(param, n.ScalarParam):
            inputs[name] = _scalar(name, value, param.dtype)
        elif name in dims:
            sizes[name] = as_integer(name, value)
        elif name not in dict(code.kernel.dtypes):
            known = [*params, *dims]
            if name == "ranks":
                advice = "give a list of inputs, or use asc.Simulator(ranks=...)"
                raise Invalid("a launch cannot set the number of ranks", advice)
            if name == "cubes" and not code.kernel.has_cubes:
                advice = "give cores=, or declare it with @asc.kernel(cubes=...)"
                raise Invalid(f"{code.kernel.name} has no cube cores", advice)
            raise Invalid(
                f"{code.kernel.name} has no parameter or dim called {name}",
                suggestion(str(name), known) or f"it has {listing(known) or 'none'}",
            )
    return inputs, sizes


def _array(name: str, value: Any, dtype: DType) -> np.ndarray[Any, Any]:
    """`value` in C order and native byte order. An array's dtype has been checked."""
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value, dtype.numpy, order="C")
    try:
        given = np.asarray(value)
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype.numpy, order="C")
        if given.dtype.kind not in "OSUc" and (
            dtype.is_float or np.array_equal(array, given)
        ):
            return array
    except (TypeError, ValueError, OverflowError):
        pass
    raise Invalid(f"{name} must be a NumPy array of {dtype.numpy_name}")


def _scalar(name: str, value: Any, dtype: DType) -> Any:
    if not dtype.is_float:
        value = as_integer(name, value)
    elif not _is_real(value):
        raise Invalid(f"{name} must be a number, not {value!r}")
    try:
        with np.errstate(all="ignore"):
            return codec(dtype).read(codec(dtype).pack(value), 0)
    except Invalid as error:
        raise Invalid(f"{name}: {error.message}", code=error.code) from None
    except OverflowError:
        raise Invalid(f"{name} is too large for a float") from None


def _is_real(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return not value.shape and bool(np.can_cast(value.dtype, np.float64))
    return isinstance(value, numbers.Real)
