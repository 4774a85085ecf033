"""`ascgen new`: a first kernel to change."""

from __future__ import annotations

import keyword
import os
import re
import sys
from pathlib import Path

from ascgen.driver import UsageError
from ascgen.driver.project import output

_STARTER = '''\
"""y = factor * x. The cores take turns at the tiles."""

import numpy as np

import ascgen as asc

N = asc.dim("n")  # given at each launch, so one build serves all sizes
TILE = 4096


@asc.kernel(cores=8)
def NAME(
    x: asc.In[asc.f32, N],
    factor: asc.f32,
    y: asc.Out[asc.f32, N],
):
    tile = asc.buffer(asc.f32, TILE)

    # The pipes run side by side. Delete a sync, and `ascgen check` shows the race.
    for start in range(asc.core() * TILE, N, asc.CORES * TILE):
        size = min(TILE, N - start)
        asc.copy(tile[:size], x[start : start + size])
        asc.sync(asc.MTE2, asc.V)
        asc.mul(tile[:size], tile[:size], factor)
        asc.sync(asc.V, asc.MTE3)
        asc.copy(y[start : start + size], tile[:size])
        asc.sync(asc.MTE3, asc.MTE2)


@NAME.case(n=[9 * TILE + 5, 0, 37])
def random_vector(rng, n):
    x = rng.standard_normal(n).astype(np.float32)
    return asc.Case(inputs={"x": x, "factor": 2.5}, expect={"y": x * 2.5})
'''
_TAKEN = {"np", "numpy", "asc", "ascgen", "N", "TILE", "min", "range", "random_vector"}


def write_starter(name: str) -> Path:
    """`name` may have folders before it, and .py after it."""
    folder, stem = os.path.split(os.path.expanduser(name).removesuffix(".py"))
    function = re.sub(r"[- ]", "_", stem)
    if not (function.isidentifier() and re.fullmatch(r"\w[\w -]*", stem)):
        raise UsageError(
            f"{stem!r} cannot name a kernel; start with a letter, and use letters, digits and _"
        )
    if keyword.iskeyword(function) or function in _TAKEN | sys.stdlib_module_names:
        raise UsageError(f"Python or the kernel needs the name {stem}; try my_{stem}")
    path = Path(folder, f"{stem}.py")
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already")
    output.write(path.parent, {path: _STARTER.replace("NAME", function).encode()})
    return path
