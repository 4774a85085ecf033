"""The cost model against the vendor's timings of cube cores, and the fused matmul in the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ascgen.frontend.api.kernels import Kernel
from benchmarks.estimates import MATRIX, estimated, estimated_us
from benchmarks.kernels.published_matmul import (
    BN,
    COLUMNS,
    CUBES,
    SIDE,
    plain_matmul,
    tile_loads,
    tuned_matmul,
)
from benchmarks.measure import Figure, example

RANKS, M, K, N = 8, 5416, 6144, 1408  # of the fused matmul
_VECTOR_CORES = 2 * CUBES


def _zeros(*shape: int) -> np.ndarray[Any, Any]:
    return np.zeros(shape, np.float16)


def _error(
    what: str, us: float, published: float, limit: float | None = None
) -> Figure:
    detail = f"{us:,.0f} us against {published:,.0f} us"
    error = 100 * (us / published - 1)
    return Figure(
        f"error of the estimate: {what}", error, "%", detail, limit, limit and -limit
    )


def matmul() -> list[Figure]:
    """The whole product of the vendor's basic API, in its two rounds."""
    square = _zeros(SIDE, SIDE)
    timeline = estimated(tuned_matmul(SIDE // 8), [{"a": square, "b": square}])
    us, busy = timeline.time / 1000, timeline.busy()
    figures = [_error("8192³ on 24 cube cores", us, 4081.64, limit=15)]
    for pipe, published in ("M", 3082.16), ("MTE1", 2553.06), ("MTE2", 3487.07):
        mean = us * float(np.mean(busy[f"cube {pipe}"]))
        figures.append(_error(f"the time that {pipe} is busy", mean, published))
    return figures


def _extended(build: Callable[[int], Kernel], across: int, columns: int) -> float:
    """For `columns` columns of the result on each core, from runs with one and two tiles' worth.

    The first column of tiles loads a into L2, and each later one adds what the second does.
    """
    one, two = (
        estimated_us(
            build(own), [{"a": _zeros(SIDE, SIDE), "b": _zeros(across * own, SIDE)}]
        )
        for own in (BN, 2 * BN)
    )
    return float(one + (columns // BN - 1) * (two - one))


def _loads(what: str, columns: int, width: int, published: float) -> Figure:
    us = estimated_us(
        tile_loads(MATRIX, columns, width), [{"x": _zeros(MATRIX, columns)}]
    )
    return _error(f"loads into L1, {what}", us, published)


def others() -> list[Figure]:
    rows, across = SIDE // 4, CUBES // 4
    alone = _extended(lambda own: plain_matmul(SIDE, own, 1), 1, SIDE)
    plain = _extended(lambda own: plain_matmul(rows, own, CUBES), across, COLUMNS)
    gelu = _extended(lambda own: tuned_matmul(rows, own, gelu=True), across, COLUMNS)
    return [
        _error("one L0 tile for each load, 1 cube core", alone, 249467.08),
        _error("one L0 tile for each load, 24 cube cores", plain, 12283.84),
        _error("into f32, with GELU on the vector cores", gelu, 4236.94),
        _loads("tiles of 64 x 256", MATRIX, 256, 230.24),
        _loads("tiles of 64 x 64", MATRIX, 64, 300.7),
        _loads("tiles of 64 x 256, misaligned", MATRIX - 1, 256, 438.76),
    ]


def fused(m: int = M) -> list[Figure]:
    inputs = {"a": _zeros(m, K), "b": _zeros(K, N)}
    # It has no ranks, so one stands for all.
    product = estimated_us(example("matmul").matmul, [inputs], _VECTOR_CORES)
    parts = [{"x": _zeros(m * N), "deterministic": 0}] * RANKS
    summed, cores = min(
        (estimated_us(example("collectives").all_reduce, parts, cores), cores)
        for cores in (8, 16, _VECTOR_CORES)
    )
    kernel = example("matmul_all_reduce").matmul_all_reduce
    both = estimated_us(kernel, [inputs] * RANKS, _VECTOR_CORES)
    what = "estimated time of matmul_all_reduce against matmul and then all_reduce"
    detail = f"{both:.0f} us against {product:.0f} + {summed:.0f} us; all_reduce on {cores} cores"
    return [
        Figure(what, both / (product + summed), "x", detail, 0.8),
        Figure(
            "against the vendor's own fused kernel",
            both / 561,
            "x",
            f"{both:.0f} us against 561 us",
        ),
    ]
