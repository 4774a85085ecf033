"""Compares one output with the value that a case expects."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ascgen.driver.running.large_arrays import blocks
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.sim.outputs import Outputs


class Mismatch(Invalid):
    """An output with wrong values. `element` is the flat index of the first."""

    def __init__(self, message: str, help: str, element: int) -> None:
        super().__init__(message, help, "wrong-value")
        self.element = element


def check_tolerance(what: str, given: object, expected: Collection[str]) -> None:
    for bound in given.values() if isinstance(given, Mapping) else [given]:
        if not (isinstance(bound, numbers.Real) and 0 <= float(bound) < math.inf):
            raise Invalid(
                f"{what} must be a number that is not negative, not {bound!r}"
            )
    for name in given if isinstance(given, Mapping) else ():
        if name not in expected:
            raise Invalid(f"{what} names {name!r}, which the case does not expect")


def tolerance(given: float | Mapping[str, float], output: str) -> float:
    return given.get(output, 0.0) if isinstance(given, Mapping) else given


def compare(
    name: str,
    outputs: Mapping[str, Any],
    expected: Any,
    rtol: float,
    atol: float,
    where: str,
) -> None:
    """Raises Invalid unless `outputs[name]` is `expected`, where that is not masked.

    NaN equals NaN. An element that the interpreter saw nothing write equals nothing.
    """
    if name not in outputs:
        hint = f"its outputs are {listing(list(outputs))}" if outputs else ""
        raise Invalid(
            f"the case expects {name}, which is not an output of the kernel", hint
        )
    actual = outputs[name]
    try:
        given = np.ma.asanyarray(expected)
        wanted = np.asarray(given)
        masked = np.broadcast_to(np.ma.getmask(given), given.shape)
        if wanted.shape != actual.shape:
            shapes = f"{list(actual.shape)}{where}, but the case expects {list(wanted.shape)}"
            raise Invalid(f"{name} has shape {shapes}", code="wrong-value")
        if wanted.dtype.kind in "OSUc":
            raise TypeError("it is not an array of real numbers")
        differs = np.zeros(actual.shape, bool)
        for at in blocks(actual.shape):
            if not masked[at].all():
                differs[at] = ~(_close(actual[at], wanted[at], rtol, atol) | masked[at])
    except (TypeError, ValueError) as error:
        raise Invalid(f"the case's {name} cannot be compared: {error}") from None
    unwritten = outputs.unwritten(name) if isinstance(outputs, Outputs) else None
    if unwritten is not None and _clear_masked(unwritten, masked).any():
        first, index, element = _first(name, unwritten)
        raise Mismatch(
            f"the case expects {element} to be {wanted[index]}{where}, but the kernel does not write it",
            "write it, or leave it out of the comparison with a masked array (np.ma)",
            first,
        )
    if differs.any():
        first, index, element = _first(name, differs)
        hint = f"the expected array is {wanted.dtype}, not {actual.dtype}"
        raise Mismatch(
            f"{element} is {actual[index]}{where}, "
            f"but the case expects {wanted[index]} ({differs.sum()} of {differs.size} elements differ)",
            "" if actual.dtype == wanted.dtype else hint,
            first,
        )


def _clear_masked(chosen: Any, masked: Any) -> Any:
    """Takes the `masked` elements out of `chosen`, in place."""
    for at in blocks(chosen.shape):
        chosen[at] &= ~masked[at]
    return chosen


def _first(name: str, wrong: Any) -> tuple[int, tuple[Any, ...], str]:
    """The first element that is `wrong`: its flat index, its index, and how to name it."""
    first = int(np.argmax(wrong))
    index = np.unravel_index(first, np.shape(wrong))
    return first, index, element_name(name, index)


def element_name(name: str, index: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def compares(expected: Any) -> bool:
    """Whether `expected` says anything. An empty array does: that the output is empty."""
    return not np.size(expected) or not np.ma.getmaskarray(expected).all()


def _close(actual: Any, wanted: Any, rtol: float, atol: float) -> np.ndarray[Any, Any]:
    if actual.dtype == wanted.dtype and actual.tobytes() == wanted.tobytes():
        return np.ones(actual.shape, bool)  # no tolerance is needed, and NaN equals NaN
    if actual.dtype.kind == "b":  # no tolerance may turn False into True
        return np.asarray(actual == wanted)
    if actual.dtype.kind in "iu" and wanted.dtype.kind in "iub":
        same = np.asarray(actual == wanted)
        if same.all() or not (rtol or atol):
            return same
        # As Python's integers: f64 cannot tell large neighbours apart.
        a, b = actual.astype(object), wanted.astype(object)
        return np.asarray(abs(a - b) <= atol + rtol * abs(b), bool)
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.float64), wanted.astype(np.float64)
        return np.asarray(np.isclose(a, b, rtol, atol, equal_nan=True))
