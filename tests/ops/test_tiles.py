"""Element-wise operations on tiles give NumPy's values, in the interpreter and in the CPU build.

The CPU build must also issue just the instructions that the cost model charges.
"""

import functools
import os

import numpy as np
import pytest
from both_ways import ARCH, launch_all, same_bits
from issued import launch_as_costed
from ops.tile_steps import STEPS, Shape, bytes_used, expected, fits, source, values
from support import write_kernel

from ascgen.driver.loader import load

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("tiles")]

SEED = int(os.environ.get("ASCGEN_SEED", 0))
SHAPES = [
    Shape(5, 70, 96, 128, 160),  # strips, with a tail
    Shape(3, 64, 64, 64, 64),  # dense
    Shape(300, 6, 32, 32, 32),  # more rows than an instruction repeats
    Shape(200, 32, 32, 32, 32),  # more rows than the scratch spreads
    Shape(83, 16, 32, 64, 32),  # several rows in one repeat
    Shape(2, 1090, 1120, 1152, 1120),  # few long rows
    Shape(2, 200, 4128, 224, 4128),  # a pitch of more than 255 blocks
    Shape(1, 1, 32, 32, 32),
]
LARGE = [Shape(1790, 8, 8, 8, 8), Shape(1, 28000, 28000, 28000, 28000)]


def random_shape(rng, step):
    while True:
        rows, n = (int(2 ** rng.uniform(0, top)) for top in (9, 12))
        n = n + -n % 8 if rng.random() < 0.4 else n
        block = 32 // min(step.dtype.itemsize, (step.result or step.dtype).itemsize)
        gaps = rng.choice([0, 0, 0, 1, 3, 30, 255], 3).tolist()
        shape = Shape(rows, n, *(n + -n % block + gap * block for gap in gaps))
        if fits(step, shape):
            return shape


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """For each step, its launches with the outputs of the interpreter and of the CPU build."""
    rng = np.random.default_rng(SEED)

    @functools.cache
    def memory(*dtypes):
        return np.stack([values(rng, dtype).view(np.uint8) for dtype in dtypes])

    launches, calls = [], []
    for which, step in enumerate(STEPS):
        whole_arrays = memory(step.result or step.dtype, step.dtype, step.dtype)
        shapes = [each for each in SHAPES if fits(step, each)]
        shapes += [each for each in LARGE[which % 2 :: 2] if fits(step, each)]
        for shape in *shapes, *(random_shape(rng, step) for _ in range(3)):
            x = whole_arrays[:, : bytes_used(step, shape)].copy()
            real, whole = rng.choice([1.5, -0.0, 0.0, 3.0]), int(rng.integers(40))
            if "shift" not in step.op and step.dtype.limits[0] < 0:
                whole -= 20
            scalars = {"which": which, "real": float(real), "whole": whole}
            calls.append(("tiles", {"x": x, **shape._asdict(), **scalars}))
            launches.append((step, shape, x, real if step.dtype.is_float else whole))
    path = write_kernel(tmp_path_factory.mktemp("tiles"), source(STEPS))
    with load(str(path), ARCH) as compiled:
        outputs = (
            launch_all(compiled, "sim", calls),
            launch_as_costed(compiled, calls)[0],
        )
    found = {step: [] for step in STEPS}
    for launch, sim, cpu in zip(launches, *outputs, strict=True):
        found[launch[0]].append((launch, sim["y"], cpu["y"]))
    return found


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_numpy_the_interpreter_and_the_cpu_build_agree(results, step):
    assert len(results[step]) >= 8
    for launch, *outputs in results[step]:
        wanted, shape = expected(*launch), launch[1]
        sim, cpu = (each.view(wanted.dtype) for each in outputs)
        assert same_bits(sim, cpu).all(), shape
        if step.op == "sigmoid":
            limits = np.finfo(wanted.dtype)
            np.testing.assert_allclose(sim, wanted, 2 * limits.eps, limits.tiny)
        else:
            assert same_bits(sim, wanted).all(), shape
