"""The checks that compiled kernels call when a value is out of range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import INT_MAX, INT_MIN
from ascgen.sim.memory.undefined import Undefined


def outside(
    view: str, axis: int, extent: int, start: int, stop: int | None = None
) -> NoReturn:
    what = f"index {start}" if stop is None else f"slice {start}:{stop}"
    where = f"axis {axis} of {view}" if axis else view
    if stop is not None and 0 <= stop < start <= extent:
        raise Invalid(
            f"{what} of {where} ends before it starts",
            "a slice is not clipped; limit its end with max(...)",
            "out-of-bounds",
        )
    hint = ""
    if min(start, stop or 0) < 0:
        hint = "only a constant index can count from the end"
    elif stop is not None and stop > extent:
        hint = "a slice is not clipped; limit it with min(...)"
    raise Invalid(
        f"{what} is outside {where}, which has length {extent}", hint, "out-of-bounds"
    )


def reshaped(view: str, count: int, shape: Sequence[int]) -> NoReturn:
    message = f"{view} has {count} elements, so it cannot take the shape {list(shape)}"
    raise Invalid(message, code="out-of-bounds")


def unequal(a: int, b: int) -> NoReturn:
    raise Invalid(
        f"the operands' shapes differ: one has length {a} where another has {b}",
        "slice them to the same length",
        "out-of-bounds",
    )


def too_many(name: str, count: int, most: int) -> NoReturn:
    raise Invalid(
        f"asc.{name} is asked for {count} elements of each row, but can give only {most}",
        "ask for no more than a row has; if it has more, show the compiler how much scratch "
        "to reserve, as in values[:min(k, 1024)]",
        "out-of-bounds",
    )


def uneven(what: str, multiple: int, size: int) -> NoReturn:
    """`what` moves rows of `size` bytes, which is no multiple of `multiple`."""
    unit, advice = f"multiples of {multiple}", f"move a multiple of {multiple} bytes"
    if multiple == 2:
        unit, advice = "pairs of", "give each row an even number of 8-bit elements"
    message = f"{what} moves {unit} bytes, and this one has {size} bytes"
    raise Invalid(message, advice, "misaligned")


def reinterpreted(view: str, size: int, start: int, *spans: int) -> int:
    """`start`, if it and the byte counts in `spans` are whole elements of `size` bytes."""
    if any(count % size for count in (start, *spans)):
        message = f"{view} does not start and end on multiples of {size} bytes"
        raise Invalid(message, code="misaligned")
    return start


def overflow(value: int) -> int:
    """For a value of 64 bits or more, of which only the most negative one fits."""
    if value == INT_MIN:
        return value
    raise Invalid(f"{value} does not fit a 64-bit integer", code="int-overflow")


def signed(value: int) -> int:
    """An element of u64, as a scalar."""
    if type(value) is int and value > INT_MAX:
        raise Invalid(
            f"{value} does not fit a scalar, which is a signed 64-bit integer",
            "read it through .view(asc.i64)",
            "int-overflow",
        )
    return value


def shift(count: int) -> int:
    if type(count) is int and not 0 <= count < 64:
        raise Invalid(f"a shift by {count} is outside 0 to 63", code="int-overflow")
    return count


def step(size: int) -> int:
    if size == 0:
        raise Invalid(
            "the step of this range is 0, so the loop never ends", code="deadlock"
        )
    return size


def to_int(value: Any) -> Any:
    if type(value) is Undefined:
        return value
    if not INT_MIN <= float(value) <= INT_MAX:
        raise Invalid(f"{value} does not fit a 64-bit integer", code="int-overflow")
    return int(value)


def square_root(value: Any) -> Any:
    return value if type(value) is Undefined else np.sqrt(np.float32(value))


def to_float(value: Any) -> Any:
    if type(value) is Undefined:
        return value
    return np.int64(value).astype(np.float32)  # through f64, it would round twice
