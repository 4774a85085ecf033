"""asc.print. It only looks: it is no access, so it neither hides a race nor makes one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascgen.ir.types import BOOL, U8, DType
from ascgen.sim.memory.memory import Memory
from ascgen.sim.memory.undefined import Undefined
from ascgen.sim.tensor import codec

# The emitted code shows as much.
MOST_ELEMENTS = 256  # of a larger view, each axis shows only its ends
EDGE = 3  # the items at each end


class Elements(NamedTuple):
    """A view. Each of `axes` is a length, and a stride in elements."""

    memory: Memory
    at: int
    dtype: DType
    axes: Sequence[tuple[int, int]]


def shown(part: Any) -> str:
    if isinstance(part, Elements):
        count = np.prod([length for length, _ in part.axes])
        return _nested(part, bool(count > MOST_ELEMENTS))
    if type(part) is Undefined:
        return "?"
    if not isinstance(part, np.floating):
        return str(part)
    texts = (f"{float(part):.{digits}g}" for digits in range(6, 10))
    return next((text for text in texts if np.float32(text) == part), "nan")


def _nested(view: Elements, brief: bool) -> str:
    memory, at, dtype, axes = view
    if not axes:
        memory.spill()
        unknown = memory.undefined.get(at, at + dtype.itemsize)
        dtype = U8 if dtype == BOOL else dtype  # as the device has it
        return "?" if unknown else shown(codec(dtype).read(memory.data, at))
    length, step = axes[0][0], axes[0][1] * dtype.itemsize

    def items(start: int, stop: int) -> list[str]:
        inner = (
            Elements(memory, at + i * step, dtype, axes[1:]) for i in range(start, stop)
        )
        return [_nested(each, brief) for each in inner]

    if brief and length > 2 * EDGE:
        return f"[{' '.join([*items(0, EDGE), '...', *items(length - EDGE, length)])}]"
    return f"[{' '.join(items(0, length))}]"
