"""Every finite row is quantised rightly, however large or small. The expected values are f64."""

import ml_dtypes
import numpy as np
import pytest
from support import example

import ascgen as asc

pytestmark = pytest.mark.slow

SMALLEST_SCALE = 2.0**-149


def rows_of_every_size(dtype, h):
    """A row for each exponent of `dtype`, from its smallest number to its largest."""
    limits = ml_dtypes.finfo(dtype.numpy)
    low, high = float(limits.smallest_subnormal), float(limits.max)
    largest = np.geomspace(low, high, int(np.log2(high) - np.log2(low)) + 1)
    rows = np.random.default_rng(0).uniform(-1, 1, (len(largest), h))
    rows[:, 0] = 1
    return (rows * largest[:, None]).astype(dtype.numpy)


def assert_quantised(values, scales, exact):
    peak = abs(exact).max(axis=1)
    assert abs(values - 127 * exact / peak[:, None]).max() < 0.5001
    np.testing.assert_allclose(scales, peak / 127, rtol=1e-5, atol=2 * SMALLEST_SCALE)


@pytest.mark.parametrize("dtype", [asc.f16, asc.bf16])
@pytest.mark.parametrize("eps, weight", [(0, 1), (1e-6, 1), (0.5, 1), (1e-6, 1e4)])
def test_rms_norm_quant(dtype, eps, weight):
    x = rows_of_every_size(dtype, 96)
    gamma = (weight * np.random.default_rng(1).normal(1, 0.3, 96)).astype(dtype.numpy)
    kernel = example("rms_norm_quant").rms_norm_quant
    outputs = asc.simulate(kernel, {"x": x, "gamma": gamma}, eps=eps)
    wide = x.astype(np.float64)
    rms = np.sqrt((wide**2).mean(axis=1, keepdims=True) + eps)
    exact = wide / rms * gamma.astype(np.float64)
    assert_quantised(outputs["y"], outputs["scale"], exact)


@pytest.mark.parametrize("dtype", [asc.f16, asc.bf16])
def test_layered_dispatch(dtype):
    x = rows_of_every_size(dtype, 32)
    inputs = [
        {
            "x": own,
            "expert_ids": np.zeros((len(own), 1), np.int32),
            "expert_scales": np.ones((len(own), 1), np.float32),
        }
        for own in np.array_split(x, 8)
    ]
    kernel = example("layered_moe").layered_dispatch_int8
    named = {"experts_per_rank": 1, "expert_token_nums_type": 0, "cores": 2}
    got = asc.simulate(kernel, inputs, **named)[0]
    values, scales = got["expand_x"][: len(x)], got["dynamic_scales"][: len(x)]
    assert_quantised(values, scales, x.astype(np.float64))
