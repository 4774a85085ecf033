"""The example's own cases allow y to be off by one. Here it must be the nearest integer."""

import runpy

import numpy as np
from support import EXAMPLES

import ascgen as asc


def test_each_element_is_rounded_once_to_the_nearest():
    kernel = runpy.run_path(str(EXAMPLES / "rms_norm_quant.py"))["rms_norm_quant"]
    rng = np.random.default_rng(0)
    x, gamma = (rng.standard_normal(s).astype(np.float16) for s in ((4, 4096), 4096))
    outputs = asc.simulate(kernel, {"x": x, "gamma": gamma}, eps=0.5)
    wide = x.astype(np.float64)
    normed = wide / np.sqrt((wide**2).mean(axis=1, keepdims=True) + 0.5) * gamma
    assert abs(outputs["y"]).max(axis=1).tolist() == [127] * 4
    assert abs(outputs["y"] - normed / outputs["scale"][:, None]).max() < 0.5001
