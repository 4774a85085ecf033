"""The examples on whole tiles in the cost model, against the same kernels written row by row."""

from __future__ import annotations

import os
import runpy
from pathlib import Path
from typing import Any

import numpy as np

import ascgen as asc
from benchmarks.estimates import COSTS, estimated_us
from benchmarks.measure import ROOT, Figure, Unavailable, example

CORES = 48
INPUT_BYTES = 64 << 20


def _row_by_row(file: str, kernel: str) -> Any:
    """A kernel that was written without broadcasts, row reductions and top-k."""
    shared = os.environ.get("ASCGEN_SHARED", ROOT.parent / "shared")
    path = Path(shared, "cases", "tiles", file)
    if not path.exists():
        raise Unavailable(f"cases/tiles/{file} in the folder that ASCGEN_SHARED names")
    return runpy.run_path(str(path))[kernel]


def _ratio(what: str, a: float, b: float, **target: float) -> Figure:
    return Figure(what, a / b, "x", f"{a:.1f} us against {b:.1f} us", **target)


def gating() -> list[Figure]:
    kernels = _row_by_row("gating.py", "gating_rows"), example("moe_gating").moe_gating
    rng, figures = np.random.default_rng(0), []
    bias = rng.normal(0, 0.01, 256).astype(np.float32)
    for softmax, function in enumerate(["sigmoid", "softmax"]):
        for each, at_least in (96, 4), (1, 1):
            x = rng.standard_normal((each * CORES, 256), np.float32)
            inputs = [{"x": x, "bias": bias, "softmax": softmax, "factor": 2.5}]
            before, after = (estimated_us(kernel, inputs, CORES) for kernel in kernels)
            what = (
                f"estimated speed-up of gating with {function}, {each} x {CORES} tokens"
            )
            figures.append(_ratio(what, before, after, at_least=at_least))
    return figures


def _swiglu_us(kernel: Any, h: int) -> float:
    rows = INPUT_BYTES // (2 * h * 4)
    inputs = {
        "x": np.random.default_rng(0).integers(-1000, 1000, (rows, 2 * h), np.int32),
        "w_scale": np.full(2 * h, 0.02, np.float32),
        "a_scale": np.full(rows, 0.05, np.float32),
    }
    return estimated_us(kernel, [inputs], CORES)


def swiglu() -> list[Figure]:
    before = _swiglu_us(_row_by_row("swiglu.py", "swiglu_quant"), 2048)
    kernel = example("swiglu_quant").swiglu_quant
    narrow, wide = _swiglu_us(kernel, 128), _swiglu_us(kernel, 2048)
    what = "estimated time of swiglu_quant"
    return [
        _ratio(f"{what}, h = 128 against h = 2048", narrow, wide, at_most=1.3),
        _ratio(f"{what} against row by row, h = 2048", wide, before, at_most=1),
    ]


def all_reduce_norm() -> list[Figure]:
    ranks, x = 8, np.ones((128, 7168), asc.bf16.numpy)
    inputs = [{"x": x, "residual": x, "gamma": x[0], "eps": 1e-6}] * ranks
    us = estimated_us(example("all_reduce_norm").all_reduce_norm, inputs, CORES)
    # Each link carries an eighth of the tensor as parts, and an eighth as sums.
    bound = 2 * x.nbytes / ranks / COSTS.link_gbps / 1000
    what = "estimated time of all_reduce_norm against a quarter of the tensor over one link"
    return [_ratio(what, us, bound, at_most=2)]
