"""Random views of one buffer as operands: the interpreter's verdict, the static one, and the values."""

import os
import random

import numpy as np
import pytest
from support import write_kernel

from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request

SEED, N = int(os.environ.get("ASCGEN_SEED", 0)), 3
X = np.arange(6 * 8 * 24, dtype=np.int32).reshape(6, 8, 24)
STARTS = [0, 0, 3], [0, 0, 1, 4], [0, 0, 0, 0, 8, 16, 1]  # on each axis
KERNEL = """
N = asc.dim("n", min=1, max=3)

@asc.kernel(cores=1)
def k(x: asc.InOut[asc.i32, 6, 8, 24], sized: asc.In[asc.i32, N]):
    t = asc.buffer(asc.i32, 6, 8, 24)
    asc.copy(t, x)
    asc.barrier()
    asc.sub({}, {}, {})
    asc.barrier()
    asc.copy(x, t)
"""


def view(rng, sizes):
    """The text of a view with these three sizes."""
    if sizes[2] == "1" and rng.random() < 0.6:  # a dense column
        return f"t[: {sizes[0]}, {rng.randrange(8)}, : {sizes[1]}, None]"
    items = []
    for size, starts in zip(sizes, STARTS, strict=True):
        start = rng.choice(starts)
        items.append(f"{start} : {start} + {size}")
    if sizes[0] == "1" and rng.random() < 0.5:
        items[0] = rng.choice(["5", "None, 5", "0, None"])
    return f"t[{', '.join(items)}]"


def elements(text):
    return eval(text, {"t": X, "N": N}).reshape(-1).tolist()


@pytest.mark.slow
def test_the_verdicts_and_the_values_follow_from_numpys_views(tmp_path):
    rng, seen = random.Random(SEED), set()
    for _ in range(50):
        sizes = [rng.choice(["2", "3", "N"]) for _ in range(2)] + [rng.choice("58N")]
        dst = view(rng, sizes)
        a, b = (
            (
                dst
                if rng.random() < 0.3
                else view(rng, [each if rng.random() < 0.7 else "1" for each in sizes])
            )
            for _ in range(2)
        )
        wanted, outputs = X.copy(), []
        views = [eval(each, {"t": wanted, "N": N}) for each in (dst, a, b)]
        np.subtract(views[1], views[2], out=views[0])
        faults = set()
        tiles = [
            view for view in views if view.shape[-1] > 1
        ]  # a column may start anywhere
        if any((view.ctypes.data - wanted.ctypes.data) % 32 for view in tiles):
            faults.add("misaligned")
        for each in a, b:
            if elements(each) != elements(dst) and set(elements(each)) & set(
                elements(dst)
            ):
                faults.add("pipe-race")
        with load(str(write_kernel(tmp_path, KERNEL.format(dst, a, b)))) as compiled:
            suspects = check_module(compiled.module)[0]["k"].suspects
            inputs = {"x": X.copy(), "sized": np.zeros(N, np.int32)}
            found = Machine(compiled.module.arch, 1).run(
                Binder(1, DEFAULT_CHIP).bind(
                    [Request(compiled.variants("k"), [inputs])]
                ),
                lambda launch, rank, arrays, to=outputs: to.append(
                    np.array(arrays["x"])
                ),
            )
        codes = {diagnostic.code for diagnostic, _ in found}
        assert codes <= faults and bool(codes) == bool(faults), (dst, a, b)
        assert codes <= {code for code, _ in suspects}, (dst, a, b)
        assert codes or np.array_equal(outputs[0], wanted), (dst, a, b)
        seen.add((min(codes, default=""), bool(suspects)))
    assert seen >= {("", False), ("misaligned", True), ("pipe-race", True)}
